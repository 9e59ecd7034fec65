"""The law of one input, as plain data."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.records import stored

_SCORES = np.linspace(-8, 8, 1025)
_MILD_SKEW = 1.1


@stored("law")
@dataclass(frozen=True, eq=False)
class Law:
    """A continuous law, held as its quantiles at a grid of normal scores.

    The table serves any scipy.stats law, users' own included, and is stored without code. Monotone cubics
    join its entries, to about 1e-9 of the deviation where the law is smooth.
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
        _check_kind(distribution, name)
        label = _label(distribution)
        classic = hasattr(distribution, "ppf")
        below, above = (
            (distribution.ppf, distribution.isf) if classic else (distribution.icdf, distribution.iccdf)
        )
        with warnings.catch_warnings(action="ignore"):  # far tails overflow; they are dropped below
            quartiles = [np.asarray(below(share), dtype=float) for share in (0.25, 0.5, 0.75)]
            if quartiles[1].size != 1:
                raise InputError(f"Input {name!r} has arrays as parameters. Give each input its own law.")
            if not (np.isfinite(quartiles).all() and quartiles[0] < quartiles[2]):
                raise InputError(
                    f"Input {name!r} has no valid spread: {label}. Give it a positive scale and parameters "
                    "in range, or take it out of the inputs if it is constant."
                )
            tails = ndtr(-np.abs(_SCORES))
            quantiles = np.concatenate([below(tails[_SCORES <= 0]), above(tails[_SCORES > 0])])
            slopes = _normal_density(_SCORES) / distribution.pdf(quantiles)
            mean = float(np.squeeze(distribution.mean()))
            std = float(np.squeeze(distribution.std() if classic else distribution.standard_deviation()))
        if not np.isfinite([mean, std]).all():
            mean, std = quartiles[1].item(), (quartiles[2] - quartiles[0]).item() / (2 * ndtri(0.75))
        lower, upper = (float(np.squeeze(end)) for end in distribution.support())
        if np.allclose((quantiles - mean) / std, _SCORES, rtol=0, atol=1e-9):
            ends = _SCORES[[0, -1]]
            return cls(label, lower, upper, mean, std, ends, mean + std * ends, np.full(2, std))
        kept = _rising_entries(quantiles, lower, upper)
        return cls(label, lower, upper, mean, std, _SCORES[kept], quantiles[kept], slopes[kept])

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
        return self.from_normal(np.clip(ndtri(u), _SCORES[0], _SCORES[-1]))

    def cdf(self, x: ArrayLike) -> Floats:
        return ndtr(self.to_normal(x))

    def quadrature(self) -> tuple[Floats, Floats]:
        """Values and weights whose weighted sums are expectations under the law."""
        weights = _normal_density(_SCORES)
        return self.from_normal(_SCORES), weights / weights.sum()

    def standardize(self, x: ArrayLike) -> Floats:
        """The coordinate, of mean 0 and deviation 1, in which polynomials converge best.

        It is the variable itself for a bounded law of mild skew, its logarithm for a positive bounded law
        that spans decades, and else its normal score.
        """
        warp, centre, scale = self._coordinate
        return (warp(x) - centre) / scale

    @cached_property
    def _coordinate(self) -> tuple[Any, float, float]:
        if np.isfinite([self.lower, self.upper]).all():
            values, weights = self.quadrature()
            for warp in (np.asarray, np.log) if self.lower > 0 else (np.asarray,):
                centre = weights @ warp(values)
                scale = np.sqrt(weights @ (warp(values) - centre) ** 2)
                if abs(weights @ ((warp(values) - centre) / scale) ** 3) < _MILD_SKEW:
                    return warp, centre, scale
        return self.to_normal, 0.0, 1.0

    @cached_property
    def _forward(self) -> Any:
        return _monotone_cubic(self.scores, self.quantiles, self.slopes)

    @cached_property
    def _backward(self) -> Any:
        with np.errstate(divide="ignore", over="ignore"):
            return _monotone_cubic(self.quantiles, self.scores, 1 / self.slopes)


def _normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


def _monotone_cubic(x: Floats, y: Floats, slopes: Floats) -> Any:
    from scipy.interpolate import CubicHermiteSpline

    secants = np.diff(y) / np.diff(x)
    steepest = 3 * np.minimum(np.r_[secants[0], secants], np.r_[secants, secants[-1]])  # Fritsch and Carlson
    return CubicHermiteSpline(x, y, np.fmin(slopes, steepest))


def _rising_entries(quantiles: Floats, lower: float, upper: float) -> Any:
    """Mask of the entries that rise from the median outwards. Far tails round to the support's ends."""
    middle = len(quantiles) // 2
    kept = (quantiles > lower) & (quantiles < upper) & (np.abs(quantiles - lower) > 1e-90)
    right, left = quantiles[middle:], quantiles[middle::-1]
    kept[middle + 1 :] &= right[1:] > np.fmax.accumulate(right)[:-1]
    kept[:middle] &= (left[1:] < np.fmin.accumulate(left)[:-1])[::-1]
    return kept


def _check_kind(distribution: Any, name: str) -> None:
    kind = type(distribution).__name__
    ancestry = [base.__name__ for base in type(getattr(distribution, "dist", distribution)).__mro__]
    if "rv_discrete" in ancestry or "DiscreteDistribution" in ancestry:
        raise InputError(
            f"Input {name!r} has a discrete law. Inputs must be continuous: fit one surrogate for each "
            "of its values, or use a continuous law."
        )
    if "multi_rv_frozen" in ancestry or "multi_rv_generic" in ancestry:
        raise InputError(
            f"Input {name!r} has a multivariate law ({kind}). Inputs must be independent: give one law "
            "for each, and apply any correlation inside the model."
        )
    if isinstance(distribution, type) or getattr(distribution, "numargs", 0):
        raise InputError(f"Input {name!r} is a family of laws. Call it with its parameters.")
    if not (hasattr(distribution, "pdf") and hasattr(distribution, "support")):
        raise InputError(
            f"Input {name!r} is a {kind}, not a law. Give a continuous scipy.stats distribution, "
            "such as stats.norm(1, 0.1) or stats.uniform(0.8, 0.4)."
        )


def _label(distribution: Any) -> str:
    if hasattr(distribution, "dist"):
        values = [_number(value) for value in distribution.args]
        values += [f"{key}={_number(value)}" for key, value in distribution.kwds.items()]
        return f"{distribution.dist.name}({', '.join(values)})"
    return type(distribution).__name__ if hasattr(distribution, "ppf") else str(distribution)


def _number(value: Any) -> str:
    return f"{value:.6g}" if np.isscalar(value) else str(value)
