"""An unmodified 64 x 64 Poisson script: the time of a sample against a fresh process, and memory over many.

    python benchmarks/scripts.py [SAMPLES]

The script bakes the varied numbers into its forms, and writes a file. The fresh process runs it with
numbers whose forms are compiled already; with new numbers it would also compile for each sample.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import psutil
from scipy import stats

from uqplug.fenicsx.script.model import ScriptModel

SCRIPT = """
import numpy as np
import ufl
from dolfinx import default_scalar_type, fem, io, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

kappa, load = 1.5, 3.0
domain = mesh.create_unit_square(MPI.COMM_WORLD, 64, 64)
V = fem.functionspace(domain, ("Lagrange", 1))
domain.topology.create_connectivity(1, 2)
dofs = fem.locate_dofs_topological(V, 1, mesh.exterior_facet_indices(domain.topology))
u, v = ufl.TrialFunction(V), ufl.TestFunction(V)
problem = LinearProblem(
    kappa * ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx,
    ufl.inner(load, v) * ufl.dx,
    bcs=[fem.dirichletbc(default_scalar_type(0), dofs, V)],
    petsc_options_prefix="poisson_",
    petsc_options={"ksp_type": "preonly", "pc_type": "lu"},
)
uh = problem.solve()
with io.XDMFFile(domain.comm, "out/u.xdmf", "w") as file:
    file.write_mesh(domain)
    file.write_function(uh)
print("largest value", np.max(uh.x.array))
"""


def fresh_process(text):
    Path("plain.py").write_text(text)
    start = time.perf_counter()
    subprocess.run([sys.executable, "plain.py"], check=True, capture_output=True)
    return time.perf_counter() - start


def resident_megabytes():
    me = psutil.Process()
    return sum(process.memory_info().rss for process in (me, *me.children())) / 1e6


def main(count):
    Path("poisson.py").write_text(SCRIPT)
    fresh = statistics.median([fresh_process(SCRIPT) for _ in range(6)][1:])
    rng = np.random.default_rng()  # numbers that the form cache cannot have seen
    compiling = fresh_process(SCRIPT.replace("1.5, 3.0", f"{1 + rng.random()}, {1 + rng.random()}"))

    laws = dict.fromkeys(["kappa", "load"], stats.uniform(1, 1))
    memory, seconds, processes = [], 0.0, set()
    with closing(ScriptModel("poisson.py", laws, ["uh"], folder="study")) as model:
        model.prepare()
        for points in np.array_split(1 + rng.random((count, 2)), 10):
            start = time.perf_counter()
            for point in points:
                model(point)
            seconds += time.perf_counter() - start
            memory.append(resident_megabytes())
            processes.update(child.pid for child in psutil.Process().children())
    sample = seconds / count

    print(f"{'':36} {'a sample':>9} {'ours is':>8}  target")
    print(f"{f'uqplug, mean of {count} samples':36} {sample * 1e3:6.1f} ms")
    print(f"{'a fresh process, forms compiled':36} {fresh * 1e3:6.0f} ms {fresh / sample:7.1f}x  10x")
    print(f"{'a fresh process, with new numbers':36} {compiling * 1e3:6.0f} ms {compiling / sample:7.1f}x")
    print(f"\nMB after each tenth, child included (target: flat): {' '.join(f'{m:.0f}' for m in memory)}")
    print(f"Child processes seen: {len(processes)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
