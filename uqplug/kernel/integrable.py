"""The best fit to a table, in the form of orthonormal terms from which indices can be read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats
from uqplug.kernel.basis import Basis
from uqplug.kernel.joint import Search, search_terms
from uqplug.kernel.marginals import Marginal
from uqplug.kernel.metric import search_prior
from uqplug.kernel.posterior import Posterior, Sample
from uqplug.kernel.surrogate import MOST_RADIAL_INPUTS, Blend, Radials, folded

_GOOD_ENOUGH = 1e-3  # an unexplained share at which the indices gain nothing from a better fit
_MOST_RADIAL_ROWS = 2000
_COPY_POINTS = 4096


@dataclass(frozen=True, eq=False)
class JointFit:
    z: Floats  # the rows' standardised points
    loo: Floats  # and their leave-one-out residuals
    blend: Blend  # the best predictor
    search: Search
    posterior: Posterior  # of the rows themselves, or of many points of the blend if that is far better

    @property
    def is_copy(self) -> bool:
        return self.posterior.sample.z is not self.z


def fit_jointly(marginals: Sequence[Marginal], z: Floats, y: Floats) -> JointFit:
    """Fit scores `y`, (n, r), with mean zero and total variance one.

    Oblique kinks and fronts spread over very many terms, but are easy for radial kernels. Where those
    predict far better, the terms are fitted to their predictions at as many points as it takes.
    """
    measures = [marginal.measure() for marginal in marginals]
    search, posterior = _fit_terms(measures, z, y)
    loo, nothing = search.optimism * posterior.loo, np.zeros(y.shape[1])
    missed = np.sum(loo**2) / len(y)
    if (
        missed > _GOOD_ENOUGH
        and 5 * z.shape[1] < len(z) <= _MOST_RADIAL_ROWS
        and z.shape[1] <= MOST_RADIAL_INPUTS
    ):
        radial = Radials(*search_prior(z, folded(y), most_rows=400)).fit(z, y, probes=z[:1])
        if radial.error < missed / 3:
            points = _even_points(measures)
            blend = Blend(nothing, (radial.function,), (1.0,))
            return JointFit(z, radial.loo, blend, *_fit_terms(measures, points, blend(points)))
    return JointFit(z, loo, Blend(nothing, (posterior.function,), (1.0,)), search, posterior)


def _fit_terms(measures: list[tuple[Floats, Floats]], z: Floats, y: Floats) -> tuple[Search, Posterior]:
    basis = Basis.of(measures, len(z))
    search = search_terms(basis, z, folded(y))
    return search, Posterior(search.prior, Sample(basis, z, y))


def _even_points(measures: list[tuple[Floats, Floats]]) -> Floats:
    from scipy.stats.qmc import Sobol

    u = Sobol(len(measures), rng=0).random(_COPY_POINTS)
    columns = [
        values[np.searchsorted(np.cumsum(weights)[:-1], shares)]
        for (values, weights), shares in zip(measures, u.T, strict=True)
    ]
    return np.column_stack(columns)
