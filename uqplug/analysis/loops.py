"""The compiled loops that summarise a tile of scores, one row for each value."""

import numba
import numpy as np

from uqplug.analysis.readout import Singles
from uqplug.arrays import Bools, Floats, Ints

_compiled = numba.njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, nogil=True)


@_compiled
def add_moments(scores: Singles, exponentials: Singles, curved: Bools, moments: Floats) -> None:
    """Add each row's sum of changes, and of their squares, to `moments`, (values, 2)."""
    one, half, sixth, small = np.float32(1), np.float32(1 / 2), np.float32(1 / 6), np.float32(0.02)
    for j in range(scores.shape[0]):
        total = squares = 0.0
        for i in range(scores.shape[1]):
            v, grown = scores[j, i], exponentials[j, i] - one
            # Near 0 the series keeps the digits that the subtraction loses.
            change = grown if abs(v) > small else v * (one + v * (half + v * sixth))
            wide = np.float64(change if curved[j] else v)
            total += wide
            squares += wide * wide
        moments[j, 0] += total
        moments[j, 1] += squares


@_compiled
def add_counts(scores: Singles, direction: Singles, cuts: Singles, counts: Ints) -> None:
    """Add to `counts`, (values, cuts), how many of each row's scores times its direction pass each cut."""
    for j in range(scores.shape[0]):
        sign = direction[j]
        for c in range(cuts.shape[1]):
            cut, above = cuts[j, c], np.float32(0)
            for i in range(scores.shape[1]):
                above += np.float32(1) if sign * scores[j, i] > cut else np.float32(0)
            counts[j, c] += int(above)
