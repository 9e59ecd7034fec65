"""What `uqplug check` says about a script."""

import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from uqplug.fenicsx.script.child import Child
from uqplug.fenicsx.script.job import Entry, Findings, Job
from uqplug.fenicsx.script.source import Sources

_SURVEY = "uqplug.fenicsx.script.survey:Survey"
_LOOSE = 1e-6


def check(script: Path, arguments: Sequence[str] = (), skip_asserts: bool = False) -> str:
    """Run the script twice, and describe it. If it fails, the error names a log that is kept."""
    sources = Sources(script)
    descriptor, log = tempfile.mkstemp(prefix="uqplug-check-", suffix=".log")
    os.close(descriptor)
    job = Job(script, tuple(arguments), Path.cwd(), Path(log), skip_asserts=skip_asserts)
    with closing(Child(_SURVEY, (job, sources), job.log)) as survey:
        first, second = survey.call("run"), survey.call("run")
    job.log.unlink()
    unsteady = [
        name for name, entry in second.readable.items() if not _repeats(entry, first.readable.get(name))
    ]
    sections = {
        "Can be varied, with --vary NAME=LAW": _table(
            [_variable_row(name, entry, first) for name, entry in first.variable.items()]
        ),
        "Can be read, with --output NAME": _table(_readable_rows(second, unsteady)),
        "The run": [f"  {line}" for line in _remarks(second, unsteady, job.directory)],
    }
    return "\n\n".join("\n".join([f"{title}:", *lines]) for title, lines in sections.items())


def _repeats(entry: Entry, before: Entry | None) -> bool:
    if before is None or entry.size is None or before.size is None:
        return before is not None
    return not math.isfinite(entry.size) or math.isclose(
        entry.size, before.size, rel_tol=1e-4, abs_tol=1e-300
    )


def _variable_row(name: str, entry: Entry, findings: Findings) -> tuple[str, ...]:
    follows = [other for other in entry.follows if other in findings.variable]
    return name, entry.description, entry.place + (f", follows {', '.join(follows)}" if follows else "")


def _readable_rows(findings: Findings, unsteady: list[str]) -> list[tuple[str, ...]]:
    """Functions first. Numbers that end as they began are parameters, and are left out."""
    began = {
        name: entry.description
        for name, entry in findings.variable.items()
        if findings.solves or not entry.follows  # with no solver, what is computed may be the result
    }
    entries = [
        (name, entry)
        for name, entry in findings.readable.items()
        if entry.description.startswith("Function")
        or began.get(name) != entry.description
        or name in unsteady
    ]
    entries.sort(key=lambda item: not item[1].description.startswith("Function"))
    return [(name, entry.description, "does not repeat" * (name in unsteady)) for name, entry in entries]


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] or ["  nothing"]


def _remarks(findings: Findings, unsteady: list[str], directory: Path) -> list[str]:
    remarks = [f"It takes {findings.seconds:.2g} s once its forms are compiled."]
    if findings.solves:
        remarks.append(f"It calls a PETSc solver {_times(findings.solves)}, and every call converges.")
    else:
        remarks.append("It calls no PETSc solver, so uqplug cannot tell whether it converges.")
    if findings.tolerance >= _LOOSE:
        remarks.append(
            f"A solver stops at a relative residual of {findings.tolerance:.0e}, which limits any surrogate."
        )
    if findings.written:
        names = [os.path.relpath(path, directory) for path in findings.written]
        listing = ", ".join(names[:6]) + ", ..." * (len(names) > 6)
        remarks.append(f"It writes {listing}. Under uqplug that goes to a private copy of the folder.")
    if findings.exit:
        remarks.append(f"It ends by calling exit, in {findings.exit}.")
    if not (findings.variable and findings.readable):
        remarks.append("A study needs something to vary and something to read.")
    elif unsteady:
        remarks.append(
            f"Two runs differ in {', '.join(unsteady)}: timings, or random numbers without a seed. "
            "The rest is safe to study."
        )
    else:
        remarks.append("Two runs give the same results. It is safe to study.")
    return remarks


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
