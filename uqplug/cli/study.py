"""What `uqplug run` does: from a model to a folder of results."""

from pathlib import Path
from typing import Any

import uqplug
from uqplug.analysis import request as analysis
from uqplug.analysis.sampling import sample_count
from uqplug.cli.models import Request
from uqplug.errors import InputError
from uqplug.solves import Team, share_cores, split

_PATIENCE = 20  # seconds that a rank whose set-up has failed waits for the others, which may be compiling


def plan_options(
    budget: int | None,
    tol: float | None,
    batch: int | None,
    anchors: int | None,
    order: int | None,
    nodes: int | None,
    keep_going: bool,
) -> dict[str, Any]:
    """The options as `fit` takes them."""
    options = {
        "budget": budget,
        "tol": tol,
        "batch": batch,
        "on_failure": "continue" if keep_going else "stop",
    }
    if order is None and nodes is None:
        return options | {"anchors": anchors}
    if tol is not None or batch is not None or keep_going:
        raise InputError(
            "--order and --nodes choose a fixed plan, which takes no --tol, --batch or --keep-going."
        )
    fixed = {"anchors": anchors, "order": order, "nodes": nodes}
    return options | {"method": uqplug.CVTHDMR(**{key: n for key, n in fixed.items() if n is not None})}


def run_study(
    comm: Any,
    request: Request,
    out: Path,
    ranks_per_solve: int,
    seed: int | None,
    plan: dict[str, Any],
    report: dict[str, Any],
) -> None:
    """Collective over `comm`: all ranks of the job, or None without MPI."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    analysis.Request(report["quantiles"], report["thresholds"])  # refuse these now, not after the solves
    if report["samples"] is not None:
        sample_count(report["samples"])
    team, group = Team(comm), split(comm, ranks_per_solve)
    with share_cores(comm):
        with team.together(_PATIENCE):
            model = request.build(group, out, team.rank)
        surrogate = uqplug.fit(model, **plan, rng=seed, comm=comm, store=out, progress=True)
        with team.together():
            if team.rank == 0:
                surrogate.save(out / "surrogate.h5")
        uqplug.report.publish(surrogate, out, **report, rng=seed, comm=comm)
