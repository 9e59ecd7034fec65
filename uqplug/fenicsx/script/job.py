"""What goes to the process that runs a script, and what comes back. Plain data, without DOLFINx."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uqplug.errors import SolveError


class CrashError(SolveError):
    """The script raised an error about its numbers, or its process died."""


@dataclass(frozen=True)
class Job:
    script: Path  # absolute, like the other paths
    arguments: tuple[str, ...]
    directory: Path  # the working folder
    log: Path
    study: Path | None = None
    skip_asserts: bool = False


@dataclass(frozen=True)
class Place:
    """A line of the script or of a neighbour."""

    file: str
    line: int
    statement: int  # its number in the file, which comments and layout do not change

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]
    overwritten: dict[str, str]  # where the script changed a varied value, by label
    flattened: set[str]  # Functions whose variation in space a law for a number has replaced
    discarded: dict[tuple[str, str], float]  # by label and place: sums of the values that a law has replaced
    exit: Place | None  # where the script called exit()


@dataclass(frozen=True)
class Entry:
    """One variable, as `uqplug check` lists it."""

    description: str
    place: str = ""
    follows: tuple[str, ...] = ()  # the variables that it is computed from
    size: float | None = None  # the norm of its last value


@dataclass(frozen=True)
class Findings:
    variable: dict[str, Entry]
    readable: dict[str, Entry]
    seconds: float
    solves: int
    tolerance: float
    written: Sequence[Path] = ()
    exit: Place | None = None  # where the script called exit()
