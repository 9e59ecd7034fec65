"""The runner for MPI. Rank 0 runs the plan and deals points to the groups, its own among them."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.model import Model, Shared
from uqplug.solves.faults import FAULTS
from uqplug.solves.groups import leader_of
from uqplug.solves.mail import Mail
from uqplug.solves.outcomes import Outcome
from uqplug.solves.runner import Pace, Runner
from uqplug.solves.schedule import Schedule
from uqplug.solves.solver import Description, Solver
from uqplug.solves.team import Team
from uqplug.solves.worker import Worker

Result = TypeVar("Result")


def run_on_ranks(team: Team, model: Model, lead: Callable[[Runner], Result]) -> Result:
    """Call `lead` on rank 0 while the others serve it. Its result, or its error, is that of every rank."""
    leader = leader_of(team, model.comm)
    # Communicators of our own, so that no message of ours can meet one of the model's.
    group = Team(team.comm.Split(leader, team.rank))
    leaders = Team(team.comm.Split(int(team.rank != leader), team.rank))
    solver, result = Solver(model, group), None
    try:
        with team.together():
            try:
                if team.rank == 0:
                    result = lead(RankRunner(solver, leaders))
                else:
                    _serve(team, solver, leaders)
            except KeyboardInterrupt:
                if group.size == 1:
                    solver.close()
                raise
    finally:
        group.comm.Free()
        leaders.comm.Free()
    return team.broadcast(result)


def _serve(team: Team, solver: Solver, leaders: Team) -> None:
    try:
        if solver.group.rank == 0:
            Worker(solver, leaders, team.rank).serve()
        else:
            solver.follow()
    except FAULTS as error:  # not the model's, which go to rank 0: this rank can no longer answer it
        team.abort(error)


class RankRunner(Runner):
    """Rank 0's side. Groups are numbered as their leaders are in `leaders`."""

    def __init__(self, solver: Solver, leaders: Team) -> None:
        super().__init__(solver)
        self.leaders = leaders
        self.mail = Mail(leaders.comm)
        self._others = range(1, leaders.size)
        self._sent = np.zeros(leaders.size, int)  # orders, each of which gets one reply
        self._recalled = np.zeros(leaders.size, int)  # what `_sent` was at the last recall
        self._pace = Pace()
        self._proven: set[int] = set()  # groups that have solved with success
        if leaders.size == 1:
            self.hint = (
                f"All {solver.group.size} ranks share each solve. If the mesh fits on one rank, solves side "
                "by side are faster: build it on MPI.COMM_SELF, and pass comm=MPI.COMM_WORLD."
            )

    def share(self, shared: Shared) -> None:
        for group in self._others:
            self._order(group, "prepare")
        self.mail.flush()
        self.leaders.broadcast(shared)
        self._replies("prepare", len(self._others))

    def record(self, folder: Path) -> None:
        for group in self._others:
            self._order(group, "record", folder)
        self._replies("record", len(self._others))
        super().record(folder)

    def describe(self) -> Description:
        if 0 in self._proven:
            return super().describe()
        self._order(min(self._proven), "describe")
        return self._replies("describe", 1)[0]

    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        schedule, unanswered = Schedule(len(points), self.leaders.size), len(points)
        while unanswered:
            own = self._deal(schedule, points)
            if own:
                began = time.monotonic()
                outcomes = []
                for index in own:
                    outcomes.append(self._noted(0, self.solver.solve(points[index])))
                    yield index, outcomes[-1]
                self._pace.note(outcomes, time.monotonic() - began)
                unanswered -= len(own)
            for group, (name, reply) in self.mail.receive(wait=not own):
                if isinstance(reply, BaseException):
                    raise reply
                if name == "unsolved":
                    schedule.take_back(reply)
                    continue
                start, outcomes, seconds = reply
                self._pace.note(outcomes, seconds)
                unanswered -= len(outcomes)
                for index, outcome in enumerate(outcomes, start):
                    yield index, self._noted(group, outcome)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Let each group finish, and record, the solve that it has begun."""
        if isinstance(error, KeyboardInterrupt):
            return
        for group in self._others:
            self._order(group, "close")
        try:
            try:
                self._replies("close", len(self._others))
            finally:
                self.mail.flush()
                self.solver.close()
        except FAULTS:
            if error is None:
                raise

    @property
    def _held(self) -> Ints:
        return self._sent - self.mail.announced

    def _deal(self, schedule: Schedule, points: Floats) -> range | None:
        """Send out tasks, and return rank 0's own."""
        own = None
        for group, task in schedule.deal(self._held, self._pace.size(schedule.left, schedule.groups)):
            if group:
                self._order(group, "solve", (task.start, points[task.start : task.stop]))
            else:
                own = task
        if not schedule.left:
            # A worker reads this when its current task is done, and keeps one more.
            for late in np.flatnonzero((self._held > 2) & (self._recalled < self._sent)):
                self.mail.send(int(late), ("recall", None))
                self._recalled[late] = self._sent[late]
        return own

    def _noted(self, group: int, outcome: Outcome) -> Outcome:
        if outcome.form:
            self._proven.add(group)
        return outcome

    def _order(self, group: int, name: str, argument: Any = None) -> None:
        self.mail.send(group, (name, argument))
        self._sent[group] += 1

    def _replies(self, order: str, count: int) -> list[Any]:
        """Wait for `count` replies to an order, and only then raise the first error among them."""
        replies: list[Any] = []
        while len(replies) < count:
            replies += [reply for _, (name, reply) in self.mail.receive(wait=True) if name == order]
        for reply in replies:
            if isinstance(reply, BaseException):
                raise reply
        return replies
