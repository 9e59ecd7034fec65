"""The surrogate of one real output."""

import math
from dataclasses import dataclass
from typing import Protocol

from uqplug.arrays import ALL, Columns, Floats
from uqplug.coding import Coding
from uqplug.heldout import HeldOut
from uqplug.records import stored
from uqplug.spaces import OutputSpace


class Predictor(Protocol):
    """An expansion, several of them, or a kernel fit."""

    def __call__(self, points: Floats, /) -> Floats:
        """Latent numbers (n, r) at points (n, p), in the inputs' own units."""


@stored("output")
@dataclass(frozen=True, eq=False)
class Output:
    """A predictor of r latent numbers, and the coding that turns them into m values."""

    name: str
    shape: tuple[int, ...]
    predictor: Predictor
    coding: Coding
    method: str  # what was chosen, in words
    space: OutputSpace | None = None  # None for the Euclidean inner product
    held_out: HeldOut | None = None  # None if no validation was asked for

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def error(self) -> float:
        """Estimated RMS error over the standard deviation; NaN without validation."""
        return math.nan if self.held_out is None else self.held_out.error

    def __call__(self, points: Floats, columns: Columns = ALL) -> Floats:
        """Flattened values, (n, m), at points that are known to be valid."""
        return self.coding.decode(self.predictor(points), columns)
