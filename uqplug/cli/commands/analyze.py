"""`uqplug analyze`, and the options for results that `uqplug run` shares."""

from pathlib import Path
from typing import Annotated

import typer

from uqplug.errors import InputError

Samples = Annotated[
    int | None,
    typer.Option(
        "--samples",
        metavar="N",
        help="Monte Carlo samples of the surrogate. [default: a million, and fewer for a large field]",
    ),
]
Quantiles = Annotated[
    list[float] | None,
    typer.Option(
        "--quantile", metavar="LEVEL", help="A quantile to report. Repeatable. [default: 0.05, 0.5, 0.95]"
    ),
]
Thresholds = Annotated[
    list[str] | None,
    typer.Option(
        "--threshold",
        metavar="[OUTPUT=]VALUE",
        help="Report the probability that one output, or each, exceeds this. Repeatable.",
    ),
]


def command(
    study: Annotated[
        Path, typer.Argument(metavar="STUDY", help="The folder of a run, or a surrogate's file.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write. [default: the study's folder]")
    ] = None,
    samples: Samples = None,
    quantiles: Quantiles = None,
    thresholds: Thresholds = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the samples.")] = 0,
) -> None:
    """Write a study's statistics, fields and report again, with no solves."""
    from uqplug.report import publish
    from uqplug.solves import Team, world
    from uqplug.surrogate import Surrogate, load

    comm, path = world(), study / "surrogate.h5" if study.is_dir() else study
    with Team(comm).together():
        by_output, surrogate = parse_thresholds(thresholds), load(path)
        if not isinstance(surrogate, Surrogate):
            raise InputError(
                f"{path} holds an ANOVA of given data, not a surrogate. Use uqplug anova --report."
            )
    publish(
        surrogate,
        out or path.parent,
        samples=samples,
        quantiles=quantiles or None,
        thresholds=by_output,
        rng=seed,
        comm=comm,
    )


def parse_thresholds(given: list[str] | None) -> dict[str | None, list[float]]:
    """The values of `--threshold` by output, with None for those of every output."""
    thresholds: dict[str | None, list[float]] = {}
    for entry in given or []:
        name, _, value = entry.rpartition("=")
        try:
            thresholds.setdefault(name.strip() or None, []).append(float(value))
        except ValueError:
            raise InputError(
                f"--threshold {entry} has no number. Write it as 3.5, or as u=3.5 for one output."
            ) from None
    return thresholds
