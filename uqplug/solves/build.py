"""One run of a plan, on the process that holds it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError, SolveError
from uqplug.inputs import Inputs
from uqplug.model import Shared
from uqplug.plan import Plan
from uqplug.solves import resume
from uqplug.solves.journal import Journal, Study
from uqplug.solves.outcomes import Outcome
from uqplug.solves.progress import Progress
from uqplug.solves.recheck import Recheck
from uqplug.solves.runner import Runner
from uqplug.solves.solver import AT_POINT
from uqplug.solves.source import Source
from uqplug.solves.table import Table
from uqplug.solves.threads import at_most

Result = TypeVar("Result")


class Build:
    """Making one prepares the model, and refuses the journal of another study."""

    def __init__(
        self, runner: Runner, journal: Journal | None, progress: Progress, inputs: Any, source: Source
    ) -> None:
        self.runner, self.journal, self.progress, self.source = runner, journal, progress, source
        self.shared = self._prepare()
        self.inputs = Inputs.of(self._given_or_own(inputs))
        self.fingerprint = runner.solver.fingerprint() if journal else {}
        if journal:
            resume.check_identity(journal, self.fingerprint, self.inputs)
        self.table = Table(self.inputs)
        self._tolerant = False
        self._first_form = ""

    def run(self, make_plan: Callable[[Inputs, int], Plan[Result]], seed: int, stream: bool) -> Result:
        # Threads change the order of sums, and the plan must choose the same points on any ranks.
        with at_most(1):
            plan = make_plan(self.inputs, seed)
        self._tolerant = plan.tolerates_failures
        self.runner.share(self.shared)
        if self.journal:
            self._take_up(self.journal, seed)
        with self.progress.following(plan, self.runner.solvers):
            return self._follow(plan, stream)

    def _prepare(self) -> Shared:
        solver, journal = self.runner.solver, self.journal
        if not (journal and journal.study and journal.has_values):
            return solver.prepare(None) or {}
        try:
            solver.prepare(journal.study.shared)
        except Exception:
            # What was stored may not fit a changed model. If so, that is the error to give.
            fingerprint = journal.study.fingerprint
            with suppress(Exception):
                fingerprint = solver.fingerprint()
            resume.check_identity(journal, fingerprint, journal.study.inputs)
            raise
        return journal.study.shared

    def _given_or_own(self, inputs: Any) -> Any:
        if inputs is None and (inputs := self.runner.solver.inputs()) is None:
            raise InputError(
                "The model has no inputs of its own. Give scipy.stats laws, in a list or a dict by name."
            )
        return inputs

    def _take_up(self, journal: Journal, seed: int) -> None:
        """Check the journal's values against the model, and then start to add to it."""
        old = journal.study
        sizes = {self.runner.solver.group.size, *(old.ranks_per_solve if old else ())}
        study = Study(seed, self.inputs, self.fingerprint, self.shared, tuple(sorted(sizes)), self.source)
        if old and journal.has_values:
            Recheck(journal, old, study, self._solve_one).run()
            if seed != old.seed:
                self.progress.say(
                    f"The study in {journal.store} had another seed, so few of its solves will serve this "
                    "run. They are kept. Leave the seed out to go on with the latest one."
                )
        self.runner.record(journal.begin(study))
        resume.retry_failures(journal, self.inputs, self._solve_one)
        for notice in resume.settle_crashes(journal, self.inputs):
            self.progress.say(notice)

    def _follow(self, plan: Plan[Result], stream: bool) -> Result:
        steps, asked, hint = plan.run(self.table), 0, ""
        rows: Any = None
        while True:
            try:
                with at_most(1):
                    batch = np.asarray(steps.send(rows), float)
            except StopIteration as end:
                return end.value
            asked += len(batch)
            if not hint and (hint := self.runner.hint(len(batch), plan.limit - asked)):
                self.progress.say(hint)
            if stream:
                self.table.clear()
            rows, new = (np.arange(len(batch)), batch) if stream else self.table.assign_rows(batch)
            described = bool(self.table.form)
            self.table.extend(new, self._outcomes(new))
            if self.table.form and not described:
                self.table.spaces, self.table.notes = self.runner.describe()

    def _outcomes(self, points: Floats) -> list[Outcome]:
        """From the journal where it has them, and else from the runner."""
        outcomes: list[Any] = list(map(self.journal.find, points)) if self.journal else [None] * len(points)
        missing = [i for i, outcome in enumerate(outcomes) if outcome is None]
        for i, outcome in enumerate(outcomes):
            if outcome is not None:
                self._accept(points[i], outcome)
                self.progress.reused += 1
        unsolved = points[missing]
        for i, outcome in self.runner.solve(unsolved):
            outcomes[missing[i]] = outcome
            self._accept(unsolved[i], outcome)
            self.progress.advance()
        return outcomes

    def _accept(self, point: Floats, outcome: Outcome) -> None:
        """Raise at once if this outcome ends the build."""
        self._raise_error(point, outcome)
        if outcome.cause:
            self.progress.failed += 1
            if not self._tolerant:
                raise SolveError(f"The solve at {self.inputs.describe(point)} failed. {outcome.cause}")
            return
        self._first_form = self._first_form or outcome.form
        if outcome.form != self._first_form:
            self.table.conform(point, outcome, self._first_form)

    def _solve_one(self, point: Floats) -> Outcome:
        [(_, outcome)] = self.runner.solve(point[None])
        self._raise_error(point, outcome)
        return outcome

    def _raise_error(self, point: Floats, outcome: Outcome) -> None:
        if (error := outcome.error) is None:
            return
        where = self.inputs.describe(point)
        if isinstance(error, SystemExit):  # which could pass for success
            raise ModelError(f"At {where}: The model called exit({error.code!r}). Return a result instead.")
        if isinstance(error, ModelError):
            raise ModelError(f"At {where}: {error}") from error.__cause__
        notes = [note for note in getattr(error, "__notes__", []) if not note.startswith(AT_POINT)]
        error.__notes__ = [*notes, f"{AT_POINT}{where}."]
        raise error
