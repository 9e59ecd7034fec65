"""Cut-HDMR expansions in hierarchical form, alone or one for each cell of a tessellation."""

from dataclasses import dataclass, replace

import numpy as np

from uqplug.arrays import Floats
from uqplug.hdmr.cvt import Tessellation
from uqplug.hdmr.terms import Terms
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
    box: Floats | None = None  # (p, 2): points are clipped to it, where even that would be too steep

    def __call__(self, points: Floats) -> Floats:
        return self.at(self.inputs.standardize(points) if self.standardized else points)

    def along(self, i: int) -> "Expansion":
        """Input i's basis functions, as the r sums of an expansion in that input alone."""
        terms = Terms.of_one(self.terms.nodes[i], i in self.terms.kinked)
        limits, box = (None if ends is None else ends[i : i + 1] for ends in (self.limits, self.box))
        return replace(self, terms=terms, coefficients=np.eye(len(terms)), limits=limits, box=box)

    def at(self, t: Floats) -> Floats:
        """The sums at points in the expansion's own coordinates."""
        return self.terms.sums(
            t if self.box is None else np.clip(t, *self.box.T), self.coefficients, self.limits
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
