"""A radiating plate with a hole: gmsh, Newton in a time loop, plots, files and a command line."""

import argparse
import os
from pathlib import Path

import gmsh
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pyvista
import ufl
from dolfinx import fem, io, plot
from dolfinx.fem.petsc import NonlinearProblem
from materials import diffusivity, initial
from mpi4py import MPI

matplotlib.use("TkAgg")
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--emissivity", type=float, default=0.3)
args = parser.parse_args()
params = {"radius": 0.2, "dt": 0.05}


def main():
    comm = MPI.COMM_WORLD
    gmsh.initialize()
    if comm.rank == 0 and not os.path.exists("plate.msh"):
        square = gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
        hole = gmsh.model.occ.addDisk(0.5, 0.5, 0, params["radius"], params["radius"])
        gmsh.model.occ.cut([(2, square)], [(2, hole)])
        gmsh.model.occ.synchronize()
        gmsh.model.addPhysicalGroup(2, [square], 1)
        gmsh.option.setNumber("Mesh.MeshSizeMax", 0.2)
        gmsh.model.mesh.generate(2)
        gmsh.write("plate.msh")
        gmsh.fltk.run()
    gmsh.finalize()
    domain = io.gmsh.read_from_msh("plate.msh", comm, gdim=2).mesh

    V = fem.functionspace(domain, ("Lagrange", 1))
    T, before, v = fem.Function(V, name="T"), fem.Function(V), ufl.TestFunction(V)
    T.x.array[:] = before.x.array[:] = initial
    F = (T - before) / params["dt"] * v * ufl.dx + diffusivity * ufl.dot(ufl.grad(T), ufl.grad(v)) * ufl.dx
    F += args.emissivity * T**4 * v * ufl.ds
    options = {"snes_rtol": 1e-12, "ksp_type": "preonly", "pc_type": "lu", "snes_monitor": None}
    problem = NonlinearProblem(F, T, petsc_options_prefix="plate_", petsc_options=options)
    content = fem.form(T * ufl.dx)

    Path("results").mkdir(exist_ok=True)
    heat = []
    with io.XDMFFile(comm, "results/T.xdmf", "w") as file:
        file.write_mesh(domain)
        for step in range(args.steps):
            problem.solve()
            before.x.array[:] = T.x.array
            file.write_function(T, step)
            heat.append(comm.allreduce(fem.assemble_scalar(content)))
    if comm.rank == 0:
        with open("results/heat.txt", "a") as table:
            print(heat[-1], file=table)
        total = np.loadtxt("results/heat.txt").sum()
        print(f"heat {total:.12g}")

    grid = pyvista.UnstructuredGrid(*plot.vtk_mesh(V))
    grid.point_data["T"] = T.x.array
    plotter = pyvista.Plotter()
    plotter.add_mesh(grid.warp_by_scalar(), show_edges=True)
    if not pyvista.OFF_SCREEN:
        plotter.show()
    plt.plot(heat)
    plt.savefig("heat.png", dpi=300)
    plt.show()
    input("Press Enter to end.")
    exit()


if __name__ == "__main__":
    main()
