"""Quadrature rules as plain points and weights, and how to shrink one."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError

# Structured meshes put points right on the borders of boxes, where round-off must not choose the box.
_NUDGE = 1e-6 * np.pi


class Rule(NamedTuple):
    points: Floats  # (n, d)
    weights: Floats  # (n,)

    @classmethod
    def of(cls, points: ArrayLike, weights: ArrayLike) -> "Rule":
        x, w = as_points(points), np.asarray(weights, dtype=float)
        if w.shape != (len(x),) or not (np.isfinite(w).all() and (w >= 0).all() and w.any()):
            raise InputError(
                f"Give each of the {len(x)} points a weight that is not negative: the length, area or "
                "volume that it stands for."
            )
        return cls(x, w) if w.all() else cls(x[w > 0], w[w > 0])

    def condensed(self, size: int, lengths: Floats) -> "Rule":
        """A rule of about `size` points for the same domain, whatever the order of these points.

        A grid of boxes, with sides in the ratio of `lengths`, covers the domain. The points in a box give
        way to 2^d that have the same mass, mean and covariance: in a full box, the Gauss rule.
        """
        if len(self.weights) <= size:
            return self
        extent = np.ptp(self.points, axis=0)
        spanned = extent > 1e-9 * extent.max()
        corners = np.array(list(product(*([-1.0, 1.0] if span else [0.0] for span in spanned))))
        unit = (self.points[:, spanned] - self.points[:, spanned].min(axis=0)) / extent[spanned]
        box = _boxes(unit, (extent / lengths)[spanned], size // len(corners))
        mass, mean, covariance = self._moments(box)
        spreads, axes = np.linalg.eigh(covariance)
        spreads[spreads < 1e-9 * spreads[:, -1:]] = 0  # a root would magnify the round-off of a flat box
        roots = axes * np.sqrt(np.abs(spreads))[:, None, :] @ axes.mT
        points = mean[:, None, :] + corners @ roots
        return Rule(points.reshape(-1, len(extent)), np.repeat(mass / len(corners), len(corners)))

    def _moments(self, box: Ints) -> tuple[Floats, Floats, Floats]:
        mass = np.bincount(box, self.weights)

        def average(values: Floats) -> Floats:
            return np.bincount(box, self.weights * values) / mass

        mean = np.column_stack([average(x) for x in self.points.T])
        offsets = (self.points - mean[box]).T
        return mass.astype(float), mean, np.array([[average(a * b) for a in offsets] for b in offsets]).T


def as_points(points: ArrayLike) -> Floats:
    """Positions as rows, (n, d). A flat array is n positions on a line."""
    x = np.asarray(points, dtype=float)
    if x.ndim not in (1, 2) or not np.isfinite(x).all():
        raise InputError(f"Positions must be finite, one in each row. These have shape {x.shape}.")
    return x[:, None] if x.ndim == 1 else x


def grid_shape(sides: Floats, boxes: float) -> Ints:
    """How many nearly square boxes to lay along each of `sides`, for about `boxes` in all."""
    divided = np.ones(len(sides), dtype=bool)
    for _ in sides:  # a side shorter than a box gets one, and leaves more to the others
        width = (sides[divided].prod() / boxes) ** (1 / divided.sum())
        divided = sides >= min(width, sides.max())
    return np.maximum(np.floor(sides / width + 0.5 + _NUDGE), 1).astype(np.int64)


def _boxes(unit: Floats, sides: Floats, wanted: int) -> Ints:
    """The box of each point of the unit cube, in a grid with about `wanted` boxes that hold any."""
    laid = float(wanted)
    for _ in range(12):  # a domain may fill little of its bounding box
        shape = grid_shape(sides, laid)
        index = np.minimum((unit * shape + _NUDGE).astype(np.int64), shape - 1)
        occupied, box = np.unique(np.ravel_multi_index(tuple(index.T), shape), return_inverse=True)
        if len(occupied) > 0.8 * wanted:
            break
        laid *= min(wanted / len(occupied), 10)
    return box
