"""The symbolic half of a sparse Cholesky factorisation: the tree of dense fronts, and all its index maps."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from uqplug.arrays import Ints

_FREE_ZEROS = 24  # a front may hold this many zeros, or this share of its entries, to save another front
_ZERO_SHARE = 0.1


class Fronts(NamedTuple):
    """Front f eliminates the unknowns `pivots[f]:pivots[f + 1]`, and updates `rows[starts[f]:starts[f + 1]]`.

    Children come before their parent. A front's panel has a line for each pivot: its column of the factor.
    """

    pivots: Ints
    starts: Ints
    rows: Ints
    places: Ints  # of those rows in the parent's front
    child: Ints  # the first, or -1
    sibling: Ints
    panels: Ints  # where each panel starts in the factor
    updates: Ints  # where each square update starts in the work space
    entries: Ints  # where each unknown's entries of the matrix start, its diagonal one first
    entry_places: Ints  # of those entries in the factor


def analyse(pattern: Any, order: Ints) -> tuple[Ints, Ints, Fronts]:
    """An equivalent order of elimination, the upper half of `pattern.data` in that order, and the fronts."""
    parent, counts = _tree(pattern, order)
    post = _postorder(parent, np.argsort(counts, kind="stable"))
    order, counts = order[post], counts[post]
    parent = np.append(np.argsort(post), -1)[parent[post]]
    upper = sparse.triu(pattern[order][:, order], format="csr").sorted_indices()
    return order, upper.data, _fronts(_merge(parent, counts), parent, upper, counts)


def operations(pattern: Any, order: Ints) -> float:
    """The floating-point operations of a factorisation in this order."""
    return float(np.square(_tree(pattern, order)[1], dtype=float).sum())


def _tree(pattern: Any, order: Ints) -> tuple[Ints, Ints]:
    """Each unknown's parent, or -1, and the entries below the diagonal in its column of the factor."""
    return _walk_rows(*(each.astype(np.int64) for each in (pattern.indptr, pattern.indices, order)))


@njit(cache=True)
def _walk_rows(starts: Ints, columns: Ints, order: Ints) -> tuple[Ints, Ints]:
    size = len(order)
    position, parent, seen = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    counts = np.zeros(size, np.int64)
    for row in range(size):
        position[order[row]] = row
    for row in range(size):
        parent[row], seen[row] = -1, row
        for entry in range(starts[order[row]], starts[order[row] + 1]):
            column = position[columns[entry]]
            while column < row and seen[column] != row:
                seen[column] = row
                counts[column] += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
    return parent, counts


@njit(cache=True)
def _postorder(parent: Ints, by_count: Ints) -> Ints:
    """An order in which each subtree is one run, and a parent follows its child with the longest column."""
    size = len(parent)
    spans, ends = np.ones(size + 1, np.int64), np.zeros(size + 1, np.int64)  # the last is above all roots
    offsets, post = np.empty(size, np.int64), np.empty(size, np.int64)
    for node in range(size):
        spans[parent[node]] += spans[node]
    for node in by_count:
        offsets[node] = ends[parent[node]]
        ends[parent[node]] += spans[node]
    for node in range(size - 1, -1, -1):
        if parent[node] >= 0:
            offsets[node] += offsets[parent[node]]
        post[offsets[node] + spans[node] - 1] = node
    return post


@njit(cache=True)
def _merge(parent: Ints, counts: Ints) -> Ints:
    """The first pivot of each front, then the number of unknowns."""
    pivots, fronts, zeros = np.zeros(len(parent) + 1, np.int64), 0, 0
    for node in range(1, len(parent)):
        width = node - pivots[fronts]
        zeros += width * (counts[node] + 1 - counts[node - 1])
        if parent[node - 1] != node or zeros > max(
            _FREE_ZEROS, _ZERO_SHARE * width * (width / 2 + counts[node])
        ):
            fronts, zeros = fronts + 1, 0
            pivots[fronts] = node
    pivots[fronts + 1] = len(parent)
    return pivots[: fronts + 2]


def _fronts(pivots: Ints, parent: Ints, upper: Any, counts: Ints) -> Fronts:
    widths, heights, size = np.diff(pivots), counts[pivots[1:] - 1], len(parent)
    owner = np.repeat(np.arange(len(widths)), widths)
    above = np.append(owner, -1)[parent[pivots[1:] - 1]]
    starts, panels = (np.append(0, np.cumsum(each)) for each in (heights, widths * (widths + heights)))
    entry_rows = np.repeat(np.arange(size), np.diff(upper.indptr))
    entry_fronts, entry_starts = owner[entry_rows], upper.indptr[pivots].astype(np.int64)
    child, sibling, updates = _links(above, heights)
    rows = _rows(pivots, starts, child, sibling, entry_starts, upper.indices.astype(np.int64))
    row_fronts = np.repeat(np.arange(len(widths)), heights)
    keys = np.sort(row_fronts * size + rows)
    rows = keys % size

    def place(front: Ints, row: Ints) -> Ints:
        below = widths[front] + np.searchsorted(keys, front * size + row) - starts[front]
        return np.where(row < pivots[front + 1], row - pivots[front], below)

    lines = panels[entry_fronts] + (entry_rows - pivots[entry_fronts]) * (widths + heights)[entry_fronts]
    entry_places = lines + place(entry_fronts, upper.indices)
    places = place(above[row_fronts], rows)
    maps: tuple[Any, ...] = (
        pivots,
        starts,
        rows,
        places,
        child,
        sibling,
        panels,
        updates,
        upper.indptr,
        entry_places,
    )
    fronts = Fronts._make(each.astype(np.uint64) for each in maps)
    narrow: Any = np.uint32  # for the long maps, which would fill the cache
    return fronts._replace(
        rows=rows.astype(narrow), places=places.astype(narrow), child=child, sibling=sibling
    )


@njit(cache=True)
def _links(above: Ints, heights: Ints) -> tuple[Ints, Ints, Ints]:
    """Each front's first child, its next sibling, and where its update lies, followed by their total size.

    Updates wait on two stacks, for odd and even depths, so that none overlaps its children's.
    """
    count = len(above)
    child, sibling = np.full(count, -1, np.int64), np.full(count, -1, np.int64)
    odd, updates = np.zeros(count, np.int64), np.zeros(count + 1, np.int64)
    tops, peaks = np.zeros(2, np.int64), np.zeros(2, np.int64)
    for front in range(count - 1, -1, -1):
        if above[front] >= 0:
            sibling[front], child[above[front]] = child[above[front]], front
            odd[front] = 1 - odd[above[front]]
    for front in range(count):
        updates[front] = tops[odd[front]]
        tops[odd[front]] += heights[front] ** 2
        peaks[odd[front]] = max(peaks[odd[front]], tops[odd[front]])
        if child[front] >= 0:
            tops[1 - odd[front]] = updates[child[front]]
    for front in range(count):
        updates[front] += odd[front] * peaks[0]
    updates[count] = peaks[0] + peaks[1]
    return child, sibling, updates


@njit(cache=True)
def _rows(pivots: Ints, starts: Ints, child: Ints, sibling: Ints, entries: Ints, columns: Ints) -> Ints:
    """The rows below each front's pivots, unsorted: those of its own entries and of its children."""
    rows, seen = np.empty(starts[-1], np.int64), np.full(pivots[-1], -1, np.int64)
    for front in range(len(child)):
        end, below = starts[front], child[front]
        candidates = columns[entries[front] : entries[front + 1]]
        while True:
            for row in candidates:
                if row >= pivots[front + 1] and seen[row] != front:
                    seen[row], rows[end] = front, row
                    end += 1
            if below < 0:
                break
            candidates, below = rows[starts[below] : starts[below + 1]], sibling[below]
    return rows
