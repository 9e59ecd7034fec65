"""The short table that ends a run."""

from uqplug.analysis import SobolIndices
from uqplug.analysis.display import Table, percent, printable
from uqplug.report.findings import Finding, Findings, share

_LEADING_INPUTS = 3


def overview(findings: Findings) -> Table:
    """One row for each output. An array's is that of its largest absolute value."""
    levels = next(iter(findings.outputs.values())).statistics.outer_levels
    rows = []
    for finding in findings.outputs.values():
        statistics = finding.number_statistics
        cells = statistics.cells(levels)
        rows.append([statistics.name, *(row[-1] for row in cells), share(finding.error)])
    header = ["", "mean", "deviation", *(f"{percent(level)} quantile" for level in levels), "error"]
    return Table("Statistics, with 95% intervals that include the surrogate's error", header, rows)


def text(findings: Findings, files: list[str]) -> str:
    verdict, outputs = findings.verdict, findings.outputs
    chances = [row for finding in outputs.values() for row in _chances(finding)]
    leading = [[name, _leading(each.leading)] for name, each in outputs.items() if not each.indices.constant]
    tables = [
        overview(findings),
        Table("Probabilities", ["", ""], chances),
        Table("Inputs that matter most, by total Sobol index", ["", ""], leading),
    ]
    lines = [*findings.notes, f"{verdict.headline} {verdict.reasons[0]}", *verdict.reasons[1:]]
    lines += [
        f"From {findings.surrogate.n_solves} solves and {_samples(findings)}.",
        f"Wrote {', '.join(files)}.",
    ]
    return "\n\n".join([*(str(table) for table in tables if table.rows), "\n".join(map(printable, lines))])


def _chances(finding: Finding) -> list[list[str]]:
    statistics = finding.statistics
    where = " at the likeliest point" * (finding.output.size > 1)
    rows = []
    for threshold in statistics.thresholds:
        rows.append([f"{statistics.name} > {threshold:g}{where}", repr(statistics.probability(threshold))])
        if where:
            peak = finding.number_statistics
            rows.append([f"{peak.name} > {threshold:g}", repr(peak.probability(threshold))])
    return rows


def _leading(indices: SobolIndices) -> str:
    return ", ".join(
        f"{indices.names[i]} {indices.total_order[i]:.3f}" for i in indices.ranked(_LEADING_INPUTS)
    )


def _samples(findings: Findings) -> str:
    results = [
        each
        for finding in findings.outputs.values()
        for each in (finding.statistics, finding.number_statistics)
    ]
    most = max(each.n for each in results)
    fewer = [f"{each.n:,} for {each.name}" for each in results if each.n < most]
    return f"{most:,} samples" + (f" ({'; '.join(fewer)})" if fewer else "")
