"""One anchor's expansion as it grows: its nodes, its terms and their solves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from uqplug.arrays import Floats
from uqplug.hdmr.expansion import Expansion
from uqplug.hdmr.frontier import Frontier, Index
from uqplug.hdmr.nodes import FARTHEST_NODE, Nodes
from uqplug.hdmr.terms import Terms
from uqplug.inputs import Inputs

FAILED = -1  # in place of a solve's place among those that succeeded
_RETREATS = (0.7, 0.4)  # stand-ins for a failed node lie at these shares of its way from the anchor
_FAILED_GAIN = 0.05  # terms beyond a failed node are likely to fail too
_EXPLORE_EVERY = 16
_STEEP = 12  # a polynomial of higher degree soars as soon as it leaves its nodes
_KINK_DEGREE = 6  # enough to tell whether polynomials converge along a cut
# A term's gain counts as at least this share of the one below it: one surplus may vanish by symmetry or
# by chance, and with hats many in a row do.
_MEMORY, _KINKED_MEMORY = 0.05, 0.6


@dataclass(frozen=True)
class Request:
    """A point to solve, and whom to tell its place among the solves that succeeded."""

    point: Floats
    answer: Callable[[int], None] | None  # None for a scattered point


class Refinement:
    """Proposes one grid point for each new term, and interpolates what comes back.

    Where a grid point fails, a point nearer the anchor on the same cut stands in for it.
    """

    def __init__(self, inputs: Inputs, nodes: list[Nodes]) -> None:
        self.inputs, self.nodes = inputs, nodes
        self.frontier = Frontier([line.max_degree for line in nodes])
        self.places: list[int] = []  # of each term's solve
        self._degrees: list[np.ndarray] = []
        self._stand_ins: dict[int, Request] = {}  # waiting to be proposed, by term
        self._stood_in: dict[int, tuple[Floats, int]] = {}  # point and place, by term
        self._terms: Terms | None = None

    def __len__(self) -> int:
        return len(self.places)

    @property
    def promise(self) -> float:
        return np.inf if self._stand_ins else self.frontier.promise

    def propose(self) -> Request:
        if self._stand_ins:
            return self._stand_ins.pop(next(iter(self._stand_ins)))
        index = self.frontier.take(explore=len(self) % _EXPLORE_EVERY == 0)
        degrees = np.zeros(len(self.nodes), dtype=np.uint8)
        point = np.array([line.values[0] for line in self.nodes])
        for i, degree in index:
            self.nodes[i].reach(degree)
            degrees[i], point[i] = degree, self.nodes[i].values[degree]
        self._degrees.append(degrees)
        self.places.append(FAILED)
        self._terms = None
        return Request(point, partial(self._record, len(self) - 1, point))

    @property
    def terms(self) -> Terms:
        if self._terms is None:
            nodes = tuple(np.array(line.coordinates) for line in self.nodes)
            kinked = tuple(i for i, line in enumerate(self.nodes) if line.kinked)
            self._terms = Terms(nodes, np.array(self._degrees), kinked)
        return self._terms

    def interpolate(self, latent: Floats, tamed: bool) -> Expansion:
        """The expansion through `latent`, which has a row for each solve that succeeded.

        A `tamed` one goes on linearly beyond where any node can lie, as the argument of an exponential must.
        """
        places = np.array(self.places)
        surpluses = self.terms.surpluses(np.where(places[:, None] == FAILED, 0, latent[places]))
        if FAILED in places:
            surpluses += self._fill_gaps(np.flatnonzero(places == FAILED), surpluses, latent)
        limits = np.tile([-FARTHEST_NODE, FARTHEST_NODE], (len(self.nodes), 1))
        steep = np.array([len(line.values) > _STEEP and not line.kinked for line in self.nodes])
        box = np.where(steep[:, None], [line.span for line in self.nodes], [-np.inf, np.inf])
        return Expansion(
            self.inputs, True, self.terms, surpluses, limits if tamed else None, box if steep.any() else None
        )

    def gains(self, surpluses: Floats) -> Floats:
        """What each term adds to the outputs: its surplus times its norm under the law."""
        gains = np.linalg.norm(surpluses, axis=1) * np.where(np.array(self.places) == FAILED, _FAILED_GAIN, 1)
        for line, degrees in zip(self.nodes, self.terms.degrees.T, strict=True):
            gains *= np.array(line.norms)[degrees]
        return gains

    def rank(self, surpluses: Floats, follow_kinks: bool) -> Floats:
        """Rank the next terms by the `surpluses`, in units of the outputs' deviations. Returns the gains."""
        before, gains = self.terms, self.gains(surpluses)
        if follow_kinks:
            for i in {*before.kinked, *self.kinks(surpluses)}:
                self.nodes[i].follow_kinks(self._along_cut(i, surpluses))
                self.frontier.max_degrees[i] = self.nodes[i].max_degree
            self._terms = None
        remembered = gains.copy()
        for i, line in enumerate(before.lines):
            memory = _KINKED_MEMORY if self.nodes[i].kinked else _MEMORY
            for rows, lower in line[1:]:
                remembered[rows] = np.maximum(remembered[rows], memory * remembered[lower[:, -1]])
        known: dict[Index, float] = {
            ((i, len(line.values)),): line.promise for i, line in enumerate(self.nodes) if line.kinked
        }
        self.frontier.rank(remembered, known)
        return gains

    def kinks(self, surpluses: Floats) -> list[int]:
        """The inputs along whose cuts polynomials have stopped paying, while much is left to gain."""
        return [
            i
            for i, line in enumerate(self.nodes)
            if len(line.values) > _KINK_DEGREE
            and not line.kinked
            and np.linalg.norm(surpluses[self._cut(i)[-3:]]) > 1e-5
            and line.hats_do_as_well(self._along_cut(i, surpluses))
        ]

    def unresolved(self, surpluses: Floats) -> float:
        """The error that is known to be left along the cuts of the inputs that have hats."""
        return math.hypot(
            *(self.nodes[i].unresolved(self._along_cut(i, surpluses)) for i in self.terms.kinked)
        )

    def _cut(self, i: int) -> list[int]:
        """The terms in input i alone, by degree, from the constant."""
        return [0, *(self.frontier.rows[((i, k),)] for k in range(1, len(self.terms.nodes[i])))]

    def _along_cut(self, i: int, surpluses: Floats) -> Floats:
        nodes = self.terms.nodes[i]
        return Terms.of_one(nodes, i in self.terms.kinked).sums(nodes[:, None], surpluses[self._cut(i)])

    def _record(self, term: int, point: Floats, place: int) -> None:
        self.places[term] = place
        if place == FAILED:
            if len(index := self.frontier.terms[term]) == 1:
                self.nodes[index[0][0]].avoid(index[0][1])
            self._retreat(term, point, _RETREATS)

    def _retreat(self, term: int, point: Floats, shares: tuple[float, ...]) -> None:
        if not shares:
            return
        anchor = np.array([line.values[0] for line in self.nodes])
        if not term:  # the anchor itself steps aside instead, towards its first nodes
            point = anchor + 0.1 * (np.array([line.values[:2][-1] for line in self.nodes]) - anchor)
        stand_in = anchor + shares[0] * (point - anchor)
        retry = partial(self._retreat, term, point, shares[1:])
        self._stand_ins[term] = Request(stand_in, partial(self._record_stand_in, term, stand_in, retry))

    def _record_stand_in(self, term: int, stand_in: Floats, retry: Callable[[], None], place: int) -> None:
        if place == FAILED:
            retry()
        else:
            self._stood_in[term] = stand_in, place

    def _fill_gaps(self, gaps: np.ndarray, surpluses: Floats, latent: Floats) -> Floats:
        """What the failed nodes' unknown values add to the surpluses.

        They are chosen so that the expansion meets the stand-ins, and a term without one has no surplus.
        """
        units = np.zeros((len(self), len(gaps)))
        units[gaps, np.arange(len(gaps))] = 1
        cardinal = self.terms.surpluses(units)
        effects, wanted = cardinal[gaps], -surpluses[gaps]
        if self._stood_in:
            points, places = map(np.array, zip(*self._stood_in.values(), strict=True))
            rows = np.searchsorted(gaps, list(self._stood_in))
            effects[rows] = Expansion(self.inputs, True, self.terms, cardinal)(points)
            wanted[rows] = latent[places] - Expansion(self.inputs, True, self.terms, surpluses)(points)
        return cardinal @ np.linalg.lstsq(effects, wanted, rcond=1e-9)[0]
