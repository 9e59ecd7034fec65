"""Rank 0's side of a build over MPI: what does not depend on how the points are shared out."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from uqplug.arrays import Floats
from uqplug.model import Shared
from uqplug.solves.faults import FAULTS
from uqplug.solves.groups import chosen_sizes
from uqplug.solves.mail import Mail
from uqplug.solves.outcomes import Outcome
from uqplug.solves.runner import Pace, Runner
from uqplug.solves.solver import Description, Solver
from uqplug.solves.team import Team


class RankRunner(Runner):
    """Gives orders to the `Worker` of each other group. Groups are numbered as in `leaders`."""

    def __init__(self, solver: Solver, leaders: Team) -> None:
        super().__init__(solver)
        self.leaders = leaders
        self.solvers = leaders.size
        self.mail = Mail(leaders.comm)
        self.pace = Pace()
        self.others = range(1, leaders.size)
        self._proven: set[int] = set()  # groups that have solved with success

    def hint(self, batch: int, later: int) -> str:
        if self.solvers == 1 and self.solver.group.size not in chosen_sizes:
            return (
                f"All {self.solver.group.size} ranks share each solve. If the mesh fits on one rank, solves "
                "side by side are faster: build it on MPI.COMM_SELF, and pass comm=MPI.COMM_WORLD."
            )
        if 2 * batch <= self.solvers < later:
            return (
                f"A batch of {batch} points leaves most of the {self.solvers} groups of ranks idle. For the "
                f"adaptive plan, start with batch={4 * self.solvers} (--batch {4 * self.solvers})."
            )
        return ""

    def share(self, shared: Shared) -> None:
        self.mail.send(self.others, ("prepare", None))
        self.mail.flush()
        self.leaders.broadcast(shared)
        self._replies("prepare", self.others)

    def record(self, folder: Path) -> None:
        self._ask(self.others, "record", folder)
        super().record(folder)

    def describe(self) -> Description:
        group = min(self._proven)
        return self._ask([group], "describe")[0] if group else super().describe()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Let each group finish, and record, the solve that it has begun."""
        if isinstance(error, KeyboardInterrupt):
            return
        try:
            try:
                self.mail.send(self.others, ("close", None))
                self._replies("close", self.others, error)
            finally:
                self.mail.flush()
                self.solver.close()
        except FAULTS:
            if error is None:
                raise

    def solve_here(self, points: Floats, task: range) -> Iterator[tuple[int, Outcome]]:
        began, outcomes = time.monotonic(), []
        for index in task:
            outcomes.append(self.solver.solve(points[index]))
            yield index, outcomes[-1]
        self._note(0, outcomes, time.monotonic() - began)

    def receive(self, wait: bool) -> Iterator[tuple[str, Any]]:
        """Replies to orders to solve. That of a solved task is its indices and outcomes."""
        for group, (name, reply) in self.mail.receive(wait):
            if isinstance(reply, BaseException):
                raise reply
            if name == "solve":
                start, outcomes, seconds = reply
                self._note(group, outcomes, seconds)
                reply = list(enumerate(outcomes, start))
            yield name, reply

    def _note(self, group: int, outcomes: list[Outcome], seconds: float) -> None:
        self.pace.note(outcomes, seconds)
        if any(outcome.form for outcome in outcomes):
            self._proven.add(group)

    def _ask(self, groups: Sequence[int], order: str, argument: Any = None) -> list[Any]:
        self.mail.send(groups, (order, argument))
        return self._replies(order, groups)

    def _replies(self, order: str, groups: Sequence[int], after: BaseException | None = None) -> list[Any]:
        """Wait for all replies, and only then raise the first error. `after` an error, not for ever."""
        replies: list[Any] = []
        while len(replies) < len(groups):
            if after is not None and not self.mail.wait(self.pace.patience):
                self.leaders.abort(after)
            replies += [reply for _, (name, reply) in self.mail.receive(wait=True) if name == order]
        for reply in replies:
            if isinstance(reply, BaseException):
                raise reply
        return replies
