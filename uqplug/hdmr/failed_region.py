"""How much of the inputs' probability fails, and where."""

import numpy as np

from uqplug.arrays import Bools, Floats
from uqplug.inputs import Inputs


def describe_region(inputs: Inputs, points: Floats, failed: Bools) -> str:
    """The inputs that best tell failed points from the others, in words."""
    if failed.all():
        return "They fail everywhere."
    scores = inputs.to_normal(points)
    counts = 1 / failed.sum() + 1 / (~failed).sum()
    clues = []
    for words, measure in (
        (("low", "high"), scores),
        (("near its middle", "far from its middle"), abs(scores)),
    ):
        shifts = (measure[failed].mean(axis=0) - measure[~failed].mean(axis=0)) / np.sqrt(
            measure.var(axis=0) * counts
        )
        # Above what the largest of p unrelated inputs would show by chance.
        for i in np.argsort(-abs(shifts))[:3]:
            if abs(shifts[i]) > 1 + np.sqrt(2 * np.log(len(inputs) + 1)):
                values = points[failed, i]
                clues.append(
                    f"{inputs.names[i]} is {words[int(shifts[i] > 0)]} ({values.min():.4g} to {values.max():.4g})"
                )
        if clues:
            return f"They lie where {' and '.join(clues)}."
    return "No single input sets them apart from the others."
