"""The forms that inputs, outputs and points can take, under the paper's plan and the default fit."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug import CVTHDMR, InputError, ModelError

LAWS = {"a": stats.norm(1, 0.2), "b": stats.uniform(0.8, 0.4), "c": stats.Normal(mu=0, sigma=1)}
POINTS = uqplug.Inputs.of(LAWS).sample(7, 0)
GRID = np.linspace(0, 1, 300)


@pytest.fixture(
    params=[{"method": CVTHDMR(2, nodes=3, samples=200)}, {"budget": 150}], ids=["paper", "default"]
)
def options(request):
    return request.param | {"rng": 0}


@pytest.fixture(scope="module")
def product():
    return uqplug.fit(lambda x: {"f": x[0] * x[1] + x[2], "g": x[:2]}, LAWS, method=CVTHDMR(nodes=3), rng=0)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: float(x[0] * x[1] + x[2]),
        lambda x: np.array([x[2]]),
        lambda x: [x[0], x[1] * x[2]],
        lambda x: np.outer(x[:2], [1, 2, 3, x[2]]),
        lambda x: x[0] * GRID + x[2] ** 2 * np.sin(9 * GRID),
        lambda x: x[0] + 1j * x[2],
        lambda x: (x[0] + 1j * x[2] * x[1]) * GRID,
    ],
    ids=["float", "one value", "list", "matrix", "field", "complex", "complex field"],
)
def test_predictions_have_the_models_form(model, options):
    s = uqplug.fit(model, LAWS, **options)
    expected = np.array([model(x) for x in POINTS])
    assert_allclose(s(POINTS), expected, atol=1e-6, strict=True)
    assert_allclose(s(POINTS[0]), expected[0], atol=1e-6, strict=True)
    assert s(POINTS[:0]).shape == expected[:0].shape


def test_named_outputs_are_each_right_on_their_own_scale(options):
    def model(x):
        return {"large": 1e12 * x[0] * x[1], "small": 1e-12 * x[2] * GRID, "wave": x[0] + 1j * x[2]}

    s = uqplug.fit(model, LAWS, **options)
    assert list(s) == list(s(POINTS)) == ["large", "small", "wave"]
    for name in s:
        expected = np.array([model(x)[name] for x in POINTS])
        assert_allclose(s(POINTS)[name], expected, atol=1e-6 * abs(expected).max())
        assert np.array_equal(s[name](POINTS), s(POINTS)[name])
    assert_allclose(s["wave.imag"](POINTS), POINTS[:, 2], atol=1e-6)
    with pytest.raises(KeyError, match="Did you mean 'large'"):
        s["larg"]


def test_the_error_is_the_worst_outputs(options):
    s = uqplug.fit(lambda x: {"easy": x[0], "hard": abs(x[2] - x[0])}, LAWS, **options)
    assert s.error == s["hard"].error > 10 * s["easy"].error


def test_constant_outputs_come_back_with_no_error(options):
    s = uqplug.fit(lambda x: {"exact": 3, "rounded": (x[0] + 0.1) - x[0], "field": GRID}, LAWS, **options)
    assert s.error == 0
    assert (s["exact"](POINTS) == 3).all() and (s["field"](POINTS) == GRID).all()
    assert_allclose(s["rounded"](POINTS), 0.1, rtol=1e-12)


def test_scales_of_2e11_and_1e_minus_9_change_nothing(options):
    def fitted(scales):
        laws = [stats.norm(scales[0], 0.1 * scales[0]), stats.uniform(scales[1], scales[1])]
        return uqplug.fit(lambda x: np.sin(np.prod(x / scales)), laws, **options)

    scales = np.array([2e11, 1e-9])
    plain, scaled = fitted(np.ones(2)), fitted(scales)
    points = plain.inputs.sample(50, 0)
    assert_allclose(scaled(points * scales), plain(points), atol=1e-7)
    assert scaled.error == pytest.approx(plain.error, rel=0.01, abs=1e-8)
    if "method" in options:
        assert_allclose(scaled.anchors / scales, plain.anchors, rtol=1e-9)


def test_one_input(options):
    s = uqplug.fit(lambda x: x[0] ** 2, [stats.uniform()], **options)
    assert_allclose(s([[0.0], [0.5], [1.0]]), [0, 0.25, 1], atol=1e-4)
    assert_allclose(s([0.2, 0.5]), [0.04, 0.25], atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"method": CVTHDMR(order=1, nodes=3)}, {"budget": 400}], ids=["paper", "default"]
)
def test_a_hundred_inputs(options):
    weights = 1 / np.arange(1, 101)
    s = uqplug.fit(lambda x: x @ weights, [stats.norm()] * 100, rng=0, **options)
    points = s.inputs.sample(30, 1)
    assert_allclose(s(points), points @ weights, atol=1e-8)


def test_a_budget_too_small_says_what_is_needed():
    with pytest.raises(InputError, match="budget") as refusal:
        uqplug.fit(np.sum, [stats.norm()] * 99, budget=20)
    needed = max(map(int, re.findall(r"\d+", str(refusal.value))))
    assert uqplug.fit(np.sum, [stats.norm()] * 99, budget=needed, rng=0).n_solves <= needed


def test_heavy_tailed_and_bounded_inputs_are_solved_inside_their_support(options):
    laws = [stats.pareto(1.5), stats.beta(0.5, 0.5), stats.t(2)]
    seen = []
    uqplug.fit(lambda x: seen.append(x.copy()) or np.arctan(x).sum(), laws, **options)
    for law, column in zip(laws, np.transpose(seen), strict=True):
        assert np.minimum(law.cdf(column), law.sf(column)).min() > 1e-8


def test_the_seed_decides_the_surrogate(options):
    first, again, other = (
        uqplug.fit(lambda x: abs(x.sum() - 2), LAWS, **options | {"rng": seed})(POINTS) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_an_output_may_not_hide_a_part_of_a_complex_one():
    with pytest.raises(ModelError, match=r"'u\.real'.*Rename"):
        uqplug.fit(lambda x: {"u": 1j * x[0], "u.real": x[1]}, LAWS, method=CVTHDMR())


def test_columns_are_matched_by_name(product):
    columns = {"c": POINTS[:, 2], "extra": np.zeros(7), "a": POINTS[:, 0], "b": POINTS[:, 1]}
    for points in (columns, pd.DataFrame(columns), POINTS.tolist()):
        assert np.array_equal(product["f"](points), product["f"](POINTS))
    assert_allclose(product["f"]({"a": 2, "b": 1.2, "c": [0, 1]}), [2.4, 3.4])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[1, 1, 0], [1, 1.3, 0]], "Point 2 has b = 1.3, outside.*0.8 to 1.2"),
        ([[1, 1, np.inf]], "c = inf"),
        ([[np.nan, 1, 0]], "no number for a"),
        (np.ones((3, 2)), r"shape \(n, 3\)"),
        (np.ones((2, 3)) + 1j, "complex"),
        ([["1", "one", "0"]], "table of numbers"),
        ({"a": [1], "c": [0]}, "lack the column 'b'"),
        ({"a": [1, 1], "b": [1, 1, 1], "c": 0}, "table of numbers"),
    ],
)
def test_bad_points_are_refused(product, points, message):
    with pytest.raises(InputError, match=message):
        product(points)
