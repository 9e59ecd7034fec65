"""Nested nodes for one input, from the anchor on: Leja points for polynomials, or bisection for kinks."""

import numpy as np
from scipy.special import ndtr, ndtri

from uqplug.arrays import Floats
from uqplug.hdmr.terms import Terms
from uqplug.laws import Law

FARTHEST_NODE = 5.0  # no node is more deviations out than this
_MOST_POLYNOMIALS = 100
_MOST_HATS = 250
_NARROWEST = 1e-9  # deviations between two nodes
# Even in the score, for tails, and even in probability, for the middle.
_SCORES = np.union1d(np.linspace(-FARTHEST_NODE, FARTHEST_NODE, 1001), ndtri(np.linspace(0, 1, 1000)[1:-1]))


class Nodes:
    """A Leja sequence: each next node is where the last polynomial, weighted by the law, is largest.

    Once `kinked`, the input has hat functions, and each next node halves the gap where they miss most.
    """

    def __init__(self, law: Law, anchor: float, window: tuple[float, float] = (-np.inf, np.inf)) -> None:
        """`anchor` and the `window` that nodes stay within are in the law's standard coordinate."""
        self._law = law
        values = law.from_normal(_SCORES)
        t, first = np.unique(law.standardize(values), return_index=True)
        inside = (t >= window[0]) & (t <= window[1])
        self._grid, self._grid_values = t[inside], values[first][inside]
        masses = np.gradient(ndtr(_SCORES[first][inside]))
        self._masses = masses / masses.sum()
        hard = np.isfinite(window) | (abs(t[[0, -1]]) < 0.9 * FARTHEST_NODE)  # ends that are no tail
        self._weight = _leja_weight(self._grid, self._masses, self.span[hard])
        self._polynomial = np.ones(len(self._grid))
        start = np.argmin(abs(self._grid - anchor))
        self.values = [float(self._grid_values[start])]  # in the input's own units
        self.coordinates = [float(self._grid[start])]
        self.norms = [1.0]  # of each basis function, under the law
        self.kinked = False
        self._misses: dict[tuple[float, float], float] = {}  # the RMS error to expect of each gap

    @property
    def span(self) -> Floats:
        """The range that nodes may lie in."""
        return self._grid[[0, -1]]

    @property
    def max_degree(self) -> int:
        return _MOST_HATS if self.kinked else min(_MOST_POLYNOMIALS, len(self._grid) // 8)

    @property
    def promise(self) -> float:
        """The gain to expect of a kinked input's next node."""
        return max(self._misses.values(), default=0.0)

    def reach(self, degree: int) -> None:
        """Make sure of the nodes up to this degree."""
        while len(self.values) <= degree:
            if self.kinked:
                self._bisect()
            else:
                self._add_leja_point()

    def avoid(self, degree: int) -> None:
        """Keep later Leja points short of this node, which failed, if it is the outermost on its side."""
        anchor, *between, node = self.coordinates[: degree + 1]
        if abs(node - anchor) > 1.5 and all((other - anchor) / (node - anchor) < 1 for other in between):
            self._weight[(self._grid - anchor) / (node - anchor) > 0.8] = 0

    def hats_do_as_well(self, along_cut: Floats) -> bool:
        """Whether straight lines foresaw the latest values at the nodes about as well as polynomials did."""
        misses = [
            Terms.of_one(self.coordinates, kinked).surpluses(along_cut)[-3:] for kinked in (False, True)
        ]
        weights = np.interp(self.coordinates[-3:], self._grid, self._weight)
        polynomials, hats = (weights @ np.linalg.norm(each, axis=1) for each in misses)
        return bool(hats < 1.5 * polynomials)

    def follow_kinks(self, along_cut: Floats) -> None:
        """Use hats from now on. The values at the nodes, scaled as gains, tell where they bend."""
        if not self.kinked:
            self.kinked = True
            self.norms = [1.0, *map(self._hat_norm, range(1, len(self.values)))]
        ends, least, most = self._gap_errors(along_cut)
        misses = (0.9 * least + 0.1 * most).astype(np.float32)  # rounded, for stable ties
        gaps = zip(ends[:-1], ends[1:], misses, strict=True)
        self._misses = {(low, high): float(miss) for low, high, miss in gaps if high - low > _NARROWEST}

    def unresolved(self, along_cut: Floats) -> float:
        """The RMS error that hats leave between the nodes. Scattered points miss a narrow gap's."""
        return float(np.linalg.norm(self._gap_errors(along_cut)[1][1:-1]))

    def _gap_errors(self, along_cut: Floats) -> tuple[Floats, Floats, Floats]:
        """The ends of all gaps, and each one's error by its straighter end and by its more bent one.

        A kink inside a gap bends the line at both of its ends. One beside it, only at one.
        """
        order = np.argsort(self.coordinates)
        t = np.array(self.coordinates)[order]
        slopes = np.diff(along_cut[order], axis=0) / np.diff(t)[:, None]
        bends = np.pad(np.linalg.norm(np.diff(slopes, axis=0), axis=1), 2, mode="edge")
        ends = np.r_[self.span[0], t, self.span[1]]
        per_bend = np.diff(ends) / 4 * np.sqrt(abs(np.diff(self._probability(ends))) / 3)
        return (
            ends,
            per_bend * np.minimum(bends[:-1], bends[1:]),
            per_bend * np.maximum(bends[:-1], bends[1:]),
        )

    def _probability(self, t: Floats | list[float]) -> Floats:
        return np.interp(t, self._grid, np.cumsum(self._masses))

    def _add_leja_point(self) -> None:
        self._polynomial *= self._grid - self.coordinates[-1]
        merit = abs(self._polynomial) * self._weight
        best = np.argmax(merit > (1 - 1e-9) * merit.max())  # ties fall the same way on any machine
        self._polynomial /= self._polynomial[best]
        self.values.append(float(self._grid_values[best]))
        self.coordinates.append(float(self._grid[best]))
        self.norms.append(float(np.sqrt(self._masses @ self._polynomial**2)))

    def _bisect(self) -> None:
        low, high = gap = max(self._misses, key=self._misses.__getitem__)
        miss = self._misses.pop(gap)
        self.values.append(float(np.interp((low + high) / 2, self._grid, self._grid_values)))
        self.coordinates.append(middle := float(self._law.standardize(self.values[-1])))
        self.norms.append(self._hat_norm(len(self.values) - 1))
        if high - low > 2 * _NARROWEST:
            self._misses |= {(low, middle): miss / 4, (middle, high): miss / 4}

    def _hat_norm(self, k: int) -> float:
        node, earlier = self.coordinates[k], np.array(self.coordinates[:k])
        below, above = earlier[earlier < node], earlier[earlier > node]
        if len(below) and len(above):
            return float(np.sqrt(np.ptp(self._probability([below.max(), above.min()])) / 3))
        foot = below.max() if len(below) else above.min()
        line = (self._grid - foot) / (node - foot)
        return float(np.sqrt(self._masses @ (line if k == 1 else np.maximum(line, 0)) ** 2))


def _leja_weight(grid: Floats, masses: Floats, hard_ends: Floats) -> Floats:
    """The root of the density, lowered at hard ends so that nodes keep off them, as Gauss points do."""
    density = masses / np.gradient(grid)
    for end in hard_ends:
        density *= np.sqrt(abs(grid - end))
    typical = masses @ np.minimum(density, np.quantile(density, 0.6))
    return np.sqrt(np.minimum(density, 3 * typical))  # a pole would draw all nodes into a heap
