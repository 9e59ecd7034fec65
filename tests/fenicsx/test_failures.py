"""Solvers that do not converge, and solves that could leak."""

import contextlib
import gc
import sys
import weakref

import numpy as np
import pytest
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from dolfinx.nls.petsc import NewtonSolver
from fenicsx.problems import LAW, LU, bratu, exact, rod
from launch import run
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from petsc4py import PETSc

import uqplug
from uqplug import SolveError
from uqplug.fenicsx import attach


@pytest.mark.parametrize("strict", [False, True])
def test_cg_with_one_iteration_is_a_failed_solve(strict):
    p = rod(options={"ksp_type": "cg", "ksp_max_it": 1, "ksp_error_if_not_converged": strict})
    model = attach(p.problem, {"load": (p.load, LAW)})
    with pytest.raises(SolveError, match=r"(?s)DIVERGED_(MAX_IT|ITS) \(-3\), after 1 iteration.*load=1.25"):
        model([1.25])
    with pytest.raises(SolveError, match=r"(?s)load=.*DIVERGED"):
        uqplug.fit(model, model.inputs, method=uqplug.CVTHDMR(anchors=1, order=1, nodes=3), rng=0)
    assert p.problem.solver.getErrorIfNotConverged() == strict


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        LU,
        LU | {"pc_factor_mat_solver_type": "petsc"},
        *({"pc_type": kind, "ksp_rtol": 1e-12} for kind in ("ilu", "bjacobi", "asm")),
    ],
)
@pytest.mark.parametrize(("bad", "cause"), [(0, "PC.*FAILED"), (np.nan, "not finite|DIVERGED")])
def test_a_failed_factorisation_does_not_spoil_the_next(bad, cause, options, strict):
    p = rod(options=options | {"ksp_error_if_not_converged": strict})
    model = attach(p.problem, {"kappa": (p.kappa, LAW), "wind": (p.wind, [0, LAW])}, (p.uh, (0.5, 0.5)))
    for _ in range(2):
        with pytest.raises(SolveError, match=cause):
            model([bad, 0])
        assert_allclose(model([2, 1]), exact(0.5, 2))  # the wind leaves it to the problem's own solver


@pytest.mark.parametrize("strict", [False, True])
def test_newton_without_a_solution_is_a_failed_solve(strict):
    p = bratu(snes_error_if_not_converged=strict, ksp_error_if_not_converged=strict)
    model = attach(p.problem, {"heat": (p.heat, LAW)}, (p.uh, 0.5))
    before = model([1])
    with pytest.raises(SolveError, match=r"nonlinear solver.*DIVERGED"):
        model([4])
    assert model([1]) == before


@pytest.mark.parametrize("made_inside", [False, True])
def test_a_raw_ksp_is_watched_even_if_the_script_swallows_errors(made_inside):
    p = rod()
    kept, original = PETSc.KSP().create(MPI.COMM_SELF), PETSc.KSP.solve

    def solve(steps):
        A = petsc.assemble_matrix(p.problem.a, p.bcs)
        A.assemble()
        b = petsc.assemble_vector(p.problem.L)
        petsc.set_bc(b, p.bcs)
        ksp = PETSc.KSP().create(MPI.COMM_SELF) if made_inside else kept
        ksp.setOperators(A)
        ksp.setTolerances(rtol=1e-12, max_it=int(steps))
        with contextlib.suppress(Exception):
            ksp.solve(b, p.uh.x.petsc_vec)

    model = attach(solve, {"steps": LAW, "load": (p.load, LAW)}, (p.uh, (0.5, 0.5)))
    with pytest.raises(SolveError, match="DIVERGED"):
        model([2, 1])
    assert_allclose(model([500, 3]), exact(0.5, 1, 3))
    assert PETSc.KSP.solve is original


def test_a_script_that_catches_petsc_s_error_may_try_again():
    p = bratu(snes_error_if_not_converged=True)

    def solve():
        try:
            p.problem.solve()
        except PETSc.Error:
            p.heat.value, p.uh.x.array[:] = 1, 0
            p.problem.solve()

    assert_allclose(attach(solve, {"heat": (p.heat, LAW)}, (p.uh, 0.5))([4]), 0.140539, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("strict", [False, True])
def test_the_deprecated_newton_solver_is_watched(strict):
    p = bratu()
    solver = NewtonSolver(MPI.COMM_SELF, petsc.NewtonSolverNonlinearProblem(p.F, p.uh, p.bcs))
    solver.error_on_nonconvergence, solver.max_it = strict, 8
    model = attach(lambda: solver.solve(p.uh), {"heat": (p.heat, LAW)}, (p.uh, 0.5))
    with pytest.raises(SolveError, match="NewtonSolver did not converge"):
        model([3.6])
    assert_allclose(model([1]), 0.140539, rtol=1e-4)


@pytest.mark.parametrize("options", [LU, None, {"ksp_type": "gmres", "pc_type": "lu"}])
def test_a_missing_boundary_condition_is_a_failed_solve(options):
    p = rod(options=options, cells=3)
    p.problem.bcs.clear()
    with pytest.raises(SolveError, match=r"singular|DIVERGED"):
        attach(p.problem, {"load": (p.load, LAW)})([1])


def test_a_solver_that_is_inexact_on_purpose_is_believed():
    p = rod(options={"ksp_type": "preonly", "pc_type": "jacobi"})
    ours = attach(p.problem, {"load": (p.load, LAW)}, lambda u: u.x.array)([1])
    assert_allclose(ours, p.problem.solve().x.array, atol=1e-15)


def test_a_function_that_goes_straight_to_fit_is_watched():
    p = rod(options={"ksp_type": "cg", "ksp_max_it": 1})
    with pytest.raises(SolveError, match=r"(?s)x0=.*DIVERGED_(MAX_IT|ITS)"):
        uqplug.fit(lambda x: x[0] * p.problem.solve().x.array.max(), [LAW], budget=12, rng=0)


def test_a_function_may_catch_the_failure_of_an_attached_model():
    p = bratu()
    model = attach(p.problem, {"heat": (p.heat, LAW)}, (p.uh, 0.5))

    def ignites(x):
        try:
            model(10 * x)
        except SolveError:
            return 1.0
        return 0.0

    assert uqplug.monte_carlo(ignites, [LAW], n=4, rng=0).mean == 1


MONITORED = """
import uqplug
from dolfinx import mesh
from mpi4py import MPI
from petsc4py import PETSc
from scipy import stats

def solve(x):
    line = mesh.create_unit_interval(MPI.COMM_SELF, 2)
    matrix = PETSc.Mat().createConstantDiagonal(2, x[0], comm=line.comm)
    PETSc.Options()["ksp_monitor"] = None
    solver = PETSc.KSP().create(line.comm)
    solver.setOperators(matrix)
    solver.getPC().setType("none")
    solver.setFromOptions()
    solver.solve(*matrix.createVecs())
    return x[0]

uqplug.monte_carlo(solve, [stats.uniform(1, 1)], n=300, rng=0)
"""


def test_monitors_on_ever_new_meshes_do_not_crash():
    assert 5 < run(sys.executable, "-c", MONITORED).stdout.count("KSP Residual norm") < 50


def test_meshes_in_reference_cycles_do_not_use_up_the_communicators():
    alive = weakref.WeakSet()

    def solve(height):
        domain = mesh.create_unit_interval(MPI.COMM_SELF, 2)
        domain.cycle = u = fem.Function(fem.functionspace(domain, ("P", 1)))
        u.x.array[:] = height
        alive.add(domain)
        return u

    model = attach(solve, {"height": LAW})
    gc.disable()
    try:
        for height in range(60):
            assert_array_equal(model([height]), height)
            assert len(alive) < 25
    finally:
        gc.enable()
