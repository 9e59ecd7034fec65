"""Intervals must hold the model's values, not merely the surrogate's."""

import numpy as np
import pytest
from analysis.examples import ANGLES, NORMAL, LogNormal, black_box, ishigami, ishigami_surrogate
from scipy import stats

import uqplug
from uqplug import CVTHDMR, Inputs, monte_carlo, sobol

SLOPES = np.array([0.6, 0.4, 0.3])
LAW = stats.lognorm(np.linalg.norm(SLOPES))


def log_normal(x):
    return np.exp(SLOPES @ x)


def test_intervals_of_a_poor_surrogate_cover_the_model_and_are_no_wider_than_its_error():
    inputs, covered, widths = Inputs.of([NORMAL] * 3), [], []
    first = np.expm1(SLOPES[0] ** 2) / np.expm1(SLOPES @ SLOPES)
    for seed in range(100):
        s = uqplug.fit(log_normal, inputs, method=CVTHDMR(order=1, nodes=4, samples=500), rng=seed)
        mc, (low, high) = monte_carlo(s, n=4096, rng=seed), sobol(s).first_order_interval
        intervals = [
            mc.mean_interval,
            mc.std_interval,
            mc.quantile_interval(0.95),
            mc.exceedance_interval(LAW.isf(0.02)),
            (low[0], high[0]),
        ]
        truths = [LAW.mean(), LAW.std(), LAW.ppf(0.95), 0.02, first]
        covered.append([low <= true <= high for (low, high), true in zip(intervals, truths, strict=True)])
        widths.append(np.ptp(mc.mean_interval) / s.output.held_out.rms[0])
        assert s.error > 0.1 and "Go by the intervals" in repr(mc)
    assert np.all(np.sum(covered, axis=0) >= 88)
    assert np.median(widths) < 0.6


def test_the_sampling_interval_of_the_mean_covers_and_is_tight():
    surrogate = black_box(lambda x: np.exp(x @ SLOPES)[:, None], [NORMAL] * 3)
    results = [monte_carlo(surrogate, n=2048, rng=seed) for seed in range(100)]
    assert sum(low <= LAW.mean() <= high for low, high in (mc.mean_interval for mc in results)) >= 88
    half_width = np.mean([np.ptp(mc.mean_interval) / 2 for mc in results])
    assert half_width < 1.3 * 1.96 * np.std([mc.mean for mc in results])
    assert "no held-out solves" in repr(results[0])


def test_the_error_of_a_field_reaches_each_value_and_any_function_of_it():
    model, pointwise, derived = LogNormal(cells=9), [], []
    for seed in range(20):
        s = uqplug.fit(model, method=CVTHDMR(order=1, nodes=4, samples=500), rng=seed)["u"]
        low, high = monte_carlo(s, n=2048, rng=seed).mean_interval
        pointwise.append(np.mean((low <= model.mean) & (model.mean <= high)))
        low, high = monte_carlo(
            s, n=2**14, function=lambda u: u[:, -1], vectorized=True, rng=seed
        ).mean_interval
        derived.append(low <= model.mean[-1] <= high)
    assert np.mean(pointwise) >= 0.88 and np.mean(derived) >= 0.85


def test_a_step_of_the_outputs_does_not_hide_the_surrogates_error():
    s = uqplug.fit(log_normal, [NORMAL] * 3, method=CVTHDMR(nodes=4, validation=24), rng=0)
    step = monte_carlo(s, n=2**18, function=lambda y: y > LAW.isf(0.1), vectorized=True, rng=0)
    assert abs(step.mean - 0.1) > 1e-3  # far beyond the sampling error
    assert step.mean_interval[0] <= 0.1 <= step.mean_interval[1]


def test_a_probability_too_small_for_the_samples_is_a_bound_and_not_zero():
    mc = monte_carlo(ishigami_surrogate(), n=10_000, rng=0)
    with pytest.warns(UserWarning, match="too small for 10,000 samples"):
        probability = mc.exceedance(30.0)
    assert not probability.resolved and 0 < probability < probability.interval[1] < 4e-4
    assert str(probability).startswith("below 0.00037")
    assert mc.exceedance(10.0).resolved


def test_a_probability_too_small_for_the_surrogate_says_so():
    s = uqplug.fit(ishigami, ANGLES, method=CVTHDMR(order=1), rng=0)
    probability = monte_carlo(s, n=100_000, rng=0).probability(11.0)
    true = monte_carlo(ishigami_surrogate(), n=100_000, rng=0).exceedance(11.0)
    assert probability.limit == "the surrogate's accuracy"
    assert probability < true / 10 and true < probability.interval[1]


def test_an_oblique_jump_between_the_solves_is_in_the_error_and_the_intervals():
    def step(x):
        return (x[0] + x[1] > 1.2) + 0.3 * x[2]

    x, mean, covered = np.random.default_rng(0).random((4000, 3)), 0.32 + 0.15, 0
    for seed in range(10):
        s = uqplug.fit(step, [stats.uniform()] * 3, budget=40, rng=seed)
        assert s.error > np.sqrt(np.mean((s(x) - step(x.T)) ** 2)) / step(x.T).std() / 3
        low, high = monte_carlo(s, n=4096, rng=seed).mean_interval
        covered += low <= mean <= high
    assert covered >= 9
