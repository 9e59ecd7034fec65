"""What the leader of every group but the first does: carry out rank 0's orders.

An order is a name and an argument. Each but "recall" gets one reply: a value, or an error.
"""

from collections import deque
from typing import Any

from uqplug.solves.faults import FAULTS, portable
from uqplug.solves.mail import Mail
from uqplug.solves.solver import Solver
from uqplug.solves.team import Team


class Worker:
    def __init__(self, solver: Solver, leaders: Team, rank: int) -> None:
        self.solver, self.leaders, self.origin = solver, leaders, f"rank {rank}"
        self.mail = Mail(leaders.comm)
        self._orders: deque[tuple[str, Any]] = deque()
        self._broken = False

    def serve(self) -> None:
        name = None
        while name != "close":
            name, argument = self._next_order()
            try:
                self.mail.send(0, (name, self._carry_out(name, argument)))
            except FAULTS as error:
                self.mail.send(0, (name, portable(error, self.origin)))
            self.mail.limit_backlog()
        self.mail.flush()

    def _next_order(self) -> tuple[str, Any]:
        while True:
            for _, (name, argument) in self.mail.receive(wait=not self._orders):
                if name == "recall":
                    self._hand_back(keep=1)
                    continue
                if name == "close":
                    self._hand_back(keep=0)
                self._orders.append((name, argument))
            if self._orders and not (self._broken and self._orders[0][0] == "solve"):
                return self._orders.popleft()
            self._hand_back(keep=0)

    def _hand_back(self, keep: int) -> None:
        while len(self._orders) > keep:
            start, points = self._orders.pop()[1]
            self.mail.send(0, ("unsolved", range(start, start + len(points))))

    def _carry_out(self, name: str, argument: Any) -> Any:
        match name:
            case "solve":
                start, points = argument
                outcomes, seconds = self.solver.solve_task(points, self.origin)
                self._broken = outcomes[-1].error is not None
                return start, outcomes, seconds
            case "prepare":
                self.solver.prepare(self.leaders.broadcast(None))
            case "record":
                self.solver.record(argument)
            case "describe":
                return self.solver.describe()
            case "close":
                self.solver.close()
        return None
