"""What runs on an executor's worker, be that a thread of this process or another process."""

import os
import socket
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from uqplug.arrays import Floats
from uqplug.model import Model, Shared
from uqplug.solves.faults import FAULTS, portable
from uqplug.solves.outcomes import Outcome
from uqplug.solves.solver import Description, Solver
from uqplug.solves.threads import at_most

_worker = threading.local()
_at_home: dict[str, tuple[Model, AbstractContextManager[Any]]] = {}  # by job: its model, and the turn on it


class Reply(NamedTuple):
    outcomes: list[Outcome]
    seconds: float = 0.0
    description: Description | None = None  # with a worker's first success


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@dataclass(frozen=True)
class Job:
    """Travels with each task. A worker sets the model up at its first task, and keeps it."""

    source: Model | partial[Model]
    shared: Shared = field(default_factory=dict)
    folder: Path | None = None
    name: str = field(default_factory=lambda: uuid4().hex)
    home: tuple[str, int] = field(default_factory=_process)

    @classmethod
    def of(cls, model: Model, has_state: bool) -> "Job":
        """Threads take turns on a model that `has_state`: they would overwrite each other's inputs."""
        # A model that pickles as a call to its constructor would be built anew for every task.
        match type(model).__reduce__ is not object.__reduce__ and model.__reduce__():
            case (constructor, arguments):
                job = cls(partial(constructor, *arguments))
            case _:
                job = cls(model)
        _at_home[job.name] = model, threading.Lock() if has_state else nullcontext()
        return job

    def end(self) -> None:
        del _at_home[self.name]

    def run(self, points: Floats) -> Reply:
        try:
            with _at_home[self.name][1] if _process() == self.home else at_most(1):
                return self._solve(self._solver(), points)
        except FAULTS as error:
            return Reply([Outcome(error=portable(error, "a worker"))])

    def _solver(self) -> Solver:
        if getattr(_worker, "job", None) != self.name:
            if _process() == self.home:
                solver = Solver(_at_home[self.name][0])
            else:
                solver = Solver(self.source() if isinstance(self.source, partial) else self.source)
                solver.prepare(self.shared)
            _worker.job, _worker.solver, _worker.described = self.name, solver, False
        return _worker.solver

    def _solve(self, solver: Solver, points: Floats) -> Reply:
        if self.folder and self.folder.is_dir():  # a worker need not see the store
            solver.watch(self.folder)
        try:
            outcomes, seconds = solver.solve_task(points, "a worker")
        finally:
            solver.stop_watching()
        if _worker.described or not any(outcome.form for outcome in outcomes):
            return Reply(outcomes, seconds)
        _worker.described = True
        return Reply(outcomes, seconds, solver.describe())
