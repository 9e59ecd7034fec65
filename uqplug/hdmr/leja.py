"""Nested nodes for one input: a Leja sequence weighted by its law, started at the anchor."""

import numpy as np
from scipy.special import ndtr, ndtri

from uqplug.arrays import Floats
from uqplug.laws import Law

FARTHEST_SCORE = 5.0  # no node is more deviations out than this
_MAX_DEGREE = 60
# Even in the score, for tails, and even in probability, for the middle.
_SCORES = np.union1d(np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, 1001), ndtri(np.linspace(0, 1, 1000)[1:-1]))


class LejaNodes:
    """Each next node is where the last polynomial, times the root of the density, is largest."""

    def __init__(self, law: Law, anchor: float, window: tuple[float, float] = (-np.inf, np.inf)) -> None:
        """`anchor` and the `window` that nodes stay within are in the law's standard coordinate."""
        values = law.from_normal(_SCORES)
        t, first = np.unique(law.standardize(values), return_index=True)
        inside = (t >= window[0]) & (t <= window[1])
        self._grid, self._values = t[inside], values[first][inside]
        masses = np.gradient(ndtr(_SCORES[first][inside]))
        self._masses = masses / masses.sum()
        density = masses / np.gradient(self._grid)
        # A density that is infinite at an end would draw the nodes into a heap there.
        self._weight = np.sqrt(np.minimum(density, 2 * self._masses @ np.minimum(density, 1)))
        self._polynomial = np.ones(len(self._grid))
        start = np.argmin(abs(self._grid - anchor))
        self.values = [float(self._values[start])]  # in the input's own units
        self.coordinates = [float(self._grid[start])]
        self.norms = [1.0]  # of each Newton polynomial, under the law

    @property
    def max_degree(self) -> int:
        return min(_MAX_DEGREE, len(self._grid) // 8)

    def avoid(self, degree: int) -> None:
        """Keep later nodes short of this one, which failed, if it is the outermost on its side."""
        node, anchor = self.coordinates[degree], self.coordinates[0]
        if abs(node - anchor) > 1.5 and node in (
            min(self.coordinates[: degree + 1]),
            max(self.coordinates[: degree + 1]),
        ):
            self._weight[(self._grid - anchor) / (node - anchor) > 0.8] = 0

    def reach(self, degree: int) -> None:
        """Make sure of the nodes up to this degree."""
        while len(self.values) <= degree:
            self._polynomial *= self._grid - self.coordinates[-1]
            merit = abs(self._polynomial) * self._weight
            best = np.argmax(merit > (1 - 1e-9) * merit.max())  # ties fall the same way on any machine
            self._polynomial /= self._polynomial[best]
            self.values.append(float(self._values[best]))
            self.coordinates.append(float(self._grid[best]))
            self.norms.append(float(np.sqrt(self._masses @ self._polynomial**2)))
