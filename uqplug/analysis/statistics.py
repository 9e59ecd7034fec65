"""What `monte_carlo` returns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betaincinv

from uqplug.analysis.accuracy import Accuracy
from uqplug.analysis.display import OfOutput, Table, percent, plus_minus
from uqplug.analysis.distributions import Ordered, Tabulated
from uqplug.arrays import Floats
from uqplug.errors import InputError

_UNRESOLVED = 10  # the ratio of an interval's ends beyond which a probability is only bounded


def check_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"A quantile's level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    return float(level)


def check_threshold(threshold: Any) -> float:
    if not (isinstance(threshold, Real) and np.isfinite(float(threshold))):
        raise InputError(f"A threshold is {threshold!r}. Give a finite number.")
    return float(threshold)


class Probability(float):
    """A probability with its 95% `interval`. `limit` names what it is too small for, if anything."""

    interval: tuple[float, float]
    limit: str | None = None

    @property
    def resolved(self) -> bool:
        return self.limit is None

    def __repr__(self) -> str:
        low, high = self.interval
        if self.limit:
            return f"below {high:.2g} (too small for {self.limit})"
        digits = 3 if high - low > 2e-3 * self else 6
        return f"{self:.{digits}g} ({low:.{digits}g} to {high:.{digits}g})"


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(OfOutput):
    """Of one output, from n samples. Values have the output's shape.

    An interval is (low, high), at 95%, for the model: it holds the sampling error and the surrogate's own.
    """

    name: str
    shape: tuple[int, ...]
    n: int
    levels: tuple[float, ...]  # those that were asked for
    thresholds: tuple[float, ...]
    notes: tuple[str, ...]
    _moments: Floats  # (2, m): mean and deviation
    _margins: Floats  # (2, m): their sampling errors
    _distribution: Ordered | Tabulated
    _accuracy: Accuracy

    @property
    def mean(self) -> Any:
        return self._shaped(self._moments[0])

    @property
    def std(self) -> Any:
        return self._shaped(self._moments[1])

    @property
    def constant(self) -> bool:
        """Whether the output has no variance beyond round-off."""
        return not self._moments[1].any()

    @property
    def outer_levels(self) -> tuple[float, ...]:
        """The lowest and the highest of `levels`."""
        return tuple(dict.fromkeys(self.levels[:1] + self.levels[-1:]))

    @property
    def mean_interval(self) -> tuple[Any, Any]:
        """From the mean to that corrected by the mean held-out residual, and its uncertainty beyond."""
        mean, bias = self._moments[0], self._accuracy.bias
        margin = np.hypot(self._margins[0], self._accuracy.bias_margin)
        return self._pair(mean + np.minimum(bias - margin, 0), mean + np.maximum(bias + margin, 0))

    @property
    def std_interval(self) -> tuple[Any, Any]:
        std = self._moments[1]
        margin = np.hypot(self._margins[1], self._accuracy.rms)  # two deviations differ by at most the RMS
        return self._pair(np.maximum(std - margin, 0), std + margin)

    def quantile(self, level: Any) -> Any:
        """The value that the output stays below with this probability. A list of levels adds a first axis."""
        if np.ndim(level):
            return np.array([self.quantile(each) for each in level])
        return self._shaped(self._distribution.quantiles(check_level(level))[1])

    def quantile_interval(self, level: float) -> tuple[Any, Any]:
        low, middle, high = self._distribution.quantiles(check_level(level))
        shift = self._accuracy.shift(middle, *self._moments)
        low, high = middle - np.hypot(middle - low, shift), middle + np.hypot(high - middle, shift)
        varies = self._moments[1] > 0
        # So far out, the most extreme sample may fall short of the quantile.
        low[varies & (self.n * level < 3)], high[varies & (self.n * (1 - level) < 3)] = -np.inf, np.inf
        return self._pair(low, high)

    def exceedance(self, threshold: Any) -> Any:
        """The probability of lying above the threshold: a `Probability`, or an array for an array.

        It is never less than one sample's share, but for values that are fixed in a field that varies. One
        that is too small to be told from 0 comes with a warning; in an array, see `exceedance_interval`.
        """
        if np.ndim(threshold):
            return np.array([self.exceedance(each) for each in threshold])
        if self.shape:
            return self._shaped(self._chances(threshold)[1])
        probability = self.probability(threshold)
        if not probability.resolved:
            warnings.warn(f"The probability that {self.name} > {threshold:g} is {probability}.", stacklevel=2)
        return probability

    def exceedance_interval(self, threshold: float) -> tuple[Any, Any]:
        low, _, high = self._chances(threshold)
        return self._pair(low, high)

    def probability(self, threshold: float) -> Probability:
        """`exceedance` without the warning. For an array, that of the value most likely to exceed."""
        chances = self._chances(threshold)
        low, value, high = map(float, chances[:, np.lexsort(chances[[2, 1]])[-1]])
        probability = Probability(value)
        probability.interval = (low, high)
        if high > _UNRESOLVED * low:
            count = np.array([value * self.n])
            few = _highest(count, self.n) > high / 2
            probability.limit = f"{self.n:,} samples" if few else "the surrogate's accuracy"
        return probability

    def histogram(self, bins: int = 60) -> tuple[Floats, Floats]:
        """A single number's density and its bins' edges, without the outer 0.2% on each side."""
        if not isinstance(self._distribution, Ordered) or self.constant:
            raise InputError(
                f"{self.name} has no histogram, which needs one number that varies. Reduce an array to one "
                "with monte_carlo(..., function=np.max), say."
            )
        low, high = self._distribution.at(np.array([0.002, 0.998]))
        pad = 1e-3 * self._moments[1, 0]  # takes in an atom at either end
        edges = np.linspace(low - pad, high + pad, bins + 1)
        return -np.diff(self._distribution.above(edges)) / self.n / np.diff(edges), edges

    def table(self) -> Table:
        size = self._moments.shape[1]
        rows = self.cells(self.levels or ((0.05, 0.5, 0.95) if size == 1 else ()))
        rows += [[f"P(> {t:g})", *[""] * (size > 1), repr(self.probability(t))] for t in self.thresholds]
        header = ["", f"smallest of {size:,}", "largest"] if size > 1 else ["", ""]
        return Table(f"{self.name}, from {self.n:,} samples, with 95% intervals", header, rows, self.notes)

    def cells(self, levels: Sequence[float]) -> list[list[str]]:
        """As text, a row each for the mean, deviation and quantiles. An array shows its extremes."""
        entries = [("mean", self.mean, self.mean_interval), ("deviation", self.std, self.std_interval)]
        entries += [(f"{percent(q)} quantile", self.quantile(q), self.quantile_interval(q)) for q in levels]
        picks = [np.argmin, np.argmax] if self._moments.shape[1] > 1 else [np.argmax]
        return [[label, *(self._cell(pick, *entry) for pick in picks)] for label, *entry in entries]

    def _cell(self, pick: Any, values: Any, interval: Any) -> str:
        j = pick(values)
        value, low, high = (np.ravel(each)[j] for each in (values, *interval))
        return plus_minus(value, (low, high), self._moments[1, j])

    def _chances(self, threshold: float) -> Floats:
        """(3, m): the probabilities of exceeding, between the ends of their intervals."""
        mean, std = self._moments
        threshold = check_threshold(threshold)
        shift = self._accuracy.shift(np.full(len(mean), threshold), mean, std)
        fewest, count, most = self._distribution.counts(threshold, shift)
        low, high = 1 - _highest(self.n - fewest, self.n), _highest(most, self.n)
        fixed = (std == 0) & (not self.constant)
        value = np.where(fixed, mean > threshold, np.maximum(count, 1) / self.n)
        return np.array([np.minimum(low, value), value, np.maximum(high, value)])

    def _shaped(self, values: Floats) -> Any:
        return values.reshape(self.shape).copy() if self.shape else float(values[0])

    def _pair(self, low: Floats, high: Floats) -> tuple[Any, Any]:
        return self._shaped(low), self._shaped(high)


def _highest(counts: Floats, n: int) -> Floats:
    """Clopper and Pearson's upper bound on a probability that n samples met this many times."""
    distinct, where = np.unique(counts, return_inverse=True)
    return np.where(distinct < n, betaincinv(distinct + 1, np.maximum(n - distinct, 1), 0.975), 1.0)[where]
