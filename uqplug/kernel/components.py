"""The functions of one or two inputs into which an output is decomposed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.kernel.data import numbers
from uqplug.kernel.marginals import Marginal
from uqplug.records import stored

_MOST_CURVES = 40  # of a field's values, in one plot


@stored("anova_curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """Values on a grid of one or two inputs, joined by straight lines."""

    axes: tuple[Floats, ...]
    values: Floats  # (*grid, r)

    def __call__(self, x: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        places = [
            np.interp(column, axis, np.arange(len(axis))) for column, axis in zip(x.T, self.axes, strict=True)
        ]
        layers = np.moveaxis(self.values, -1, 0)
        return np.column_stack([map_coordinates(layer, places, order=1, mode="nearest") for layer in layers])


@dataclass(frozen=True, eq=False, repr=False)
class Component:
    """A main effect or an interaction, in the units of the inputs and the output. Its mean is zero."""

    output: str
    marginals: tuple[Marginal, ...]
    function: Callable[[Floats], Floats]  # from (k, inputs) to (k, *the output's shape)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(marginal.name for marginal in self.marginals)

    def __call__(self, *values: ArrayLike) -> Floats:
        """The component at one array of values for each of its inputs. The arrays are broadcast."""
        columns = [numbers(each, "The argument") for each in values]
        if len(columns) == 1 and len(self.names) == 2 and columns[0].shape[-1:] == (2,):
            columns = list(np.moveaxis(columns[0], -1, 0))
        if len(columns) != len(self.names):
            raise InputError(f"This component takes one array of values for each of {', '.join(self.names)}.")
        columns = list(np.broadcast_arrays(*columns))
        for marginal, column in zip(self.marginals, columns, strict=True):
            marginal.check(column)
        result = self.function(np.column_stack([column.ravel() for column in columns]))
        return result.reshape(columns[0].shape + result.shape[1:])

    def grid(self) -> tuple[tuple[Floats, ...], Floats]:
        """An axis for each input, over the range of the data, and the component on their grid."""
        axes = tuple(marginal.axis(200 if len(self.names) == 1 else 40) for marginal in self.marginals)
        return axes, self(*np.meshgrid(*axes, indexing="ij"))

    def plot(self, ax: Any = None) -> Any:
        """Draw a curve or a map with matplotlib. A field gives a bundle of curves, or the map of its RMS."""
        from uqplug.report.plots import axes, literal

        ax, (grid, values) = axes(ax), self.grid()
        values = values.reshape(*map(len, grid), -1)
        label, count = f"effect on {literal(self.output)}", values.shape[-1]
        if len(grid) == 1:
            style = "o-" if self.marginals[0].discrete else "-"
            ax.plot(
                grid[0], values[:, :: -(-count // _MOST_CURVES)], style, linewidth=1.5 if count == 1 else 0.7
            )
            ax.set(xlabel=literal(self.names[0]), ylabel=label)
            return ax
        shown = values[..., 0] if count == 1 else np.sqrt(np.mean(values**2, axis=-1))
        limit = np.abs(shown).max() or 1.0
        colours = {"cmap": "RdBu_r", "vmin": -limit} if count == 1 else {"cmap": "Reds", "vmin": 0}
        mesh = ax.pcolormesh(*grid, shown.T, vmax=limit, rasterized=True, **colours)
        ax.figure.colorbar(mesh, ax=ax, label=label if count == 1 else f"RMS {label}")
        ax.set(xlabel=literal(self.names[0]), ylabel=literal(self.names[1]))
        return ax

    def __repr__(self) -> str:
        return f"Component of {self.output} in {' and '.join(self.names)}"
