"""Radial kernels with a learned linear metric, and the functions built from them."""

from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats, blocks
from uqplug.records import stored

PROFILES = ("matern32", "matern52", "gaussian")  # from rough to smooth
_CACHE_ENTRIES = 40_000
_JUMP = 2.0  # the change across a gap, over that across the same width on either side


@stored("radial")
@dataclass(frozen=True, eq=False)
class Radial:
    """The kernel weight * profile(r), where r^2 = |scales * d|^2 + |ridges @ d|^2 for a step d.

    The scales are one inverse length for each input. Each ridge is an oblique direction along which the
    function varies quickly.
    """

    profile: str
    weight: float
    scales: Floats  # (p,)
    ridges: Floats  # (k, p)

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """The kernel between two sets of points, (len(a), len(b))."""
        return self.values(self.lift(a) @ self.lift(b, second=True).T)

    def lift(self, z: Floats, second: bool = False) -> Floats:
        """Coordinates in which r^2 is the dot product of a first point and a second one."""
        w = np.column_stack([z * self.scales, z @ self.ridges.T])
        norms, ones = np.einsum("ij,ij->i", w, w), np.ones(len(z))
        return np.column_stack([-2 * w, ones, norms] if second else [w, norms, ones])

    def values(self, r2: Floats) -> Floats:
        """The kernel at these squared distances, which are overwritten."""
        if self.profile == "gaussian":
            return np.exp(np.subtract(np.log(self.weight), r2, out=r2), out=r2)
        r = np.sqrt(np.abs(r2, out=r2))
        if self.profile == "matern32":
            r2 = r + 1
        else:
            r2 *= 1 / 3
            r2 += r
            r2 += 1
        r2 *= np.exp(np.subtract(np.log(self.weight), r, out=r), out=r)
        return r2

    def slopes(self, z: Floats) -> Floats:
        """The derivative of the kernel matrix of the points `z` with respect to r^2."""
        r2 = self.lift(z) @ self.lift(z, second=True).T
        if self.profile == "gaussian":
            return np.negative(self.values(r2), out=r2)
        r = np.sqrt(np.abs(r2, out=r2), out=r2)
        decay = np.exp(-r)
        if self.profile == "matern32":
            decay *= -self.weight / 2
        else:
            r += 1
            decay *= r
            decay *= -self.weight / 6
        return decay


@stored("radial_sum")
@dataclass(frozen=True, eq=False)
class RadialSum:
    """A constant plus weighted kernels at centres, as a function of standardised points."""

    terms: tuple[Radial, ...]
    centres: Floats  # (m, p)
    weights: Floats  # (m, r)
    constant: Floats  # (r,)

    def __call__(self, z: Floats) -> Floats:
        result = np.tile(self.constant, (len(z), 1))
        for term in self.terms:
            points, centres = term.lift(z), term.lift(self.centres, second=True).T.copy()
            for rows in blocks(len(z), max(_CACHE_ENTRIES // len(self.centres), 32)):
                result[rows] += term.values(points[rows] @ centres) @ self.weights
        return result

    def jump_squares(self, probes: Floats) -> Floats:
        """The squared error to expect at probes in a gap between the centres, if the function jumps there.

        A ridge can be turned until a jump falls into a wide gap. Every centre then lies on a plateau and is
        predicted well, though the jump may be anywhere in the gap.
        """
        term = self.terms[0]
        steepest = np.linalg.svd(np.vstack([np.diag(term.scales), term.ridges]))[2][0]
        ends = np.sort(self.centres @ steepest)
        stations = ends[:-1] + np.outer([-1, 0, 1, 2], np.diff(ends))
        values = self(np.outer(stations, steepest)).reshape(*stations.shape, len(self.constant))
        before, within, after = np.linalg.norm(np.diff(values, axis=0), axis=2)
        squares = np.where(within > _JUMP * np.maximum(before, after), within**2 / 6, 0)
        return np.r_[0, squares, 0][np.searchsorted(ends, probes @ steepest)]


def covariance(terms: tuple[Radial, ...], a: Floats, b: Floats) -> Floats:
    """The sum of the kernels, plus one for the unknown constant."""
    total = np.ones((len(a), len(b)))
    for term in terms:
        first, second = term.lift(a), term.lift(b, second=True).T.copy()
        for rows in blocks(len(a), max(_CACHE_ENTRIES // len(b), 32)):
            total[rows] += term.values(first[rows] @ second)
    return total
