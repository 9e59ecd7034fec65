"""One anchor's expansion as it grows: its nodes, its terms and their solves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from uqplug.arrays import Floats
from uqplug.hdmr.expansion import Expansion
from uqplug.hdmr.frontier import Frontier
from uqplug.hdmr.leja import FARTHEST_SCORE, LejaNodes
from uqplug.hdmr.terms import Terms
from uqplug.inputs import Inputs

FAILED = -1  # in place of a solve's place among those that succeeded
_RETREATS = (0.7, 0.4)  # stand-ins for a failed node lie at these shares of its way from the anchor
_FAILED_GAIN = 0.05  # terms beyond a failed node are likely to fail too
_EXPLORE_EVERY = 16


@dataclass(frozen=True)
class Request:
    """A point to solve, and whom to tell its place among the solves that succeeded."""

    point: Floats
    answer: Callable[[int], None]


class Refinement:
    """Proposes one grid point for each new term, and interpolates what comes back.

    Where a grid point fails, a point nearer the anchor on the same cut stands in for it.
    """

    def __init__(self, inputs: Inputs, nodes: list[LejaNodes]) -> None:
        self.inputs, self.nodes = inputs, nodes
        self.frontier = Frontier([line.max_degree for line in nodes])
        self.places: list[int] = []  # of each term's solve
        self._norms: list[float] = []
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
        degrees, norm = np.zeros(len(self.nodes), dtype=np.uint8), 1.0
        point = np.array([line.values[0] for line in self.nodes])
        for i, degree in index:
            self.nodes[i].reach(degree)
            degrees[i], point[i] = degree, self.nodes[i].values[degree]
            norm *= self.nodes[i].norms[degree]
        self._degrees.append(degrees)
        self._norms.append(norm)
        self.places.append(FAILED)
        self._terms = None
        return Request(point, partial(self._record, len(self) - 1, point))

    @property
    def terms(self) -> Terms:
        if self._terms is None:
            self._terms = Terms(
                tuple(np.array(line.coordinates) for line in self.nodes), np.array(self._degrees)
            )
        return self._terms

    @property
    def norms(self) -> Floats:
        """What a unit surplus of each term is worth: its polynomial's norm under the law."""
        return np.array(self._norms) * np.where(np.array(self.places) == FAILED, _FAILED_GAIN, 1)

    def interpolate(self, latent: Floats, tamed: bool) -> Expansion:
        """The expansion through `latent`, which has a row for each solve that succeeded.

        A `tamed` one goes on linearly beyond where any node can lie, as the argument of an exponential must.
        """
        places = np.array(self.places)
        surpluses = self.terms.surpluses(np.where(places[:, None] == FAILED, 0, latent[places]))
        if FAILED in places:
            surpluses += self._fill_gaps(np.flatnonzero(places == FAILED), surpluses, latent)
        limits = np.tile([-FARTHEST_SCORE, FARTHEST_SCORE], (len(self.nodes), 1))
        return Expansion(self.inputs, True, self.terms, surpluses, limits if tamed else None)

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
        # The anchor itself steps aside instead, towards its first nodes.
        target = (
            point
            if term
            else anchor + 0.1 * (np.array([line.values[:2][-1] for line in self.nodes]) - anchor)
        )
        stand_in = anchor + shares[0] * (target - anchor)

        def answer(place: int) -> None:
            if place == FAILED:
                self._retreat(term, point, shares[1:])
            else:
                self._stood_in[term] = stand_in, place

        self._stand_ins[term] = Request(stand_in, answer)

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
