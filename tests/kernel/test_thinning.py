"""Dropping centres from a finished kernel fit."""

import numpy as np
from scipy import stats

from uqplug import Inputs
from uqplug.kernel import fit_kernel
from uqplug.kernel.radial import RadialSum
from uqplug.kernel.thinning import thinned


def test_a_smooth_ridge_keeps_few_centres_and_its_error():
    def ridge(x):
        return np.tanh(x @ [3.0, -2, 1, 2] - 2)[:, None]

    inputs = Inputs.of([stats.uniform()] * 4)
    x, fresh = inputs.sample(240, rng=0), inputs.sample(5000, rng=1)
    fit = fit_kernel(inputs, x, ridge(x))
    thin = thinned(fit)
    (radial,) = (part for part in thin.blend.parts if isinstance(part, RadialSum))
    assert len(radial.centres) <= 120
    assert np.mean((thin(fresh) - fit.predictor(fresh)) ** 2) < 0.05 * fit.mean_square
