"""The report's pictures of an output with many values: on its mesh, or along its positions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from uqplug.analysis import Statistics
from uqplug.analysis.display import percent
from uqplug.arrays import Bools, Floats
from uqplug.report import plots
from uqplug.report.field_plots import magnitude, paint
from uqplug.report.findings import Finding
from uqplug.report.page import Picture, picture
from uqplug.report.paraview import has_mesh, on_parts, parts_of
from uqplug.report.views import View
from uqplug.spaces import FieldPart

_MAPS = 3  # of inputs, and of thresholds
_MARKED = 30  # fewer values get a dot each


def value_pictures(finding: Finding) -> Iterator[Picture]:
    output = finding.output
    if has_mesh(output):
        for i, part in enumerate(parts_of(output)):
            view = View.of(part, magnitude(on_parts(output, finding.statistics.std)[i]))
            for caption, values, cmap in _maps(finding, i, part):
                draw = partial(paint, part=part, view=view, values=values, cmap=cmap)
                yield picture(f"Part {part.name}: " * bool(part.name) + caption, draw)
    elif output.size > 1:
        yield picture("Mean and spread of each value", partial(_draw_band, finding.statistics))
        yield picture("Total Sobol index of each value", partial(_draw_indices, finding))


def _maps(finding: Finding, i: int, part: FieldPart) -> Iterator[tuple[str, Floats, str]]:
    """Captions, one value for each point or cell of a part, and colour maps."""

    def rows(values: Floats) -> Floats:
        return on_parts(finding.output, values)[i]

    statistics, several = finding.statistics, part.components > 1
    yield "Norm of the mean" if several else "Mean", magnitude(rows(statistics.mean)), "viridis"
    yield "Norm of the deviation" if several else "Deviation", magnitude(rows(statistics.std)), "magma"
    for level in () if several else statistics.levels[-1:]:
        yield f"{percent(level)} quantile", rows(statistics.quantile(level))[:, 0], "viridis"
    for threshold in statistics.thresholds[:_MAPS]:
        caption = f"Probability above {threshold:g}" + ", likeliest component" * several
        yield caption, rows(statistics.exceedance(threshold)).max(axis=1), "magma"
    variances = rows(statistics.std) ** 2
    varies = variances.any(axis=1)
    for name, totals in _leading(finding):
        index = np.sum(rows(totals) * variances, axis=1) / np.where(varies, variances.sum(axis=1), 1)
        yield f"Total Sobol index of {name}", _filled(index, varies, part), "cividis"


def _filled(index: Floats, varies: Bools, part: FieldPart) -> Floats:
    """A fixed point has no index. It takes its neighbours', or every Dirichlet boundary would look inert."""
    if part.on_cells or not varies.any():
        return index
    nodes = part.cells.shape[1]
    sums, counts = (
        np.bincount(part.cells.ravel(), np.repeat(each[part.cells].sum(axis=1), nodes), len(index))
        for each in (index, varies)
    )
    return np.where(varies, index, np.where(counts > 0, sums / np.maximum(counts, 1), index[varies].min()))


def _leading(finding: Finding) -> list[tuple[str, Floats]]:
    """The names and total maps of the inputs, or groups, that matter most."""
    indices = finding.leading
    return [(indices.names[i], indices.maps.total_order[i]) for i in indices.ranked(_MAPS)]


def _draw_indices(finding: Finding, ax: Any) -> None:
    names, maps = zip(*_leading(finding), strict=True)
    varies = finding.statistics.std.ravel() > 0
    marker = "." * (len(varies) < _MARKED)
    lines = [ax.plot(np.where(varies, np.ravel(each), np.nan), marker=marker)[0] for each in maps]
    ax.legend(lines, map(plots.literal, names), frameon=False)
    ax.set(xlabel="position in the array", ylim=(0, 1.02))
    ax.locator_params("x", integer=True)


def _draw_band(statistics: Statistics, ax: Any) -> None:
    mean, std, levels = statistics.mean.ravel(), statistics.std.ravel(), statistics.levels
    low, high, label = mean - std, mean + std, "one deviation"
    if len(levels) > 1:
        low, high = (statistics.quantile(level).ravel() for level in (levels[0], levels[-1]))
        label = f"{percent(levels[0])} to {percent(levels[-1])}"
    ax.fill_between(
        np.arange(len(mean)), low, high, color=plots.PALE, linewidth=0, label=label, rasterized=True
    )
    ax.plot(mean, color=plots.BLUE, label="mean", marker="." * (len(mean) < _MARKED))
    ax.set(xlabel="position in the array", ylabel=plots.literal(statistics.name))
    ax.locator_params("x", integer=True)
    ax.legend(frameon=False)
