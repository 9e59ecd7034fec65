"""The runner for a `concurrent.futures.Executor`. Results come back to this process, which records them."""

import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError, StoreError
from uqplug.model import Model, Shared
from uqplug.solves.faults import FAULTS, portable
from uqplug.solves.outcomes import Outcome, key_of
from uqplug.solves.runner import Pace, Runner
from uqplug.solves.segments import Segment
from uqplug.solves.solver import Description, Solver
from uqplug.solves.threads import at_most

_MOST_TASKS = 4096  # submitted and unfinished
_worker = threading.local()
_locks: dict[str, AbstractContextManager[Any]] = {}  # by job; a lock cannot travel with it


class _Reply(NamedTuple):
    outcomes: list[Outcome]
    seconds: float = 0.0
    description: Description | None = None


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@dataclass(frozen=True)
class _Job:
    """What travels with each task. A worker keeps the model that came with its first."""

    model: Model
    shared: Shared = field(default_factory=dict)
    folder: Path | None = None
    name: str = field(default_factory=lambda: uuid4().hex)
    home: tuple[str, int] = field(default_factory=_process)

    def run(self, points: Floats) -> _Reply:
        at_home = _process() == self.home
        try:
            with _locks.get(self.name, nullcontext()) if at_home else at_most(1):
                return self._solve(self._solver(at_home), points)
        except FAULTS as error:
            return _Reply([Outcome(error=portable(error, "a worker"))])

    def _solver(self, at_home: bool) -> Solver:
        if getattr(_worker, "job", None) != self.name:
            solver = Solver(self.model)
            if not at_home:
                solver.prepare(self.shared)
            _worker.job, _worker.solver, _worker.described = self.name, solver, False
        return _worker.solver

    def _solve(self, solver: Solver, points: Floats) -> _Reply:
        if self.folder and self.folder.is_dir():  # a worker need not see the store
            solver.watch(self.folder)
        try:
            outcomes, seconds = solver.solve_task(points, "a worker")
        finally:
            solver.stop_watching()
        if _worker.described or not any(outcome.form for outcome in outcomes):
            return _Reply(outcomes, seconds)
        _worker.described = True
        return _Reply(outcomes, seconds, solver.describe())


class PoolRunner(Runner):
    def __init__(self, solver: Solver, executor: Executor, has_state: bool) -> None:
        """Threads take turns on a model that `has_state`: they would overwrite each other's inputs."""
        if not callable(getattr(executor, "submit", None)):
            raise InputError(
                f"executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(), not "
                f"{executor!r}."
            )
        super().__init__(solver)
        self.executor = executor
        self._job = _Job(solver.model)
        self._segment: Segment | None = None
        self._description = Description({}, [])
        self._pace = Pace()
        self._running: dict[Future[_Reply], tuple[int, Floats]] = {}
        if has_state:
            _locks[self._job.name] = threading.Lock()

    def share(self, shared: Shared) -> None:
        self._job = replace(self._job, shared=shared)

    def record(self, folder: Path) -> None:
        self._job, self._segment = replace(self._job, folder=folder), Segment(folder)

    def describe(self) -> Description:
        return self._description

    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        finished: SimpleQueue[Future[_Reply]] = SimpleQueue()
        start = 0
        while start < len(points) or self._running:
            if start < len(points) and len(self._running) < _MOST_TASKS and finished.empty():
                # With a journal each solve comes back alone, so that a kill loses none that has ended.
                size = 1 if self._segment else self._pace.size(len(points) - start, os.cpu_count() or 1)
                future = self._submit(start, points[start : start + size])
                future.add_done_callback(finished.put)
                start += size
            else:
                yield from self._collect(finished.get())

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Drop the tasks that have not begun, and record those that have, unless the user will not wait."""
        begun = [future for future in self._running if not future.cancel()]
        for future in wait(begun, timeout=0 if isinstance(error, KeyboardInterrupt) else None).done:
            with suppress(ModelError, StoreError, KeyboardInterrupt):
                self._collect(future)
        _locks.pop(self._job.name, None)
        self.solver.close()

    def _submit(self, start: int, points: Floats) -> Future[_Reply]:
        try:
            future = self.executor.submit(self._job.run, points)
        except Exception as error:
            raise self._explained(error) from error
        self._running[future] = start, points
        return future

    def _collect(self, future: Future[_Reply]) -> list[tuple[int, Outcome]]:
        start, points = self._running.pop(future)
        try:
            outcomes, seconds, description = future.result()
        except Exception as error:  # the executor's own: the model's come back as outcomes
            raise self._explained(error) from error
        self._description = description or self._description
        self._pace.note(outcomes, seconds)
        if self._segment and outcomes[0].error is None:
            outcomes = [self._segment.append(key_of(points[0]), outcomes[0])]
        return list(enumerate(outcomes, start))

    def _explained(self, error: Exception) -> ModelError:
        if isinstance(error, BrokenExecutor):
            remedy = "Run this again" if self._segment else "Pass store= and run this again"
            return ModelError(
                "A worker of the executor died: the solver crashed, ran out of memory, or could not be "
                f"imported there. {remedy} with a new executor; a point that crashes twice counts as failed."
            )
        return ModelError(
            f"The executor could not run the model: {type(error).__name__}: {error}. It must be open, and if "
            "it uses processes the model must be picklable, as a function at the top of a module is."
        )
