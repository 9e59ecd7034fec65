"""The distribution of a million samples in bounded memory: of one number, or of each value of a field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from uqplug.analysis.accuracy import Accuracy
from uqplug.analysis.readout import Readout, Singles
from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError

_KEPT_SAMPLES = 2**12  # of a replicate
_BRACKET = np.array([-3.5, -1.2, 0, 1.2, 3.5])  # standard errors of a pilot's quantile


def level_range(level: float, n: int) -> Floats:
    """The level, between those whose quantiles bound its own with 95% confidence in n random samples."""
    margin = 1.96 * np.sqrt(level * (1 - level) / n)
    return np.clip([level - margin, level, level + margin], 0, 1)


def thin(samples: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Some of the samples, and how many each stands for: enough to add little to their sampling error.

    The tails are kept in finer steps.
    """
    count = len(samples)
    most = max(_KEPT_SAMPLES, int(8 * np.sqrt(count)))
    if count <= most:
        return samples, np.ones(count)
    shares = expit(np.linspace(-1, 1, most - 1) * np.log(count))
    edges = np.unique(np.r_[0, np.round(count * shares), count].astype(int))
    return np.sort(samples)[rng.integers(edges[:-1], edges[1:])], np.diff(edges).astype(float)


@dataclass(frozen=True, eq=False)
class Ordered:
    """The samples of one number, which answer for any level and threshold."""

    values: Floats  # rising
    below: Floats  # for each, and for a value above all, the count of samples before it

    @classmethod
    def of(cls, thinned: Sequence[tuple[Floats, Floats]]) -> "Ordered":
        values, weights = (np.concatenate(arrays) for arrays in zip(*thinned, strict=True))
        order = np.argsort(values)
        return cls(values[order], np.r_[0, np.cumsum(weights[order])])

    def at(self, levels: Floats) -> Floats:
        return np.interp(levels * self.below[-1], (self.below[1:] + self.below[:-1]) / 2, self.values)

    def above(self, thresholds: Floats) -> Floats:
        return self.below[-1] - self.below[np.searchsorted(self.values, thresholds, side="right")]

    def quantiles(self, level: float) -> Floats:
        """(3, 1): at the levels of `level_range`."""
        return self.at(level_range(level, int(self.below[-1])))[:, None]

    def counts(self, threshold: float, shift: Floats) -> Floats:
        """(3, 1): of the samples above threshold + shift, threshold, and threshold - shift."""
        return self.above(threshold + np.outer([1, 0, -1], shift))


@dataclass(frozen=True, eq=False)
class Tabulated:
    """What `Ordered` gives, as (3, m), for the levels and thresholds that were named before sampling."""

    by_level: dict[float, Floats]
    by_threshold: dict[float, Floats]

    def quantiles(self, level: float) -> Floats:
        return _look_up(self.by_level, level, "quantiles")

    def counts(self, threshold: float, shift: Floats) -> Floats:
        return _look_up(self.by_threshold, threshold, "thresholds")


class Cuts:
    """For each value, a few scores to count the samples against.

    A pilot sample places five around each quantile. The counts then say where between them it lies.
    """

    def __init__(
        self,
        readout: Readout,
        pilot: Floats,
        levels: Sequence[float],
        thresholds: Sequence[float],
        accuracy: Accuracy,
    ) -> None:
        self.readout, self.levels, self.thresholds = readout, levels, thresholds
        count, wanted = len(pilot), np.array([*levels, 0.16, 0.5, 0.84])[:, None]
        ranks = count * wanted + _BRACKET * np.sqrt(count * wanted * (1 - wanted) + 0.5)
        ranks = np.clip(ranks, 0, count - 1).astype(int)
        ordered = np.empty((len(readout), *ranks.shape), np.float32)
        for columns, scores in readout.tiles(readout.standardize(pilot), count):
            ordered[columns] = np.sort(scores * readout.direction[columns, None])[:, ranks]
        cuts = [ordered[:, : len(levels)].reshape(len(readout), -1)]
        low, middle, high = readout.values(ordered[:, -3:, len(_BRACKET) // 2].T.astype(float))
        for threshold in thresholds:
            shift = accuracy.shift(np.full(len(readout), threshold), middle, (high - low) / 2)
            cuts.append(readout.rising(threshold + np.outer([1, 0, -1], shift)).T)
        self.scores: Singles = np.ascontiguousarray(np.hstack(cuts), np.float32)  # (m, cuts)

    def tabulate(self, counts: Ints, lowest: Singles, highest: Singles, n: int) -> Tabulated:
        """From the counts above each cut, and each value's extreme scores."""
        ends = np.sort(np.array([lowest, highest], float) * self.readout.direction, axis=0)
        by_level, width = {}, len(_BRACKET)
        for i, level in enumerate(self.levels):
            span = slice(i * width, (i + 1) * width)
            scores = np.vstack([ends[0], np.clip(self.scores[:, span].T, *ends), ends[1]])
            below = np.vstack([np.zeros(len(lowest)), n - counts[:, span].T, np.full(len(lowest), n)])
            rising = [_interpolate(each * n, below, scores, n) for each in level_range(level, n)]
            by_level[level] = self.readout.values(np.array(rising))
        passed = counts[:, len(self.levels) * width :].T.reshape(len(self.thresholds), 3, len(counts))
        return Tabulated(by_level, dict(zip(self.thresholds, passed.astype(float), strict=True)))


def _interpolate(rank: float, below: Floats, scores: Floats, n: int) -> Floats:
    """Each column's score at a rank, linearly in the normal scores of the ranks."""
    upper = np.clip(np.sum(below < rank, axis=0), 1, len(below) - 1)
    pair = np.array([upper - 1, upper])
    left, right = ndtri((np.take_along_axis(below, pair, axis=0) + 0.5) / (n + 1))
    share = (ndtri((rank + 0.5) / (n + 1)) - left) / np.maximum(right - left, 1e-12)
    first, second = np.take_along_axis(scores, pair, axis=0)
    return first + share * (second - first)


def _look_up(table: dict[float, Floats], key: float, option: str) -> Floats:
    for known, entry in table.items():
        if np.isclose(known, key, rtol=1e-12, atol=0):
            return entry
    raise InputError(
        f"The samples of an array are not kept, so its {option} must be named beforehand: call monte_carlo "
        f"with {option}={[*table, key]}."
    )
