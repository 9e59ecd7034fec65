"""`attach` on one rank: inputs, outputs, state and failed solves."""

import contextlib
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from dolfinx.nls.petsc import NewtonSolver
from fenicsx.problems import LU, bratu, decay, exact, rod
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from petsc4py import PETSc
from scipy import stats

import uqplug
from uqplug import InputError, ModelError, SolveError
from uqplug.fenicsx import attach, to_function
from uqplug.fenicsx.attached.functionals import Functional

LAW = stats.uniform(0.5, 1)
FIELD = uqplug.LogNormalField(uqplug.Gaussian(0.5), sigma=1, modes=3)


def test_every_kind_of_output_has_its_exact_value():
    p = rod()
    outputs = {
        "u": p.uh,
        "integral": p.integral,
        "compiled": fem.form(p.integral),
        "probes": (p.uh, [(0.3, 0.2), (0.9, 0.5)]),
        "flux": -p.kappa * ufl.grad(p.uh),
        "largest": lambda: p.uh.x.array.max(),
        "smallest": lambda u: u.x.array.min(),
    }
    model = attach(p.problem, {"kappa": (p.kappa, LAW), "load": (p.load, LAW), "end": (p.end, LAW)}, outputs)
    result, spaces = model([2, 3, 5]), model.spaces()
    assert model.inputs.names == ("kappa", "load", "end")
    assert set(spaces) == {"u", "flux"}
    assert_allclose(result["u"], exact(spaces["u"].parts[0].points[:, 0], 2, 3, 5), atol=1e-12)
    assert_allclose([result["integral"], result["compiled"]], 1.5 / 12 + 2.5)
    assert_allclose(result["probes"], exact(np.array([0.3, 0.9]), 2, 3, 5))
    assert_allclose(result["flux"][::2], 3 * spaces["flux"].parts[0].points[:, 0] - 11.5)
    assert_allclose([result["smallest"], result["largest"]], [0, 5])


def test_a_vector_constant_has_a_law_or_a_number_for_each_component():
    p = rod()
    both = attach(p.problem, {"wind": (p.wind, [LAW, LAW])}, p.integral)
    second = attach(p.problem, {"wind": (p.wind, (3, LAW))}, p.integral)
    assert both.inputs.groups == {"wind": (0, 1)}
    assert second.inputs.names == ("wind[1]",)
    values = [both([3, 0.5]), second([0.5])]
    p.wind.value = 3, 0.5
    p.problem.solve()
    assert_allclose(values, fem.assemble_scalar(fem.form(p.integral)))


def test_a_setter_may_derive_several_values():
    p = rod()

    def set_both(value):
        p.load.value, p.end.value = value, 2 * value

    assert_allclose(
        attach(p.problem, {"both": (set_both, LAW)}, (p.uh, (0.5, 0.5)))([3]), exact(0.5, 1, 3, 6)
    )
    assert (p.load.value, p.end.value) == (1, 0)


def test_a_surrogate_goes_back_onto_the_space_through_its_file(tmp_path):
    p = rod()
    model = attach(p.problem, {"load": (p.load, LAW), "end": (p.end, LAW)}, {"u": p.uh, "mean": p.integral})
    uqplug.fit(model, method=uqplug.CVTHDMR(anchors=1, order=1, nodes=3), rng=0).save(tmp_path / "s.h5")
    s = uqplug.load(tmp_path / "s.h5")
    V = rod().V
    function = to_function(s["u"], s["u"]([[0.7, 1.2]])[0], V)
    assert_allclose(function.x.array, exact(V.tabulate_dof_coordinates()[:, 0], 1, 0.7, 1.2), atol=1e-9)
    for surrogate, cause in (
        (s, "several outputs"),
        (s["mean"], "no field"),
        (s["u"], "one field at a time"),
    ):
        with pytest.raises(InputError, match=cause):
            to_function(surrogate, np.zeros((2, 169)), V)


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


def test_a_length_may_change_the_mesh_for_numbers_only():
    def solve(length):
        p = rod(domain=mesh.create_rectangle(MPI.COMM_SELF, [(0, 0), (1, length)], (3, 3)))
        return {"integral": p.integral, "u": p.problem.solve()}

    numbers = attach(solve, {"length": LAW}, lambda result: result["integral"])
    assert_allclose([numbers([2]), numbers([3])], [2 / 12, 3 / 12])
    fields = attach(solve, {"length": LAW})
    fields([2])
    with pytest.raises(ModelError, match="'u' changes its mesh"):
        fields([3])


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


def test_an_input_that_moves_nothing_is_refused():
    p = rod()

    def overwrite():
        p.load.value = 1
        return p.problem.solve()

    stray = attach(p.problem, {"load": (p.load, LAW), "stray": (fem.Constant(p.domain, 1.0), LAW)})
    for model, name in ((stray, "stray"), (attach(overwrite, {"load": (p.load, LAW)}), "load")):
        with pytest.raises(InputError, match=f"'{name}' moves no output"):
            model.prepare()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda p: (p.problem.solver.getPC().getType(), {"f": (p.load, LAW)}), "Wrap the solve"),
        (lambda p: (p.problem, [LAW]), "dict by name"),
        (lambda p: (p.problem, {"f": p.load}), "'f' needs a pair"),
        (lambda p: (p.problem, {"f": LAW}), r"pair \(Constant, law\)"),
        (lambda p: (p.problem, {"f": (1.0, LAW)}), "'f' is a float.*fem.Constant"),
        (lambda p: (p.problem, {"f": (2 * p.load, LAW)}), "'f' is a Product"),
        (lambda p: (p.problem, {"f": (p.load, stats.norm(0, -1))}), "'f' has no valid spread"),
        (lambda p: (p.problem, {"f": (p.load, stats.poisson(3))}), "'f' has a discrete law"),
        (lambda p: (p.problem, {"f": (p.load, FIELD)}), "'f'.*scalar Function"),
        (lambda p: (p.problem, {"w": (p.wind, LAW)}), "2 components, and 1 law"),
        (lambda p: (p.problem, {"f": (p.load, LAW), "g": (p.load, LAW)}), "same object"),
        (lambda p: (p.problem, {"f": (p.load, LAW)}, {"m": 0.3}), "'m' is a float"),
        (lambda p: (p.problem, {"f": (p.load, LAW)}, {"m": p.L}), "test or trial"),
        (lambda p: (p.problem, {"f": (p.load, LAW)}, {"m": p.uh.copy()}), "does not change"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        attach(*arguments(rod()))


def test_the_fingerprint_names_what_changed():
    def fingerprint(change=lambda p: None, field=FIELD, point=(0.5, 0.5), **options):
        p = rod(**options)
        change(p)
        return attach(p.problem, {"k": (p.kappa, field)}, {"m": p.integral, "c": (p.uh, point)}).fingerprint()

    def changed(*arguments, **options):
        return {key for key, value in fingerprint(*arguments, **options).items() if value != base[key]}

    base = fingerprint()
    assert not changed(lambda p: (p.problem.solve(), p.kappa.x.array.fill(2)))
    assert "mesh" in changed(cells=7)
    assert changed(lambda p: p.load.value.fill(1.001)) == {"fixed coefficients"}
    assert changed(lambda p: p.end.value.fill(1)) == changed(lambda p: p.bcs.pop()) == {"boundary conditions"}
    assert changed(lambda p: setattr(p, "integral", p.uh * p.uh * ufl.dx)) == {"forms"}
    assert changed(point=(0.5, 0.4)) == {"outputs"}
    assert changed(field=uqplug.LogNormalField(uqplug.Gaussian(0.6), sigma=1, modes=3)) == {"random fields"}


def test_a_mesh_moved_in_place_serves_numbers_but_no_field():
    p = rod()

    def stretch(length):
        p.domain.geometry.x[:, 0] *= length

    probe = attach(p.problem, {"length": (stretch, LAW)}, (p.uh, (0.3, 0.5)))
    assert_allclose([probe([2]), probe([3])], [0.3 * 1.7 / 2, 0.3 * 2.7 / 2])
    integral = attach(p.problem, {"length": (stretch, LAW)}, p.integral)
    assert_allclose([integral([2]), integral([3])], [8 / 12, 27 / 12])
    assert p.domain.geometry.x.max() == 1
    field = attach(p.problem, {"length": (stretch, LAW)})
    field([2])
    with pytest.raises(ModelError, match="nodes lie elsewhere"):
        field([3])


def test_threads_take_turns_and_processes_are_refused():
    p = rod()
    model = attach(p.problem, {"kappa": (p.kappa, LAW)}, (p.uh, (0.5, 0.5)))
    kappas = np.linspace(1, 2, 200)
    with ThreadPoolExecutor(4) as threads:
        assert_allclose(list(threads.map(model, kappas)), exact(0.5, kappas))
    with pytest.raises(InputError, match="mpirun"):
        pickle.dumps(model)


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


def test_only_linear_forms_become_dot_products():
    p = rod()
    u, dx, one = p.uh, ufl.dx(p.domain), ufl.as_ufl(1.0)
    step = ufl.conditional(ufl.gt(u, 0), 1, 0)
    for form in (u * u * dx, (u + 1) * dx, u * dx + one * dx, (u + step) * dx, abs(u) * dx, p.load * u * dx):
        assert Functional.of(form) is None
    flux = ufl.dot(ufl.grad(u), ufl.FacetNormal(p.domain)) * ufl.ds
    assert Functional.of(flux)
    assert_allclose(attach(p.problem, {"load": (p.load, LAW)}, flux)([3]), -3)
