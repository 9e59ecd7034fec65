"""The solves of one run, as the plan sees them."""

from collections.abc import Mapping, Sequence

import numpy as np

from uqplug.arrays import ALL, Bools, Columns, Floats, Ints, blocks
from uqplug.errors import ModelError
from uqplug.inputs import Inputs
from uqplug.layout import Layout
from uqplug.plan import Failure
from uqplug.solves.outcomes import NARROW, NUMBER, Outcome, Place, conform, key_of, layout_of, read_rows
from uqplug.spaces import OutputSpace


class Table:
    """Implements `Solves`. Wide rows stay where they are, in memory or in the journal."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.form = ""  # that of the first row that did not fail
        self.spaces: Mapping[str, OutputSpace] = {}
        self.notes: Sequence[str] = []
        self.clear()

    def clear(self) -> None:
        """Forget all rows."""
        self.points: Floats = np.empty((0, len(self.inputs)))
        self.failed: Bools = np.empty(0, bool)
        self.failures: list[Failure] = []
        self._rows: dict[bytes, int] = {}
        self._sources: list[bytes | Place] = []
        self._stacked: Floats = np.empty((0, 0))

    def __len__(self) -> int:
        return len(self._sources)

    @property
    def layout(self) -> Layout:
        return layout_of(self.form)

    def assign_rows(self, batch: Floats) -> tuple[Ints, Floats]:
        """The row of each point, and the points that are new, which must then be given to `extend`."""
        rows = np.array([self._rows.setdefault(key_of(point), len(self._rows)) for point in batch], int)
        distinct, first = np.unique(rows, return_index=True)
        return rows, batch[first[distinct >= len(self)]]

    def extend(self, points: Floats, outcomes: list[Outcome]) -> None:
        self.form = self.form or next((outcome.form for outcome in outcomes if outcome.form), "")
        for index, outcome in enumerate(outcomes):
            if outcome.cause:
                self.failures.append(Failure(points[index].copy(), outcome.cause))
            elif outcome.form != self.form:
                outcome = Outcome(values=self.conform(points[index], outcome, self.form).tobytes())
            self._sources.append(outcome.values)
        self.points = np.concatenate([self.points, points])
        self.failed = np.concatenate([self.failed, np.array([bool(each.cause) for each in outcomes], bool)])

    def conform(self, point: Floats, outcome: Outcome, form: str) -> Floats:
        try:
            return conform(outcome, layout_of(form)).astype(NUMBER)
        except ModelError as error:
            raise ModelError(f"At {self.inputs.describe(point)}: {error}") from None

    def values(self, rows: Ints, name: str, columns: Columns = ALL) -> Floats:
        part = self.layout.columns[name]
        if self.layout.size <= NARROW:
            return self._stack()[:, part][:, columns][np.asarray(rows, int)]
        sources = [self._sources[row] for row in rows]
        if isinstance(columns, slice):
            chosen = range(part.start, part.stop)[columns]
            if chosen.step == 1:
                return read_rows(sources, chosen.start, chosen.start + len(chosen))
        wanted = np.arange(part.start, part.stop)[columns]
        values = np.empty((len(sources), len(wanted)))
        if len(wanted):
            low, high = wanted.min(), wanted.max() + 1
            for block in blocks(len(sources), 2**20 // (high - low)):
                values[block] = read_rows(sources[block], low, high)[:, wanted - low]
        return values

    def _stack(self) -> Floats:
        if len(self._stacked) < len(self):
            size = self.layout.size
            blank = np.full(size, np.nan, NUMBER).tobytes()
            added = b"".join(source or blank for source in self._sources[len(self._stacked) :])  # type: ignore[misc]
            self._stacked = np.append(self._stacked, np.frombuffer(added, NUMBER)).reshape(-1, size)
        return self._stacked
