"""Whether the solves in a journal are those of the model at hand, and what to make of its failures."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import ModelError, StoreError
from uqplug.inputs import Inputs
from uqplug.laws import Law
from uqplug.solves.journal import Journal, Study
from uqplug.solves.outcomes import NUMBER, Outcome, conform, key_of, layout_of

Solve = Callable[[Floats], Outcome]

# A solve repeats if it differs by less than these shares of the output's norm.
_ROUND_OFF = 1e-10
_SOLVER_TOLERANCE = 1e-5  # PETSc's default
_REPARTITIONED = 1e-3  # another partition means another preconditioner
_SHARE_OF_SPREAD = 1e-2  # the last two count only up to this share of the output's variation
_MOST_REPEATS = 6


def check_identity(journal: Journal, fingerprint: Mapping[str, str], inputs: Inputs) -> None:
    """Refuse another model or other inputs, unless the journal has no values to lose."""
    if journal.study is None:
        return
    change = _changed_model(journal.study.fingerprint, fingerprint) or _changed_inputs(
        journal.study.inputs, inputs
    )
    if change and journal.has_values:
        raise _refusal(journal, change)
    if change:
        journal.discard()


def check_values(journal: Journal, study: Study, solve: Solve) -> None:
    """Solve one stored point again, and refuse a model that gives other values than its noise explains."""
    keys = _keep_usual_form(journal)
    # On a cut through the centre, a change may not show. This point is off the centre in every input.
    scores = study.inputs.to_normal(_points(keys))
    key = keys[np.argmax(np.minimum(np.abs(scores), 1).sum(axis=1))]
    point, stored = _points([key])[0], journal.outcomes[key]
    layout, old = layout_of(stored.form), stored.row()
    changed = f"the model changed. At {study.inputs.describe(point)}"

    def repeat() -> Floats:
        outcome = solve(point)
        if outcome.cause:
            raise _refusal(journal, f"{changed} it solved before, and fails now: {outcome.cause.rstrip('.')}")
        try:
            return conform(outcome, layout)
        except ModelError:
            raise _refusal(
                journal, f"{changed} it returned {layout}, and now {layout_of(outcome.form)}"
            ) from None

    def norms(row: Floats) -> Floats:
        return np.array([np.linalg.norm(row[part]) for part in layout.columns.values()])

    others = keys[:: -(-len(keys) // 16)]
    spread = np.array([norms(journal.outcomes[other].row() - old) for other in others]).max(axis=0)
    allowed = _allowance(norms(old), spread, len(study.ranks_per_solve) > 1)
    repeats = [repeat()]
    beyond = norms(repeats[0] - old) > allowed
    while beyond.any() and len(repeats) <= _MOST_REPEATS:
        solve(_points(others)[len(repeats) % len(others)])  # noise may come of what was solved before
        repeats.append(repeat())
        noise = np.max([norms(one - other) for one, other in combinations(repeats, 2)], axis=0)
        beyond &= norms(repeats[0] - old) > allowed + 5 * noise
        if not noise[beyond].all():
            break
    if beyond.any():
        name, part = list(layout.columns.items())[np.argmax(beyond)]
        worst = part.start + np.argmax(np.abs(repeats[0] - old)[part])
        what = f" for {name!r}" if layout.named else ""
        raise _refusal(
            journal, f"{changed} it gave {old[worst]:.10g}{what}, and now {repeats[0][worst]:.10g}"
        )


def settle_crashes(journal: Journal, inputs: Inputs) -> list[str]:
    """Count the points that crashed twice as failed. Returns what the user should know."""
    notices = []
    for key, endings in journal.endings.items():
        where = inputs.describe(_points([key]))
        crashes = [ending for ending in endings if ending.crash]
        if len(crashes) > 1:
            cause = f"It crashed the process twice ({crashes[-1].crash})."
            journal.outcomes[key] = Outcome(cause=cause)
            notices.append(
                f"The solve at {where} counts as failed. {cause} The traceback is in {crashes[-1].path}; "
                "delete that file to try the point again."
            )
        elif crashes:
            notices.append(
                f"The solve at {where} crashed the process ({crashes[0].crash}), and gets one more try. The "
                f"traceback is in {crashes[0].path}."
            )
        elif len(endings) > 2:
            notices.append(
                f"{len(endings)} runs ended during the solve at {where}. Give it more time or memory, or, if "
                "the solver exits there, make the model raise SolveError."
            )
    return notices


def retry_failures(journal: Journal, inputs: Inputs, solve: Solve) -> None:
    """After failures stopped a run, the user may have mended their cause. If so, they are all solved anew."""
    keys = [key for key, outcome in journal.outcomes.items() if outcome.cause]
    if not (keys and journal.stopped_by_failures):
        return
    points = _points(keys)
    mildest = points[np.argmin(np.linalg.norm(inputs.to_normal(points), axis=1))]
    outcome = solve(mildest)
    if outcome.form:
        for key in keys:
            del journal.outcomes[key]
        journal.outcomes[key_of(mildest)] = outcome


def _refusal(journal: Journal, change: str) -> StoreError:
    return StoreError(
        f"Cannot go on with the study in {journal.store}: {change}. It is left as it was. Undo the change, "
        "or choose another folder for the new study."
    )


def _changed_model(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return f"the model changed in its {_listed(names)}" if names else ""


def _changed_inputs(old: Inputs, new: Inputs) -> str:
    if old.names != new.names:
        return f"the inputs changed from {_listed(old.names)} to {_listed(new.names)}"
    for name, was, now in zip(new.names, old.laws, new.laws, strict=True):
        if not _same_law(was, now):
            labels = f" from {was.label} to {now.label}" if was.label != now.label else ""
            return f"the law of the input {name!r} changed{labels}"
    return ""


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


def _same_law(old: Law, new: Law) -> bool:
    scores = np.linspace(-5, 5, 41)
    was = old.from_normal(scores)
    return bool(
        (np.abs(new.from_normal(scores) - was) <= 1e-8 * np.gradient(was) + 1e-14 * np.abs(was)).all()
    )


def _points(keys: Iterable[bytes]) -> Floats:
    return np.array([np.frombuffer(key, NUMBER) for key in keys])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 12 else f"{', '.join(names[:10])}, ... ({len(names)} in all)"
