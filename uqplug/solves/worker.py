"""What the leader of every group but the first does: carry out rank 0's orders.

An order is a name and an argument. Each but "recall" gets one reply under its name: a value, or an error.
"""

from collections import deque
from typing import Any

from uqplug.arrays import Floats
from uqplug.solves.claiming import Counter
from uqplug.solves.faults import FAULTS, portable
from uqplug.solves.mail import Mail
from uqplug.solves.runner import Pace
from uqplug.solves.solver import Solver
from uqplug.solves.team import Team


class Worker:
    def __init__(self, solver: Solver, leaders: Team, counter: Counter | None, rank: int) -> None:
        self.solver, self.leaders, self.counter, self.origin = solver, leaders, counter, f"rank {rank}"
        self.mail = Mail(leaders.comm)
        self._pace = Pace()
        self._orders: deque[tuple[str, Any]] = deque()
        self._error: BaseException | None = None  # after which it begins no solve

    def serve(self) -> None:
        name = None
        while name != "close":
            name, argument = self._next_order()
            try:
                self._reply(name, self._carry_out(name, argument))
            except FAULTS as error:
                self._reply(name, portable(error, self.origin))
        self.mail.flush()

    def _carry_out(self, name: str, argument: Any) -> Any:
        match name:
            case "prepare":
                self.solver.prepare(self.leaders.broadcast(None))
            case "record":
                self.solver.record(argument)
            case "solve":
                return self._solve(*argument)
            case "claim":
                self._claim(argument)
            case "describe":
                return self.solver.describe()
            case "close":
                self.solver.close()
        return None

    def _solve(self, start: int, points: Floats) -> tuple[int, list[Any], float]:
        outcomes, seconds = self.solver.solve_task(points, self.origin)
        self._pace.note(outcomes, seconds)
        self._error = outcomes[-1].error
        return start, outcomes, seconds

    def _claim(self, points: Floats) -> None:
        assert self.counter
        for task in self.counter.claims(len(points), self._pace):
            self._reply("solve", self._solve(task.start, points[task.start : task.stop]))
            if self._error is not None:
                self.counter.exhaust()

    def _next_order(self) -> tuple[str, Any]:
        while True:
            if self._error is not None and not self._orders and not self.mail.wait(self._pace.patience):
                self.leaders.abort(self._error)
            for _, (name, argument) in self.mail.receive(wait=not self._orders):
                if name in ("recall", "close"):
                    self._hand_back(keep=int(name == "recall"))
                if name != "recall":
                    self._orders.append((name, argument))
            if self._orders and (self._error is None or self._orders[0][0] != "solve"):
                return self._orders.popleft()
            self._hand_back(keep=0)

    def _hand_back(self, keep: int) -> None:
        while len(self._orders) > keep and self._orders[-1][0] == "solve":
            start, points = self._orders.pop()[1]
            self._reply("unsolved", range(start, start + len(points)))

    def _reply(self, name: str, value: Any) -> None:
        self.mail.send([0], (name, value))
        self.mail.limit_backlog()
