"""What the core knows of a field output: its inner product, and a mesh to draw it on."""

from dataclasses import dataclass, field
from typing import Any

from uqplug.arrays import Floats, Ints
from uqplug.records import stored


@stored("field part")
@dataclass(frozen=True, eq=False)
class FieldPart:
    """One scalar, vector or tensor field on a VTK-style mesh. A mixed function has several.

    Its values are `components` consecutive numbers for each point, or for each cell if `on_cells`.
    """

    name: str  # empty for an output's only part
    points: Floats  # (k, 3)
    cells: Ints  # (c, nodes of a cell), in VTK's node order
    cell_type: int  # VTK's number
    components: int = 1
    on_cells: bool = False
    details: dict[str, Any] = field(default_factory=dict)  # the adapter's own: text, numbers and arrays

    @property
    def size(self) -> int:
        return self.components * len(self.cells if self.on_cells else self.points)


@stored("output space")
@dataclass(frozen=True, eq=False)
class OutputSpace:
    """The space of a field output, whose m values are those of its parts, one after another."""

    mass: Any  # (m, m) scipy.sparse.csr_array: the L2 inner product
    parts: tuple[FieldPart, ...] = ()

    def split(self, values: Floats) -> list[tuple[FieldPart, Floats]]:
        """Each part with its share of `values`, (m,), as one row for each point or cell."""
        pairs, start = [], 0
        for part in self.parts:
            pairs.append((part, values[start : start + part.size].reshape(-1, part.components)))
            start += part.size
        return pairs
