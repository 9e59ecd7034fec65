"""-div(kappa grad u) = load on the unit square, written as people write scripts."""

import sys

import numpy as np
import ufl
from dolfinx import default_scalar_type, fem, io, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

cells = int(sys.argv[1]) if len(sys.argv) > 1 else 8
L, load = 1.0, 3.0
stiffness = 1.0
unused = 7.0
rate = 2.0
rate = 5.0

domain = mesh.create_rectangle(MPI.COMM_WORLD, [[0, 0], [L, 1]], [cells, cells])
V = fem.functionspace(domain, ("Lagrange", 1))
domain.topology.create_connectivity(1, 2)
boundary = fem.locate_dofs_topological(V, 1, mesh.exterior_facet_indices(domain.topology))
wall = fem.Constant(domain, default_scalar_type(0))
factor = fem.Constant(domain, default_scalar_type(1))
kappa = fem.Function(fem.functionspace(domain, ("DG", 0)))
kappa.x.array[:] = 1.0

u, v = ufl.TrialFunction(V), ufl.TestFunction(V)
a = stiffness * factor * kappa * ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx
L = ufl.inner(load * rate / 5, v) * ufl.dx
problem = LinearProblem(
    a,
    L,
    bcs=[fem.dirichletbc(wall, boundary, V)],
    petsc_options_prefix="poisson_",
    petsc_options={"ksp_type": "preonly", "pc_type": "lu"},
)
uh = problem.solve()
integral = uh * ufl.dx
peak = domain.comm.allreduce(np.max(uh.x.array.real), op=MPI.MAX)
print("peak", peak)
never_closed = io.VTKFile(domain.comm, "u.pvd", "w")
