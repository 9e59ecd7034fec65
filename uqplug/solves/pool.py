"""The runner for a `concurrent.futures.Executor`. Results come back to this process, which records them."""

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError, StoreError
from uqplug.model import Shared
from uqplug.solves.outcomes import Outcome, key_of
from uqplug.solves.pool_job import Job, Reply
from uqplug.solves.runner import Pace, Runner
from uqplug.solves.segments import Segment
from uqplug.solves.solver import Description, Solver

_MOST_TASKS = 4096  # submitted and unfinished


class PoolRunner(Runner):
    def __init__(self, solver: Solver, executor: Executor, has_state: bool) -> None:
        if not callable(getattr(executor, "submit", None)):
            raise InputError(
                f"executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(), not "
                f"{executor!r}."
            )
        super().__init__(solver)
        self.executor = executor
        self.solvers = os.cpu_count() or 1  # a guess: executors do not tell
        self._job = Job.of(solver.model, has_state)
        self._segment: Segment | None = None
        self._description = Description({}, [])
        self._pace = Pace()
        self._running: dict[Future[Reply], tuple[int, Floats]] = {}

    def share(self, shared: Shared) -> None:
        self._job = replace(self._job, shared=shared)

    def record(self, folder: Path) -> None:
        self._job, self._segment = replace(self._job, folder=folder), Segment(folder)

    def describe(self) -> Description:
        return self._description

    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        finished: SimpleQueue[Future[Reply]] = SimpleQueue()
        start = 0
        while start < len(points) or self._running:
            if start < len(points) and len(self._running) < _MOST_TASKS and finished.empty():
                # With a journal each solve comes back alone, so that a kill loses none that has ended.
                size = 1 if self._segment else self._pace.size(len(points) - start, self.solvers)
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
        self._job.end()
        self.solver.close()

    def _submit(self, start: int, points: Floats) -> Future[Reply]:
        try:
            future = self.executor.submit(Job.run, self._job, points)
        except Exception as error:
            raise self._explained(error) from error
        self._running[future] = start, points
        return future

    def _collect(self, future: Future[Reply]) -> list[tuple[int, Outcome]]:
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
