"""The surrogate of scattered points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from uqplug import Inputs
from uqplug.kernel import fit_kernel, metric
from uqplug.kernel.basis import Basis
from uqplug.kernel.evidence import Evidence, Prior
from uqplug.kernel.radial import PROFILES, Radial
from uqplug.scatter import Scatter

INPUTS = Inputs.of([stats.uniform(), stats.norm(0.5, 0.3), stats.lognorm(0.3, scale=0.5), stats.beta(2, 3)])
TEST_POINTS = INPUTS.sample(5000, 1)


def front(x):
    return np.tanh(6 * ((x - 0.5) @ [[1], [-0.7], [0.5], [0.3]]))


def product(x):
    return (np.sin(9 * x[:, 0]) * (1 + x[:, 1] ** 2) + np.log(x[:, 2]) * x[:, 3])[:, None]


def design(n):
    return Scatter(INPUTS, np.random.default_rng(0)).draw(n)


def error(fit, function):
    return np.sqrt(np.mean(np.sum((fit.predictor(TEST_POINTS) - function(TEST_POINTS)) ** 2, axis=1)))


def a_prior(profile="matern52"):
    ridged = Radial(profile, 0.7, np.array([0.3, 0.2, 0.5, 0.1]), np.array([[1, -0.5, 0.2, 0.4]]))
    return Prior((ridged, Radial("gaussian", 0.3, np.full(4, 0.2), np.empty((0, 4)))), 1e-3)


@pytest.mark.parametrize("function", [front, product])
def test_ridges_and_products_are_both_fitted_closely(function):
    x = design(150)
    assert error(fit_kernel(INPUTS, x, function(x)), function) < 0.01


def test_noise_is_smoothed_and_counted_in_the_error():
    x = design(200)
    fit = fit_kernel(INPUTS, x, front(x) + np.random.default_rng(2).normal(0, 0.1, (200, 1)))
    assert error(fit, front) < 0.05
    assert_allclose(np.sqrt(fit.mean_square), 0.1, rtol=0.25)


def test_several_outputs_improve_with_more_points_and_know_their_error():
    def outputs(x):
        return np.hstack([front(x), 0.3 * product(x), np.ones((len(x), 1))])

    x = design(240)
    first = fit_kernel(INPUTS, x[:80], outputs(x[:80]))
    for later in (first.refit(x, outputs(x)), fit_kernel(INPUTS, x, outputs(x), start=first)):
        assert error(later, outputs) < error(first, outputs)
        assert 1 / 3 < np.sqrt(later.mean_square) / error(later, outputs) < 3


def test_constant_values_are_reproduced():
    fit = fit_kernel(INPUTS, design(20), np.full((20, 2), 3.0))
    assert (fit.predictor(TEST_POINTS) == 3).all() and fit.mean_square == 0


@pytest.mark.parametrize("profile", PROFILES)
def test_the_gradient_of_the_evidence_matches_differences(profile):
    x, prior = design(40), a_prior(profile)
    z, y = INPUTS.standardize(x), np.hstack([front(x), product(x)])
    gradient = Evidence(prior, z, y).derivatives[0]
    # Weights are rescaled to sum to one, so only steps that leave them alone are compared.
    steps = 1e-5 * np.delete(np.eye(len(gradient)), [1, 10], axis=0)
    differences = [
        Evidence(prior.moved(step), z, y).loss - Evidence(prior.moved(-step), z, y).loss for step in steps
    ]
    assert_allclose(differences, 2 * steps @ gradient, rtol=1e-4, atol=1e-10)


def test_leave_one_out_residuals_match_leaving_one_out():
    z, y = INPUTS.standardize(design(30)), front(design(30))
    without = metric.regress(a_prior(), z[1:], y[1:], z[:1])
    whole = metric.regress(a_prior(), z, y, z[:1])
    assert_allclose(whole.loo[0], y[0] - without.function(z[:1])[0], rtol=1e-8)
    assert_allclose(whole.row_variances[0], without.probe_variances[0], rtol=1e-8)


def test_many_points_on_fewer_centres_stay_near_the_exact_fit(monkeypatch):
    z, y = INPUTS.standardize(design(600)), front(design(600) / 3 + 1 / 3)
    exact = metric.regress(a_prior(), z, y, z[:1])
    monkeypatch.setattr(metric, "_MOST_CENTRES", 400)
    thinned = metric.regress(a_prior(), z, y, z[:1])
    assert len(thinned.function.centres) < 400 and thinned.error < 4 * exact.error
    assert np.std(thinned.function(z) - y) < 0.03


def test_the_polynomials_are_orthonormal_under_their_laws():
    for law in INPUTS.laws:
        values, weights = law.quadrature()
        z, likely = law.standardize(values), weights > 1e-9
        table = Basis.of([(z, weights)], 400).table(z[likely, None])
        assert_allclose(table * weights[likely] @ table.T, np.eye(len(table)), atol=1e-6)
