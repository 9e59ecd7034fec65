"""Reads a scipy.stats distribution of either generation: checks it, names it and tabulates it."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from uqplug.arrays import Bools, Floats
from uqplug.errors import InputError

SCORES = np.linspace(-8, 8, 1025)
_LEAST_REACH = 3.5  # scipy must be able to give the quantiles up to this score
_MISPLACED = 1e-6  # the probability that one interval of a table may put in the wrong place
_MAX_ENTRIES = 8192
_GAVE_UP = (ValueError, ArithmeticError, RuntimeError)  # from scipy's root finder, on a user's own law


def normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


def check_distribution(distribution: Any, name: str) -> None:
    """Refuse all but one continuous law with a spread."""
    _check_kind(distribution, name)
    try:
        first, third = (np.asarray(_inverses(distribution)[0](share), dtype=float) for share in (0.25, 0.75))
    except (TypeError, *_GAVE_UP) as error:
        raise InputError(
            f"Input {name!r} has a law whose quartiles scipy cannot find ({error}). Check that its "
            "parameters are numbers. A law of your own needs its support, and may need a `_cdf`."
        ) from error
    if first.size != 1:
        raise InputError(f"Input {name!r} has arrays as parameters. Give each input its own law.")
    if not -np.inf < first.item() < third.item() < np.inf:
        raise InputError(
            f"Input {name!r} has no valid spread: {label_of(distribution)}. Give it a positive scale and "
            "parameters in range, or take it out of the inputs if it is constant."
        )


def label_of(distribution: Any) -> str:
    """One line for people, such as `norm(loc=1, scale=0.1)`. It names every parameter."""
    if not hasattr(distribution, "ppf"):
        return " ".join(str(distribution).split())
    family = getattr(distribution, "dist", distribution)
    name = type(family).__name__ if family.name == "Distribution" else family.name  # scipy's default name
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, getattr(distribution, "args", ()), strict=False)) | getattr(
        distribution, "kwds", {}
    )
    if name in ("norm", "uniform"):  # which would otherwise show nothing at all
        given = {"loc": 0, "scale": 1} | given
    return f"{name}({', '.join(f'{key}={_number(given[key])}' for key in names if key in given)})"


def moments(distribution: Any, scores: Floats, quantiles: Floats) -> tuple[float, float]:
    """The mean and deviation. For a law without them, the median and a like spread."""
    deviation = distribution.std if hasattr(distribution, "ppf") else distribution.standard_deviation
    try:
        mean, std = float(np.squeeze(distribution.mean())), float(np.squeeze(deviation()))
    except _GAVE_UP:
        weights = normal_density(scores) * np.gradient(scores)
        mean = float(np.average(quantiles, weights=weights))
        std = float(np.sqrt(np.average((quantiles - mean) ** 2, weights=weights)))
    if np.isfinite([mean, std]).all():
        return mean, std
    first, median, third = _inverses(distribution)[0](np.array([0.25, 0.5, 0.75])).tolist()
    return median, (third - first) / float(2 * ndtri(0.75))


def tabulate(distribution: Any, name: str, lower: float, upper: float) -> tuple[Floats, Floats, Floats]:
    """Rising normal scores, the quantiles at them, and the slopes of the quantiles against the scores."""
    table = _entries(distribution, SCORES)
    if np.isnan(table[1, abs(SCORES) <= _LEAST_REACH]).any():
        raise InputError(
            f"Input {name!r} has a law whose tails scipy cannot invert: {label_of(distribution)}. "
            "Give it a `_cdf` or a `_ppf`, or a bounded support."
        )
    table = table[:, _rising(table, lower, upper)]
    while table.shape[1] < _MAX_ENTRIES and len(middles := _rough_middles(table)):
        finer = np.hstack([table, _entries(distribution, middles)])
        finer = finer[:, np.argsort(finer[0])]
        finer = finer[:, _rising(finer, lower, upper)]
        if finer.shape[1] <= table.shape[1]:
            break
        table = finer
    scores, quantiles, slopes = np.ascontiguousarray(table)
    return scores, quantiles, slopes


def _inverses(distribution: Any) -> tuple[Any, Any]:
    """The quantile as a function of the probability below it, and of that above it."""
    if hasattr(distribution, "ppf"):
        return distribution.ppf, distribution.isf
    return distribution.icdf, distribution.iccdf


def _entries(distribution: Any, scores: Floats) -> Floats:
    below, above = _inverses(distribution)
    left, right = scores[scores <= 0], scores[scores > 0]
    quantiles = np.r_[_tail(below, ndtr(left[::-1]))[::-1], _tail(above, ndtr(-right))]
    return np.array([scores, quantiles, normal_density(scores) / distribution.pdf(quantiles)])


def _tail(inverse: Any, probabilities: Floats) -> Floats:
    """Quantiles from the median outwards. NaN from where scipy gives up."""
    quantiles = np.full(len(probabilities), np.nan)
    try:
        quantiles[:] = inverse(probabilities) if len(probabilities) else 0
    except _GAVE_UP:
        with suppress(*_GAVE_UP):
            for i, probability in enumerate(probabilities):
                quantiles[i] = np.squeeze(inverse(probability))
    return quantiles


def _rising(table: Floats, lower: float, upper: float) -> Bools:
    """The entries that rise from the median outwards. Far tails round to the support's ends."""
    scores, quantiles, _ = table
    middle = np.argmin(abs(scores))
    kept = (quantiles > lower) & (quantiles < upper) & (np.abs(quantiles - lower) > 1e-90)
    right, left = quantiles[middle:], quantiles[middle::-1]
    kept[middle + 1 :] &= right[1:] > np.fmax.accumulate(right)[:-1]
    kept[:middle] &= (left[1:] < np.fmin.accumulate(left)[:-1])[::-1]
    return kept


def _rough_middles(table: Floats) -> Floats:
    """The middle scores of the intervals in which the density jumps or vanishes."""
    scores, quantiles, slopes = table
    secants = np.diff(quantiles) / np.diff(scores)
    expected = np.sqrt(slopes[1:]) * np.sqrt(slopes[:-1])
    mismatch = 1 - np.minimum(secants, expected) / np.maximum(secants, expected)
    return (scores[1:] + scores[:-1])[mismatch * np.diff(ndtr(scores)) > _MISPLACED] / 2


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
    if isinstance(distribution, type) or getattr(distribution, "numargs", 0) > 0:
        raise InputError(f"Input {name!r} is a family of laws. Call it with its parameters.")
    if not (hasattr(distribution, "pdf") and hasattr(distribution, "support")):
        raise InputError(
            f"Input {name!r} is a {kind}, not a law. Give a continuous scipy.stats distribution, "
            "such as stats.norm(1, 0.1) or stats.uniform(0.8, 0.4)."
        )


def _number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, Real) else str(value)
