"""The best fit to a table, in the form of orthonormal terms from which indices can be read.

Two kinds of function need very many terms, yet are easy in another form: oblique kinks and fronts for radial
kernels, and heavy-tailed outputs in their logarithm. Where such a fit predicts far better, the terms are
fitted to a copy of it, at many more points than the table has.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats
from uqplug.kernel.basis import UNLIKELY, Basis, PolynomialSum
from uqplug.kernel.joint import Search, search_terms
from uqplug.kernel.marginals import Marginal
from uqplug.kernel.metric import search_prior
from uqplug.kernel.posterior import Posterior, Sample
from uqplug.kernel.surrogate import MOST_RADIAL_INPUTS, Blend, Function, Radials, folded, normalized
from uqplug.records import stored

Measures = list[tuple[Floats, Floats]]

_GOOD_ENOUGH = 1e-3  # an unexplained share at which the indices gain nothing from a better fit
_FAR_BETTER = 3  # in squared error
_HEAVY_TAILS = 12  # a kurtosis
_MOST_RADIAL_ROWS = 2000
_COPY_POINTS = 4096


@stored("exponential_sum")
@dataclass(frozen=True, eq=False)
class Exponential:
    """factor * exp(exponent(z)) - offset."""

    exponent: PolynomialSum
    factor: float
    offset: float

    def __call__(self, z: Floats) -> Floats:
        return self.factor * np.exp(self.exponent(z)) - self.offset


@dataclass(frozen=True, eq=False)
class JointFit:
    z: Floats  # the rows' standardised points
    loo: Floats  # and their leave-one-out residuals
    blend: Blend  # the best predictor
    search: Search
    posterior: Posterior  # of the rows themselves, or of the copy
    tail_error: float = 0.0  # what the unsampled tails may do to an index of one half

    @property
    def is_copy(self) -> bool:
        return self.posterior.sample.z is not self.z


def fit_jointly(marginals: Sequence[Marginal], z: Floats, y: Floats, offset: float | None) -> JointFit:
    """Fit scores `y`, (n, r), of mean 0 and total variance 1. A scalar output is `y + offset`, scaled."""
    measures = [marginal.measure() for marginal in marginals]
    search, posterior = _fit_terms(measures, z, y)
    loo = search.optimism * posterior.loo
    missed, squares = _mean_square(loo), np.sum((y - posterior.residuals) ** 2, axis=1)
    heavy = np.mean(squares**2) > _HEAVY_TAILS * np.mean(squares) ** 2
    better = None
    if heavy and offset is not None and missed > 1e-12:
        better = _copy_of_logarithm(measures, z, y, offset, missed / _FAR_BETTER)
    elif not heavy and missed > _GOOD_ENOUGH:  # radial kernels level off in the tails
        better = _copy_of_radial(measures, z, y, missed / _FAR_BETTER)
    tail_error = min(np.sqrt(missed), 0.1) if heavy else 0.0
    return better or JointFit(z, loo, _alone(posterior.function, y), search, posterior, tail_error)


def _copy_of_radial(measures: Measures, z: Floats, y: Floats, to_beat: float) -> JointFit | None:
    n, p = z.shape
    if not (5 * p < n <= _MOST_RADIAL_ROWS and p <= MOST_RADIAL_INPUTS):
        return None
    radial = Radials(*search_prior(z, folded(y), most_rows=400)).fit(z, y, probes=z[:1])
    if radial.error > to_beat:
        return None
    points = _even_points(measures, [np.ones(len(values)) for values, _ in measures])[0]
    copy = _fit_terms(measures, points, radial.function(points))
    return JointFit(z, radial.loo, _alone(radial.function, y), *copy)


def _copy_of_logarithm(
    measures: Measures, z: Floats, y: Floats, offset: float, to_beat: float
) -> JointFit | None:
    sizes = np.sign(offset) * (y + offset)
    if sizes.min() <= 0 or len(z) > 5 * _COPY_POINTS:
        return None
    logs, centre, scale = normalized(np.log(sizes))
    search, posterior = _fit_terms(measures, z, logs)
    log_loo = scale * search.optimism * posterior.loo
    log_error = np.sqrt(_mean_square(log_loo))
    if log_error > 0.1 or _mean_square(loo := -(y + offset) * np.expm1(-log_loo)) > to_beat:
        return None
    fitted = posterior.function
    exponent = PolynomialSum(fitted.basis, fitted.terms, scale * fitted.weights)
    function = Exponential(exponent, float(np.sign(offset) * np.exp(centre[0])), offset)
    # Half of each input's points go where the output's square is large.
    tilts = [np.exp(2 * exponent.only([i])(values[:, None])[:, 0]) for i, (values, _) in enumerate(measures)]
    tilts = [tilt / (weights @ tilt) for tilt, (_, weights) in zip(tilts, measures, strict=True)]
    points, roots = _even_points(measures, [(1 + tilt) / 2 for tilt in tilts])
    beyond = sum(
        (weights <= UNLIKELY) @ (weights * tilt) for tilt, (_, weights) in zip(tilts, measures, strict=True)
    )
    copy = _fit_terms(measures, points, roots[:, None] * function(points), roots)
    return JointFit(z, loo, _alone(function, y), *copy, beyond + 10 * log_error / np.sqrt(len(z)))


def _fit_terms(
    measures: Measures, z: Floats, y: Floats, roots: Floats | None = None
) -> tuple[Search, Posterior]:
    sample = Sample(Basis.of(measures, len(z)), z, y, roots)
    search = search_terms(sample.basis, z, folded(y), roots)
    return search, Posterior(search.prior, sample)


def _even_points(measures: Measures, tilts: list[Floats]) -> tuple[Floats, Floats]:
    """Quasi-random points of the laws times these tilts, and the roots of the weights that undo the tilts."""
    from scipy.stats.qmc import Sobol

    points, roots = Sobol(len(measures), rng=0).random(_COPY_POINTS), np.ones(_COPY_POINTS)
    for column, (values, weights), tilt in zip(points.T, measures, tilts, strict=True):
        cumulative = np.cumsum(weights * tilt * (weights > UNLIKELY))
        chosen = np.searchsorted(cumulative, column * cumulative[-1])
        column[:] = values[chosen]
        roots /= np.sqrt(tilt[chosen])
    return points, roots


def _alone(function: Function, y: Floats) -> Blend:
    return Blend(np.zeros(y.shape[1]), (function,), (1.0,))


def _mean_square(residuals: Floats) -> float:
    return float(np.sum(residuals**2) / len(residuals))
