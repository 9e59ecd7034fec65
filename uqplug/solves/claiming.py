"""Sharing out points on one node: each group claims the next ones from a counter in shared memory.

A claim needs no answer from a rank that is busy in its solver, so all groups solve and none waits.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from uqplug.arrays import Floats, blocks
from uqplug.solves.outcomes import Outcome
from uqplug.solves.ranks import RankRunner
from uqplug.solves.runner import Pace
from uqplug.solves.solver import Solver
from uqplug.solves.team import Team

_MOST_COORDINATES = 2**20  # of the points that every group gets a copy of at a time


class Counter:
    """The index of the first unclaimed point. Making and freeing one are collective."""

    def __init__(self, leaders: Team) -> None:
        from mpi4py import MPI

        self.groups = leaders.size
        self._add, self._replace = MPI.SUM, MPI.REPLACE
        self._window = MPI.Win.Allocate_shared(8, 8, comm=leaders.comm)
        self._window.Lock_all()

    @staticmethod
    def is_possible(leaders: Team) -> bool:
        """Collective. Between nodes, one-sided MPI waits for its target's solve to end."""
        from mpi4py import MPI

        node = leaders.comm.Split_type(MPI.COMM_TYPE_SHARED)
        size = node.size
        node.Free()
        return size == leaders.size

    def claims(self, points: int, pace: Pace) -> Iterator[range]:
        """Tasks for this group, until all `points` are claimed."""
        start = 0
        while True:
            size = pace.size(points - start, self.groups)
            if (start := self._update(size, self._add)) >= points:
                return
            yield range(start, min(start + size, points))

    def restart(self) -> None:
        self._update(0, self._replace)

    def exhaust(self) -> None:
        """Let no group begin another task."""
        self._update(2**40, self._add)

    def free(self) -> None:
        self._window.Unlock_all()
        self._window.Free()

    def _update(self, value: int, operation: Any) -> int:
        operand, before = np.array([value], np.int64), np.empty(1, np.int64)
        self._window.Fetch_and_op(operand, before, 0, op=operation)
        self._window.Flush(0)
        return int(before[0])


class ClaimingRunner(RankRunner):
    def __init__(self, solver: Solver, leaders: Team, counter: Counter) -> None:
        super().__init__(solver, leaders)
        self.counter = counter

    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        for block in blocks(len(points), _MOST_COORDINATES // points.shape[1]):
            for index, outcome in self._solve_block(points[block]):
                yield block.start + index, outcome

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.counter.exhaust()
        super().__exit__(kind, error, trace)

    def _solve_block(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        self.counter.restart()
        self.mail.send(self.others, ("claim", points))
        self.mail.flush()
        claims, busy = self.counter.claims(len(points), self.pace), len(self.others)
        while (task := next(claims, None)) or busy:
            if task:
                yield from self.solve_here(points, task)
            for name, reply in self.receive(wait=not task):
                if name == "solve":
                    yield from reply
                else:
                    busy -= 1
