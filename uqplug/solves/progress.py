"""What a build prints: a bar on a terminal, sparse lines in a log. All goes to stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import monotonic
from typing import Any

from uqplug.plan import Plan
from uqplug.solves.launcher import on_terminal

_REDRAW = 0.1  # seconds
_QUICK_BUILD = {True: 1.0, False: 10.0}  # by whether there is a terminal
_LINE_GAPS = (5.0, 600.0)  # between lines of a log; the gap grows with the time spent


class Progress:
    """`shown` is True, False, or None to stay silent during a quick build."""

    def __init__(self, shown: bool | None, store: object = None) -> None:
        self.shown, self.store = shown, store
        self.solved = self.reused = self.failed = 0
        self._plan: Plan[Any] | None = None
        self._terminal = shown is not False and on_terminal()
        self._bar: Any = None
        self._solvers = 1
        self._began = self._warm = self._due = float("inf")
        self._visible = False

    @contextmanager
    def following(self, plan: Plan[Any], solvers: int) -> Iterator[None]:
        self._plan, self._solvers, self._began = plan, solvers, monotonic()
        if self.shown is not False:
            self._due = self._began + (0 if self.shown else _QUICK_BUILD[self._terminal])
        self._refresh()
        try:
            yield
        except BaseException:
            self._finish(completed=False)
            raise
        self._finish(completed=True)

    def say(self, notice: str) -> None:
        if self._bar:
            self._bar.console.print(f"uqplug: {notice}", markup=False, highlight=False)  # above the bar
        elif self.shown is not False:
            _write(f"uqplug: {notice}")

    def advance(self) -> None:
        self.solved += 1
        if self.solved == self._solvers:
            self._warm = monotonic()
        self._refresh()

    def _refresh(self) -> None:
        now = monotonic()
        if now < self._due:
            return
        self._visible = True
        if self._terminal:
            self._draw(self._outlook(now))
            self._due = now + _REDRAW
        else:
            _write(f"uqplug: {self._outlook(now)}")
            self._due = now + min(max((now - self._began) / 2, _LINE_GAPS[0]), _LINE_GAPS[1])

    def _finish(self, completed: bool) -> None:
        if self._bar:
            self._bar.stop()
        if self._visible:
            counts = [f"{self.reused:,} from the journal"] * bool(self.reused)
            counts += [f"{self.failed:,} failed"] * bool(self.failed)
            total = f"{self.solved + self.reused:,} solves in {_clock(monotonic() - self._began)}"
            summary = ", ".join([total, *counts])
            if self.store and not completed:
                summary += f". They are kept in {self.store}, and the same command goes on from them."
            _write(f"uqplug: {summary}" if completed else f"uqplug: stopped after {summary}")

    def _outlook(self, now: float) -> str:
        assert self._plan
        done, limit = self.solved + self.reused, self._plan.limit
        parts = [f"{done:,}/{limit:,} solves"]
        if pace := self._seconds_per_solve(now):
            parts.append(f"{_clock(max(limit - done, 0) * pace)} left")
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        return ", ".join(filter(None, [*parts, self._plan.status]))

    def _seconds_per_solve(self, now: float) -> float | None:
        """Each solver's first solve may include compiling, so those count only where solves are slow."""
        if self.solved >= 2 * self._solvers:
            return (now - self._warm) / (self.solved - self._solvers)
        if self.solved >= self._solvers and now - self._began > 60:
            return (now - self._began) / self.solved
        return None

    def _draw(self, text: str) -> None:
        assert self._plan
        if self._bar is None:
            self._bar = _new_bar()
        done = self.solved + self.reused
        self._bar.update(self._bar.task_ids[0], description=text, completed=done, total=self._plan.limit)
        self._bar.refresh()


def _new_bar() -> Any:
    from rich import console, progress, table

    text = progress.TextColumn("{task.description}", markup=False, table_column=table.Column(no_wrap=True))
    bar = progress.Progress(
        progress.BarColumn(bar_width=20),
        text,
        console=console.Console(file=sys.stderr, force_terminal=True, force_jupyter=False),
        auto_refresh=False,  # a thread would draw into whatever the model has redirected stderr to
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    bar.console.show_cursor()  # a killed job could not bring it back
    return bar


def _clock(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return str(timedelta(seconds=round(seconds)))


def _write(line: str) -> None:
    with suppress(OSError):  # a full disk or a closed terminal is no reason to stop solving
        print(line, file=sys.stderr, flush=True)
