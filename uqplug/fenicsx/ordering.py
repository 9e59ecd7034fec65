"""Numbers for a mesh's cells and nodes that no partition changes.

They go by position, because DOLFINx's own indices, the original ones too, change with the partition or
after a refinement.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqplug.arrays import Bools, Floats, Ints


def resolution(points: NDArray[Any], epsilon: float) -> float:
    """The distance below which these points, (n, 3), differ by round-off alone."""
    return float(max(1e-9 * np.ptp(points, axis=0).max(), 16 * epsilon * abs(points).max()))


def by_position(points: NDArray[Any]) -> Ints:
    """The order that sorts points, (n, 3), by x, then y, then z. Points that coincide keep their order."""
    tolerance = resolution(points, float(np.finfo(points.dtype).eps))
    levels = np.zeros((3, len(points)), dtype=np.int64)
    for level, values in zip(levels, points.T, strict=True):
        order = np.argsort(values)
        level[order[1:]] = np.cumsum(np.diff(values[order]) > tolerance)  # rounding would split close pairs
    return np.lexsort(levels[::-1])


def number_cells(comm: Any, midpoints: Floats) -> Ints:
    """The numbers of this rank's cells. Collective."""
    pieces = comm.gather(midpoints)
    if pieces is not None:
        pieces = _cut_like(pieces, _inverse(by_position(np.concatenate(pieces))))
    return comm.scatter(pieces)


def number_nodes(comm: Any, cell_numbers: Ints, ids: Ints, points: Floats) -> tuple[Ints, Bools]:
    """The numbers of the nodes of this rank's cells, and a mask that picks each node in one cell only.

    `ids`, (cells, nodes of a cell), tell which nodes are one and the same. Different nodes at one place, as
    in a DG space or along a crack, come in the order of their cells. Collective.
    """
    gathered = comm.gather((cell_numbers, ids, points))
    shares = None
    if gathered is not None:
        cells, ids, points = (np.concatenate(column) for column in zip(*gathered, strict=True))
        _, firsts, nodes = np.unique(ids[_inverse(cells)].ravel(), return_index=True, return_inverse=True)
        as_met = np.argsort(firsts)
        order = as_met[by_position(points[_inverse(cells)].reshape(-1, 3)[firsts[as_met]])]
        picked = np.zeros(ids.shape, dtype=bool)
        picked.flat[firsts] = True
        numbers = _inverse(order)[nodes].reshape(ids.shape)
        shares = [(numbers[own], picked[own]) for own, _, _ in gathered]
    return comm.scatter(shares)


def in_order(comm: Any, numbers: Ints, rows: NDArray[Any]) -> NDArray[Any]:
    """The rows of all ranks, each at the place that its number gives. Collective."""
    places, pieces = zip(*comm.allgather((numbers, rows)), strict=True)
    return np.concatenate(pieces)[_inverse(np.concatenate(places))]


def _inverse(permutation: Ints) -> Ints:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _cut_like(pieces: list[Any], whole: Ints) -> list[Ints]:
    return np.split(whole, np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int))
