from itertools import permutations

import numpy as np
import pytest
from analysis.examples import (
    ANGLES,
    ISHIGAMI_FIRST,
    ISHIGAMI_PAIR,
    ISHIGAMI_VARIANCE,
    NORMAL,
    LogNormal,
    black_box,
    ishigami,
    ishigami_surrogate,
    log_normal,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqplug
from uqplug import CVTHDMR, InputError, monte_carlo, sobol
from uqplug.analysis import main_effects
from uqplug.analysis.indices import shares
from uqplug.coding import PLAIN, SCALE_AND_SHAPE, Coding


def from_closed(closed, p):
    """First-order, total and Shapley indices by their definitions, from the variance each set explains."""
    everything = set(range(p))
    orders = list(permutations(range(p)))
    gains = [
        [closed(order[: order.index(i) + 1]) - closed(order[: order.index(i)]) for order in orders]
        for i in range(p)
    ]
    first = [closed([i]) for i in range(p)]
    total = [closed(everything) - closed(everything - {i}) for i in range(p)]
    variance = closed(everything)
    return np.array([first, total, np.mean(gains, axis=1)]) / np.where(variance > 0, variance, 1)


def effects(indices):
    return np.array([indices.first_order, indices.total_order, indices.shapley])


@pytest.mark.parametrize(("function", "tolerance"), [(None, 1e-5), (lambda y: y, 3e-3)])
def test_ishigami_has_its_analytic_indices(function, tolerance):
    si = sobol(ishigami_surrogate(), function=function, vectorized=True, rng=0)
    pair = ISHIGAMI_PAIR * np.array([1, 0, 1])
    assert si.exact == (function is None)
    assert_allclose(effects(si), ISHIGAMI_FIRST + np.outer([0, 1, 0.5], pair), atol=tolerance)
    assert_allclose(si.second_order, np.fliplr(np.diag(pair)), atol=tolerance)
    assert_allclose(si.variance, ISHIGAMI_VARIANCE, rtol=tolerance)
    assert si.grouped is si
    assert "x0 with x2 0.24" in repr(si)


def test_the_default_fit_finds_the_input_that_ishigami_hides():
    si = sobol(uqplug.fit(ishigami, ANGLES, budget=300, rng=0), rng=0)
    low, high = si.total_order_interval
    assert low[2] <= ISHIGAMI_PAIR <= high[2] and high[2] - low[2] < 0.05


def test_sobol_g_has_its_analytic_indices_within_the_sampling_intervals():
    a = np.array([0, 0.5, 3, 9])
    parts = 1 / (3 * (1 + a) ** 2)
    true = from_closed(lambda inputs: np.prod(1 + parts[list(inputs)]) - 1, 4)
    pairs = (np.outer(parts, parts) - np.diag(parts**2)) / (np.prod(1 + parts) - 1)
    g = black_box(
        lambda x: np.prod((abs(4 * x[:, :4] - 2) + a) / (1 + a), axis=1)[:, None], [stats.uniform()] * 5
    )
    covered = []
    for seed in range(30):
        si = sobol(g, n=2048, rng=seed)
        assert_allclose(effects(si)[:, :4], true, atol=0.04)
        assert not effects(si)[:, 4].any()  # an inert input
        low, high = np.swapaxes(
            [si.first_order_interval, si.total_order_interval, si.shapley_interval], 0, 1
        )[..., :4]
        pair_low, pair_high = np.array(si.second_order_interval)[:, :4, :4]
        covered.append(
            [
                *np.mean((low <= true) & (true <= high), axis=1),
                np.mean((pair_low <= pairs) & (pairs <= pair_high)),
            ]
        )
    assert np.all(np.mean(covered, axis=0) >= 0.88)


def test_exact_indices_of_a_polynomial_with_skewed_laws_and_a_group():
    laws = [stats.lognorm(0.7), stats.beta(2, 5), stats.norm(1, 0.5), stats.expon()]
    ratios = np.array([law.moment(2) / law.mean() ** 2 for law in laws])
    inputs = {"a": laws[0], "pair": laws[1:3], "b": laws[3]}
    si = sobol(uqplug.fit(np.prod, inputs, method=CVTHDMR(order=4, nodes=3), rng=0))
    assert si.exact and si.grouped.names == ("a", "pair", "b")
    assert_allclose(effects(si), from_closed(lambda inputs: np.prod(ratios[list(inputs)]) - 1, 4), atol=1e-7)
    merged = np.array([ratios[0], ratios[1] * ratios[2], ratios[3]])
    assert_allclose(
        effects(si.grouped), from_closed(lambda inputs: np.prod(merged[list(inputs)]) - 1, 3), atol=1e-7
    )


def test_exact_indices_agree_with_sampled_ones_for_a_compressed_field():
    surrogate = uqplug.fit(LogNormal(), method=CVTHDMR(nodes=4), rng=0)["u"]
    output = surrogate.output
    exact = sobol(surrogate)
    sampled = sobol(
        black_box(lambda x: output.predictor(x), surrogate.inputs, output.size, output.coding, output.space),
        rng=0,
    )
    assert exact.exact and not sampled.exact and output.coding.basis is not None
    assert_allclose(effects(exact), effects(sampled), atol=5e-3)
    assert_allclose(exact.second_order, sampled.second_order, atol=5e-3)
    assert_allclose(effects(exact.grouped.maps), effects(sampled.grouped.maps), atol=1e-2)


def test_tails_that_no_solve_saw_do_not_decide_the_indices():
    def model(x):
        return x[0] + 0.3 * np.log(x[1])

    si = sobol(uqplug.fit(model, [NORMAL, stats.lognorm(0.3)], method=CVTHDMR(order=1, nodes=12), rng=0))
    assert_allclose(si.first_order[0], 1 / (1 + 0.09**2), atol=2e-3)
    assert "tails that no solve has seen" in repr(si)


def test_a_log_normal_field_has_its_analytic_maps_and_l2_aggregates():
    model, surrogate = log_normal()
    si, mass = sobol(surrogate["u"], rng=0), model.space.mass.toarray()
    assert_allclose(effects(si.maps), from_closed(lambda inputs: np.diag(model.closed(inputs)), 3), atol=6e-3)
    aggregated = from_closed(lambda inputs: np.sum(mass * model.closed(inputs)), 3)
    assert_allclose(effects(si), aggregated, atol=3e-3)
    assert abs(aggregated - from_closed(lambda inputs: np.trace(model.closed(inputs)), 3)).max() > 0.02
    assert_allclose(si.maps.variance, model.std**2, rtol=2e-2)
    members = [[0, 1], [2]]
    grouped = from_closed(
        lambda groups: np.sum(mass * model.closed([i for g in groups for i in members[g]])), 2
    )
    assert_allclose(effects(si.grouped), grouped, atol=3e-3)
    low, high = si.maps.total_order_interval
    assert low.shape == (3, len(mass)) and np.all(low <= si.maps.total_order) and np.all(high - low < 0.05)


def test_a_field_coded_by_scale_and_shape():
    coding = Coding(SCALE_AND_SHAPE, np.array([1.0, 0, 0]), np.array([[0.0, 1, 0]]), np.array([0, 0, 5.0]))
    maps = sobol(black_box(lambda x: x * [0.5, 1], [NORMAL] * 2, 3, coding), rng=0).maps
    assert_allclose(maps.first_order, [[1, 0, 0], [0, np.exp(-0.25), 0]], atol=2e-3)


def test_several_anchors_are_sampled():
    surrogate = uqplug.fit(lambda x: x[0] + 2 * x[1], [NORMAL] * 2, method=CVTHDMR(anchors=3, nodes=2), rng=0)
    si = sobol(surrogate, rng=0)
    assert not si.exact
    assert_allclose(effects(si), [[0.2, 0.8]] * 3, atol=1e-3)


def test_many_inputs_and_one():
    slopes = np.r_[3.0, 2.0, np.full(98, 0.1)]
    si = sobol(black_box(lambda x: x @ slopes[:, None], [NORMAL] * 100), n=1024, rng=0)
    assert_allclose(si.total_order, slopes**2 / (slopes @ slopes), atol=0.03)
    assert "80 smaller" in repr(si)
    assert_allclose(effects(sobol(black_box(np.exp, [NORMAL]), n=64, rng=0)), 1)


def one(x):
    return np.sin(x[0] + x[1]) ** 2 + np.cos(x[0] + x[1]) ** 2


@pytest.mark.parametrize("options", [{"method": CVTHDMR(nodes=4)}, {"budget": 50}], ids=["paper", "default"])
def test_constants_have_no_variance_and_small_changes_do(options):
    def model(x):
        constants = {
            "zero": 0.0,
            "exact": 7.0,
            "large": 2e11 * one(x),
            "small": 1e-30 * one(x),
            "cancelled": one(x) - 1,
        }
        slope = x[0] + 2 * x[1]
        return constants | {
            "tiny": 1e-30 * slope,
            "offset": 1e9 + 1e-2 * slope,
            "field": [np.pi * (one(x) - 1), 3 * one(x), slope],
        }

    surrogate = uqplug.fit(model, [NORMAL] * 2, rng=0, **options)
    mc, si = monte_carlo(surrogate, n=4096, rng=0), sobol(surrogate, n=4096, rng=0)
    for name in ("zero", "exact", "large", "small", "cancelled"):
        assert mc[name].constant and si[name].constant and mc[name].std == 0, name
        assert not effects(si[name]).any() and not si[name].second_order.any()
        assert "no variance" in repr(mc[name]) and "no variance" in repr(si[name])
    for name in ("tiny", "offset", "field"):
        assert_allclose(effects(si[name]), [[0.2, 0.8]] * 3, atol=5e-3)
    assert_allclose([mc["tiny"].std / 1e-30, mc["offset"].std / 1e-2], np.sqrt(5), rtol=1e-2)
    assert_array_equal(effects(si["field"].maps)[..., :2], 0)
    assert_array_equal(mc["field"].std[:2], 0)


def test_main_effects_are_conditional_means():
    curves = main_effects(ishigami_surrogate(), rng=0)
    (x, first), (_, third) = curves["x0"], curves["x2"]
    assert_allclose(first, 3.5 + np.sin(x) * (1 + 0.1 * np.pi**4 / 5), atol=0.02)
    assert_allclose(third, 3.5, atol=0.02)


def test_a_model_in_place_of_a_surrogate_is_refused():
    with pytest.raises(InputError, match=r"uqplug\.fit"):
        sobol(ishigami)
    with pytest.raises(InputError, match="one number"):
        main_effects(black_box(lambda x: x, [NORMAL] * 2, 2, Coding(PLAIN, np.zeros(2))))


@given(arrays(float, (3, 4), elements=st.floats(-0.2, 1.2, allow_subnormal=False)))
def test_noisy_estimates_become_ordered_shares(estimates):
    first, total, shapley = shares(estimates, 1.0)
    assert np.all((first >= 0) & (first <= shapley) & (shapley <= total) & (total <= 1))
    assert not total.any() or shapley.sum() == pytest.approx(1)


def test_a_complex_output_answers_under_its_own_name_and_by_its_parts():
    def model(x):
        return {"z": 3 + x[0] + 1j * (2 * x[1] - 1), "first": x[0]}

    s = uqplug.fit(model, [NORMAL] * 2, budget=30, rng=0)
    for given_s, pick in ((s["z"], lambda result: result), (s, lambda result: result["z"])):
        mc, si = pick(uqplug.monte_carlo(given_s, n=2**14, rng=0)), pick(uqplug.sobol(given_s, rng=0))
        assert_allclose([mc.mean, mc.std, *mc.mean_interval], [3 - 1j, 5**0.5, 3 - 1j, 3 - 1j], atol=0.01)
        assert_allclose([si.first_order, si.total_order, si.shapley], [[0.2, 0.8]] * 3)
        assert_allclose(si["z.real"].first_order, [1, 0], atol=1e-12)
        assert si.second_order.shape == (2, 2)


def test_the_only_output_answers_to_its_name():
    si = uqplug.sobol(ishigami_surrogate())
    assert si["y"] is si
    with pytest.raises(uqplug.InputError, match="'u'"):
        si["u"]
