"""Tells a solve that crashed its process from one that was merely under way when the process was killed.

Before each solve a process writes the point to a file of its own. If the solve ends in a segfault or the
like, `faulthandler` adds its report to that file. A process that ends in order removes the file.
"""

import faulthandler
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from uqplug.arrays import Floats
from uqplug.solves.outcomes import key_of
from uqplug.solves.segments import write_error

SUFFIX = ".solving"
_FATAL = "Fatal Python error: "


class Ending(NamedTuple):
    """A run that ended in the middle of a solve."""

    crash: str  # such as "Segmentation fault"; empty after a kill
    path: Path


class CrashWatch:
    """Watches the solves of this process."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{uuid4().hex[:12]}{SUFFIX}"
        self._was_enabled = faulthandler.is_enabled()
        try:
            self._file = self.path.open("wb", buffering=0)
        except OSError as error:
            raise write_error(folder, error) from error

    @staticmethod
    def is_possible() -> bool:
        """A crash takes all threads with it, so it can be laid at the main thread's point only."""
        return threading.current_thread() is threading.main_thread() and hasattr(faulthandler, "register")

    def call(self, model: Callable[[Floats], Any], point: Floats) -> Any:
        line = key_of(point).hex().encode() + b"\n"
        try:
            if self._file.tell() > len(line):  # a report that this process outlived, such as a child's
                self._file.truncate(0)
            self._file.seek(0)
            self._file.write(line)
        except OSError as error:
            raise write_error(self.path, error) from error
        faulthandler.disable()  # so that it goes in front of the handlers that PETSc may have put there since
        faulthandler.enable(self._file, all_threads=False)
        # PETSc's answer to SIGTERM may itself end in a crash, which is not the point's fault.
        faulthandler.register(signal.SIGTERM, self._file, all_threads=False, chain=True)
        try:
            return model(point)
        finally:
            faulthandler.unregister(signal.SIGTERM)
            faulthandler.disable()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
            self.path.unlink()
        if self._was_enabled and sys.__stderr__:
            faulthandler.enable(sys.__stderr__)


def read_endings(runs: Iterable[Path]) -> dict[bytes, list[Ending]]:
    """For each point that was the last one of some process, one ending for each such run."""
    endings = defaultdict(list)
    for run in runs:
        of_run: dict[bytes, Ending] = {}
        for path in run.glob(f"*{SUFFIX}"):
            point, whole, trace = path.read_text(errors="replace").partition("\n")
            crash = trace.splitlines()[0].removeprefix(_FATAL) if trace.startswith(_FATAL) else ""
            with suppress(ValueError):  # damaged
                if whole and (crash or bytes.fromhex(point) not in of_run):
                    of_run[bytes.fromhex(point)] = Ending(crash, path)
        for key, ending in of_run.items():
            endings[key].append(ending)
    return endings
