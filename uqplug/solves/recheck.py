"""Whether the model still gives the values in the journal. A stored point or three are solved again."""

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
    def __init__(self, journal: Journal, old: Study, new: Study, solve: Solve) -> None:
        self.journal, self.inputs, self.solve = journal, new.inputs, solve
        self.keys = _keep_usual_form(journal)
        self.layout = layout_of(journal.outcomes[self.keys[0]].form)
        self.others = self.keys[:: len(self.keys) // 16 + 1]
        self.edited, self.repartitioned = new.source.was_edited(old.source), len(new.ranks_per_solve) > 1
        # Another processor moves an iterative solver's result, but where the model differs that is no excuse.
        same_source = new.source == old.source
        self.tolerance = _REPARTITIONED if self.repartitioned else _SOLVER_TOLERANCE if same_source else 0.0

    def run(self) -> None:
        """Refuse a model whose values differ by more than its noise explains."""
        for key in self._telling_points():
            point, old = points_of([key])[0], self._row(key)
            new = self._repeat(point)
            changed = self._changed_outputs(point, old, new)
            if changed.any():
                name, part = list(self.layout.columns.items())[np.argmax(changed)]
                worst = part.start + np.argmax(np.abs(new - old)[part])
                what = f" for {name!r}" if self.layout.named else ""
                raise self._refusal(point, f"it gave {old[worst]:.12g}{what}, and now {new[worst]:.12g}")

    def _telling_points(self) -> list[bytes]:
        # On a cut through the centre, a change may not show. This point is off the centre in every input.
        scores = self.inputs.to_normal(points_of(self.keys))
        chosen = [np.argmax(np.minimum(np.abs(scores), 1).sum(axis=1))]
        if self.edited:  # a new cap or branch shows where the results are lowest or highest
            parts = self.layout.columns.values()
            sums = np.array([[row[part].sum() for part in parts] for row in map(self._row, self.keys)])
            shares = (sums - np.median(sums, axis=0)) / np.where(spans := np.ptp(sums, axis=0), spans, 1)
            chosen += [shares.min(axis=1).argmin(), shares.max(axis=1).argmax()]
        return [self.keys[index] for index in dict.fromkeys(chosen)]

    def _changed_outputs(self, point: Floats, old: Floats, new: Floats) -> Bools:
        excess = self._norms(new - old) - self._allowance(old)
        repeats, noise = [new], np.zeros_like(excess)
        while (excess > _NOISE_MARGIN * noise).any() and len(repeats) <= _MOST_REPEATS:
            # Noise may come of what was solved before, so another point goes in between.
            self.solve(points_of(self.others)[len(repeats) % len(self.others)])
            repeats.append(self._repeat(point))
            gaps = [self._norms(one - other) for one, other in combinations(repeats, 2)]
            noise = np.array(gaps).max(axis=0)
            if not noise[excess > 0].all():  # an output that changed, and has no noise
                break
        return excess > _NOISE_MARGIN * noise

    def _allowance(self, old: Floats) -> Floats:
        """How far each output may differ without further solves to measure the noise."""
        sizes, spread = (
            self._norms(old),
            np.max([self._norms(self._row(key) - old) for key in self.others], 0),
        )
        # An output that is zero but for round-off comes out quite different on another partition.
        round_off = _ROUND_OFF * (sizes.max() if self.repartitioned else sizes)
        return np.maximum(np.minimum(self.tolerance * sizes, _SHARE_OF_SPREAD * spread), round_off)

    def _repeat(self, point: Floats) -> Floats:
        outcome = self.solve(point)
        if outcome.cause:
            raise self._refusal(point, f"it solved before, and fails now: {outcome.cause.rstrip('.')}")
        try:
            return conform(outcome, self.layout)
        except ModelError:
            finding = f"it returned {self.layout}, and now {layout_of(outcome.form)}"
            raise self._refusal(point, finding) from None

    def _row(self, key: bytes) -> Floats:
        return self.journal.outcomes[key].row()

    def _norms(self, row: Floats) -> Floats:
        return np.array([np.linalg.norm(row[part]) for part in self.layout.columns.values()])

    def _refusal(self, point: Floats, finding: str) -> StoreError:
        return refusal(self.journal, f"the model changed. At {self.inputs.describe(point)} {finding}")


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
