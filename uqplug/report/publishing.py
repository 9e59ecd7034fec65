"""`publish`: analyse a surrogate, print the short table and write the files."""

import os
from pathlib import Path
from typing import Any

from uqplug.analysis.request import Request
from uqplug.arrays import Seed
from uqplug.report.findings import Findings
from uqplug.report.paraview import write_study_fields
from uqplug.report.study_page import write_report
from uqplug.report.summary import write_summary
from uqplug.report.terminal import text
from uqplug.solves import Team
from uqplug.surrogate import Surrogate

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)


def publish(
    surrogate: Surrogate,
    folder: str | os.PathLike[str],
    *,
    samples: int | None = None,
    quantiles: Any = None,
    thresholds: Any = (),
    rng: Seed = None,
    comm: Any = None,
) -> Findings:
    """Write summary.json, report.html and a .vtu file for each field to `folder`, and print a table.

    Collective over `comm`, whose rank 0 writes and prints.

    samples: a million by default, and fewer for fields of over 1000 values in all, or over 10 outputs.
    quantiles: their levels; 0.05, 0.5 and 0.95 by default.
    thresholds: a list for all outputs, or a dict of lists by output.
    """
    team, folder = Team(comm), Path(folder)
    request = Request(DEFAULT_QUANTILES if quantiles is None else quantiles, thresholds)
    findings = Findings.of(surrogate, samples, request, team.seed(rng), comm)
    with team.together():
        if team.rank == 0:
            fields = write_study_fields(findings, folder)
            write_summary(findings, fields, folder / "summary.json")
            write_report(findings, folder / "report.html")
            names = ["report.html", "summary.json", *(name for each in fields.values() for name in each)]
            print(text(findings, [str(folder / name) for name in names]), flush=True)
    return findings
