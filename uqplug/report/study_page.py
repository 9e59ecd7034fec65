"""report.html for a study."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uqplug.analysis import Statistics
from uqplug.analysis.display import Table, percent
from uqplug.analysis.sampling import block_rows
from uqplug.inputs import Inputs
from uqplug.report import plots
from uqplug.report.field_plots import magnitude, paint
from uqplug.report.findings import Finding, Findings, share
from uqplug.report.page import Picture, picture, write_page
from uqplug.report.paraview import has_mesh, on_parts, parts_of
from uqplug.report.terminal import overview
from uqplug.report.views import View
from uqplug.surrogate import Surrogate

_PICTURED_OUTPUTS = 12  # the others get tables only
_CURVES = 6
_MAPS = 3
_LISTED_MEMBERS = 5  # of a group of inputs with one law
_LISTED_FAILURES = 50


@dataclass(frozen=True)
class _Section:
    name: str
    kind: str
    remarks: list[str]
    tables: list[Table]
    pictures: list[Picture]
    fields: list[Picture]


def write_report(findings: Findings, path: Path) -> None:
    surrogate, outputs = findings.surrogate, list(findings.outputs.values())
    pictured = [finding for finding in outputs if not finding.statistics.constant][:_PICTURED_OUTPUTS]
    checked = [finding for finding in pictured if finding.output.held_out is not None]
    accuracy = [
        picture(
            f"{finding.output.name}: predicted against solved",
            partial(plots.plot_validation, finding.surrogate),
        )
        for finding in checked
    ]
    if checked and len(surrogate.history) > 1:
        varying = replace(surrogate, outputs={finding.output.name: finding.output for finding in checked})
        accuracy.insert(0, picture("Convergence", partial(plots.plot_convergence, varying)))
    write_page(
        "study.html",
        path,
        title=path.resolve().parent.name,
        surrogate=surrogate,
        verdict=findings.verdict,
        notes=findings.notes,
        overview=overview(findings),
        inputs=_inputs(surrogate.inputs),
        methods=_methods(findings),
        accuracy=accuracy,
        sections=[_section(finding, finding in pictured) for finding in outputs],
        failures=_failures(surrogate),
    )


def _inputs(inputs: Inputs) -> Table:
    labels: dict[int, str] = dict(enumerate(inputs.names))
    for name, columns in inputs.groups.items():
        if len(columns) >= _LISTED_MEMBERS and len({inputs.laws[i].label for i in columns}) == 1:
            labels = {i: label for i, label in labels.items() if i not in columns[1:]}
            labels[columns[0]] = f"{name}[0] to {name}[{len(columns) - 1}]"
    rows = []
    for i, label in labels.items():
        law = inputs.laws[i]
        numbers = [law.mean, law.std, *law.ppf([0.05, 0.95])]
        rows.append([label, law.label, *(f"{number:.5g}" for number in numbers)])
    return Table(
        "All are independent", ["input", "law", "mean", "deviation", "5% quantile", "95% quantile"], rows
    )


def _methods(findings: Findings) -> Table:
    rows = [
        [
            name,
            share(each.error),
            str(len(held.points)) if (held := each.output.held_out) else "none",
            each.output.method,
        ]
        for name, each in findings.outputs.items()
    ]
    title = "The error is the RMS difference from held-out solves, over the output's deviation"
    return Table(title, ["output", "error", "held-out solves", "method"], rows)


def _failures(surrogate: Surrogate) -> Table:
    failures = surrogate.failures
    rows = [[surrogate.inputs.describe(each.point), each.cause] for each in failures[:_LISTED_FAILURES]]
    notes = [f"summary.json lists all {len(failures)}."] * (len(failures) > _LISTED_FAILURES)
    return Table(f"{len(failures)} of {surrogate.n_solves} solves failed", ["point", "cause"], rows, notes)


def _section(finding: Finding, pictured: bool) -> _Section:
    output, indices = finding.output, finding.indices
    kind = (
        ""
        if output.size == 1
        else f"{'a field' if has_mesh(output) else 'an array'} of {output.size:,} values"
    )
    tables = [replace(finding.statistics.table(), notes=())]
    if not indices.constant:
        if output.size > 1:
            tables.append(replace(finding.number_statistics.table(), notes=()))
        tables.append(replace(indices, notes=()).table())
    remarks = ["It has no variance, so no input matters."] * indices.constant
    if not pictured:
        return _Section(output.name, kind, remarks, tables, [], [])
    fields = _fields(finding) if has_mesh(output) else _series(finding) if output.size > 1 else ()
    return _Section(output.name, kind, remarks, tables, list(_charts(finding)), list(fields))


def _charts(finding: Finding) -> Iterator[Picture]:
    number, indices = finding.number_statistics, finding.indices
    if not number.constant:
        yield picture(f"Distribution of {number.name}", partial(plots.plot_distribution, number))
    over = ", over all its values" * (finding.output.size > 1)
    yield picture(f"Sobol indices{over}", partial(plots.plot_sobol, indices))
    if 1 < len(indices.grouped.names) < len(indices.names):
        yield picture(
            "Sobol indices, with each group as one input", partial(plots.plot_sobol, indices.grouped)
        )
    if not number.constant:
        names = [indices.names[i] for i in indices.ranked(_CURVES)]
        n = int(np.clip(2 ** int(np.log2(block_rows(finding.output.size) / 2)), 32, 1024))
        yield picture(
            f"Main effects on {number.name}", partial(plots.plot_main_effects, finding.number, names, n=n)
        )


def _leading(finding: Finding) -> list[tuple[str, Any]]:
    """The names and total maps of the inputs, or groups, that matter most."""
    indices = finding.indices.grouped if len(finding.indices.grouped.names) > 1 else finding.indices
    return [(indices.names[i], indices.maps.total_order[i]) for i in indices.ranked(_MAPS)]


def _fields(finding: Finding) -> Iterator[Picture]:
    output, statistics = finding.output, finding.statistics
    for i, part in enumerate(parts_of(output)):
        mean, std = (on_parts(output, values)[i] for values in (statistics.mean, statistics.std))
        several = part.components > 1
        drawn = [
            ("Mean" + ", norm" * several, magnitude(mean), "viridis"),
            ("Deviation" + ", norm" * several, magnitude(std), "magma"),
        ]
        if statistics.levels and not several:
            level = statistics.levels[-1]
            drawn.append(
                (
                    f"{percent(level)} quantile",
                    on_parts(output, statistics.quantile(level))[i][:, 0],
                    "viridis",
                )
            )
        for threshold in statistics.thresholds[:_MAPS]:
            chances = on_parts(output, statistics.exceedance(threshold))[i].max(axis=1)
            drawn.append(
                (f"Probability above {threshold:g}" + ", likeliest component" * several, chances, "magma")
            )
        variance = np.sum(std**2, axis=1)
        for name, totals in _leading(finding):
            weighted = np.sum(on_parts(output, totals)[i] * std**2, axis=1)
            drawn.append(
                (f"Total Sobol index of {name}", weighted / np.where(variance > 0, variance, 1), "cividis")
            )
        view, label = View.of(part, magnitude(std)), f"Part {part.name}: " * bool(part.name)
        for caption, values, cmap in drawn:
            yield picture(label + caption, partial(paint, part=part, view=view, values=values, cmap=cmap))


def _series(finding: Finding) -> Iterator[Picture]:
    def draw_maps(ax: Any) -> None:
        names, maps = zip(*_leading(finding), strict=True)
        varies = finding.statistics.std.ravel() > 0
        lines = [
            ax.plot(np.where(varies, np.ravel(each), np.nan), marker="." * (len(varies) < 30))[0]
            for each in maps
        ]
        ax.legend(lines, map(plots.literal, names), frameon=False)
        ax.set(xlabel="position in the array", ylim=(0, 1.02))
        ax.locator_params("x", integer=True)

    yield picture("Mean and spread of each value", partial(_draw_band, finding.statistics))
    yield picture("Total Sobol index of each value", draw_maps)


def _draw_band(statistics: Statistics, ax: Any) -> None:
    mean, std, levels = statistics.mean.ravel(), statistics.std.ravel(), statistics.levels
    low, high, label = mean - std, mean + std, "one deviation"
    if len(levels) > 1:
        low, high = (statistics.quantile(level).ravel() for level in (levels[0], levels[-1]))
        label = f"{percent(levels[0])} to {percent(levels[-1])}"
    ax.fill_between(
        np.arange(len(mean)),
        low,
        high,
        color=plots.PALE,
        linewidth=0,
        label=label,
        rasterized=len(mean) > 2000,
    )
    ax.plot(mean, color=plots.BLUE, label="mean", marker="." * (len(mean) < 30))
    ax.set(xlabel="position in the array", ylabel=plots.literal(statistics.name))
    ax.locator_params("x", integer=True)
    ax.legend(frameon=False)
