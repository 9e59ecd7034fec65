"""Sharing out points across nodes: rank 0 deals them in tasks, each a range of the batch.

While rank 0 solves it cannot deal, and neither a thread nor one-sided MPI can do so for it. So with many
groups it only deals. With few it solves too, and first leaves each group a stock of tasks. Stocks shrink
towards the end of the batch, and at the end the groups hand back what they have not begun.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.solves.outcomes import Outcome
from uqplug.solves.ranks import RankRunner

_FEW_GROUPS = 8
_LARGEST_STOCK = 32


class Deck:
    """The points of one batch that no group holds. Group 0 is the dealer."""

    def __init__(self, points: int, groups: int) -> None:
        self.groups = groups
        self.left = points
        self._ranges = deque([range(points)])

    def deal(self, held: Ints, size: int) -> Iterator[tuple[int, range]]:
        """Tasks of `size` points for groups that hold `held` tasks. The dealer's comes last, if at all."""
        dealer_solves = self.groups <= _FEW_GROUPS
        share = (-(-self.left // size) + held.sum()) / self.groups
        for level in range(_stock(int(np.ceil(share))) if dealer_solves else 1):
            kept = dealer_solves * size * (max(int(share), 1) if level else 1)  # the dealer's own share
            for group in np.flatnonzero(held[1:] <= level) + 1:
                if self.left <= kept:
                    break
                yield int(group), self._take(size)
        if self.left and (dealer_solves or self.left <= size):  # the last task keeps nobody waiting
            yield 0, self._take(size)

    def take_back(self, task: range) -> None:
        self._ranges.appendleft(task)
        self.left += len(task)

    def _take(self, size: int) -> range:
        first = self._ranges.popleft()
        if len(first) > size:
            self._ranges.appendleft(first[size:])
        self.left -= len(first[:size])
        return first[:size]


def _stock(share: int) -> int:
    """Half of a group's share of the tasks left, but three as long as that is no more than the whole."""
    return min(max(share // 2, min(share, 3)), _LARGEST_STOCK)


class DealingRunner(RankRunner):
    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        deck = Deck(len(points), self.solvers)
        dealt = self.mail.announced.copy()  # each task gets one reply, so the difference is what is held
        recalled = dealt.copy()
        unanswered = len(points)
        while unanswered:
            own = range(0)
            for group, task in deck.deal(dealt - self.mail.announced, self.pace.size(deck.left, deck.groups)):
                if group:
                    self.mail.send([group], ("solve", (task.start, points[task.start : task.stop])))
                    dealt[group] += 1
                else:
                    own = task
            if not deck.left:
                # A worker reads this when it has done one task, and keeps one more.
                laden = np.flatnonzero((dealt - self.mail.announced > 2) & (recalled < dealt))
                self.mail.send(laden.tolist(), ("recall", None))
                recalled[laden] = dealt[laden]
            if own:
                yield from self.solve_here(points, own)
                unanswered -= len(own)
            for name, reply in self.receive(wait=not own):
                if name == "solve":
                    yield from reply
                    unanswered -= len(reply)
                else:
                    deck.take_back(reply)
