"""The terms of an expansion: a set of multi-indices, on nested nodes that start at the anchor."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import comb

import numpy as np
from numpy.typing import NDArray

from uqplug.arrays import Floats, Ints
from uqplug.records import stored

Degrees = NDArray[np.uint8]


@stored("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """T products of one Newton polynomial for each input. Each term belongs to one point of a grid.

    Input i's polynomial of degree k is 0 at its first k nodes and 1 at the next. With each term the set has
    all lower ones, in earlier rows, so the first is the constant, whose point is the anchor.
    """

    nodes: tuple[Floats, ...]  # for each input, one more than its highest degree
    degrees: Degrees  # (T, p)

    def __len__(self) -> int:
        return len(self.degrees)

    def basis(self, i: int, t: Floats) -> Floats:
        """Input i's polynomials at t, as (len(t), number of nodes)."""
        return newton_basis(self.nodes[i], t)

    def surpluses(self, values: Floats) -> Floats:
        """The coefficients that interpolate `values`, (T, r), at the terms' points."""
        surpluses = values.copy()
        for i, nodes in enumerate(self.nodes):
            at_nodes = self.basis(i, nodes)
            for degree, (rows, lower) in enumerate(self._lines[i], start=1):
                surpluses[rows] -= np.einsum("k,nkr->nr", at_nodes[degree, :degree], surpluses[lower])
        return surpluses

    @cached_property
    def factors(self) -> tuple[Ints, Ints, Ints]:
        """Each term as an earlier one times one polynomial: that term's row, the input and the degree."""
        parents, inputs, degrees = np.zeros((3, len(self)), dtype=np.int64)
        for i, line in enumerate(self._lines):
            for degree, (rows, lower) in enumerate(line, start=1):
                parents[rows], inputs[rows], degrees[rows] = lower[:, 0], i, degree
        return parents, inputs, degrees

    @cached_property
    def _lines(self) -> list[list[tuple[Ints, Ints]]]:
        """By input and degree k from 1: the rows that have it, and the k rows below each in that input."""
        row_of = {degrees.tobytes(): row for row, degrees in enumerate(self.degrees)}
        below = np.zeros(len(self), dtype=np.int64)
        lines = []
        for i, column in enumerate(self.degrees.T):
            active = np.flatnonzero(column)
            lowered = self.degrees[active]
            lowered[:, i] -= 1
            below[active] = [row_of[degrees.tobytes()] for degrees in lowered]
            line = []
            for degree in range(1, int(column.max()) + 1):
                chain = [active[column[active] == degree]]
                for _ in range(degree):
                    chain.append(below[chain[-1]])
                line.append((chain[0], np.column_stack(chain[:0:-1])))
            lines.append(line)
        return lines


def newton_steps(nodes: Floats) -> Floats:
    """The numbers c with which polynomial k + 1 is polynomial k times c[k] * (t - nodes[k])."""
    steps, at_nodes = np.empty(len(nodes) - 1), np.ones(len(nodes))
    for k in range(len(steps)):
        at_nodes *= nodes - nodes[k]
        steps[k] = 1 / at_nodes[k + 1]
        at_nodes *= steps[k]
    return steps


def newton_basis(nodes: Floats, t: Floats) -> Floats:
    basis = np.ones((len(t), len(nodes)))
    np.cumprod((t[:, None] - nodes[:-1]) * newton_steps(nodes), axis=1, out=basis[:, 1:])
    return basis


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
