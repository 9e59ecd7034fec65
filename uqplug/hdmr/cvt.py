"""Centroidal Voronoi tessellations of a sample, by Lloyd's method."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans, vq

from uqplug.arrays import Floats, Ints
from uqplug.records import stored

_RESTARTS = 3


@stored("tessellation")
@dataclass(frozen=True, eq=False)
class Tessellation:
    """The Voronoi cells of L anchors, with distances taken after each input is divided by its scale."""

    anchors: Floats  # (L, p)
    scales: Floats  # (p,)

    def nearest(self, points: Floats) -> Ints:
        """The cell of each point."""
        return self._assign(points)[0]

    def energies(self, points: Floats) -> Floats:
        """Each cell's sum of squared scaled distances from its points to its anchor: equation (33)."""
        cells, distances = self._assign(points)
        return np.bincount(cells, distances**2, len(self.anchors)).astype(float)

    def _assign(self, points: Floats) -> tuple[Ints, Floats]:
        origin = self.anchors[0]  # an offset far above the scale would cost digits
        return vq((points - origin) / self.scales, (self.anchors - origin) / self.scales, check_finite=False)


def tessellate(sample: Floats, count: int, scales: Floats, rng: np.random.Generator) -> Tessellation:
    """`count` anchors that are the centroids of their own cells of `sample`, (n, p)."""
    origin = sample.mean(axis=0)
    if count == 1:
        return Tessellation(origin[None], scales)
    scaled = (sample - origin) / scales
    centroids, _ = kmeans(scaled, count, iter=_RESTARTS, thresh=0, rng=rng)
    return Tessellation(origin + scales * centroids[np.lexsort(centroids.T[::-1])], scales)
