"""An object in a child process, which unlike an MPI rank can be replaced when it has leaked or crashed."""

import faulthandler
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from uqplug.errors import ModelError
from uqplug.fenicsx.script.job import CrashError

# With these, MPI in the child would take itself for a rank of the parent's job.
_LAUNCHER_PREFIXES = (
    *("PMI_", "PMIX_", "HYDRA_", "HYDI_", "OMPI_", "ORTE_", "PRTE_", "PALS_"),
    *("SLURM_STEP", "SLURM_SRUN", "SLURM_PMI", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_NPROCS"),
)
_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)


class Child:
    """Makes `kind(MPI.COMM_WORLD, *arguments)` in a new process, where `kind` is "module:Class"."""

    def __init__(self, kind: str, arguments: tuple[Any, ...], log: Path) -> None:
        self._log = log
        self._pipe, far_end = Pipe()
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
        scratch = tempfile.mkdtemp(prefix=".uqplug-")
        sweeper, lifeline = _start_sweeper(scratch)
        with far_end, log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno()), scratch],
                env=environment | {"TMPDIR": scratch, "MPLBACKEND": "agg", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[far_end.fileno(), lifeline],
            )
        os.close(lifeline)
        self.close = weakref.finalize(self, _stop, (self._process, sweeper), self._pipe, scratch)
        try:
            self.call(kind, *arguments)
        except (CrashError, ModelError) as error:
            self.close()
            raise ModelError(f"DOLFINx could not be started. {error}") from None

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send((method, arguments))
            result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise self._death() from None
        if isinstance(result, Exception):
            raise result
        return result

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def _death(self) -> Exception:
        status = self._process.wait()
        how = f"by {signal.Signals(-status).name}" if status < 0 else f"with the status {status}"
        message = f"The script's process ended {how}. Its output is in {self._log}."
        if -status in _FROM_OUTSIDE:  # no fault of this point
            return ModelError(f"{message} If memory ran out, use fewer ranks on each node.")
        return CrashError(message)


def _start_sweeper(folder: str) -> tuple[subprocess.Popen[bytes], int]:
    """A process that removes `folder` once the descriptor that comes with it is closed everywhere.

    A launcher kills a rank and its children at once, so the sweeper stands outside their session.
    """
    watched, lifeline = os.pipe()
    sweeper = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; rm -rf -- "$0"', folder],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(watched)
    return sweeper, lifeline


def _stop(processes: Iterable[subprocess.Popen[bytes]], pipe: Connection, scratch: str) -> None:
    pipe.close()
    for process in processes:
        process.kill()  # it holds nothing that must be saved
        process.wait()
    shutil.rmtree(scratch, ignore_errors=True)


def _serve(pipe: Connection, scratch: str) -> None:
    try:
        served = _start(pipe)
        os.chdir(scratch)  # between runs too, nothing may write to the user's folder
        faulthandler.enable()
        # Only now, since PETSc takes them. An exception might be caught, and half a solve pass for whole.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        while True:
            method, arguments = pipe.recv()
            try:
                result = getattr(served, method)(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)
    except (EOFError, ConnectionError):  # the parent is gone
        os._exit(1)


def _start(pipe: Connection) -> Any:
    kind, arguments = pipe.recv()
    try:
        from mpi4py import MPI

        served = pkgutil.resolve_name(kind)(MPI.COMM_WORLD, *arguments)
    except ImportError as error:
        pipe.send(ModelError(f"{error}. Run uqplug in the environment in which the script runs."))
        return None
    pipe.send(None)
    return served


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), sys.argv[2])
