import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from uqplug import Covariance, Exponential, Gaussian, GaussianField, InputError, LogNormalField, Matern
from uqplug.fields.quadrature import Rule


def box(count, *sides):
    """The Gauss rule on a box."""
    x, w = np.polynomial.legendre.leggauss(count)
    points = np.stack(np.meshgrid(*[side * (x + 1) / 2 for side in sides]), axis=-1).reshape(-1, len(sides))
    return points, np.prod(np.meshgrid(*[side * w / 2 for side in sides]), axis=0).ravel()


def line(count):
    return (np.arange(count) + 0.5) / count, np.full(count, 1 / count)


def exponential_pairs(length, count):
    """Frequencies and eigenvalues of exp(-|x - y| / length) on [0, 1]."""

    def condition(w):
        return ((length * w) ** 2 - 1) * np.sin(w) - 2 * length * w * np.cos(w)

    w = np.array([brentq(condition, i * np.pi + 1e-9, (i + 1) * np.pi) for i in range(count)])
    return w, 2 * length / (1 + (length * w) ** 2)


def test_exponential_eigenpairs_on_a_line_are_the_analytic_ones():
    modes = GaussianField(Exponential(0.3), modes=12).expand(*line(20_000))
    w, eigenvalues = exponential_pairs(0.3, 12)
    assert_allclose(modes.eigenvalues, eigenvalues, rtol=1e-5)
    assert modes.share == pytest.approx(eigenvalues.sum(), rel=1e-6)
    x = line(777)[0]
    exact = 0.3 * w * np.cos(np.outer(x, w)) + np.sin(np.outer(x, w))
    assert_allclose(modes(x), exact / np.sqrt(np.mean(exact**2, axis=0)), atol=5e-4)


@pytest.mark.parametrize(
    ("sides", "lengths", "count"), [((2, 1), (0.7, 0.4), 200), ((1, 1, 1), (1, 2, 3), 48)]
)
def test_separable_eigenvalues_are_products(sides, lengths, count):
    modes = GaussianField(Exponential(lengths, separable=True), modes=8).expand(*box(count, *sides))
    factors = [
        side * exponential_pairs(length / side, 8)[1] for side, length in zip(sides, lengths, strict=True)
    ]
    products = np.sort(np.prod(np.meshgrid(*factors), axis=0).ravel())[::-1]
    assert_allclose(modes.eigenvalues, products[:8], rtol=5e-3)


def test_a_covariance_of_ones_own_need_not_be_stationary():
    modes = GaussianField(Covariance(lambda x, y: np.minimum(x[0], y[0])), modes=5).expand(*line(5000))
    brownian = 1 / (np.pi * (np.arange(5) + 0.5)) ** 2
    assert_allclose(modes.eigenvalues, brownian, rtol=1e-4)
    assert modes.share == pytest.approx(2 * brownian.sum(), rel=1e-5)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
def test_a_share_takes_the_fewest_modes_that_reach_it(share):
    modes = GaussianField(Exponential(0.3), share=share).expand(*line(3000))
    assert len(modes) == np.searchsorted(np.cumsum(exponential_pairs(0.3, 100)[1]), share) + 1
    assert modes.share >= share


def test_equal_eigenvalues_get_one_basis_for_any_order_rule_and_count():
    x = np.random.default_rng(0).random((40, 2))
    points, weights = box(60, 1, 1)
    order = np.random.default_rng(1).permutation(len(points))
    five, eight = (GaussianField(Gaussian(0.5), modes=count) for count in (5, 8))
    reference = five.expand(points, weights)(x)  # the fifth mode is one of a pair
    assert_allclose(five.expand(points[order], weights[order])(x), reference, atol=1e-10)
    assert_allclose(eight.expand(*box(12, 1, 1))(x)[:, :5], reference, atol=1e-4)


def test_nearly_equal_eigenvalues_get_that_basis_too():
    points, weights = box(20, 1, 1)
    field = GaussianField(Matern(0.4), modes=6)
    tilt = 1e-4 * (points[:, 0] - 0.5) * (points[:, 1] - 0.5)  # makes the true modes the diagonal ones
    assert_allclose(
        field.expand(points, weights * (1 + tilt))(points), field.expand(points, weights)(points), atol=1e-3
    )


def test_units_and_offsets_do_not_change_the_field():
    points, weights = box(50, 1, 1)
    xi = np.random.default_rng(0).standard_normal(6)
    values = []
    for scale, offset in ((1, 0), (1e-6, 0), (1e3, 5e6)):
        field, x = GaussianField(Matern(0.3 * scale), modes=6), offset + scale * points
        values.append(field.at(field.expand(x, weights * scale**2), x[::50])(xi))
    assert_allclose(values[1:], [values[0]] * 2, atol=1e-7)


def test_the_field_has_the_covariance_asked_for():
    points, weights = box(15, 1, 1)
    field = GaussianField(Gaussian((0.5, 0.8)), sigma=lambda x: 1 + x[0], mean=lambda x: x[1], share=1 - 1e-8)
    x = np.random.default_rng(0).random((9, 2))
    modes = field.expand(points, weights)
    deviations = field.at(modes, x)(np.eye(len(modes))) - x[:, 1]
    sigma = 1 + x[:, 0]
    assert_allclose(deviations.T @ deviations, np.outer(sigma, sigma) * field.covariance(x, x), atol=1e-5)


def test_a_log_normal_field_has_its_mean_or_median_despite_truncation():
    x = np.linspace(0, 1, 7)
    z, w = np.polynomial.hermite_e.hermegauss(30)
    by_mean, by_median = (
        LogNormalField(Exponential(0.2), 0.8, modes=1, **{name: lambda x: 2 + x[0]})
        for name in ("mean", "median")
    )
    modes = by_mean.expand(*line(200))
    assert_allclose(np.average(by_mean.at(modes, x)(z[:, None]), axis=0, weights=w), 2 + x)
    assert_allclose(by_median.at(modes, x)([0]), 2 + x)


@given(st.integers(1, 3), st.floats(0.01, 1), st.integers(0, 99))
def test_condensing_keeps_the_moments_to_second_order(dimension, thinness, seed):
    rng = np.random.default_rng(seed)
    rule = Rule(rng.random((3000, dimension)) * thinness ** np.arange(dimension), rng.random(3000))
    small = rule.condensed(200, np.ones(dimension))
    assert 100 < len(small.weights) < 400
    lifted = [np.column_stack([np.ones(len(x)), x]) for x in (rule.points, small.points)]
    assert_allclose(
        lifted[1].T * small.weights @ lifted[1], lifted[0].T * rule.weights @ lifted[0], rtol=1e-7
    )


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (Covariance(lambda x, y: 1 + x[0] * y[0]), "gives only 2 modes"),
        (Gaussian(10.0), r"gives only \d modes"),
        (Covariance(lambda x, y: abs(x[0] - y[0]) < 0.3), "positive definite"),
        (Covariance(lambda x, y: np.exp(x[0] - 2 * y[0])), "swapped"),
        (Covariance(lambda x, y: np.exp(-np.linalg.norm(x - y))), "for each pair"),
        (Covariance(lambda x, y: np.where(x[0] == y[0], np.nan, 1)), "not finite"),
        (Exponential(1e-6), "decays too fast"),
    ],
)
def test_covariances_that_cannot_give_the_modes_say_why(covariance, message):
    with pytest.raises(InputError, match=message):
        GaussianField(covariance, modes=10).expand(*line(5000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": 0}, "whole number"),
        ({"modes": 0.9}, "write share="),
        ({"modes": 10**6}, "from 1 to 1000"),
        ({"share": 95}, "at most 1"),
        ({"modes": 3, "share": 0.9}, "not both"),
        ({"mean": 1, "median": 1}, "not both"),
        ({"median": 0}, "median must be a positive"),
        ({"sigma": -1}, "sigma must be a positive"),
        ({"median": lambda x: x[0] - 0.5}, "positive everywhere"),
        ({"mean": lambda x: np.ones(3)}, "one number for each"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        field = LogNormalField(Gaussian(1), **options)
        field.at(field.expand(*line(20)), [0.1, 0.9])
