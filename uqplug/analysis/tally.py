"""Running sums over the samples of one output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from uqplug.analysis.accuracy import Accuracy, student
from uqplug.analysis.distributions import Cuts, Ordered, Tabulated, thin
from uqplug.analysis.readout import Readout, Singles
from uqplug.analysis.sampling import Design
from uqplug.analysis.statistics import Statistics
from uqplug.arrays import Floats, Ints
from uqplug.coding import Coding

_RESOLUTION = 1e-7  # of a mean, over the deviation: single precision, and the grid of the Sobol points


@dataclass(frozen=True)
class Subject:
    """An output to take statistics of, and what to find out."""

    name: str
    shape: tuple[int, ...]
    levels: Sequence[float]
    thresholds: Sequence[float]
    accuracy: Accuracy = field(default_factory=Accuracy)
    coding: Coding | None = None  # None if the features are the values


@dataclass(eq=False)
class Sums:
    """Over the samples of one replicate, or of several."""

    moments: Floats  # (m, 2): of the changes, and of their squares
    counts: Ints  # (m, cuts)
    lowest: Singles  # (m,): scores
    highest: Singles
    gram: Floats | float = 0.0  # of the features and a 1, which is all that linear values need
    kept: list[Floats] = field(default_factory=list)  # the samples of a single number


class Tally:
    """Any rank can `start`, `add` to and `close` a replicate. Every rank must `merge` all, in order."""

    def __init__(self, subject: Subject, pilot: Floats, design: Design) -> None:
        self.subject, self.design = subject, design
        self.readout = Readout.of(pilot, subject.coding)
        self._curved = self.readout.curved.any()
        self._cuts = None
        if len(self.readout) > 1 and (subject.levels or subject.thresholds):
            self._cuts = Cuts(self.readout, pilot, subject.levels, subject.thresholds, subject.accuracy)
        self._total = self.start()
        self._between = np.zeros_like(self._total.moments)
        self._thinned: list[tuple[Floats, Floats]] = []

    def start(self) -> Sums:
        m = len(self.readout)
        counts = np.zeros((m, 0) if self._cuts is None else self._cuts.scores.shape, np.int64)
        far = np.full(m, np.inf, np.float32)
        return Sums(np.zeros((m, 2)), counts, far, -far)

    def add(self, sums: Sums, features: Floats) -> None:
        standardized = self.readout.standardize(features)
        if self.readout.basis is None:
            sums.moments[:, 0] += standardized.sum(axis=0)
            sums.moments[:, 1] += np.einsum("ij,ij->j", standardized, standardized)
        elif not self._curved:
            padded = np.column_stack([standardized, np.ones(len(features))])
            sums.gram = sums.gram + padded.T @ padded
        if len(self.readout) == 1:
            sums.kept.append(features[:, 0])
        elif self._curved or self._cuts is not None:
            self._scan(sums, standardized)

    def close(self, sums: Sums, replicate: int) -> Sums:
        """Make a finished replicate small enough to send and keep."""
        if isinstance(sums.gram, np.ndarray):
            assert self.readout.basis is not None
            products = sums.gram[:, :-1] @ self.readout.basis
            sums.moments[:, 0] = products[-1]
            sums.moments[:, 1] = np.einsum("km,km->m", products[:-1], self.readout.basis)
            sums.gram = 0.0
        if sums.kept:
            rng = np.random.default_rng([self.design.seed, replicate, 1])
            sums.kept = list(thin(np.concatenate(sums.kept), rng))
        return sums

    def merge(self, sums: Sums, replicate: int) -> None:
        total = self._total
        total.moments += sums.moments
        total.counts += sums.counts
        np.minimum(total.lowest, sums.lowest, out=total.lowest)
        np.maximum(total.highest, sums.highest, out=total.highest)
        self._between += sums.moments**2 / self.design.size(replicate)
        if sums.kept:
            self._thinned.append((sums.kept[0], sums.kept[1]))

    def statistics(self, notes: Callable[[bool], Sequence[str]]) -> Statistics:
        """`notes` is told whether the output is constant."""
        n, degrees, scale = self.design.n, self.design.replicates - 1, abs(self.readout.gain)
        first, second = (means := self._total.moments / n).T
        errors = np.sqrt(np.maximum(self._between / n - means**2, 0) / degrees)
        spread = np.sqrt(np.maximum(second - first**2, 0))
        variance_error = errors[:, 1] + 2 * abs(first) * errors[:, 0]
        std_error = np.divide(variance_error, 2 * spread, out=np.zeros(len(spread)), where=spread > 0)
        margins = scale * (student(degrees) * np.array([errors[:, 0], std_error]) + _RESOLUTION * spread)
        mean, std = self.readout.origin + self.readout.gain * first, scale * spread
        constant = self.subject.accuracy.constant(mean, std)
        return Statistics(
            self.subject.name,
            self.subject.shape,
            n,
            tuple(self.subject.levels),
            tuple(self.subject.thresholds),
            tuple(notes(bool(constant.all()))),
            np.array([mean, np.where(constant, 0, std)]),
            np.where(constant, 0, margins),
            self._distribution(),
            self.subject.accuracy,
        )

    def _distribution(self) -> Ordered | Tabulated:
        if self._thinned:
            return Ordered.of(self._thinned)
        if self._cuts is None:
            return Tabulated({}, {})
        return self._cuts.tabulate(self._total.counts, self._total.lowest, self._total.highest, self.design.n)

    def _scan(self, sums: Sums, standardized: Floats) -> None:
        from uqplug.analysis import loops  # numba takes long to load

        readout = self.readout
        with np.errstate(over="ignore"):  # only in values that are not curved
            for j, scores in readout.tiles(standardized):
                if self._curved:
                    loops.add_moments(scores, np.exp(scores), readout.curved[j], sums.moments[j])
                if self._cuts is not None:
                    loops.add_counts(scores, readout.direction[j], self._cuts.scores[j], sums.counts[j])
                    np.minimum(sums.lowest[j], scores.min(axis=1), out=sums.lowest[j])
                    np.maximum(sums.highest[j], scores.max(axis=1), out=sums.highest[j])
