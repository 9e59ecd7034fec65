"""report.html for a study."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from uqplug.analysis.display import Table
from uqplug.inputs import Inputs
from uqplug.report import plots
from uqplug.report.findings import Finding, Findings, share
from uqplug.report.page import Picture, picture, write_page
from uqplug.report.paraview import has_mesh
from uqplug.report.terminal import overview
from uqplug.report.value_pictures import value_pictures
from uqplug.surrogate import Surrogate

_PICTURED_OUTPUTS = 12  # the others get tables only
_CURVES = 6
_NOTABLE = 0.001  # a total index
_LISTED_MEMBERS = 5  # of a group of inputs with one law
_LISTED_FAILURES = 50


@dataclass(frozen=True)
class _Section:
    name: str
    kind: str
    tables: list[Table]
    pictures: list[Picture]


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
    convergence = []
    if checked and len(surrogate.history) > 1:
        varying = replace(surrogate, outputs={finding.output.name: finding.output for finding in checked})
        convergence = [picture("Convergence", partial(plots.plot_convergence, varying))]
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
        convergence=convergence,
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
    title = "RMS difference from the held-out solves, over the output's deviation"
    return Table(title, ["output", "error", "held out", "method"], rows)


def _failures(surrogate: Surrogate) -> Table:
    failures = surrogate.failures
    rows = [[surrogate.inputs.describe(each.point), each.cause] for each in failures[:_LISTED_FAILURES]]
    notes = [f"summary.json lists all {len(failures)}."] * (len(failures) > _LISTED_FAILURES)
    return Table(f"{len(failures)} of {surrogate.n_solves} solves failed", ["point", "cause"], rows, notes)


def _section(finding: Finding, pictured: bool) -> _Section:
    output, indices = finding.output, finding.indices
    kind = f"{'a field' if has_mesh(output) else 'an array'} of {output.size:,} values" * (output.size > 1)
    tables = [replace(finding.statistics.table(), notes=())]
    if not indices.constant:
        if output.size > 1:
            tables.append(replace(finding.number_statistics.table(), notes=()))
        tables.append(replace(indices, notes=()).table())
    pictures = [*_charts(finding), *value_pictures(finding)] if pictured else []
    return _Section(output.name, "no variance" if indices.constant else kind, tables, pictures)


def _charts(finding: Finding) -> Iterator[Picture]:
    number, indices = finding.number_statistics, finding.indices
    if not number.constant:
        yield picture(f"Distribution of {number.name}", partial(plots.plot_distribution, number))
    over = ", over all its values" * (finding.output.size > 1)
    yield picture(f"Sobol indices{over}", partial(plots.plot_sobol, finding.leading))
    if not number.constant:
        ranked = indices.ranked(_CURVES)
        names = [indices.names[i] for i in ranked if i == ranked[0] or indices.total_order[i] > _NOTABLE]
        n = 1024 if finding.output.size < 100 else 256 if finding.output.size < 1000 else 32
        draw = partial(plots.plot_main_effects, finding.number, names, n=n)
        yield picture(f"Main effects on {number.name}", draw)
