"""Scattered points, for error estimates and kernel fits."""

import warnings

import numpy as np
from scipy.special import chdtri, ndtr, ndtri
from scipy.stats import qmc

from uqplug.arrays import Floats
from uqplug.inputs import Inputs

FARTHEST_SCORE = 4.5  # no scattered point is more deviations out than this
_BEYOND = 2e-5  # nor outside the ball that holds all but this much of the probability
_WIDEST = 1.6
_EFFECTIVE_SHARE = 1 / 3


class Scatter:
    """An endless scrambled Sobol sequence from a law wider than the inputs', with weights that undo that.

    A surrogate's error lies mostly in the tails, which a few dozen points of the law itself would miss.
    """

    def __init__(self, inputs: Inputs, rng: np.random.Generator) -> None:
        self.inputs = inputs
        self._sequence = qmc.Sobol(len(inputs), rng=rng)
        # Weighting a normal law that is s times wider keeps a share sqrt(2 s^2 - 1) / s^2 of the points.
        kept = _EFFECTIVE_SHARE ** (2 / len(inputs))
        width = min(np.sqrt((1 + np.sqrt(1 - kept)) / kept), _WIDEST)
        bounded = np.array([np.isfinite(law.upper - law.lower) for law in inputs.laws])
        self._widths = np.where(bounded, width**0.6, width)
        self._squared_radius = chdtri(len(inputs), _BEYOND)

    def draw(self, count: int) -> Floats:
        """The next points, (count, p)."""
        tail = ndtr(-FARTHEST_SCORE / self._widths)
        scores = np.empty((0, len(self._widths)))
        while len(scores) < count:
            with warnings.catch_warnings(action="ignore"):  # that the count is no power of 2
                u = self._sequence.random(count - len(scores))
            drawn = self._widths * ndtri(tail + (1 - 2 * tail) * u)
            scores = np.vstack([scores, drawn[np.sum(drawn**2, axis=1) < self._squared_radius]])
        return self.inputs.from_normal(scores)

    def weights(self, points: Floats) -> Floats:
        """Weights of sum 1 that make means over these points means under the inputs' law."""
        exponents = -0.5 * self.inputs.to_normal(points) ** 2 @ (1 - self._widths**-2)
        weights = np.exp(exponents - exponents.max())
        return weights / weights.sum()
