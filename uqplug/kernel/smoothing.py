"""The kernel estimator of a conditional mean, after Luo, Lu and Xu (2014)."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import beta

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError, check_count


@dataclass(frozen=True)
class KernelSmoother:
    """The paper's method: smooth the output against one input, or one pair, at a time.

    The kernel is C (1 - u^2)^power. For `order` 4, 6 or 8 it is multiplied by the polynomial that cancels
    its moments below that order. `bandwidth` is a share of the rows on either side of a point; by default
    leave-one-out error chooses it for each component.
    """

    power: int = 2
    order: int = 2
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        check_count("power", self.power, 1, 20)
        if self.order not in (2, 4, 6, 8):
            raise InputError(f"order is {self.order!r}. Give 2, 4, 6 or 8.")
        if self.bandwidth is not None and not (
            isinstance(self.bandwidth, Real) and 0 < self.bandwidth < np.inf
        ):
            raise InputError(
                f"bandwidth is {self.bandwidth!r}. Give a positive share of the rows, such as 0.1."
            )

    def kernel(self, u: Floats) -> Floats:
        """The kernel of this order, which `weights` applies away from the ends."""
        powers = np.add.outer(*2 * [np.arange(self.order)])
        moments = np.where(powers % 2, 0, beta((powers + 1) / 2, self.power + 1))
        factor = Polynomial(np.linalg.solve(moments, np.eye(self.order)[0]))
        return factor(u) * self._window(u)

    def weights(self, places: Floats, counts: Floats, bandwidth: float) -> Floats:
        """The weight of one row at each place (columns) in the mean at each place (rows).

        This is the paper's estimator (8), with the kernel's moments cancelled over the rows that are in
        fact under it. That changes nothing in the interior, and removes the bias at the ends.
        """
        u = (places - places[:, None]) / bandwidth
        window = self._window(u)
        sums, weighted = [], window * counts
        for _ in range(2 * self.order - 1):
            sums.append(weighted.sum(axis=1))
            weighted *= u
        moments = np.transpose(sums)[:, np.add.outer(*2 * [np.arange(self.order)])]
        higher = np.arange(1, self.order)
        moments[:, higher, higher] += 1e-12 * moments[:, :1, 0]  # for windows with too few places
        factors = np.linalg.solve(moments, np.eye(self.order)[0])
        return np.polynomial.polynomial.polyval(u, factors.T[..., None], tensor=False) * window

    def _window(self, u: Floats) -> Floats:
        return np.maximum(1 - np.square(u), 0) ** self.power


@dataclass(frozen=True, eq=False)
class Bins:
    """The rows of one column in groups of equal size, by rank. Tied rows stay together."""

    index: Ints  # (n,), of each row's group
    counts: Floats
    places: Floats  # mean ranks, from 0 to 1
    values: Floats  # mean values of the input

    @classmethod
    def of(cls, column: Floats, most: int) -> "Bins":
        ranks = mid_ranks(column)
        index = np.unique((ranks * most).astype(int), return_inverse=True)[1]
        counts = np.bincount(index).astype(float)
        return cls(index, counts, np.bincount(index, ranks) / counts, np.bincount(index, column) / counts)


def mid_ranks(column: Floats) -> Floats:
    _, index, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(column))[index]


def group_sums(index: Ints, y: Floats, groups: int) -> Floats:
    return np.column_stack([np.bincount(index, column, groups) for column in y.T])
