"""Main effects: an output's mean when one input is known."""

from collections.abc import Sequence

import numpy as np

from uqplug.analysis.sampling import Design
from uqplug.arrays import Floats, Seed
from uqplug.errors import InputError, unknown_name
from uqplug.solves import Team
from uqplug.surrogate import Surrogate

LEVELS = np.r_[0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99]


def main_effects(
    surrogate: Surrogate, names: Sequence[str] | None = None, *, n: int = 1024, rng: Seed = None
) -> dict[str, tuple[Floats, Floats]]:
    """For these inputs, or all: their quantiles at `LEVELS`, and a scalar output's mean at each.

    Every mean is over the same n quasi-random values of the other inputs, so the curves are smooth.
    """
    inputs, output = surrogate.inputs, surrogate.output
    if output.size > 1:
        raise InputError(f"Main effects are those of one number, and {output.name} has {output.size}.")
    others = next(Design(inputs, n, Team().seed(rng), 1).pilot(n, n))
    curves = {}
    for name in inputs.names if names is None else names:
        if name not in inputs.names:
            raise unknown_name("input", name, inputs.names)
        column = inputs.names.index(name)
        values, points = inputs.laws[column].ppf(LEVELS), np.tile(others, (len(LEVELS), 1))
        points[:, column] = np.repeat(values, n)
        curves[name] = values, output(points).reshape(len(LEVELS), n).mean(axis=1)
    return curves
