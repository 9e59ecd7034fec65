"""How much of the inputs' probability fails, where, and whether a build may go on."""

import numpy as np

from uqplug.arrays import Bools, Floats
from uqplug.errors import SolveError
from uqplug.inputs import Inputs
from uqplug.plan import Solves
from uqplug.scatter import Scatter

_TOLERATED = 0.02
_FEWEST_FAILURES = 3  # among the scattered points: fewer may be isolated, whatever their weight


def failed_share(solves: Solves, scatter: Scatter, scattered: list[int]) -> float:
    """The probability of a failed solve, estimated from the rows of the scattered points."""
    return float(scatter.weights(solves.points[scattered]) @ solves.failed[scattered])


def check_failures(solves: Solves, scatter: Scatter, scattered: list[int], strict: bool, last: bool) -> None:
    """Raise `SolveError` if nothing can be fitted or, when `strict`, if failures have real probability."""
    failed, share = solves.failed[scattered], failed_share(solves, scatter, scattered)
    hopeless = solves.failed.all() or (last and (~failed).sum() < 2)
    if not (hopeless or (strict and failed.sum() >= _FEWEST_FAILURES and share > _TOLERATED)):
        return
    inputs, first = scatter.inputs, solves.failures[0]
    way_on = "" if hopeless else ', or go on regardless with on_failure="continue" (--keep-going)'
    raise SolveError(
        f"About {100 * share:.0f}% of the inputs fail: {len(solves.failures)} of {len(solves)} solves did. "
        f"{_region(inputs, solves.points[scattered], failed)} Mend the model or narrow the inputs{way_on}.\n"
        f"The first was at {inputs.describe(first.point)}: {first.cause}"
    )


def _region(inputs: Inputs, points: Floats, failed: Bools) -> str:
    """The inputs that best tell failed points from the others, in words."""
    if failed.all():
        return "They fail everywhere."
    scores = inputs.to_normal(points)
    noise = np.sqrt(1 / failed.sum() + 1 / (~failed).sum())
    chance = 1 + np.sqrt(2 * np.log(len(inputs) + 1))  # above what the largest of p unrelated inputs shows
    for measure, words in (scores, ("low", "high")), (abs(scores), ("central", "far from its median")):
        shifts = (measure[failed].mean(axis=0) - measure[~failed].mean(axis=0)) / (
            noise * measure.std(axis=0)
        )
        clues = [
            f"{inputs.names[i]} is {words[int(shifts[i] > 0)]} "
            f"({points[failed, i].min():.4g} to {points[failed, i].max():.4g})"
            for i in np.sort(np.argsort(-abs(shifts))[:3])
            if abs(shifts[i]) > chance
        ]
        if clues:
            return f"They lie where {' and '.join(clues)}."
    return "No single input sets them apart from the others."
