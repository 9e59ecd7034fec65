"""The law of one input, as plain data."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import HermiteE
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from uqplug.arrays import Floats
from uqplug.distributions import SCORES, check_distribution, label_of, moments, normal_density, tabulate
from uqplug.records import stored

_MILD_SKEW = 1.1
_LIGHT_TAILS = 20  # deviations from the mean, at the table's ends
_LUMPY = 5e-3  # the share of the deviation that a polynomial in the score misses


@stored("law")
@dataclass(frozen=True, eq=False)
class Law:
    """A continuous law, held as its quantiles at a grid of normal scores.

    The table serves any scipy.stats law, users' own included, and is stored without code. Monotone cubics
    join its entries, to about 1e-9 of the deviation where the law is smooth. Entries are closer where not.
    """

    label: str
    lower: float  # the support
    upper: float
    mean: float  # the median and a like spread, for a law without moments
    std: float
    scores: Floats
    quantiles: Floats
    slopes: Floats  # of the quantiles against the scores

    @classmethod
    def of(cls, distribution: Any, name: str) -> "Law":
        """Tabulate a scipy.stats distribution of either generation. `name` is for messages."""
        if isinstance(distribution, Law):
            return distribution
        with warnings.catch_warnings(action="ignore"):  # far tails overflow; the table drops them
            check_distribution(distribution, name)
            lower, upper = (float(np.squeeze(end)) for end in distribution.support())
            scores, quantiles, slopes = tabulate(distribution, name, lower, upper)
            mean, std = moments(distribution, scores, quantiles)
        if np.allclose(quantiles, mean + std * scores, rtol=1e-15, atol=1e-9 * std):
            scores = SCORES[[0, -1]]
            quantiles, slopes = mean + std * scores, np.full(2, std)
        return cls(label_of(distribution), lower, upper, mean, std, scores, quantiles, slopes)

    @property
    def is_normal(self) -> bool:
        return len(self.scores) == 2

    def from_normal(self, z: ArrayLike) -> Floats:
        """The values whose normal scores are `z`. They lie strictly inside the support."""
        if self.is_normal:
            return self.mean + self.std * np.asarray(z, dtype=float)
        return self._forward(np.clip(z, self.scores[0], self.scores[-1]))

    def to_normal(self, x: ArrayLike) -> Floats:
        """The normal scores of the values `x`."""
        if self.is_normal:
            return (np.asarray(x, dtype=float) - self.mean) / self.std
        return self._backward(np.clip(x, self.quantiles[0], self.quantiles[-1]))

    def ppf(self, u: ArrayLike) -> Floats:
        return self.from_normal(np.clip(ndtri(u), SCORES[0], SCORES[-1]))

    def cdf(self, x: ArrayLike) -> Floats:
        return ndtr(self.to_normal(x))

    def quadrature(self) -> tuple[Floats, Floats]:
        """Values and weights whose weighted sums are expectations under the law."""
        weights = normal_density(SCORES)
        return self.from_normal(SCORES), weights / weights.sum()

    def standardize(self, x: ArrayLike) -> Floats:
        """The coordinate, of mean 0 and deviation 1, in which polynomials converge best.

        It is the variable itself for a bounded law of mild skew, its logarithm for a positive bounded law
        that spans decades, and else its normal score, unless gaps or several modes make that jump.
        """
        warp, centre, scale = self.coordinate
        return ((np.asarray(x) if warp is None else warp(x)) - centre) / scale

    @cached_property
    def coordinate(self) -> tuple[Callable[[Any], Floats] | None, float, float]:
        """`standardize` as a warp, None for the variable itself, and the centre and scale that follow it."""
        if self.is_normal:
            return None, self.mean, self.std
        values, weights = self.quadrature()
        if np.isfinite([self.lower, self.upper]).all():
            for warp in (None, np.log) if self.lower > 0 else (None,):
                warped = values if warp is None else warp(values)
                centre = weights @ warped
                scale = np.sqrt(weights @ (warped - centre) ** 2)
                if abs(weights @ ((warped - centre) / scale) ** 3) < _MILD_SKEW:
                    return warp, float(centre), float(scale)
        if _is_lumpy((values - self.mean) / self.std, weights):
            return None, self.mean, self.std
        return self.to_normal, 0.0, 1.0

    @cached_property
    def _logarithm(self) -> tuple[float, float] | None:
        """The mean and deviation of a log-normal law's logarithm, which are much quicker than the table."""
        if self.lower != 0:
            return None
        logarithms = np.log(self.quantiles)
        scale, centre = np.polyfit(self.scores, logarithms, 1)
        straight = np.allclose(logarithms, centre + scale * self.scores, rtol=0, atol=1e-10 * scale)
        return (centre, scale) if straight else None

    @cached_property
    def _forward(self) -> Any:
        if self._logarithm is not None:
            return partial(_exponential, *self._logarithm)
        return _monotone_cubic(self.scores, self.quantiles, self.slopes)

    @cached_property
    def _backward(self) -> Any:
        if self._logarithm is not None:
            return partial(_score_of_logarithm, *self._logarithm)
        with np.errstate(divide="ignore", over="ignore"):
            return _monotone_cubic(self.quantiles, self.scores, 1 / self.slopes)


def _exponential(centre: float, scale: float, z: Floats) -> Floats:
    return np.exp(centre + scale * z)


def _score_of_logarithm(centre: float, scale: float, x: Floats) -> Floats:
    return (np.log(x) - centre) / scale


def _is_lumpy(standard_values: Floats, weights: Floats) -> bool:
    """Whether the tails are light, and yet the variable is far from any polynomial in its normal score."""
    if abs(standard_values).max() > _LIGHT_TAILS:
        return False
    polynomial = HermiteE.fit(SCORES, standard_values, 8, domain=[-1, 1], w=np.sqrt(weights))
    return bool(weights @ (standard_values - polynomial(SCORES)) ** 2 > _LUMPY**2)


def _monotone_cubic(x: Floats, y: Floats, slopes: Floats) -> Any:
    from scipy.interpolate import CubicHermiteSpline

    secants = np.diff(y) / np.diff(x)
    steepest = 3 * np.minimum(np.r_[secants[0], secants], np.r_[secants, secants[-1]])  # Fritsch and Carlson
    return CubicHermiteSpline(x, y, np.fmin(slopes, steepest))
