"""Who solves which points of a batch. No MPI here: groups are numbers, and group 0 is the dealer.

While the dealer solves it cannot deal, and across nodes neither a thread nor one-sided MPI can do so for it.
So before it starts a solve it leaves each group a stock of tasks. Stocks shrink towards the end of the
batch, and when a group runs dry, the others are asked to hand back what they have not begun.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from uqplug.arrays import Ints

_FEW_GROUPS = 8  # below this, the dealer always solves
_MANY_GROUPS = 32  # from here on, its share is not worth the risk of keeping all the others waiting
_DEEP = 8  # tasks left for each group, above which stocks can cover the dealer's absence
_LARGEST_STOCK = 32


class Schedule:
    """The tasks of one batch that no group holds. A task is a range of the batch's points."""

    def __init__(self, points: int, groups: int) -> None:
        self.groups = groups
        self.left = points
        self._pool = deque([range(points)] if points else [])

    def deal(self, held: Ints, size: int) -> Iterator[tuple[int, range]]:
        """Tasks of `size` points for groups that hold `held` now. One for group 0 comes last, if at all."""
        held = held.copy()
        tasks = -(-self.left // size) + int(held.sum())
        dealer_solves = self.groups < _FEW_GROUPS or (
            self.groups < _MANY_GROUPS and tasks >= _DEEP * self.groups
        )
        for level in range(self._stock(tasks) if dealer_solves else 1):
            for group in np.flatnonzero(held[1:] <= level) + 1:
                if self.left <= dealer_solves * size * (max(tasks // self.groups, 1) if level else 1):
                    break  # the rest is the dealer's own share
                held[group] += 1
                yield int(group), self._take(size)
        if self.left and (dealer_solves or self.left <= size):
            yield 0, self._take(size)

    def take_back(self, task: range) -> None:
        self._pool.appendleft(task)
        self.left += len(task)

    def _stock(self, tasks: int) -> int:
        """Half of a group's fair share, but three tasks as long as that is not more than the whole share."""
        share = -(-tasks // self.groups)
        return min(max(share // 2, min(share, 3)), _LARGEST_STOCK)

    def _take(self, size: int) -> range:
        first = self._pool.popleft()
        if len(first) > size:
            self._pool.appendleft(first[size:])
        self.left -= len(first[:size])
        return first[:size]
