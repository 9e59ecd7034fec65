"""The journal: every solve of a study, on disk. docs/formats.md describes its files."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from uqplug import records
from uqplug.arrays import Floats
from uqplug.errors import InputError, SolveError, StoreError
from uqplug.inputs import Inputs
from uqplug.model import Shared
from uqplug.solves import segments
from uqplug.solves.crashes import Ending, read_endings
from uqplug.solves.outcomes import Outcome, key_of
from uqplug.solves.source import Source

VERSION = 1
_LOCK_WAIT = 3.0  # seconds; a job that was killed a moment ago may not be gone yet


@records.stored("study")
@dataclass(frozen=True, eq=False)
class Study:
    """What the solves of a journal belong to."""

    seed: int
    inputs: Inputs
    fingerprint: dict[str, str]
    shared: Shared
    ranks_per_solve: tuple[int, ...]  # of all runs so far
    source: Source = field(default_factory=Source)  # of the latest run
    version: int = VERSION


class Journal:
    """Rank 0's view of the journal. It reads all files, but each group writes its own."""

    def __init__(self, store: str | os.PathLike[str]) -> None:
        if not isinstance(store, str | os.PathLike):
            raise InputError(f"store must be the path of a folder, not {store!r}.")
        self.store = Path(store).expanduser()
        self.folder = self.store.absolute() / "journal"  # models change the working directory
        self.study: Study | None = None
        self.outcomes: dict[bytes, Outcome] = {}
        self.endings: dict[bytes, list[Ending]] = {}  # of points that never got an outcome
        self._near: dict[bytes, bytes] = {}
        self._lock = FileLock(self.folder / "lock")
        self._run: Path | None = None

    def open(self) -> None:
        """Take the lock and read what is there. Nothing of an old study changes before `begin`."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=_LOCK_WAIT)
            self._read()
        except Timeout:
            raise StoreError(
                f"The study in {self.store} is in use by another job. Wait for that one to end, or choose "
                "another folder. If this is one job under mpirun, pass comm=MPI.COMM_WORLD."
            ) from None
        except OSError as error:
            raise StoreError(
                f"Could not use {self.store} for the study: {error.strerror}. Give a folder that you may "
                "write to."
            ) from error

    def begin(self, study: Study) -> Path:
        """Make this the journal's study, and return a new folder for the files of this run."""
        of_run = attrgetter("seed", "ranks_per_solve", "source")
        if not (self.study and self.has_values and of_run(self.study) == of_run(study)):
            records.save(study, self.folder / "study.h5")
        number = 1 + max((int(run.name.split("-")[1]) for run in self._runs()), default=0)
        run = self.folder / f"run-{number:05d}-{uuid4().hex[:8]}"  # unique even where locks do not work
        try:
            run.mkdir()
        except OSError as error:
            raise segments.write_error(run, error) from error
        self._run = run
        return run

    def find(self, point: Floats) -> Outcome | None:
        """The outcome at a point, or at one that differs by round-off, as on another kind of processor."""
        key = key_of(point)
        return self.outcomes.get(key) or self.outcomes.get(self._near.get(_rounded(key), b""))

    @property
    def has_values(self) -> bool:
        return any(outcome.form for outcome in self.outcomes.values())

    @property
    def stopped_by_failures(self) -> bool:
        """Whether failed solves stopped the last run that came to an end."""
        return (self.folder / "stopped").exists()

    def discard(self) -> None:
        """Start afresh. Only for a journal without values."""
        for run in self._runs():
            shutil.rmtree(run)
        self.study, self.outcomes, self.endings = None, {}, {}

    def __enter__(self) -> None:
        """Opening is a step of its own, so that its errors come once the runner can pass them on."""

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._run:
            with suppress(OSError):
                if isinstance(error, SolveError):
                    (self.folder / "stopped").touch()
                elif error is None:
                    (self.folder / "stopped").unlink(missing_ok=True)
            with suppress(OSError):
                self._run.rmdir()  # if it is empty
        self._lock.release()

    def _runs(self) -> list[Path]:
        return sorted(self.folder.glob(f"run-{'[0-9]' * 5}-*"))

    def _read(self) -> None:
        runs = self._runs()
        if runs or (self.folder / "study.h5").exists():
            self._read_study()
        for run in runs:
            for path in sorted(run.glob(f"*{segments.SUFFIX}")):
                self.outcomes.update(segments.read_segment(path))
        self.endings = {key: ends for key, ends in read_endings(runs).items() if key not in self.outcomes}
        self._near = {_rounded(key): key for key in [*self.endings, *self.outcomes]}

    def _read_study(self) -> None:
        path = self.folder / "study.h5"
        try:
            self.study = records.load(path)
        except StoreError as error:
            if path.exists() and not error.__cause__:  # readable, but too new or not ours
                raise
            raise StoreError(
                f"{path} is missing or damaged, so there is no telling whose solves lie beside it. Restore "
                "it, or choose another folder."
            ) from error
        if self.study.version > VERSION:
            raise StoreError(
                f"The journal in {self.store} has format version {self.study.version}, newer than the "
                f"version {VERSION} that this uqplug reads. Upgrade uqplug."
            )


def _rounded(key: bytes) -> bytes:
    """Each coordinate to 40 of its 52 bits."""
    return ((np.frombuffer(key, "<u8") + 2**11) >> 12).tobytes()
