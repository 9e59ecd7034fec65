"""What `anova` returns."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uqplug import records
from uqplug.analysis.display import ByOutput, Table, Tabular
from uqplug.arrays import Floats
from uqplug.errors import InputError, check_count, unknown_name
from uqplug.kernel.basis import PolynomialSum
from uqplug.kernel.components import Component, Curve
from uqplug.kernel.data import numbers
from uqplug.kernel.estimates import Estimates
from uqplug.kernel.marginals import Marginal, standardized
from uqplug.kernel.modes import Modes
from uqplug.kernel.surrogate import Blend

_NOTABLE = 0.005  # the second-order index from which a pair is printed
_MOST_PAIRS = 10


@records.stored("anova_maps")
@dataclass(frozen=True, eq=False)
class Maps:
    """The indices of each value of a field, as (p, *shape). They are 0 where `variance` is."""

    variance: Floats
    first_order: Floats
    total_order: Floats | None


@records.stored("anova")
@dataclass(frozen=True, eq=False, repr=False)
class Anova(Tabular):
    """The decomposition of one output. Indices are shares of its whole variance, noise included.

    A field's indices are aggregated over its values. An interval is (low, high), at 95%. What cannot be
    said, such as total indices of dependent inputs, is None, and `notes` says why.
    """

    output: str
    method: str
    n_rows: int
    marginals: tuple[Marginal, ...]
    modes: Modes
    mean: Any
    variance: float  # summed over a field's values
    _first: Estimates
    _total: Estimates | None = None
    _second: Estimates | None = None
    unexplained: float | None = None  # the share of the variance that the fit misses in rows it has not seen
    notes: tuple[str, ...] = ()
    dependent: bool = False
    maps: Maps | None = None
    observed: Floats | None = None  # some of the rows' values, and their predictions from the other rows
    predicted: Floats | None = None
    _blend: Blend | None = None  # predicts; without one, the curves do
    _expansion: PolynomialSum | None = None  # gives the components; without one, the curves do
    _curves: dict[tuple[int, ...], Curve] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(marginal.name for marginal in self.marginals)

    @property
    def laws(self) -> tuple[str, ...]:
        """The law under which each input was analysed, in words."""
        return tuple(marginal.label for marginal in self.marginals)

    @property
    def first_order(self) -> Floats:
        """The share of the variance that knowing each input alone would remove, (p,)."""
        return self._first.values

    @property
    def total_order(self) -> Floats | None:
        """The share that each input has any part in, (p,)."""
        return self._total.values if self._total else None

    @property
    def second_order(self) -> Floats | None:
        """What each pair adds to its first orders, (p, p), symmetric with a zero diagonal."""
        return self._second.values if self._second else None

    @property
    def first_order_interval(self) -> tuple[Floats, Floats]:
        return self._first.low, self._first.high

    @property
    def total_order_interval(self) -> tuple[Floats, Floats] | None:
        return (self._total.low, self._total.high) if self._total else None

    @property
    def second_order_interval(self) -> tuple[Floats, Floats] | None:
        return (self._second.low, self._second.high) if self._second else None

    def component(self, first: int | str, second: int | str | None = None) -> Component:
        """The main effect of one input, or the interaction of two, by position or by name."""
        columns = [self._column(each) for each in (first, second) if each is not None]
        if len(set(columns)) < len(columns):
            raise InputError("An interaction needs two different inputs. For a main effect, give one.")
        if self.dependent and second is not None:
            raise InputError("The inputs are dependent, so their interactions are not defined.")
        marginals = tuple(self.marginals[i] for i in columns)

        def function(x: Floats) -> Floats:
            if self._expansion is not None:
                return self.modes.expand(self._expansion.only(columns)(standardized(marginals, x)))
            curve = self._curves.get(tuple(sorted(columns)))
            return self.modes.expand(curve(x[:, np.argsort(columns)]) if curve else self.modes.zeros(len(x)))

        return Component(self.output, marginals, function)

    def predict(self, points: Any) -> Floats:
        """The output at points (n, p). A dict or data frame of columns is matched by name."""
        x = self.check_points(points)
        if self._blend is not None:
            scores = self._blend(standardized(self.marginals, x))
        else:
            scores = sum((curve(x[:, key]) for key, curve in self._curves.items()), self.modes.zeros(len(x)))
        return self.modes.mean + self.modes.expand(scores)

    __call__ = predict

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HDF5 file, atomically, which `uqplug.load` reads."""
        records.save(self, path)

    def notable_pairs(self) -> list[tuple[int, int]]:
        """The positions of the few pairs that surely interact, strongest first."""
        if not (second := self._second):
            return []
        pairs = np.argwhere(np.triu((second.values >= _NOTABLE) & (second.low > 0))).tolist()
        return sorted(((i, j) for i, j in pairs), key=lambda pair: -second.values[pair])[:_MOST_PAIRS]

    def table(self) -> Table:
        kinds = {"first order": self._first} | ({"total": self._total} if self._total else {})
        rows = [
            [marginal.name, *(_cell(each[i]) for each in kinds.values()), marginal.label]
            for i, marginal in enumerate(self.marginals)
        ]
        if second := self._second:
            gap = [""] * (len(kinds) - 1)
            for i, j in self.notable_pairs():
                rows.append([f"{self.names[i]} with {self.names[j]}", _cell(second[i, j]), *gap, "pair"])
        title = (
            f"Sobol indices of {self.output}, with 95% intervals, from {self.n_rows} rows by {self.method}"
        )
        percent = 100 * (self.unexplained or 0)
        share = f"{percent:.{2 + (percent > 99)}g}" if percent > 0.001 else "under 0.001"
        missed = f"The fit leaves {share}% of the variance unexplained."
        return Table(title, ["input", *kinds, "law"], rows, [missed] * bool(self.unexplained) + [*self.notes])

    def _column(self, key: int | str) -> int:
        if isinstance(key, str):
            if key not in self.names:
                raise unknown_name("input", key, self.names)
            return self.names.index(key)
        check_count("The input's position", key, 0, len(self.names) - 1)
        return int(key)

    def check_points(self, points: Any) -> Floats:
        """A user's points as an (n, p) array, refused where they lie far outside the data."""
        if hasattr(points, "keys"):
            by_name = {str(name): points[name] for name in points}
            if missing := [name for name in self.names if name not in by_name]:
                raise unknown_name("column of points", missing[0], by_name)
            points = np.column_stack(np.broadcast_arrays(*(by_name[name] for name in self.names)))
        x = numbers(points, "The table of points")
        x = x.reshape(-1, 1) if x.ndim < 2 and len(self.names) == 1 else x
        if x.shape[1:] != (len(self.names),):
            raise InputError(f"The points have shape {x.shape}. Give shape (n, {len(self.names)}).")
        for marginal, column in zip(self.marginals, x.T, strict=True):
            marginal.check(column)
        return x


@records.stored("anovas")
@dataclass(frozen=True, eq=False, repr=False)
class Anovas(ByOutput[Anova]):
    """The decomposition of each of several outputs, by name."""

    _results: dict[str, Anova]

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' names."""
        return next(iter(self.values())).names

    def predict(self, points: Any) -> dict[str, Floats]:
        return {name: result.predict(points) for name, result in self.items()}

    __call__ = predict

    def save(self, path: str | os.PathLike[str]) -> None:
        records.save(self, path)


def _cell(estimate: Estimates) -> str:
    digits = 4 if estimate.high - estimate.low < 0.005 else 3
    return (
        f"{estimate.values:.{digits}f}".ljust(6)
        + f" ({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"
    )
