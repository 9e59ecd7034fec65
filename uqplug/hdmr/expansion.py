"""Cut-HDMR expansions in hierarchical form, alone or one for each cell of a tessellation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uqplug.arrays import Floats
from uqplug.hdmr.cvt import Tessellation
from uqplug.hdmr.terms import Terms, newton_steps
from uqplug.inputs import Inputs
from uqplug.records import stored


@stored("expansion")
@dataclass(frozen=True, eq=False)
class Expansion:
    """A sum of terms about one anchor, for r latent numbers."""

    inputs: Inputs
    standardized: bool  # whether it is polynomial in `Inputs.standardize` of a point, or in the point itself
    terms: Terms
    coefficients: Floats  # (T, r)
    limits: Floats | None = None  # (p, 2): beyond these, each input's polynomials go on linearly

    def __call__(self, points: Floats) -> Floats:
        return self.at(self.inputs.standardize(points) if self.standardized else points)

    def at(self, t: Floats) -> Floats:
        """The sums at points in the expansion's own coordinates."""
        from uqplug.hdmr.evaluation import evaluate  # numba takes long to load

        return evaluate(np.require(t, float, "CW"), *self._arguments)

    @cached_property
    def _arguments(self) -> tuple[np.ndarray, ...]:
        nodes = self.terms.nodes
        starts = np.cumsum([0, *map(len, nodes)])
        parents, inputs, degrees = self.terms.factors
        return (
            np.tile([-np.inf, np.inf], (len(nodes), 1)) if self.limits is None else self.limits,
            starts,
            np.concatenate(nodes),
            np.concatenate([np.r_[newton_steps(line), 0] for line in nodes]),
            parents,
            starts[inputs] + degrees,
            np.ascontiguousarray(self.coefficients),
        )


@stored("patchwork")
@dataclass(frozen=True, eq=False)
class Patchwork:
    """One expansion for each anchor. A point takes that of its nearest anchor, or the average of all."""

    cells: Tessellation
    expansions: tuple[Expansion, ...]
    average: bool = False

    def __call__(self, points: Floats) -> Floats:
        first = self.expansions[0]
        t = first.inputs.standardize(points) if first.standardized else points
        if self.average:
            return np.mean([expansion.at(t) for expansion in self.expansions], axis=0)
        nearest = self.cells.nearest(t)
        latent = np.empty((len(points), first.coefficients.shape[1]))
        for cell, expansion in enumerate(self.expansions):
            inside = np.flatnonzero(nearest == cell)
            latent[inside] = expansion.at(t[inside])
        return latent


def join(cells: Tessellation, expansions: list[Expansion], average: bool = False) -> Expansion | Patchwork:
    return expansions[0] if len(expansions) == 1 else Patchwork(cells, tuple(expansions), average)
