"""`attach` on one rank: inputs, outputs and mistakes."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from fenicsx.problems import FIELD, LAW, exact, rod
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug import InputError, ModelError
from uqplug.fenicsx import attach, to_function
from uqplug.fenicsx.attached.functionals import Functional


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


def test_only_linear_forms_become_dot_products():
    p = rod()
    u, dx, one = p.uh, ufl.dx(p.domain), ufl.as_ufl(1.0)
    step = ufl.conditional(ufl.gt(u, 0), 1, 0)
    for form in (u * u * dx, (u + 1) * dx, u * dx + one * dx, (u + step) * dx, abs(u) * dx, p.load * u * dx):
        assert Functional.of(form) is None
    flux = ufl.dot(ufl.grad(u), ufl.FacetNormal(p.domain)) * ufl.ds
    assert Functional.of(flux)
    assert_allclose(attach(p.problem, {"load": (p.load, LAW)}, flux)([3]), -3)
