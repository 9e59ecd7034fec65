"""The speed of attached solves beside a user's own, and the memory of 3000 of them.

    ./run python benchmarks/attach.py

Times are medians of processor time on one thread, with the two sides taking turns on the same points.
"""

import itertools
import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import psutil
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from mpi4py import MPI
from scipy import stats
from uqplug.models.poisson import Poisson

from uqplug.fenicsx import attach

PREFIXES = (f"benchmark{number}_" for number in itertools.count())
LAW = stats.uniform(0.5, 1)
DIRECT_SOLVERS = [
    *(("cholesky", each) for each in ("cholmod", "petsc", "mumps")),
    *(("lu", each) for each in ("petsc", "mumps", "umfpack")),
]


def direct(method="lu", package="mumps"):
    return {"ksp_type": "preonly", "pc_type": method, "pc_factor_mat_solver_type": package}


def solver(options):
    return {"petsc_options": options, "petsc_options_prefix": next(PREFIXES)}


def medians(runs, points, turns=3):
    """Milliseconds for each of `runs`. The first point of each turn only warms it up."""
    times = [[] for _ in runs]
    for batch, (run, taken) in itertools.product(
        np.array_split(points, turns), zip(runs, times, strict=True)
    ):
        run(batch[0])
        for point in batch[1:]:
            start = time.process_time()
            run(point)
            taken.append(time.process_time() - start)
    return 1e3 * np.median(times, axis=1)


def square(cells):
    domain = mesh.create_unit_square(MPI.COMM_SELF, cells, cells)
    V = fem.functionspace(domain, ("P", 1))
    domain.topology.create_connectivity(1, 2)
    boundary = fem.locate_dofs_topological(V, 1, mesh.exterior_facet_indices(domain.topology))
    return domain, V, ufl.TrialFunction(V), ufl.TestFunction(V), [fem.dirichletbc(0.0, boundary, V)]


def reused_problem(cells, options):
    """The paper's problem as a user would loop over it. It is spared the random field and the outputs."""
    domain, V, u, v, bcs = square(cells)
    a, (x, y) = fem.Function(V), ufl.SpatialCoordinate(domain)
    a.interpolate(lambda x: np.exp(np.sin(3 * x[0] + x[1])) / 10)
    source = 4 + ufl.sin(2 * ufl.pi * x) * ufl.sin(4 * ufl.pi * y)
    forms = a * ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx, ufl.inner(source, v) * ufl.dx
    problem = LinearProblem(*forms, bcs=bcs, **solver(options))
    return lambda _: problem.solve()


def one_solve():
    print(f"{'One Poisson solve':<36}{'LinearProblem':>14}{'uqplug':>11}{'faster':>8}{'target':>8}")
    for cells, count, target in ((64, 150, 3), (256, 15, 2.5)):
        points = np.random.default_rng(0).standard_normal((count, 5))
        trials = {
            each: medians([reused_problem(cells, direct(*each))], points[: count // 4], turns=1)[0]
            for each in DIRECT_SOLVERS
        }
        best = min(trials, key=trials.get)
        theirs, ours = medians([reused_problem(cells, direct(*best)), Poisson(cells)], points)
        label = f"{cells} x {cells}, best: {' '.join(best)}"
        print(f"  {label:<34}{theirs:>11.2f} ms{ours:>8.2f} ms{theirs / ours:>8.2f}{target:>8}")


def diffusion(cells, options, vary="kappa", wind=None):
    """Each case is what to attach, the Constant to vary, the solution, and the user's own solve."""
    domain, _, u, v, bcs = square(cells)
    constants = {name: fem.Constant(domain, 1.0) for name in ("kappa", "load")}
    a = constants["kappa"] * ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx
    if wind:
        a += wind * u.dx(0) * v * ufl.dx
    problem = LinearProblem(a, constants["load"] * v * ufl.dx, bcs=bcs, **solver(options))
    return problem, constants[vary], problem.u, problem.solve


def elasticity():
    box = mesh.create_box(MPI.COMM_SELF, [(0, 0, 0), (4, 1, 1)], (24, 6, 6))
    V = fem.functionspace(box, ("P", 1, (3,)))
    u, v, lame = ufl.TrialFunction(V), ufl.TestFunction(V), fem.Constant(box, 1.0)
    clamped = fem.dirichletbc(np.zeros(3), fem.locate_dofs_geometrical(V, lambda x: x[0] < 1e-9), V)
    a = (ufl.inner(ufl.sym(ufl.grad(u)), ufl.grad(v)) + lame * ufl.div(u) * ufl.div(v)) * ufl.dx
    problem = LinearProblem(a, v[2] * ufl.dx, bcs=[clamped], **solver(direct()))
    return problem, lame, problem.u, problem.solve


def newton():
    domain, V, _, v, bcs = square(64)
    u, load = fem.Function(V), fem.Constant(domain, 1.0)
    F = ((1 + u**2) * ufl.dot(ufl.grad(u), ufl.grad(v)) - 20 * load * v) * ufl.dx
    problem = NonlinearProblem(F, u, bcs=bcs, **solver(direct()))

    def from_zero():  # as attach does, so that a value does not depend on the one before
        u.x.array[:] = 0
        problem.solve()

    return problem, load, u, from_zero


def time_loop():
    domain, V, u, v, bcs = square(64)
    old, kappa = fem.Function(V), fem.Constant(domain, 1.0)
    a = (u * v + 0.01 * kappa * ufl.dot(ufl.grad(u), ufl.grad(v))) * ufl.dx
    problem = LinearProblem(a, (old + 0.01) * v * ufl.dx, bcs=bcs, **solver(direct()))

    def march():
        old.x.array[:] = 0
        for _ in range(10):
            old.x.array[:] = problem.solve().x.array

    return march, kappa, old, march


CASES = {
    "Poisson 16 x 16, MUMPS": (200, lambda: diffusion(16, direct())),
    "Poisson 64 x 64, MUMPS": (60, lambda: diffusion(64, direct())),
    "the same, only the load varies": (60, lambda: diffusion(64, direct(), vary="load")),
    "the same, PETSc's defaults": (60, lambda: diffusion(64, None)),
    "the same, CG and GAMG": (60, lambda: diffusion(64, {"ksp_type": "cg", "pc_type": "gamg"})),
    "advection 64 x 64, MUMPS": (60, lambda: diffusion(64, direct(), wind=10)),
    "elasticity 24 x 6 x 6, MUMPS": (20, elasticity),
    "Newton 64 x 64, MUMPS": (24, newton),
    "10 time steps 64 x 64, MUMPS": (12, time_loop),
}


def beside_own_loop(count, build):
    (problem, constant, field, _), (_, own_constant, own_field, solve) = build(), build()
    model = attach(problem, {"x": (constant, LAW)}, field)

    def own(point):
        own_constant.value = point[0]
        solve()
        return own_field.x.array.copy()

    times = medians([own, model], model.inputs.sample(count, rng=0))
    np.testing.assert_allclose(np.linalg.norm(model([0.7])), np.linalg.norm(own([0.7])), rtol=1e-4)
    return times


def own_loops():
    print(f"\n{'attach':<36}{'own loop':>14}{'uqplug':>11}{'faster':>8}{'target':>8}")
    for label, case in CASES.items():
        theirs, ours = beside_own_loop(*case)
        print(f"  {label:<34}{theirs:>11.2f} ms{ours:>8.2f} ms{theirs / ours:>8.2f}{1:>8}")


def memory():
    def anew(kappa):
        domain, _, u, v, bcs = square(8)
        a = fem.Constant(domain, kappa) * ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx
        L = fem.Constant(domain, 1.0) * v * ufl.dx
        return LinearProblem(a, L, bcs=bcs, petsc_options=direct(), petsc_options_prefix="anew_").solve()

    problem, constant, _, _ = diffusion(32, direct())
    models = {
        "one problem": attach(problem, {"kappa": (constant, LAW)}),
        "a new mesh and problem each time": attach(anew, {"kappa": LAW}),
    }
    print(f"{'Resident memory after solve':<36}{300:>14}{3000:>11}{'target':>16}")
    for label, model in models.items():
        sizes = []
        for count in (300, 2700):
            for point in model.inputs.sample(count, rng=count):
                model(point)
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        print(f"  {label:<34}{sizes[0]:>11.1f} MB{sizes[1]:>8.1f} MB{'flat':>16}")


if __name__ == "__main__":
    memory()
    print()
    one_solve()
    own_loops()
