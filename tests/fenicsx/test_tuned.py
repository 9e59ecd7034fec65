"""The tuned solve gives what the problem's own solve gives, with less work."""

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from fenicsx.problems import LU, PREFIXES, bratu, rod
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy import sparse, stats

from uqplug.fenicsx import attach
from uqplug.fenicsx.convergence import watching
from uqplug.fenicsx.tuned.cholesky import Cholesky
from uqplug.fenicsx.tuned.linear import TunedLinear


def factor_of(matrix, order):
    pattern = sparse.csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
    return Cholesky(pattern, order)


@given(st.integers(0, 999), st.integers(1, 150), st.sampled_from([0.003, 0.02, 0.3]))
def test_cholesky_solves_any_definite_matrix_in_any_order(seed, size, density):
    rng = np.random.default_rng(seed)
    root = sparse.random_array((size, size), density=density, rng=rng)
    matrix = sparse.csr_array(root @ root.T + sparse.eye_array(size))
    factor, load = factor_of(matrix, rng.permutation(size)), rng.standard_normal(size)
    for scale in (1, 1e-20):
        assert factor.factorise(scale * matrix.data)
        assert_allclose(scale * factor.solve(load), np.linalg.solve(matrix.toarray(), load), atol=1e-11)


@pytest.mark.parametrize("size", [3, 60])
@pytest.mark.parametrize("shift", [-0.5, 0, np.nan])
def test_cholesky_declines_a_matrix_that_is_not_definite(size, shift):
    matrix = sparse.csr_array((1 + shift) * np.eye(size) - 1 / size)
    assert not factor_of(matrix, np.arange(size)).factorise(matrix.data)


def agree(problem, tuned):
    """Solve both ways, and say whether the tuned way needed the problem's own solver."""
    with watching() as watch:
        ours = tuned.solve().x.array.copy()
    matrix, load = problem.A.getValuesCSR()[2], problem.b.array.copy()
    assert_allclose(ours, problem.solve().x.array, rtol=0, atol=1e-11 * abs(ours).max())
    assert_allclose(matrix, problem.A.getValuesCSR()[2], rtol=0, atol=1e-14 * abs(matrix).max())
    assert_allclose(load, problem.b.array, rtol=0, atol=1e-14 * abs(load).max())
    return bool(watch.solves)


CHANGES = {
    "coefficient": lambda p: p.kappa.interpolate(lambda x: 1e11 * (1 + x[0] * x[1])),
    "load": lambda p: p.load.value.fill(-3),
    "boundary value": lambda p: p.end.value.fill(2),
    "conditions": lambda p: p.problem.bcs.pop(),
    "matrix": lambda p: p.problem.A.scale(2),
    "mesh": lambda p: np.add(
        p.domain.geometry.x, p.domain.geometry.x[:, [1, 0, 2]] ** 2 / 4, p.domain.geometry.x
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("options", [LU, {"ksp_rtol": 1e-14}])
def test_whatever_changes_between_two_solves_counts(change, options):
    p = rod(options=options)
    tuned = TunedLinear(p.problem)
    tuned.solve()
    CHANGES[change](p)
    assert agree(p.problem, tuned) == (options is not LU)


@pytest.mark.parametrize(
    "change",
    [lambda p: p.wind.value.fill(1e-6), lambda p: p.kappa.interpolate(lambda x: np.where(x[0] < 0.3, -1, 1))],
    ids=["unsymmetric", "indefinite"],
)
def test_a_matrix_that_does_not_suit_goes_to_the_problem_s_own_solver(change):
    p = rod()
    tuned = TunedLinear(p.problem)
    assert not agree(p.problem, tuned)
    change(p)
    assert agree(p.problem, tuned)
    p.wind.value, p.kappa.x.array[:] = 0, 2
    assert not agree(p.problem, tuned)


def test_a_singular_problem_keeps_its_own_solver_s_choice_of_solution():
    p = rod(options=LU | {"mat_mumps_icntl_24": 1, "mat_mumps_cntl_3": 1e-10})
    p.problem.bcs.clear()
    assert agree(p.problem, TunedLinear(p.problem))


def test_an_unchanged_matrix_is_not_assembled_again():
    p = rod(options=None)
    model = attach(p.problem, {"load": (p.load, stats.norm())})
    model([1])
    changes = p.problem.A.stateGet()
    assert_allclose(model([2])["u"], 2 * model([1])["u"])
    assert p.problem.A.stateGet() == changes
    assert "solve" not in vars(p.problem)


def test_elasticity_in_three_dimensions():
    box = mesh.create_box(MPI.COMM_SELF, [(0, 0, 0), (3, 1, 1)], (6, 3, 3))
    V = fem.functionspace(box, ("P", 1, (3,)))
    u, v, modulus = ufl.TrialFunction(V), ufl.TestFunction(V), fem.Constant(box, 2e11)
    clamped = fem.dirichletbc(
        np.array([1e-9, 0, 0]), fem.locate_dofs_geometrical(V, lambda x: x[0] < 1e-9), V
    )
    a = modulus * (ufl.inner(ufl.sym(ufl.grad(u)), ufl.grad(v)) + ufl.div(u) * ufl.div(v)) * ufl.dx
    problem = LinearProblem(
        a, v[2] * ufl.dx, bcs=[clamped], petsc_options=LU, petsc_options_prefix=next(PREFIXES)
    )
    tuned = TunedLinear(problem)
    for modulus.value in (2e11, 7e10):
        assert not agree(problem, tuned)


@pytest.mark.parametrize("kind", ["mpi", "nest"])
def test_a_block_problem_solves_its_own_way_and_has_an_output_for_each_block(kind):
    p = rod()
    q = rod(domain=p.domain)
    options = LU if kind == "mpi" else {"ksp_rtol": 1e-13, "pc_type": "fieldsplit"}
    forms = [[p.a, None], [None, q.a]], [p.L, q.L]
    problem = LinearProblem(
        *forms, bcs=p.bcs + q.bcs, kind=kind, petsc_options=options, petsc_options_prefix=next(PREFIXES)
    )
    result = attach(problem, {"load": (q.load, stats.norm())})([3])
    assert_allclose([result["u0"].max(), result["u1"].max()], [1 / 8, 3 / 8])


def test_newton_takes_the_same_steps_and_gets_its_own_callback_back():
    p = bratu()
    callback = p.problem.solver.getJacobian()[2]
    ours = attach(p.problem, {"heat": (p.heat, stats.norm())}, lambda: p.uh.x.array)([3])
    steps = p.problem.solver.getIterationNumber()
    assert p.problem.solver.getJacobian()[2] == callback
    p.heat.value = 3
    assert_allclose(ours, p.problem.solve().x.array, atol=1e-13)
    assert steps == p.problem.solver.getIterationNumber() > 3
