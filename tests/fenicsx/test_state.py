"""A point's value does not depend on what the script, or another solve, did before."""

import numpy as np
import pytest
import ufl
from dolfinx import fem
from dolfinx.fem import petsc
from fenicsx.problems import FIELD, LAW, LU, bratu, decay, exact, rod
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from petsc4py import PETSc

from uqplug import InputError, ModelError
from uqplug.fenicsx import attach


@pytest.mark.parametrize(
    "options",
    [
        LU,
        None,
        {"ksp_type": "cg", "pc_type": "gamg"},
        {"pc_type": "hypre", "ksp_initial_guess_nonzero": True},
    ],
)
def test_a_value_does_not_depend_on_the_solves_before(options):
    points, results = 2 * np.random.default_rng(0).standard_normal((3, 3)), []
    for order in ([0, 1, 2], [2, 1, 0]):
        p = rod(options=options, cells=10)
        model = attach(p.problem, {"kappa": (p.kappa, FIELD)})
        results.append({index: model(points[index])["u"] for index in order})
        assert (p.kappa.x.array == 1).all()
        assert not p.uh.x.array.any()
    for index in range(3):
        assert_allclose(results[0][index], results[1][index], rtol=1e-11)
    assert "3 modes keep" in model.notes()[0]
    assert ("1e-05" in model.notes()[-1]) == (options is not LU)


def test_newton_starts_from_the_same_guess_whatever_the_script_does_meanwhile():
    p = bratu(snes_rtol=1e-3)
    model = attach(p.problem, {"heat": (p.heat, LAW)}, (p.uh, 0.5))
    first = model([1.0])
    p.heat.value = 3.4
    held = p.problem.solve().x.array.copy()
    assert model([1.0]) == first == pytest.approx(0.140539, rel=1e-3)
    assert_array_equal(p.uh.x.array, held)
    assert p.heat.value == 3.4


@pytest.mark.parametrize("calls_before", [0, 1])
def test_a_later_change_to_a_fixed_coefficient_counts(calls_before):
    p = rod()
    model = attach(p.problem, {"load": (p.load, LAW)}, (p.uh, (0.5, 0.5)))
    for _ in range(calls_before):
        model([1])
    p.kappa.x.array[:] = 4
    assert_allclose(model([2]), exact(0.5, 4, 2))


def test_a_time_loop_starts_afresh_even_after_the_script_ran_it():
    p, t, history, calls = decay(), 0, [], 0

    def march():
        nonlocal t, calls
        calls += 1
        while t < 0.5:
            t += p.dt
            p.source.value = t
            p.old.x.array[:] = p.problem.solve().x.array
            assert p.problem.solver.getConvergedReason() > 0
            history.append(p.old.x.array[0])

    model = attach(march, {"rate": (p.rate, LAW)}, {"series": lambda: history})
    march()
    own = list(history)
    for rate in (2.0, 3.0, 2.0):
        expected = [1.0]
        for step in range(1, 5):
            expected.append((expected[-1] + step * p.dt**2) / (1 + rate * p.dt))
        assert_allclose(model([rate])["series"], expected[1:])
    assert (t, history, calls, p.source.value) == (0.5, own, 4, 0.5)


class Stepper:
    def __init__(self):
        self.parts, self.time, self.total = decay(), 0.0, np.zeros(1)

    def step(self):
        self.time += self.parts.dt
        self.parts.old.x.array[:] = self.parts.problem.solve().x.array
        self.total += self.time * self.parts.old.x.array[0]

    def run(self):
        self.step()
        return {"total": self.total, "u": self.parts.old}


def test_an_object_s_state_is_put_back_and_a_random_start_is_no_mistake():
    stepper = Stepper()
    model = attach(stepper.run, {"start": (stepper.parts.old, LAW)})
    model.prepare()
    for start in (2, 3):
        assert_allclose(model([start])["total"], 0.125 * start / 1.125)
    assert (stepper.time, stepper.total[0], list(model.spaces())) == (0, 0, ["u"])


def test_state_that_cannot_be_put_back_is_refused():
    p, noise = rod(), np.random.default_rng(0)
    model = attach(lambda: p.problem.solve().x.array.max() + noise.random(), {"load": (p.load, LAW)})
    with pytest.raises(ModelError, match="one point twice"):
        model.prepare()


@pytest.mark.parametrize("assembles", ["once", "at the first call", "again", "anew"])
def test_a_matrix_that_holds_an_input_must_be_assembled_for_each_solve(assembles):
    p = rod()
    a, L, b = p.problem.a, p.problem.L, p.problem.b
    A, ksp = petsc.assemble_matrix(a, p.bcs), PETSc.KSP().create(MPI.COMM_SELF)
    A.assemble()
    ksp.setOperators(A)
    ksp.setTolerances(rtol=1e-12)

    def solve():
        is_first = ksp.getOperators()[0] == A
        if assembles in ("again", "anew") or (assembles == "at the first call" and is_first):
            matrix = A if assembles == "again" else A.duplicate()
            matrix.zeroEntries()
            petsc.assemble_matrix(matrix, a, p.bcs).assemble()
            ksp.setOperators(matrix)
        b.zeroEntries()
        petsc.assemble_vector(b, L)
        petsc.apply_lifting(b, [a], [p.bcs])
        petsc.set_bc(b, p.bcs)
        ksp.solve(b, p.uh.x.petsc_vec)

    model = attach(solve, {"kappa": (p.kappa, LAW), "load": (p.load, LAW)}, (p.uh, (0.5, 0.5)))
    for load in (2, 3):
        assert_allclose(model([1, load]), exact(0.5, 1, load))
    if assembles in ("again", "anew"):
        assert_allclose(model([2, 3]), exact(0.5, 2, 3))
    else:
        with pytest.raises(InputError, match="assembled only once"):
            model([2, 3])


def test_petsc_does_not_keep_the_norm_of_an_earlier_solution():
    p = rod()
    model = attach(p.problem, {"load": (p.load, LAW)}, lambda: p.uh.x.petsc_vec.norm())
    assert_allclose(model([3]), 3 * model([1]))
    assert p.uh.x.petsc_vec.norm() == 0


def test_forms_and_conditions_that_a_solve_swaps_count_and_are_put_back():
    p = rod()
    form, conditions = p.problem.L, list(p.bcs)

    def set_load(value):
        p.problem._L = fem.form(fem.Constant(p.domain, value) * p.v * ufl.dx)
        if value > 2:
            p.problem.bcs.pop()  # which frees the right end

    model = attach(p.problem, {"load": (set_load, LAW)}, (p.uh, (0.5, 0.5)))
    assert_allclose([model([2]), model([4]), model([1])], [2 / 8, 4 * 3 / 8, 1 / 8])
    assert (p.problem.L, p.problem.bcs) == (form, conditions)
