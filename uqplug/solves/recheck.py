"""Whether the model still gives the values in the journal. One stored point is solved again."""

from collections import Counter
from itertools import combinations

import numpy as np

from uqplug.arrays import Bools, Floats
from uqplug.errors import ModelError, StoreError
from uqplug.solves.journal import Journal, Study
from uqplug.solves.outcomes import conform, layout_of, points_of
from uqplug.solves.resume import Solve, refusal

# A solve repeats if it differs by less than these shares of the output's norm.
_ROUND_OFF = 1e-10
_SOLVER_TOLERANCE = 1e-5  # PETSc's default
_REPARTITIONED = 1e-3  # another partition means another preconditioner
_SHARE_OF_SPREAD = 1e-2  # the last two count only up to this share of the output's variation
_MOST_REPEATS = 6
_NOISE_MARGIN = 5


class Recheck:
    def __init__(self, journal: Journal, study: Study, solve: Solve) -> None:
        self.journal, self.study, self.solve = journal, study, solve
        keys = _keep_usual_form(journal)
        # On a cut through the centre, a change may not show. This point is off the centre in every input.
        scores = study.inputs.to_normal(points_of(keys))
        key = keys[np.argmax(np.minimum(np.abs(scores), 1).sum(axis=1))]
        self.point, self.old = points_of([key])[0], journal.outcomes[key].row()
        self.layout = layout_of(journal.outcomes[key].form)
        self.others = keys[:: len(keys) // 16 + 1]

    def run(self) -> None:
        """Refuse a model whose values differ by more than its noise explains."""
        new = self._repeat()
        changed = self._changed_outputs(new)
        if changed.any():
            name, part = list(self.layout.columns.items())[np.argmax(changed)]
            worst = part.start + np.argmax(np.abs(new - self.old)[part])
            what = f" for {name!r}" if self.layout.named else ""
            raise self._refusal(f"it gave {self.old[worst]:.10g}{what}, and now {new[worst]:.10g}")

    def _changed_outputs(self, new: Floats) -> Bools:
        spreads = np.array([self._norms(self.journal.outcomes[key].row() - self.old) for key in self.others])
        allowed = _allowance(self._norms(self.old), spreads.max(axis=0), len(self.study.ranks_per_solve) > 1)
        excess = self._norms(new - self.old) - allowed
        repeats, noise = [new], np.zeros(len(excess))
        while (excess > _NOISE_MARGIN * noise).any() and len(repeats) <= _MOST_REPEATS:
            # Noise may come of what was solved before, so another point goes in between.
            self.solve(points_of(self.others)[len(repeats) % len(self.others)])
            repeats.append(self._repeat())
            noise = np.array([self._norms(one - other) for one, other in combinations(repeats, 2)]).max(
                axis=0
            )
            if not noise[excess > 0].all():  # an output that changed, and has no noise
                break
        return excess > _NOISE_MARGIN * noise

    def _repeat(self) -> Floats:
        outcome = self.solve(self.point)
        if outcome.cause:
            raise self._refusal(f"it solved before, and fails now: {outcome.cause.rstrip('.')}")
        try:
            return conform(outcome, self.layout)
        except ModelError:
            raise self._refusal(f"it returned {self.layout}, and now {layout_of(outcome.form)}") from None

    def _norms(self, row: Floats) -> Floats:
        return np.array([np.linalg.norm(row[part]) for part in self.layout.columns.values()])

    def _refusal(self, finding: str) -> StoreError:
        return refusal(
            self.journal, f"the model changed. At {self.study.inputs.describe(self.point)} {finding}"
        )


def _keep_usual_form(journal: Journal) -> list[bytes]:
    """Drop results of the wrong shape, each of which ended its run. Returns the points of the usual form."""
    forms = Counter(outcome.form for outcome in journal.outcomes.values() if outcome.form)
    usual = forms.most_common(1)[0][0]
    shapes = {form: (layout_of(form).entries, layout_of(form).named) for form in forms}
    journal.outcomes = {
        key: outcome
        for key, outcome in journal.outcomes.items()
        if outcome.cause or shapes[outcome.form] == shapes[usual]
    }
    return [key for key, outcome in journal.outcomes.items() if outcome.form == usual]


def _allowance(sizes: Floats, spread: Floats, repartitioned: bool) -> Floats:
    """How far each output may differ without further solves to measure the noise."""
    tolerance = np.minimum(
        (_REPARTITIONED if repartitioned else _SOLVER_TOLERANCE) * sizes, _SHARE_OF_SPREAD * spread
    )
    # An output that is zero but for round-off comes out quite different on another partition.
    return np.maximum(tolerance, _ROUND_OFF * (sizes.max() if repartitioned else sizes))
