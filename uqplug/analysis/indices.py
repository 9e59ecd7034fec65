"""What `sobol` returns, and how parts of the variance become indices with intervals."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from uqplug.analysis.display import OfOutput, Table
from uqplug.arrays import Floats

Interval = tuple[Floats, Floats]

_LISTED = 20  # inputs in a printed table
_LISTED_PAIRS = 5
_NOTABLE = 0.005


@dataclass(frozen=True, eq=False)
class Parts:
    """Parts of an output's variance, for P inputs or groups of them."""

    variance: float
    effects: Floats  # (3, P): first-order, total and Shapley
    pairs: Floats  # (P, P); its diagonal is not used
    variance_map: Floats  # (m,)
    effect_maps: Floats  # (3, P, m)
    effect_margins: Floats  # of the indices: their sampling error, or what they owe to unchecked tails
    pair_margins: Floats


def shares(effects: Floats, variance: Any) -> Floats:
    """Indices (3, P, ...) that keep the order 0 <= first <= Shapley <= total <= 1 despite sampling error."""
    first, total, shapley = np.divide(effects, variance, out=np.zeros_like(effects), where=variance > 0)
    total = total.clip(0, 1)
    first = first.clip(0, total)
    first /= np.maximum(first.sum(axis=0), 1)
    total = np.minimum(np.maximum(total, total / np.where(total.any(axis=0), total.sum(axis=0), 1)), 1)
    shapley = shapley.clip(first, total)
    # Shapley effects sum to 1: move each within its bounds, in proportion to the room it has.
    lack = 1 - shapley.sum(axis=0)
    room = np.where(lack > 0, total - shapley, shapley - first)
    shapley += lack * np.divide(room, room.sum(axis=0), out=np.zeros_like(room), where=room.any(axis=0))
    return np.array([first, total, shapley.clip(first, total)])


def interval(index: Floats, margin: Any, error: Any) -> Interval:
    """Widen by the sampling error, then by the most that the surrogate's relative error can do.

    An index is the squared sine of an angle between the output and a subspace of functions. The model lies
    within the angle arcsin(error) of its surrogate.
    """
    turn = np.arcsin(np.minimum(error, 1))
    low, high = (np.arcsin(np.sqrt(np.clip(end, 0, 1))) for end in (index - margin, index + margin))
    low, high = np.sin(np.maximum(low - turn, 0)) ** 2, np.sin(np.minimum(high + turn, np.pi / 2)) ** 2
    return np.minimum(low, index), np.maximum(high, index)


@dataclass(frozen=True, eq=False, repr=False)
class _Effects:
    names: tuple[str, ...]
    variance: Any
    _indices: Floats  # (3, P, ...)
    _margins: Floats
    _error: Any

    @property
    def first_order(self) -> Floats:
        """The share of the variance that each input causes alone."""
        return self._indices[0]

    @property
    def total_order(self) -> Floats:
        """The share that each input has any part in."""
        return self._indices[1]

    @property
    def shapley(self) -> Floats:
        """Shares that sum to 1: each interaction is split evenly among its inputs."""
        return self._indices[2]

    @property
    def first_order_interval(self) -> Interval:
        return interval(self._indices[0], self._margins[0], self._error)

    @property
    def total_order_interval(self) -> Interval:
        return interval(self._indices[1], self._margins[1], self._error)

    @property
    def shapley_interval(self) -> Interval:
        return interval(self._indices[2], self._margins[2], self._error)


@dataclass(frozen=True, eq=False, repr=False)
class SobolMaps(_Effects):
    """The indices of each value of an array or field, as (P, *shape). They are 0 where `variance` is.

    Their intervals take each value's own surrogate error, and the aggregate's sampling error.
    """

    def __repr__(self) -> str:
        return f"Sobol maps first_order, total_order and shapley, each of shape {self.first_order.shape}"


@dataclass(frozen=True, eq=False, repr=False)
class SobolIndices(_Effects, OfOutput):
    """Shares of one output's variance, (P,). A field's are aggregated in its inner product.

    An interval is (low, high), at 95%, for the model: it holds the sampling error and the surrogate's own.
    """

    name: str
    second_order: Floats  # (P, P), symmetric with a zero diagonal: what a pair adds to its first orders
    _pair_margins: Floats
    maps: SobolMaps
    n: int | None  # rows of the sampling design; None if the indices are exact for the surrogate
    notes: tuple[str, ...] = ()
    _grouped: "SobolIndices | None" = None

    @property
    def exact(self) -> bool:
        return self.n is None

    @property
    def constant(self) -> bool:
        """Whether the output has no variance beyond round-off. All indices are then 0."""
        return self.variance == 0

    @property
    def grouped(self) -> "SobolIndices":
        """The indices with each group of inputs, such as a random field's modes, as one input."""
        return self._grouped or self

    @property
    def second_order_interval(self) -> Interval:
        low, high = interval(self.second_order, self._pair_margins, self._error)
        return low, high * (1 - np.eye(len(high)))

    def ranked(self, most: int) -> list[int]:
        """The positions of the inputs that matter most, by falling total index."""
        return np.argsort(-self.total_order, kind="stable")[:most].tolist()

    def notable_groups(self) -> list[int]:
        """The positions in `grouped` that are groups, unless one group holds all the inputs."""
        names = self.grouped.names
        return [i for i, name in enumerate(names) if name not in self.names and len(names) > 1]

    def table(self) -> Table:
        how = "exact for the surrogate" if self.exact else "sampled"
        title = f"Sobol indices of {self.name}, {how}, with 95% intervals"
        if self.constant:
            return Table(f"Sobol indices of {self.name}", (), (), self.notes)
        groups = self.notable_groups()
        listed = self.ranked(_LISTED)
        rows = [self.grouped._row(i, " (all)") for i in groups] + [self._row(i) for i in sorted(listed)]
        if len(self.names) > _LISTED:
            rows.append([f"{len(self.names) - _LISTED} smaller", "", "", ""])
        pairs = sorted(combinations(sorted(listed), 2), key=lambda pair: -self.second_order[pair])
        notable = [
            f"{self.names[i]} with {self.names[j]} {self.second_order[i, j]:.3f}"
            for i, j in pairs[:_LISTED_PAIRS]
            if self.second_order[i, j] >= _NOTABLE
        ]
        notes = [f"Second order: {', '.join(notable)}."] * bool(notable) + list(self.notes)
        return Table(title, ["input", "first order", "total", "Shapley"], rows, notes)

    def _row(self, i: int, suffix: str = "") -> list[str]:
        low, high = interval(self._indices[:, i], self._margins[:, i], self._error)
        cells = map("{:.3f} ({:.3f} to {:.3f})".format, self._indices[:, i], low, high)
        return [self.names[i] + suffix, *cells]
