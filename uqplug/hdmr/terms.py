"""The terms of an expansion: a set of multi-indices, on nested nodes that start at the anchor."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations, product
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqplug.arrays import Floats, Ints
from uqplug.hdmr.bases import hat_slopes, newton_steps
from uqplug.records import stored

Degrees = NDArray[np.uint8]


@stored("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """T products of one basis function for each input. Each term belongs to one point of a grid.

    Input i's function of degree k is 0 at its first k nodes and 1 at the next. With each term the set has
    all lower ones, in earlier rows, so the first is the constant, whose point is the anchor.
    """

    nodes: tuple[Floats, ...]  # for each input, one more than its highest degree
    degrees: Degrees  # (T, p)
    kinked: tuple[int, ...] = ()  # the inputs that have hats in place of polynomials

    def __len__(self) -> int:
        return len(self.degrees)

    @classmethod
    def of_one(cls, nodes: ArrayLike, kinked: bool) -> "Terms":
        """All basis functions of a single input."""
        line = np.asarray(nodes, dtype=float)
        return cls((line,), np.arange(len(line), dtype=np.uint8)[:, None], (0,) if kinked else ())

    def sums(self, t: Floats, coefficients: Floats, limits: Floats | None = None) -> Floats:
        """The terms times `coefficients`, (T, r), summed at points `t`, (n, p).

        Beyond `limits`, (p, 2), each input's polynomials go on linearly.
        """
        from uqplug.hdmr.evaluation import evaluate  # numba takes long to load

        if limits is None:
            limits = np.tile([-np.inf, np.inf], (len(self.nodes), 1))
        return evaluate(
            np.require(t, float, ["C", "W"]), limits, *self._tree, np.ascontiguousarray(coefficients)
        )

    def surpluses(self, values: Floats) -> Floats:
        """The coefficients that interpolate `values`, (T, r), at the terms' points."""
        surpluses = values.copy()
        for i, nodes in enumerate(self.nodes):
            at_nodes = _at_nodes(nodes.tobytes(), i in self.kinked)
            for degree, (rows, lower) in enumerate(self.lines[i], start=1):
                surpluses[rows] -= np.einsum("k,nkr->nr", at_nodes[degree, :degree], surpluses[lower])
        return surpluses

    @cached_property
    def _tree(self) -> tuple[np.ndarray, ...]:
        """The terms as `evaluate` takes them: each is an earlier one times one basis function."""
        starts = np.cumsum([0, *map(len, self.nodes)])
        kinked = np.isin(np.arange(len(self.nodes)), self.kinked)
        steps = [
            (hat_slopes if hats else newton_steps)(line)
            for line, hats in zip(self.nodes, kinked, strict=True)
        ]
        parents, factors = np.zeros((2, len(self)), dtype=np.int64)
        for i, line in enumerate(self.lines):
            for degree, (rows, lower) in enumerate(line, start=1):
                parents[rows], factors[rows] = lower[:, 0], starts[i] + degree
        return kinked, starts, np.concatenate(self.nodes), np.concatenate(steps), parents, factors

    @cached_property
    def lines(self) -> list[list[tuple[Ints, Ints]]]:
        """By input and degree k from 1: the rows that have it, and the k rows below each in that input."""
        row_of = {degrees.tobytes(): row for row, degrees in enumerate(self.degrees)}
        below = np.zeros(len(self), dtype=np.int64)
        lines = []
        for i, column in enumerate(self.degrees.T):
            active = np.flatnonzero(column)
            lowered = self.degrees[active]
            lowered[:, i] -= 1
            below[active] = [row_of[degrees.tobytes()] for degrees in lowered]
            line: list[tuple[Ints, Ints]] = []
            for degree in range(1, int(column.max()) + 1):
                rows = active[column[active] == degree]
                under = below[rows]
                earlier = (
                    line[-1][1][np.searchsorted(line[-1][0], under)]
                    if line
                    else np.empty((len(rows), 0), np.int64)
                )
                line.append((rows, np.column_stack([earlier, under])))
            lines.append(line)
        return lines


@lru_cache(maxsize=4096)  # most inputs keep their nodes from one batch to the next
def _at_nodes(nodes: bytes, kinked: bool) -> Floats:
    """One input's basis functions at its nodes: a lower triangle."""
    line = np.frombuffer(nodes)
    return Terms.of_one(line, kinked).sums(line[:, None], np.eye(len(line)))


def grid_points(nodes: list[Floats] | tuple[Floats, ...], degrees: Degrees) -> Floats:
    """The point of each multi-index, (T, p)."""
    return np.column_stack([line[column] for line, column in zip(nodes, degrees.T, strict=True)])


def cut_size(p: int, order: int, nodes: int) -> int:
    """The number of terms, and of solves, of one cut-HDMR expansion: equation (40) of the paper."""
    return sum(comb(p, s) * (nodes - 1) ** s for s in range(min(order, p) + 1))


def cut_degrees(p: int, order: int, nodes: int) -> Degrees:
    """The multi-indices with at most `order` inputs active, and degrees below `nodes`."""
    degrees = np.zeros((cut_size(p, order, nodes), p), dtype=np.uint8)
    start = 1
    for s in range(1, min(order, p) + 1):
        box = np.array(list(product(range(1, nodes), repeat=s)), dtype=np.uint8)
        for active in combinations(range(p), s):
            degrees[start : start + len(box), active] = box
            start += len(box)
    return degrees
