"""A small stand-in for an output, on which the adaptive plan makes its choices."""

import numpy as np
from scipy import sparse

from uqplug.arrays import Floats, Ints
from uqplug.coding import LOGARITHM, SCALE_AND_SHAPE, Coding, encode, possible_kinds
from uqplug.plan import Solves
from uqplug.samples import Samples

_COLUMNS = 128


class Sketch:
    """A weighted sample of an output's values, kept in memory, in every coding worth trying.

    Its rows are the solves that succeeded, in order.
    """

    def __init__(self, solves: Solves, name: str) -> None:
        self.name = name
        self.full = Samples.of(solves, name)
        self.coded: dict[str, tuple[Coding, Floats]] = {}
        self._values = np.empty((0, 0))
        self._drawn_at = 0

    def update(self, rows: Ints) -> None:
        """`rows` are all that succeeded so far."""
        new = rows[len(self._values) :]
        self.full.include(new)
        if len(rows) > 2 * self._drawn_at:  # by then other values may vary, as where a front has moved
            self._drawn_at = len(rows)
            self._columns, self._weights = _choose_columns(self.full)
            self._values = self.full.read(rows, self._columns)
        elif len(new):
            self._values = np.vstack([self._values, self.full.read(new, self._columns)])
        self.samples = Samples(
            lambda places, columns: self._values[places][:, columns],
            len(self._columns),
            sparse.diags_array(self._weights, format="csr"),
        )
        places = np.arange(len(rows))
        self.samples.include(places)
        self.coded = {kind: encode(self.samples, places, kind, None) for kind in possible_kinds(self.full)}

    def scales(self, kind: str) -> Floats:
        """How far a unit of each latent number moves the output, in its norm, up to a common factor."""
        coding, _ = self.coded[kind]
        scales = np.sqrt(self._weights)
        if kind == SCALE_AND_SHAPE:
            return np.r_[1.0, scales]
        if kind == LOGARITHM:
            return scales * np.where(
                self.samples.signs, np.median(abs(self._values), axis=0) / coding.unit, 1
            )
        return scales


def _choose_columns(samples: Samples) -> tuple[Ints, Floats]:
    """Columns and weights whose sum of squares estimates the norm. Those that vary most are likeliest."""
    if samples.size <= _COLUMNS:
        return np.arange(samples.size), samples.weights
    extent = samples.weights * (samples.varying if samples.varying.any() else 1)
    chance = 0.3 * extent / extent.sum() + 0.7 * samples.energies
    chance /= chance.sum()
    # One draw in each of as many equal strata, placed by the golden ratio so as not to follow a mesh line.
    strata = np.arange(_COLUMNS)
    draws = np.searchsorted(np.cumsum(chance), (strata + (0.5 + strata * 0.6180339887) % 1) / _COLUMNS)
    columns, counts = np.unique(draws, return_counts=True)
    return columns, samples.weights[columns] * counts / (_COLUMNS * chance[columns])
