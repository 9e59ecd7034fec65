"""Against a real DOLFINx model."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from uqplug.models.poisson import Poisson

import uqplug


def test_the_surrogate_agrees_with_direct_monte_carlo():
    model = Poisson(cells=8, modes=3, amplitude=0.6)
    options = {"quantiles": [0.9], "thresholds": [4.0], "rng": 0}
    fast = uqplug.monte_carlo(uqplug.fit(model, budget=100, rng=0), n=50_000, **options)
    direct = uqplug.monte_carlo(model, n=1024, **options)
    for name in ("u", "integral"):
        assert_allclose(
            fast[name].mean,
            direct[name].mean,
            rtol=0,
            atol=np.max(np.ptp(direct[name].mean_interval, axis=0)),
        )
        assert_allclose(fast[name].std, direct[name].std, rtol=0.08)
        assert_allclose(fast[name].quantile(0.9), direct[name].quantile(0.9), rtol=0.04)
        assert_allclose(fast[name].exceedance(4.0), direct[name].exceedance(4.0), atol=0.02)


def test_a_coefficient_that_is_constant_in_space_gives_a_log_normal_solution():
    constant = uqplug.Covariance(lambda x, y: 1 + 0 * (x[0] - y[0]))
    model, law = Poisson(cells=18, modes=1, amplitude=0.5, covariance=constant), stats.lognorm(0.5)
    median, surrogate = model(np.zeros(1))["u"], uqplug.fit(model, budget=40, rng=0)["u"]
    mc = uqplug.monte_carlo(surrogate, n=2**16, quantiles=[0.95], rng=0)
    for found, factor in [(mc.mean, law.mean()), (mc.std, law.std()), (mc.quantile(0.95), law.ppf(0.95))]:
        assert_allclose(found, factor * median, rtol=5e-3)
    assert_allclose(uqplug.sobol(surrogate, rng=0).maps.first_order[0], median != 0)
