"""A few runs, before the budget is spent, that show whether a study of the script can be right."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from uqplug.errors import InputError, ModelError, SolveError
from uqplug.fenicsx.script.job import Outcome

Scores = Mapping[str, float]  # a normal score for each varied name

# Off centre, since a factor that is zero at the centre would hide the others.
_STARTS = (0.3, -0.2, 0.05)
_MOVES = (1.0, -1.0, 2.5, -2.5)  # later ones only if there is no effect yet: it may begin at a threshold
_GROSS = 0.02  # noise, as a share of what the inputs do
_ROUND_OFF = 1e-9


def verify(run: Callable[[Scores], Outcome], names: list[str]) -> tuple[Outcome, list[str]]:
    """Refuse a name without effect, a script that does not repeat, and outputs that change their form.

    Returns the run near the centre, and the notes that belong with the study's results.
    """
    start, first = _first_success(run, names)
    moved = {name: _move(run, start, name, first, floor={}) for name in names}
    repeat = run(start)  # last, so that whatever the other runs left behind would show
    noise = _distances(first, repeat)
    for output, distance in noise.items():
        signal = max(distances.get(output, 0) for distances in moved.values())
        if distance > max(_GROSS * signal, _ROUND_OFF):
            raise ModelError(
                f"The script does not repeat: two runs with the same values gave {output} that differ by "
                f"{distance:.2g} of its size. Seed its random numbers, tighten its solver's tolerance, or "
                "leave out an output that measures time."
            )
    for name in names:
        _check_only_filled(run, start, name, first, repeat)
        if not _exceeds(moved[name], noise) and not _exceeds(_move(run, start, name, first, noise), noise):
            raise InputError(_no_effect(name, first))
    return first, _notes(first, max(noise.values()))


def _first_success(run: Callable[[Scores], Outcome], names: list[str]) -> tuple[Scores, Outcome]:
    failures = []
    for score in _STARTS:
        start = {name: score * (1 + i / len(names)) for i, name in enumerate(names)}
        try:
            return start, run(start)
        except SolveError as error:
            failures.append(error)
    raise failures[0]


def _move(
    run: Callable[[Scores], Outcome], start: Scores, name: str, first: Outcome, floor: Mapping[str, float]
) -> dict[str, float]:
    """How far each output moves with one name, at the first try that beats `floor`."""
    distances: dict[str, float] = {}
    for score in _MOVES:
        try:
            distances = _distances(first, run({**start, name: score}))
        except SolveError:  # which is an effect too; the build decides what to do about it
            distances = dict.fromkeys(first.results, 1.0)
        except ModelError as error:
            error.args = (f"{name} cannot be varied with these outputs. {error}",)
            raise
        if _exceeds(distances, floor):
            break
    return distances


def _check_only_filled(
    run: Callable[[Scores], Outcome], start: Scores, name: str, first: Outcome, repeat: Outcome
) -> None:
    """What the law replaces in a Function must not follow from the law, as a state does in a time loop."""

    def agrees(other: Outcome, key: tuple[str, str]) -> bool:
        return math.isclose(other.discarded.get(key, 0), first.discarded[key], rel_tol=_ROUND_OFF)

    steady = [key for key in first.discarded if key[0] == name and agrees(repeat, key)]
    if not steady:
        return
    with suppress(SolveError):
        moved = run({**start, name: start[name] + 0.1})
        for key in steady:
            if not agrees(moved, key):
                raise InputError(
                    f"The script computes {name} from its own values in {key[1]}. Say after which line "
                    f"the law's values go in, with {name}@LINE."
                )


def _exceeds(distances: Mapping[str, float], floor: Mapping[str, float]) -> bool:
    return any(distance > 5 * floor.get(output, 0) for output, distance in distances.items())


def _distances(first: Outcome, second: Outcome) -> dict[str, float]:
    return {name: _distance(name, value, second.results[name]) for name, value in first.results.items()}


def _distance(name: str, first: Any, second: Any) -> float:
    a, b = np.asarray(first) * 1.0, np.asarray(second) * 1.0
    if a.shape != b.shape:
        raise ModelError(
            f"The output {name} changes its shape, from {a.shape} to {b.shape}. Ask for one entry, as in "
            f"{name}[-1], or for something whose size stays the same."
        )
    return float(np.linalg.norm(a - b) / (max(np.linalg.norm(a), np.linalg.norm(b)) or 1))


def _no_effect(name: str, outcome: Outcome) -> str:
    if place := outcome.overwritten.get(name):
        line = "LINE" if place.startswith("lines") else place.split()[1]
        return (
            f"Varying {name} has no effect, because the script overwrites it in {place}. To set it after "
            f"the line that does so, write {name}@{line}. Or vary what that line computes it from."
        )
    return (
        f"Varying {name} has no effect: it moves no output ({', '.join(outcome.results)}). Check that the "
        "script uses it on the way to them. `uqplug check` lists the names that can be varied."
    )


def _notes(outcome: Outcome, noise: float) -> list[str]:
    notes = [
        f"The script overwrites {name} in {place}, so the law holds only until there."
        for name, place in outcome.overwritten.items()
    ]
    notes += [
        f"The script fills {name} with values that vary in space. The law puts one value in their place."
        for name in sorted(outcome.flattened)
    ]
    if noise > _ROUND_OFF:
        notes.append(
            f"Two runs at one point differ by {noise:.1g} of the result. No surrogate can do better."
        )
    return notes
