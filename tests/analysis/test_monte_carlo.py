import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from analysis.examples import (
    ANGLES,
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
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import uqplug
from uqplug import CVTHDMR, InputError, monte_carlo
from uqplug.analysis import distributions
from uqplug.analysis.display import plus_minus
from uqplug.coding import LOGARITHM, PLAIN, SCALE_AND_SHAPE, Coding
from uqplug.plan import Failure


def inside(value, interval):
    return np.mean((interval[0] <= value) & (value <= interval[1]))


def test_ishigami_has_its_analytic_moments():
    mc = monte_carlo(ishigami_surrogate(), n=100_000, rng=0)
    assert type(mc.mean) is float
    assert_allclose([mc.mean, mc.std**2], [3.5, ISHIGAMI_VARIANCE], rtol=2e-3)
    assert inside(3.5, mc.mean_interval) and inside(np.sqrt(ISHIGAMI_VARIANCE), mc.std_interval)
    assert np.ptp(mc.mean_interval) < 0.2 * 4 * mc.std / np.sqrt(mc.n)  # far narrower than random points give


def test_a_number_answers_for_any_level_and_threshold():
    law = stats.lognorm(0.8)
    mc = monte_carlo(black_box(lambda x: x, [law]), n=200_000, rng=0)
    levels = [0.001, 0.05, 0.5, 0.999]
    assert_allclose(mc.quantile(levels), law.ppf(levels), rtol=5e-3)
    assert_allclose(mc.exceedance([1.0, 8.0]), law.sf([1.0, 8.0]), rtol=1e-2)
    assert inside(law.ppf(0.99), mc.quantile_interval(0.99)) and inside(
        law.sf(8), mc.exceedance(8.0).interval
    )
    assert mc.quantile_interval(1 - 1e-7)[1] == np.inf
    density, edges = mc.histogram()
    assert_allclose(density * np.diff(edges), np.diff(law.cdf(edges)), atol=3e-4)


def test_more_samples_than_are_kept_give_the_same_distribution(monkeypatch):
    surrogate = black_box(lambda x: np.maximum(x, 0), [NORMAL])
    thinned = monte_carlo(surrogate, n=2**20, rng=0)
    monkeypatch.setattr(distributions, "_KEPT_SAMPLES", 2**20)
    whole = monte_carlo(surrogate, n=2**20, rng=0)
    assert len(pickle.dumps(thinned)) < len(pickle.dumps(whole)) / 8
    assert_allclose(thinned.quantile([0.3, 0.9, 0.9999]), whole.quantile([0.3, 0.9, 0.9999]), atol=1e-3)
    assert_allclose(thinned.exceedance([0.0, 3.5]), whole.exceedance([0.0, 3.5]), rtol=1e-3)


def test_a_log_normal_field_has_its_analytic_statistics():
    model, surrogate = log_normal()
    assert surrogate["u"].output.coding.kind == LOGARITHM
    mc = monte_carlo(surrogate["u"], n=2**17, quantiles=[0.01, 0.5, 0.9], thresholds=[1.5, -0.5], rng=0)
    assert_allclose(mc.mean, model.mean, rtol=1e-3)
    assert_allclose(mc.std, model.std, rtol=2e-2)
    for level in mc.levels:
        assert_allclose(mc.quantile(level), model.quantile(level), rtol=1e-2)
        assert inside(model.quantile(level), mc.quantile_interval(level)) > 0.95
    free = ~model.fixed
    size = stats.lognorm(model.sigma[free])
    assert_allclose(mc.exceedance(1.5)[free], np.where(model.median[free] > 0, size.sf(1.5), 0), atol=2e-3)
    assert_allclose(mc.exceedance(-0.5)[free], np.where(model.median[free] > 0, 1, size.cdf(0.5)), atol=2e-3)
    assert mc.exceedance(1.5).min() > 0
    fixed = [mc.mean, mc.quantile(0.01), *mc.mean_interval, mc.std, mc.exceedance(1.5)]
    assert_array_equal(np.array(fixed)[:, model.fixed].T, [[2, 2, 2, 2, 0, 1]] * model.fixed.sum())


@pytest.mark.parametrize("kind", [PLAIN, LOGARITHM, SCALE_AND_SHAPE])
@pytest.mark.parametrize(("scale", "wobble"), [(1.0, 0.5), (1e-60, 1e-8), (1e60, 1e-8)])
def test_every_coding_gives_the_statistics_of_its_own_predictions(kind, scale, wobble):
    rng, m, seen = np.random.default_rng(1), 37, []
    basis, offset, signs = rng.normal(size=(2, m)), rng.normal(size=m), rng.integers(-1, 2, m).astype(float)
    coding = {
        PLAIN: Coding(PLAIN, scale * offset, scale * basis),
        LOGARITHM: Coding(LOGARITHM, offset + np.log(scale) * abs(signs), basis, np.zeros(m), signs, scale),
        SCALE_AND_SHAPE: Coding(SCALE_AND_SHAPE, scale * offset, scale * basis, np.full(m, scale)),
    }[kind]

    def predictor(x):
        seen.append(wobble * x[:, : 3 if kind == SCALE_AND_SHAPE else 2])
        return seen[-1]

    threshold = coding.decode(np.full((1, 3 if kind == SCALE_AND_SHAPE else 2), 0.1 * wobble))[0, 0]
    surrogate = black_box(predictor, [NORMAL] * 3, m, coding)
    mc = monte_carlo(surrogate, n=20_000, quantiles=[0.1, 0.99], thresholds=[threshold], rng=0)
    values = coding.decode(np.vstack(seen)[-mc.n :])
    std = values.std(axis=0)
    assert_allclose((mc.mean - values.mean(axis=0)) / std, 0, atol=1e-4)
    assert_allclose(mc.std, std, rtol=1e-4)
    assert_allclose(np.mean(values < mc.quantile(0.1), axis=0), 0.1, atol=1e-3)
    assert_allclose(np.mean(values < mc.quantile(0.99), axis=0), 0.99, atol=1e-3)
    assert_allclose(mc.exceedance(threshold), np.mean(values > threshold, axis=0), atol=2 / mc.n)


def test_logarithms_that_span_hundreds_do_not_overflow():
    places = np.array([0.0, 1.5, 2.5])  # of a narrow pulse exp(-60 (x - place)^2) whose centre x is uncertain
    coding = Coding(
        LOGARITHM, -60 * places**2, np.array([120 * places, [-60.0] * 3]), np.zeros(3), np.ones(3)
    )
    mc = monte_carlo(black_box(lambda x: np.hstack([x, x**2]), [NORMAL], 3, coding), n=2**16, rng=0)
    assert_allclose(mc.mean, np.exp(-60 * places**2 / 121) / 11, rtol=0.02)


def test_results_come_by_name_and_in_the_outputs_shape():
    def model(x):
        return {"matrix": np.outer([1, 2], [1, 2, 3]) * x[0], "wave": x[0] + 2j * x[1]}

    surrogate = uqplug.fit(model, [stats.norm(1, 0.5)] * 2, method=CVTHDMR(order=1, nodes=2), rng=0)
    mc = monte_carlo(surrogate, n=4096, quantiles=0.5, thresholds={"wave": 2}, rng=0)
    assert list(mc) == ["matrix", "wave.real", "wave.imag"]
    assert_allclose([mc["matrix"].mean, 2 * mc["matrix"].std], [[[1, 2, 3], [2, 4, 6]]] * 2, rtol=1e-2)
    assert mc["matrix"].quantile(0.5).shape == (2, 3)
    assert (mc["matrix"].thresholds, mc["wave.imag"].thresholds) == ((), (2.0,))
    with pytest.raises(AttributeError, match=r"result\['matrix'\].mean"):
        mc.mean  # noqa: B018
    with pytest.raises(InputError, match=r"quantiles=\[0.5, 0.9\]"):
        mc["matrix"].quantile(0.9)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (monte_carlo(ishigami_surrogate(), n=1000, rng=seed).mean for seed in (1, 1, 2))
    assert first == again != other


def test_a_function_of_the_outputs_has_its_own_statistics():
    model, surrogate = log_normal()
    points = surrogate.inputs.ppf(stats.qmc.Sobol(3, rng=0).random(2**14))
    peaks = np.max(model.median * np.exp(points @ model.slopes), axis=1)
    mc = monte_carlo(surrogate["u"], n=8192, function=np.max, rng=0)
    assert_allclose([mc.mean, mc.quantile(0.9)], [peaks.mean(), np.quantile(peaks, 0.9)], rtol=1e-2)
    rows = monte_carlo(surrogate["u"], n=8192, function=lambda u: u.max(axis=1), vectorized=True, rng=0)
    assert rows.mean == mc.mean
    named = monte_carlo(
        surrogate, n=2048, function=lambda y: {"ratio": y["u"][-1] / y["last"], "two": y["u"][:2]}, rng=0
    )
    assert_allclose([named["ratio"].mean, *named["two"].mean], [1, *model.mean[:2]], rtol=1e-2)


def test_the_model_itself_can_be_sampled():
    calls = []
    mc = monte_carlo(lambda x: calls.append(x) or ishigami(x), ANGLES, n=5003, rng=0)
    values = ishigami(np.transpose(calls))
    assert len(calls) == mc.n == 5003
    assert_allclose([mc.mean, mc.std, mc.quantile(0.5)], [values.mean(), values.std(), np.median(values)])
    assert inside(3.5, mc.mean_interval)


def test_a_field_model_can_be_sampled_on_an_executor_and_through_a_function():
    model = LogNormal(cells=4)
    with ThreadPoolExecutor(1) as executor:
        mc = monte_carlo(model, n=1000, quantiles=[0.9], rng=0, executor=executor)["u"]
    assert_allclose([mc.mean, mc.quantile(0.9)], [model.mean, model.quantile(0.9)], rtol=0.06)
    assert "A note from the model." in mc.notes
    assert_allclose(monte_carlo(model, n=1000, function=lambda y: y["u"][-1], rng=0).mean, mc.mean[-1])


def test_a_failed_solve_stops_direct_sampling():
    with pytest.raises(uqplug.SolveError):
        monte_carlo(lambda x: np.nan if x[0] > 1 else x[0], [NORMAL], n=100, rng=0)


def test_caveats_and_notes_go_with_every_result():
    surrogate = replace(
        log_normal()[1]["last"], tol=1e-300, failures=(Failure(np.zeros(3), "no"),), failed_share=0.03
    )
    results = [
        monte_carlo(surrogate, n=64),
        monte_carlo(surrogate, n=64, function=abs),
        uqplug.sobol(surrogate, n=64),
    ]
    for result in results:
        for words in ("budget ran out", "about 3%", "A note from the model."):
            assert words in repr(result) and words in result._repr_html_()


def test_memory_does_not_hold_the_samples_of_a_field():
    m = 20_000
    coding = Coding(LOGARITHM, np.zeros(m), np.linspace(0.1, 1, m)[None], np.zeros(m), np.ones(m))
    surrogate = black_box(lambda x: x, [NORMAL], m, coding)
    monte_carlo(surrogate, n=2, quantiles=[0.9])  # compiles
    tracemalloc.start()
    mc = monte_carlo(surrogate, n=20_000, quantiles=[0.9], rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mc.n * m * 8 / 100
    assert_allclose(mc.quantile(0.9), np.exp(coding.basis[0] * NORMAL.ppf(0.9)), rtol=5e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 0}, "number of samples is 0"),
        ({"n": 2.5}, "whole number"),
        ({"n": 10**15}, "whole number from 2 to"),
        ({"quantiles": [95]}, "between 0 and 1"),
        ({"thresholds": [np.nan]}, "finite number"),
        ({"thresholds": "3"}, "finite number"),
        ({"thresholds": {"z": 1}}, "no output named 'z'"),
        ({"inputs": ANGLES}, "Leave out `inputs`"),
        ({"function": "max"}, "Give a callable"),
        ({"function": lambda y: None}, "returned None"),
        ({"function": lambda y: [y] * (1 + (y > 5))}, "one form for all"),
        ({"function": np.max, "vectorized": True}, "one row for each sample"),
        ({"function": lambda y: np.inf}, "not finite"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(InputError, match=words):
        monte_carlo(ishigami_surrogate(), **{"n": 1e3} | options)


def test_a_model_is_not_solved_a_million_times_unasked():
    with pytest.raises(InputError, match="Every sample of a model is a solve"):
        monte_carlo(ishigami, ANGLES)


@given(st.floats(-1e3, 1e3), st.floats(1e-6, 1e3), st.integers(-30, 30))
def test_a_printed_interval_is_true_to_its_numbers(value, margin, power):
    value, margin = value * 10.0**power, margin * 10.0**power
    pair, _, exponent = plus_minus(value, (value - margin, value + margin / 2), 0).lstrip("(").partition(")e")
    shown, shown_margin = (float(each) * 10.0 ** int(exponent or 0) for each in pair.split(" ± "))
    assert abs(shown - value) <= margin / 5
    assert 0.999 * margin <= shown_margin <= 1.4 * margin
