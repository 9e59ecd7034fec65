"""One group's hold on the model. Checks of its results, failed solves and journal entries happen here."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import ModelError, SolveError
from uqplug.layout import Layout
from uqplug.model import Model, Shared
from uqplug.solves.crashes import CrashWatch
from uqplug.solves.faults import FAULTS, portable
from uqplug.solves.outcomes import NUMBER, Outcome, form_of, key_of
from uqplug.solves.segments import Segment
from uqplug.solves.team import Team
from uqplug.spaces import OutputSpace

PATIENCE = 5.0  # seconds that a failed rank gives its group, beyond the longest call so far
AT_POINT = "Raised in the solve at "
Method = TypeVar("Method", bound=Callable[..., Any])


class Description(NamedTuple):
    """What a model can tell once it has solved."""

    spaces: Mapping[str, OutputSpace]
    notes: list[str]


def _on_whole_group(method: Method) -> Method:
    """When the group's leader calls the method, its other ranks, which wait in `follow`, call it too."""

    @wraps(method)
    def collective(self: "Solver", *arguments: Any) -> Any:
        if self.group.size == 1:
            return method(self, *arguments)
        if self.group.rank == 0:
            self.group.broadcast((method.__name__, arguments))
        start = time.monotonic()
        with self.group.together(PATIENCE + self._longest_call):
            result = method(self, *arguments)
        self._longest_call = max(self._longest_call, time.monotonic() - start)
        return result

    return cast(Method, collective)


class Solver:
    """The group's leader calls the methods. Its other ranks call `follow`."""

    def __init__(self, model: Model, group: Team | None = None) -> None:
        self.model = model
        self.group = group or Team()
        self._layout: Layout | None = None
        self._form = ""
        self._segment: Segment | None = None
        self._watch: CrashWatch | None = None
        self._longest_call = 0.0
        self._ranks_agree = self.group.size == 1
        self._result: Any = None  # kept only until the ranks are seen to agree

    def follow(self) -> None:
        """Join in the leader's calls, up to `close`."""
        name = None
        while name != "close":
            name, arguments = self.group.broadcast(None)
            with suppress(*FAULTS):  # the leader has the same error, and acts on it
                getattr(self, name)(*arguments)

    def solve(self, point: Floats) -> Outcome:
        """Solve at one point, and write it to the journal. An error is returned, not raised."""
        try:
            outcome = self._attempt(point)
            if self._segment:
                outcome = self._segment.append(key_of(point), outcome)
            if outcome.cause:
                self._reset()
        except FAULTS as error:
            return Outcome(error=error)
        return outcome

    def solve_task(self, points: Floats, origin: str) -> tuple[list[Outcome], float]:
        """For another process: the outcomes, up to the first error, and the seconds that they took."""
        start, outcomes = time.monotonic(), []
        for outcome in map(self.solve, points):
            if outcome.error is not None:
                outcomes.append(Outcome(error=portable(outcome.error, origin)))
                break
            outcomes.append(outcome)
        return outcomes, time.monotonic() - start

    def record(self, folder: Path) -> None:
        """Write every later solve to a file in `folder`."""
        self.watch(folder)
        self._segment = Segment(folder)

    @_on_whole_group
    def watch(self, folder: Path) -> None:
        """Leave a trace in `folder` if a later solve crashes."""
        self._watch = CrashWatch(folder) if CrashWatch.is_possible() else None

    def stop_watching(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    @_on_whole_group
    def prepare(self, shared: Shared | None) -> Shared:
        return self.model.prepare(shared)

    @_on_whole_group
    def inputs(self) -> Any:
        return self.model.inputs

    @_on_whole_group
    def fingerprint(self) -> dict[str, str]:
        return {str(name): str(value) for name, value in self.model.fingerprint().items()}

    @_on_whole_group
    def describe(self) -> Description:
        return Description(dict(self.model.spaces()), list(self.model.notes()))

    @_on_whole_group
    def close(self) -> None:
        self.stop_watching()
        self.model.close()

    @_on_whole_group
    def _reset(self) -> None:
        self.model.reset()

    @_on_whole_group
    def _call(self, point: Floats) -> Any:
        copy = point.copy()  # the model may change its argument
        try:
            result = self._watch.call(self.model, copy) if self._watch else self.model(copy)
        except Exception as error:
            error.add_note(f"{AT_POINT}{point.tolist()}.")  # in case the job must be aborted from here
            raise
        if not self._ranks_agree:
            self._result = result
        return result

    def _attempt(self, point: Floats) -> Outcome:
        try:
            result = self._call(point)
        except SolveError as error:
            return Outcome(cause=str(error) or "The model raised SolveError.")
        layout, row = self._flatten(result)
        if not np.isfinite(row).all():
            name = next(name for name, part in layout.columns.items() if not np.isfinite(row[part]).all())
            where = f" in {name!r}" if layout.named else ""
            return Outcome(
                cause=f"The model returned {row[~np.isfinite(row)][0]}{where}, which is not finite."
            )
        if not self._ranks_agree:
            self._compare_ranks()
        return Outcome(self._form, row.astype(NUMBER, copy=False).tobytes())

    def _flatten(self, result: Any) -> tuple[Layout, Floats]:
        if self._layout:
            with suppress(ModelError):  # the table, which sees all groups, judges a change of form
                return self._layout, self._layout.flatten(result)
        self._layout = Layout.of(result)
        self._form = form_of(self._layout)
        return self._layout, self._layout.flatten(result)

    @_on_whole_group
    def _compare_ranks(self) -> None:
        """A rank's own part of a sum or a field must not pass for the whole. None is no claim."""
        result, self._result, self._ranks_agree = self._result, None, True
        row = None if result is None else Layout.of(result).flatten(result)
        first = self.group.broadcast(row)
        if row is not None and (row.shape != first.shape or not _close(row, first)):
            raise ModelError(
                "The ranks that share a solve returned different results. Return the whole result on each: "
                "sum integrals with comm.allreduce, and gather arrays."
            )


def _close(row: Floats, other: Floats) -> bool:
    return np.allclose(row, other, rtol=1e-6, atol=1e-12 * np.abs(other).max())
