"""The default fit, against functions whose values are known."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqplug

UNIT = stats.uniform()
GRID = np.linspace(0, 1, 300)


def ishigami(x):
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def smooth(x):
    return np.exp(0.5 * x[0]) + np.sin(x[1]) * x[2] + 1 / (4 + x[2] + x[3])


SMOOTH_INPUTS = [stats.norm(), stats.Normal(mu=1, sigma=0.5), stats.beta(2, 3), stats.lognorm(0.4)]


def positive_field(x):
    return (
        GRID * (1 - GRID) / (np.exp(x[0] + 0.4 * x[1] * np.cos(3 * GRID)) + np.exp(x[0] + 0.3 * x[2] * GRID))
    )


def true_error(surrogate, model, n=4000):
    x = surrogate.inputs.sample(n, rng=99)
    y = np.array([model(point) for point in x])
    return np.sqrt(np.sum((surrogate(x) - y) ** 2) / np.sum((y - y.mean(axis=0)) ** 2))


class Recorded:
    def __init__(self, model):
        self.model, self.points = model, []

    def __call__(self, x):
        self.points.append(tuple(x))
        return self.model(x)


@pytest.mark.parametrize("budget", [9, 10, 17, 45, 200])
def test_the_budget_counts_every_solve_and_none_is_repeated(budget):
    model = Recorded(smooth)
    s = uqplug.fit(model, SMOOTH_INPUTS, budget=budget, rng=0)
    assert s.n_solves == len(model.points) == len(set(model.points)) == budget
    assert s.history[-1].n_solves == budget


def test_a_larger_budget_solves_the_same_points_first():
    small, large = Recorded(smooth), Recorded(smooth)
    uqplug.fit(small, SMOOTH_INPUTS, budget=75, rng=3)
    uqplug.fit(large, SMOOTH_INPUTS, budget=140, tol=1e-9, rng=3)
    assert large.points[:75] == small.points


def test_a_budget_too_small_says_what_is_needed():
    with pytest.raises(uqplug.InputError, match="at least 105"):
        uqplug.fit(np.sum, [UNIT] * 100, budget=60)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"budget": 1.5},
        {"tol": -1},
        {"tol": "a"},
        {"anchors": 0},
        {"on_failure": "no"},
        {"method": 1},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(uqplug.InputError, match=next(iter(options))):
        uqplug.fit(smooth, SMOOTH_INPUTS, **options)


def test_tol_stops_early_and_holds():
    loose, tight = (uqplug.fit(smooth, SMOOTH_INPUTS, tol=tol, rng=0) for tol in (1e-2, 1e-6))
    assert loose.converged and tight.converged
    assert loose.n_solves < tight.n_solves < 400
    assert true_error(loose, smooth) < 1e-2
    assert true_error(tight, smooth) < 2e-6


def test_a_budget_that_runs_out_is_said():
    s = uqplug.fit(smooth, SMOOTH_INPUTS, tol=1e-9, budget=40, rng=0)
    assert s.converged is False
    assert "budget ran out" in repr(s)


def test_with_no_options_it_aims_at_a_thousandth():
    s = uqplug.fit(smooth, SMOOTH_INPUTS, rng=0)
    assert s.n_solves < 500
    assert true_error(s, smooth) < 2e-3


def test_the_error_estimate_is_within_a_factor_of_three():
    fits = [uqplug.fit(positive_field, [stats.norm()] * 3, budget=70, rng=seed) for seed in range(10)]
    ratios = np.array([s.error / true_error(s, positive_field) for s in fits])
    assert np.sum((ratios > 1 / 3) & (ratios < 3)) >= 9


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (ishigami, [stats.uniform(-np.pi, 2 * np.pi)] * 3),
        (lambda x: x[0] + x[1] * x[2] * x[3], [stats.norm()] * 5),
    ],
)
def test_inputs_that_the_central_cuts_hide_are_found(model, inputs):
    assert true_error(uqplug.fit(model, inputs, budget=300, rng=0), model) < 1e-6


def test_a_model_that_is_zero_along_every_cut_does_not_pass_for_constant():
    def corner(x):
        return max(x[0] + x[1] + x[2] - 2.1, 0)

    s = uqplug.fit(corner, [UNIT] * 3, budget=250, rng=0)
    assert s.n_solves == 250
    assert 1 / 3 < s.error / true_error(s, corner) < 3
    assert s.error < 0.3


def test_one_input_and_a_hundred():
    def wide(x):
        return np.exp(0.3 * x[7]) + x[40] * x[7] + 0.1 * x[99]

    assert true_error(uqplug.fit(np.sin, [stats.norm()], budget=60, rng=0)["y"], np.sin) < 1e-4
    assert true_error(uqplug.fit(wide, [stats.norm()] * 100, budget=200, rng=0), wide) < 1e-4


def test_the_scales_of_the_inputs_change_nothing():
    def unit(x):
        return np.sin(3 * x[0]) / x[1]

    scales = np.array([2e11, 1e-9])
    plain = uqplug.fit(unit, [stats.norm(1, 0.1), stats.uniform(0.5, 1)], budget=50, rng=0)
    scaled = uqplug.fit(
        lambda x: unit(x / scales), [stats.norm(2e11, 2e10), stats.uniform(5e-10, 1e-9)], budget=50, rng=0
    )
    x = plain.inputs.sample(20, rng=1)
    assert_allclose(scaled(x * scales), plain(x), rtol=1e-7)


def test_each_output_gets_its_own_coding_and_scale():
    def model(x):
        return {
            "product": -1e-9 * np.exp(2 * x[0] + x[1] * x[2] / 2),
            "sum": 1e11 * (x[0] + x[1] ** 2),
            "wave": np.exp(2 * x[0]) * np.sin(7 * GRID + 0.2 * x[1]),
            "fixed": 3.0,
        }

    s = uqplug.fit(model, [stats.norm()] * 3, budget=120, rng=0)
    kinds = {name: output.coding.kind for name, output in s.outputs.items()}
    assert kinds == {"product": "logarithm", "sum": "plain", "wave": "scale and shape", "fixed": "plain"}
    for name in ("product", "sum", "wave"):
        assert true_error(s[name], lambda x, name=name: model(x)[name]) < 1e-4
    assert s["fixed"].error == 0
    assert_array_equal(s["fixed"](s.inputs.sample(5, rng=0)), 3.0)


def test_a_field_is_compressed_keeps_its_fixed_values_and_stays_tame_far_out():
    s = uqplug.fit(positive_field, [stats.norm()] * 3, budget=150, rng=0)
    assert len(s.output.coding.basis) < 20
    far = 8.0 * np.random.default_rng(0).choice([-1, 0, 1], (40, 3))
    predicted, exact = s(far), np.array([positive_field(x) for x in far])
    assert_array_equal(predicted[:, [0, -1]], 0)
    assert np.abs(np.log(predicted[:, 1:-1] / exact[:, 1:-1])).max() < np.log(10)


def test_an_oblique_kink_goes_to_the_kernel_and_is_stored(tmp_path):
    def kink(x):
        return abs(x[0] - 0.7 * x[1] + 0.4 * x[2] - 0.2)

    s = uqplug.fit(kink, [UNIT] * 4, budget=200, rng=0)
    polynomial = uqplug.fit(kink, [UNIT] * 4, budget=200, anchors=1, rng=0)
    assert "kernel" in s.output.method
    assert true_error(s, kink) < true_error(polynomial, kink) / 2
    s.save(tmp_path / "s.h5")
    x = s.inputs.sample(7, rng=0)
    assert_array_equal(uqplug.load(tmp_path / "s.h5")(x), s(x))


def test_fixed_anchors_split_the_input_that_matters():
    def peak(x):
        return 1 / (0.02 + (x[2] - 0.4) ** 2) + x[0] + x[1]

    s = uqplug.fit(peak, [UNIT] * 3, budget=150, anchors=3, rng=0)
    anchors = s.output.predictor.cells.anchors
    assert len(anchors) == 3
    assert np.ptp(anchors[:, 2]) > 5 * np.ptp(anchors[:, :2], axis=0).max()
    assert true_error(s, peak) < 1e-4


def test_solver_noise_is_not_amplified():
    def clean(x):
        return np.sin(2 * x[0] + x[1]) + x[2] ** 2

    noise = np.random.default_rng(0)
    s = uqplug.fit(lambda x: clean(x) + 0.02 * noise.standard_normal(), [UNIT] * 3, budget=250, rng=0)
    x = s.inputs.sample(2000, rng=1)
    assert np.sqrt(np.mean((s(x) - clean(x.T)) ** 2)) < 0.02


@pytest.mark.parametrize("anchors", [2, 5])
def test_the_least_budget_for_fixed_anchors_builds_them_all(anchors):
    with pytest.raises(uqplug.InputError) as error:
        uqplug.fit(smooth, SMOOTH_INPUTS, budget=20, anchors=anchors)
    least = int(re.search(r"at least (\d+)", str(error.value))[1])
    s = uqplug.fit(smooth, SMOOTH_INPUTS, budget=least, anchors=anchors, rng=0)
    assert len(s.output.predictor.expansions) == anchors


def test_kinks_and_jumps_along_inputs_get_hats_and_exact_indices():
    def model(x):
        return abs(x[0] - 0.3) + 0.5 * (x[1] > 0.6)

    s = uqplug.fit(model, [UNIT] * 3, budget=200, rng=0)
    assert "piecewise linear" in s.output.method
    assert true_error(s, model) < 1e-3
    variances = np.array([(0.3**3 + 0.7**3) / 3 - 0.29**2, 0.25 * 0.6 * 0.4, 0])
    assert_allclose(uqplug.sobol(s, rng=0).first_order, variances / variances.sum(), atol=2e-3)


def test_a_high_degree_does_not_soar_beyond_the_nodes():
    s = uqplug.fit(lambda x: np.tanh(2 * x[0]), [stats.norm()], budget=80, anchors=1, rng=0)
    assert np.abs(s([[-8.0], [-6.0], [6.0], [8.0]])).max() < 10


def test_a_jump_that_no_scattered_point_is_near_does_not_pass_for_exact():
    def step(x):
        return float(x[0] > 0.437)

    s = uqplug.fit(step, [UNIT], budget=36, anchors=1, rng=0)
    x = np.linspace(0, 1, 1_000_001)
    exact = np.sqrt(np.mean((s(x) - (x > 0.437)) ** 2) / (0.437 * 0.563))
    assert exact / 3 < s.error < 3 * exact


def test_more_anchors_are_chosen_where_one_polynomial_cannot_follow():
    def chirp(x):
        return np.sin(140 * x[0] ** 2) + x[0] * x[1] ** 2

    s = uqplug.fit(chirp, [UNIT] * 2, budget=700, rng=0)
    assert len(s.output.predictor.expansions) > 1
    assert true_error(s, chirp) < 1e-4
