"""The law of each column: as given, recognised among the usual ones, or the sample's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, eval_legendre, ndtr, ndtri

from uqplug.arrays import Floats
from uqplug.distributions import SCORES, normal_density
from uqplug.errors import InputError
from uqplug.kernel.basis import REACH
from uqplug.laws import Law
from uqplug.records import stored

_MOST_LEVELS = 256
_FEWEST_FOR_TAILS = 100  # rows, to tell a normal or log-normal law from its neighbours
_STRATIFIED = 0.008  # a Cramer-von Mises statistic that random samples all but never fall below


@stored("marginal")
@dataclass(frozen=True, eq=False)
class Marginal:
    """One input's law, with the coordinate in which the fit works."""

    name: str
    label: str
    law: Law | None  # none where the sample's own law is used
    values: Floats  # the sample's own law
    weights: Floats
    rows: float  # the size of a random sample that tells as much about the law; infinite if it was given
    discrete: bool = False
    warp: str = "none"  # without a law, the coordinate is this function of (x - centre) / scale
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, name: str, column: Floats, law: Law | None) -> "Marginal":
        n, ordered = len(column), np.sort(column)
        values, counts = np.unique(ordered, return_counts=True)
        weights, discrete = counts / n, len(values) <= min(n / 3, _MOST_LEVELS)
        if not discrete:
            values = np.interp(ndtr(SCORES), (np.arange(n) + 0.5) / n, ordered)
            weights = normal_density(SCORES) / normal_density(SCORES).sum()
        if law is not None:
            given = cls(name, law.label, law, values, weights, np.inf, discrete)
            given.check(column, "Row")
            return given
        if len(counts) > min(n / 3, 50) and (recognised := _recognise(ordered)):
            law, rows = recognised
            return cls(name, f"{law.label}, recognised", law, values, weights, rows)
        label = "constant" if len(values) == 1 else f"{len(values)} levels" if discrete else "as sampled"
        return cls(name, label, None, values, weights, n, discrete)._warped()

    def _warped(self) -> "Marginal":
        """With the plainest coordinate in which the sample has no long tail."""
        low, median, high = self.values[np.searchsorted(np.cumsum(self.weights), [0.25, 0.5, 0.75])]
        spread = (high - low) or np.ptp(self.values) or 1.0
        options = [replace(self, centre=median, scale=spread)]
        if self.values[0] > 0:
            options.append(replace(self, warp="log", scale=median))
        options.append(replace(options[0], warp="arcsinh"))
        if len(self.values) < 3:
            return options[0]
        return min(options, key=lambda option: max(option._kurtosis(), 4))

    def _kurtosis(self) -> float:
        z = self.standardize(self.values)
        return float(self.weights @ z**4)

    def standardize(self, x: Floats) -> Floats:
        if self.law is not None:
            return self.law.standardize(x)
        warp = {"none": np.positive, "log": np.log, "arcsinh": np.arcsinh}[self.warp]
        own, warped = (warp((each - self.centre) / self.scale) for each in (self.values, x))
        mean = self.weights @ own
        return (warped - mean) / (np.sqrt(self.weights @ (own - mean) ** 2) or 1.0)

    def measure(self) -> tuple[Floats, Floats]:
        """The law as standardised values and their weights."""
        values, weights = (self.values, self.weights) if self.law is None else self.law.quadrature()
        return self.standardize(values), weights

    def check(self, x: Floats, noun: str = "Point") -> None:
        """Refuse values outside a law that was given, or else far outside the data."""
        low, high = self.values[[0, -1]]
        if self.law is not None and np.isinf(self.rows):
            slack = 1e-9 * self.law.std
            inside = (x >= self.law.lower - slack) & (x <= self.law.upper + slack)
            where = f"outside the support of its law, {self.law.lower:.10g} to {self.law.upper:.10g}"
        else:
            with np.errstate(all="ignore"):
                z, ends = self.standardize(x), self.standardize(self.values[[0, -1]])
            if self.law is not None and np.isinf(self.law.upper):
                ends = np.array([-4.0, 4.0])
            inside = np.abs(z - ends.mean()) <= (0.5 + REACH) * np.ptp(ends)
            where = f"far outside the data, which run from {low:.6g} to {high:.6g}"
        if not inside.all():
            row = np.argmin(inside.ravel())
            raise InputError(
                f"{noun} {row + 1} has {self.name} = {x.flat[row]:.10g}, {where}. Check the columns' order "
                "and units."
            )

    def axis(self, count: int) -> Floats:
        """Values at which to draw a component: the levels, or the range of nearly all the data."""
        if self.discrete:
            return self.values
        likely = self.values[np.abs(SCORES) < 2.9]
        return np.linspace(likely[0], likely[-1], count)

    def strays(self) -> bool:
        """Whether the sample plainly does not follow a law that was given."""
        if self.law is None or np.isfinite(self.rows):
            return False
        return np.abs(self.law.cdf(self.values) - np.cumsum(self.weights) + self.weights / 2).max() > 0.2


def standardized(marginals: Sequence[Marginal], x: Floats) -> Floats:
    return np.column_stack([each.standardize(column) for each, column in zip(marginals, x.T, strict=True)])


def _recognise(ordered: Floats) -> tuple[Law, float] | None:
    """The likeliest of the usual laws that the sample passes for, and the rows that it is then worth.

    Most tables come from such laws, whose two parameters are known far better than a whole distribution.
    """
    n = len(ordered)
    accepted = [entry for entry in _usual_laws(ordered) if _passes_for(entry[1], ordered)]
    if not accepted:
        return None
    label, distribution, _ = max(accepted, key=lambda entry: entry[1].logpdf(ordered).sum() + entry[2])
    gaps = distribution.cdf(ordered) - (np.arange(n) + 0.5) / n
    stratified = gaps @ gaps < _STRATIFIED  # a Latin hypercube, say
    return replace(Law.of(distribution, label), label=label), n * n / 4 if stratified else n


def _passes_for(distribution: Any, ordered: Floats) -> bool:
    """Neyman's smooth test, of six degrees and of the first two that fitting the law has left free."""
    n, u, degrees = len(ordered), distribution.cdf(ordered), np.arange(1, 7)
    squares = n * (2 * degrees + 1) * eval_legendre(degrees[:, None], 2 * u - 1).mean(axis=1) ** 2
    if np.isfinite(distribution.support()[1]):
        return chdtrc(6, squares.sum()) > 0.003 and chdtrc(2, squares[:2].sum()) > 0.007
    # An unbounded law that is wrong in its tails does much harm, so its skewness and kurtosis count.
    z = ndtri(np.clip(u, 1e-15, 1 - 1e-15))
    jarque_bera = n * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24)
    return chdtrc(4, squares.sum()) > 0.01 and chdtrc(2, jarque_bera) > 0.05 and n >= _FEWEST_FOR_TAILS


def _usual_laws(ordered: Floats) -> Iterator[tuple[str, Any, float]]:
    """Each with its label and a prior preference, in log odds."""
    from scipy import stats

    def ends(values: Floats) -> Floats:
        return values[[0, -1]] + np.array([-1, 1]) * np.ptp(values) / (len(values) - 1)

    low, high = ends(ordered)
    yield f"uniform({low:.4g}, {high:.4g})", stats.uniform(low, high - low), 4
    mean, std = ordered.mean(), ordered.std(ddof=1)
    yield f"normal({mean:.4g}, {std:.4g})", stats.norm(mean, std), 2
    if ordered[0] > 0 and ordered[-1] > 1.01 * ordered[0]:
        logs = np.log(ordered)
        low, high = np.exp(ends(logs))
        yield f"loguniform({low:.4g}, {high:.4g})", stats.loguniform(low, high), 0
        median, sigma = np.exp(logs.mean()), logs.std(ddof=1)
        yield f"lognormal(median={median:.4g}, sigma={sigma:.3g})", stats.lognorm(sigma, scale=median), 0
