"""summary.json: a study's results for programs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import uqplug
from uqplug.analysis import SobolIndices, Statistics
from uqplug.records import replacing
from uqplug.report.findings import Finding, Findings

VERSION = 1
_PAIRED_INPUTS = 50  # second-order indices are listed for the inputs that matter most


def write_summary(findings: Findings, files: Mapping[str, list[str]], path: Path) -> None:
    """`files` names the ParaView files of each output that has any."""
    surrogate, verdict, inputs = findings.surrogate, findings.verdict, findings.surrogate.inputs
    summary = {
        "format": "uqplug summary",
        "version": VERSION,
        "uqplug": uqplug.__version__,
        "verdict": {"grade": verdict.grade, "headline": verdict.headline, "reasons": verdict.reasons},
        "n_solves": surrogate.n_solves,
        "error": np.max([finding.error for finding in findings.outputs.values()]),
        "tol": surrogate.tol,
        "converged": surrogate.converged,
        "failed_share": surrogate.failed_share,
        "notes": [*surrogate.caveats, *findings.notes],
        "inputs": {
            name: {"law": law.label, "mean": law.mean, "std": law.std}
            for name, law in zip(inputs.names, inputs.laws, strict=True)
        },
        "outputs": {
            name: _output(finding, files.get(name, [])) for name, finding in findings.outputs.items()
        },
        "history": [{"n_solves": step.n_solves, "errors": step.errors} for step in surrogate.history],
        "failures": [
            {"point": dict(zip(inputs.names, failure.point, strict=True)), "cause": failure.cause}
            for failure in surrogate.failures
        ],
    }
    with replacing(path) as draft:
        draft.write_text(json.dumps(_plain(summary), indent=1, allow_nan=False) + "\n")


def _output(finding: Finding, files: list[str]) -> dict[str, Any]:
    output = finding.output
    entry = {
        "shape": output.shape,
        "method": output.method,
        "error": finding.error,
        "constant": finding.statistics.constant,
    }
    # A field's values are in its ParaView files.
    entry |= {"samples": finding.statistics.n, "files": files} if files else _statistics(finding.statistics)
    if output.size > 1:
        entry["largest_absolute_value"] = _statistics(finding.number_statistics)
    entry["sobol"] = _indices(finding.indices)
    if finding.indices.grouped is not finding.indices:
        entry["sobol_grouped"] = _indices(finding.indices.grouped)
    return entry


def _statistics(statistics: Statistics) -> dict[str, Any]:
    exceedance = []
    for threshold in statistics.thresholds:
        single = None if statistics.shape else statistics.probability(threshold)
        exceedance.append(
            {
                "threshold": threshold,
                "probability": statistics.exceedance(threshold) if single is None else single,
                "interval": statistics.exceedance_interval(threshold),
            }
            | ({} if single is None else {"too_small_for": single.limit})
        )
    return {
        "samples": statistics.n,
        "mean": statistics.mean,
        "mean_interval": statistics.mean_interval,
        "std": statistics.std,
        "std_interval": statistics.std_interval,
        "quantiles": [
            {"level": q, "value": statistics.quantile(q), "interval": statistics.quantile_interval(q)}
            for q in statistics.levels
        ],
        "exceedance": exceedance,
    }


def _indices(indices: SobolIndices) -> dict[str, Any]:
    names, entry = indices.names, {"exact": indices.exact, "variance": indices.variance}
    for kind in ("first_order", "total_order", "shapley"):
        entry[kind] = dict(zip(names, getattr(indices, kind), strict=True))
        entry[f"{kind}_interval"] = dict(
            zip(names, np.transpose(getattr(indices, f"{kind}_interval")), strict=True)
        )
    listed, (low, high) = sorted(indices.ranked(_PAIRED_INPUTS)), indices.second_order_interval
    entry["second_order"] = [
        {
            "inputs": [names[i], names[j]],
            "index": indices.second_order[i, j],
            "interval": [low[i, j], high[i, j]],
        }
        for i in listed
        for j in listed
        if i < j
    ]
    return entry


def _plain(value: Any) -> Any:
    """With lists for arrays, and null for what JSON has no number for."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
