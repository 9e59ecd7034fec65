"""The solved values of one output, read in blocks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from uqplug.arrays import ALL, Bools, Columns, Floats, Ints, blocks
from uqplug.plan import Solves
from uqplug.spaces import OutputSpace

BLOCK_VALUES = 2**21  # 16 MB
_ROUND_OFF = 1e-12


class Samples:
    """m values for each solve, with their inner product and the range that each value has taken."""

    def __init__(self, read: Callable[[Ints, Columns], Floats], size: int, mass: Any = None) -> None:
        self.read = read  # (rows, columns) -> a new array
        self.size = size
        self.mass = mass
        self.lowest, self.highest = np.full(size, np.inf), np.full(size, -np.inf)

    @classmethod
    def of(cls, solves: Solves, name: str) -> "Samples":
        space, span = space_of(solves, name), solves.layout.columns[name]
        return cls(
            lambda rows, columns: solves.values(rows, name, columns),
            span.stop - span.start,
            None if space is None else space.mass,
        )

    def include(self, rows: Ints) -> None:
        """Widen the ranges by these solves."""
        for _, values in self.row_blocks(rows):
            np.minimum(self.lowest, values.min(axis=0), out=self.lowest)
            np.maximum(self.highest, values.max(axis=0), out=self.highest)

    def row_blocks(self, rows: Ints) -> Iterator[tuple[slice, Floats]]:
        for block in blocks(len(rows), BLOCK_VALUES // self.size):
            yield block, self.read(rows[block], ALL)

    @property
    def weights(self) -> Floats:
        """The inner product's diagonal, which is positive and equivalent to it."""
        return np.ones(self.size) if self.mass is None else self.mass.diagonal()

    @property
    def varying(self) -> Bools:
        """The values that change by more than round-off."""
        return self.highest - self.lowest > _ROUND_OFF * np.maximum(abs(self.lowest), abs(self.highest))

    @property
    def energies(self) -> Floats:
        """Each value's share of the squared norm of the ranges."""
        ranges = (self.highest - self.lowest) * self.varying
        squares = self.weights * (ranges / (ranges.max() or 1)) ** 2
        return squares / (squares.sum() or 1)

    @property
    def signs(self) -> Floats:
        """1 or -1 for each value that varies and keeps that sign; else 0."""
        return self.varying * (1.0 * (self.lowest > 0) - (self.highest < 0))

    def squared_norms(self, values: Floats) -> Floats:
        """Of each row of `values`, (n, m)."""
        return np.einsum("ij,ij->i", values, values if self.mass is None else values @ self.mass)


def space_of(solves: Solves, name: str) -> OutputSpace | None:
    """The space of a real output, which the two parts of a complex one share."""
    entry = next(entry for entry in solves.layout.entries if name in solves.layout.parts(entry))
    return solves.spaces.get(entry)
