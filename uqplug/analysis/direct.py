"""Monte Carlo on the model itself, as a plan that keeps only the latest batch of solves."""

from collections.abc import Generator, Iterator, Sequence
from itertools import islice

import numpy as np

from uqplug.analysis.accuracy import NO_VARIANCE
from uqplug.analysis.derived import Applied, Function, Values
from uqplug.analysis.request import Request
from uqplug.analysis.sampling import Design, block_rows
from uqplug.analysis.statistics import Statistics
from uqplug.analysis.tally import Subject, Tally
from uqplug.arrays import Floats, Ints
from uqplug.plan import Solves

_FIRST_BATCH = 64  # before the size of a result is known
_HELD_BLOCKS = 8  # of values, in one batch


class DirectPlan:
    """Solves at the points of a design."""

    tolerates_failures = False  # statistics of the solves that succeed would be those of another law
    status = ""

    def __init__(self, design: Design, request: Request, function: Function | None, vectorized: bool) -> None:
        self.design, self.request, self.limit = design, request, design.n
        self.function, self.vectorized = function, vectorized
        self._applied: Applied | None = None

    def run(self, solves: Solves) -> Generator[Floats, Ints, dict[str, Statistics]]:
        design, stream = self.design, self._points()
        first = self._read(solves, (yield np.array(list(islice(stream, _FIRST_BATCH)))))
        layout = solves.layout if self._applied is None else self._applied.layout
        size = min(_HELD_BLOCKS * block_rows(max(solves.layout.size, layout.size)), block_rows(1))
        values = first
        if batch := list(islice(stream, size)):
            more = self._read(solves, (yield np.array(batch)))
            values = {name: np.vstack([first[name], more[name]]) for name in first}
        thresholds = self.request.thresholds(layout)
        feeds = {
            name: _Feed(
                Tally(Subject(name, shape, self.request.levels, thresholds[name]), values[name], design)
            )
            for name, shape in layout.shapes.items()
        }
        while True:
            for name, feed in feeds.items():
                feed.add(values[name])
            if not (batch := list(islice(stream, size))):
                return {name: feed.statistics(solves.notes) for name, feed in feeds.items()}
            values = self._read(solves, (yield np.array(batch)))

    def _points(self) -> Iterator[Floats]:
        for replicate in range(self.design.replicates):
            for block in self.design.points(replicate, block_rows(len(self.design.inputs))):
                yield from block

    def _read(self, solves: Solves, rows: Ints) -> Values:
        values = {name: solves.values(rows, name) for name in solves.layout.shapes}
        if self.function is None:
            return values
        self._applied = self._applied or Applied(self.function, self.vectorized, solves.layout)
        return self._applied(values)


class _Feed:
    """Hands a tally the samples of all replicates, in batches that need not end where replicates do."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.sums, self.replicate, self.done = tally, tally.start(), 0, 0

    def add(self, values: Floats) -> None:
        while len(values):
            size = self.tally.design.size(self.replicate)
            taken, values = np.split(values, [size - self.done])
            self.tally.add(self.sums, taken)
            self.done += len(taken)
            if self.done == size:
                self.tally.merge(self.tally.close(self.sums, self.replicate), self.replicate)
                self.sums, self.replicate, self.done = self.tally.start(), self.replicate + 1, 0

    def statistics(self, notes: Sequence[str]) -> Statistics:
        fixed = NO_VARIANCE.format(name=self.tally.subject.name)
        return self.tally.statistics(lambda constant: [fixed, *notes] if constant else notes)
