"""Whether a journal is that of the study at hand, and what to make of its failures."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import StoreError
from uqplug.inputs import Inputs
from uqplug.laws import Law
from uqplug.solves.journal import Journal
from uqplug.solves.outcomes import Outcome, key_of, points_of

Solve = Callable[[Floats], Outcome]


def check_identity(journal: Journal, fingerprint: Mapping[str, str], inputs: Inputs) -> None:
    """Refuse another model or other inputs, unless the journal has no values to lose."""
    if journal.study is None:
        return
    change = _changed_model(journal.study.fingerprint, fingerprint) or _changed_inputs(
        journal.study.inputs, inputs
    )
    if change and journal.has_values:
        raise refusal(journal, change)
    if change:
        journal.discard()


def settle_crashes(journal: Journal, inputs: Inputs) -> list[str]:
    """Count the points that crashed twice as failed. Returns what the user should know."""
    notices = []
    for key, endings in journal.endings.items():
        where = inputs.describe(points_of([key]))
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
    points = points_of(keys)
    mildest = points[np.argmin(np.linalg.norm(inputs.to_normal(points), axis=1))]
    outcome = solve(mildest)
    if outcome.form:
        for key in keys:
            del journal.outcomes[key]
        journal.outcomes[key_of(mildest)] = outcome


def refusal(journal: Journal, change: str) -> StoreError:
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


def _same_law(old: Law, new: Law) -> bool:
    scores = np.linspace(-5, 5, 41)
    was = old.from_normal(scores)
    return bool(
        (np.abs(new.from_normal(scores) - was) <= 1e-8 * np.gradient(was) + 1e-14 * np.abs(was)).all()
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 12 else f"{', '.join(names[:10])}, ... ({len(names)} in all)"
