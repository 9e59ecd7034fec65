"""A model's uncertain inputs: their names, laws and groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.laws import Law
from uqplug.records import stored

MAX_INPUTS = 2000


@stored("inputs")
@dataclass(frozen=True, eq=False)
class Inputs:
    """p independent inputs. Points are rows, with one column for each input, in this order."""

    names: tuple[str, ...]
    laws: tuple[Law, ...]
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)  # columns that are one thing to the user

    @classmethod
    def of(cls, given: Any) -> "Inputs":
        """Inputs from a list of scipy.stats laws, or a dict of them by name.

        In a dict, a list of laws is a group, such as a random field's modes. Its inputs are named
        `name[0]`, `name[1]` and so on.
        """
        if isinstance(given, Inputs):
            return given
        if isinstance(given, Sequence) and not isinstance(given, str):
            named = [(f"x{i}", law) for i, law in enumerate(given)]
            groups: dict[str, tuple[int, ...]] = {}
        elif isinstance(given, Mapping):
            named, groups = _flatten_groups(given)
        else:
            raise InputError(
                f"The inputs must be a list of scipy.stats laws, or a dict of them by name, not a "
                f"{type(given).__name__}. For a single input, write [law]."
            )
        if not 0 < len(named) <= MAX_INPUTS:
            raise InputError(f"There are {len(named)} inputs. Give from 1 to {MAX_INPUTS}.")
        names = tuple(name for name, _ in named)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"Two inputs are named {twice!r}. Rename one.")
        tabulated: dict[int, Law] = {}
        for name, law in named:
            if id(law) not in tabulated:
                tabulated[id(law)] = Law.of(law, name)
        return cls(names, tuple(tabulated[id(law)] for _, law in named), groups)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def mean(self) -> Floats:
        return np.array([law.mean for law in self.laws])

    @property
    def std(self) -> Floats:
        return np.array([law.std for law in self.laws])

    def sample(self, n: int, rng: Any = None) -> Floats:
        """n independent random points, (n, p)."""
        return self.from_normal(np.random.default_rng(rng).standard_normal((n, len(self))))

    def from_normal(self, z: Floats) -> Floats:
        """The points whose normal scores are `z`, (n, p)."""
        return self._by_column(Law.from_normal, z)

    def to_normal(self, x: Floats) -> Floats:
        return self._by_column(Law.to_normal, x)

    def ppf(self, u: Floats) -> Floats:
        """The points whose cumulative probabilities are `u`, (n, p)."""
        return self._by_column(Law.ppf, u)

    def cdf(self, x: Floats) -> Floats:
        return self._by_column(Law.cdf, x)

    def standardize(self, x: Floats) -> Floats:
        """The points in the coordinates of `Law.standardize`."""
        warped, centres, scales = self._coordinates
        if len(warped) == len(self):
            return self._by_column(Law.standardize, x)
        x = np.asarray(x, dtype=float)
        t = x - centres
        t /= scales
        for i in warped:
            t[..., i] = self.laws[i].standardize(x[..., i])
        return t

    def describe(self, point: ArrayLike) -> str:
        """A point for a message: `E=2.1e+11, nu=0.3`."""
        pairs = [f"{name}={value:.6g}" for name, value in zip(self.names, np.ravel(point), strict=True)]
        return ", ".join(pairs)

    def check_points(self, points: Any) -> Floats:
        """A user's points as an (n, p) array inside the support. Named columns are matched by name."""
        named = hasattr(points, "keys")
        if named and (missing := [name for name in self.names if name not in points]):
            raise InputError(
                f"The points lack the column {missing[0]!r}. Name their columns "
                f"{', '.join(self.names)}, or pass a plain array with the columns in that order."
            )
        try:
            if named:
                points = np.column_stack(np.broadcast_arrays(*(points[name] for name in self.names)))
            if np.iscomplexobj(points := np.asarray(points)):
                raise TypeError("they are complex, and inputs are real.")
            x = np.asarray(points, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The points must be a table of numbers: {error}") from None
        if x.ndim != 2 or x.shape[1] != len(self):
            raise InputError(
                f"The points have shape {x.shape}. Give shape (n, {len(self)}): one row for each point, "
                "one column for each input."
            )
        self._check_support(x)
        return x

    def _check_support(self, x: Floats) -> None:
        lower, upper = self._bounds
        if not len(x) or (x.min() >= lower.max() and x.max() <= upper.min()):
            return
        inside = (x >= lower) & (x <= upper)
        if not inside.all():
            row, column = np.argwhere(~inside)[0]
            law = self.laws[column]
            if np.isnan(x[row, column]):
                raise InputError(f"Point {row + 1} has no number for {self.names[column]}. Give it one.")
            raise InputError(
                f"Point {row + 1} has {self.names[column]} = {x[row, column]:.10g}, outside the support of "
                f"its law, {law.lower:.10g} to {law.upper:.10g}. Check the order of the columns, or fit "
                "again with a wider law."
            )

    @cached_property
    def _alike(self) -> bool:
        first = self.laws[0]
        return all(law is first or np.array_equal(law.quantiles, first.quantiles) for law in self.laws)

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        largest = np.finfo(float).max
        ends = np.clip([(law.lower, law.upper) for law in self.laws], -largest, largest)
        slack = 1e-9 * self.std  # loc + scale need not round to the end that the user had in mind
        return ends[:, 0] - slack, ends[:, 1] + slack

    @cached_property
    def _coordinates(self) -> tuple[list[int], Floats, Floats]:
        """The inputs whose standard coordinate is warped, and each input's centre and scale."""
        warps, centres, scales = zip(*(law.coordinate for law in self.laws), strict=True)
        return [i for i, warp in enumerate(warps) if warp is not None], np.array(centres), np.array(scales)

    def _by_column(self, transform: Callable[[Law, Floats], Floats], points: Floats) -> Floats:
        points = np.asarray(points, dtype=float)
        if self._alike:
            return transform(self.laws[0], points)
        return np.stack([transform(law, points[..., i]) for i, law in enumerate(self.laws)], axis=-1)


def _flatten_groups(given: Mapping[Any, Any]) -> tuple[list[tuple[str, Any]], dict[str, tuple[int, ...]]]:
    named: list[tuple[str, Any]] = []
    groups = {}
    for name, law in given.items():
        if isinstance(law, list | tuple) and not all(map(np.isscalar, law)):
            groups[str(name)] = tuple(range(len(named), len(named) + len(law)))
            named += [(f"{name}[{i}]", member) for i, member in enumerate(law)]
        else:
            named.append((str(name), law))
    return named, groups
