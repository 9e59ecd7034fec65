"""Which term comes next: a growing set of multi-indices, and the candidates just outside it."""

import heapq

import numpy as np

from uqplug.arrays import Floats

Index = tuple[tuple[int, int], ...]  # (input, degree) for each active input, in order

_DECAY = 1.0  # how far a term's log gain is expected to fall below its parents'


class Frontier:
    """Terms in the order taken, and the candidates whose parents, one degree lower, are all taken.

    A candidate is ranked without a solve, by its parents' gains. A term that is taken counts with its
    expected gain until `rank` gives the measured one, so one batch can go several degrees deep.
    """

    def __init__(self, max_degrees: list[int]) -> None:
        self.terms: list[Index] = []
        self.max_degrees = max_degrees
        self.rows: dict[Index, int] = {}
        self._children: list[list[int]] = []  # for each term, the inputs in which the next one is taken
        self._parents: dict[Index, list[int]] = {(): []}
        self._log_gains: list[float] = []
        self._by_gain: list[tuple[float, int, Index]] = [(-np.inf, 0, ())]
        self._by_degree: list[tuple[int, int, Index]] = []

    @property
    def promise(self) -> float:
        """The log gain expected of the best candidate; -inf if none is left."""
        self._drop_taken(self._by_gain)
        return -self._by_gain[0][0] if self._by_gain else -np.inf

    def take(self, explore: bool = False) -> Index:
        """Take the best candidate or, to explore, the one of lowest total degree whatever its rank."""
        queue: list = self._by_degree if explore and self.terms else self._by_gain
        self._drop_taken(queue)
        index = heapq.heappop(queue)[2]
        parents = self._parents.pop(index)
        self._log_gains.append(min(self._expected(parents), -_DECAY) if index else np.inf)
        self.rows[index] = len(self.terms)
        self.terms.append(index)
        self._children.append([])
        for (i, _), parent in zip(index, parents, strict=True):
            self._children[parent].append(i)
        # A step in input i from here needs that step from each parent too, so any parent's children will do.
        steps = min((self._children[parent] for parent in parents), key=len) if index else None
        for i in sorted({*steps, *dict(index)}) if steps is not None else range(len(self.max_degrees)):
            self._offer(_raised(index, i))
        return index

    def rank(self, gains: Floats, known: dict[Index, float] | None = None) -> None:
        """Rank the candidates anew by the terms' measured gains, as shares of the output's deviation.

        `known` has better guesses for some candidates than their parents give.
        """
        # Rounded, so that ties fall the same way on any machine.
        self._log_gains = [np.inf, *np.log(gains[1:] + 1e-14).round(3).tolist()]
        self._by_gain = [
            (-self._expected(parents), ticket, index)
            for ticket, (index, parents) in enumerate(self._parents.items())
        ]
        for index, gain in (known or {}).items():
            if index in self._parents:
                self._by_gain.append((-round(np.log(gain + 1e-14), 3), -1, index))
        heapq.heapify(self._by_gain)

    def _offer(self, index: Index) -> None:
        lower = [_lowered(index, place) for place in range(len(index))]
        if all(k <= self.max_degrees[i] for i, k in index) and all(term in self.rows for term in lower):
            parents = self._parents[index] = [self.rows[term] for term in lower]
            ticket = len(self.terms) + len(self._parents)  # of equals, the one offered first
            heapq.heappush(self._by_gain, (-self._expected(parents), ticket, index))
            heapq.heappush(self._by_degree, (sum(k for _, k in index), ticket, index))

    def _expected(self, parents: list[int]) -> float:
        gains = [self._log_gains[parent] for parent in parents]
        return (min(gains) + sum(gains) / len(gains)) / 2 - _DECAY

    def _drop_taken(self, queue: list) -> None:
        while queue and queue[0][2] in self.rows:
            heapq.heappop(queue)


def _raised(index: Index, i: int) -> Index:
    degrees = dict(index)
    return tuple(sorted((degrees | {i: degrees.get(i, 0) + 1}).items()))


def _lowered(index: Index, place: int) -> Index:
    i, degree = index[place]
    return index[:place] + (((i, degree - 1),) if degree > 1 else ()) + index[place + 1 :]
