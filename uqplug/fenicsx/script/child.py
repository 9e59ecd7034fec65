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
        scratch = tempfile.mkdtemp(prefix=".uqplug-")  # whichever process outlives the other removes it
        with far_end, log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno()), scratch],
                env=environment | {"TMPDIR": scratch, "MPLBACKEND": "agg", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[far_end.fileno()],
            )
        self.close = weakref.finalize(self, _stop, self._process, self._pipe, scratch)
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


def _stop(process: subprocess.Popen[bytes], pipe: Connection, scratch: str) -> None:
    pipe.close()
    process.kill()  # it holds nothing that must be saved
    process.wait()
    shutil.rmtree(scratch, ignore_errors=True)


def _serve(pipe: Connection, scratch: str) -> None:
    def end(number: int, frame: Any = None) -> None:
        """Never by an exception: a script might catch it, and pass half a solve off as whole."""
        shutil.rmtree(scratch, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    try:
        served = _start(pipe)
        os.chdir(scratch)  # between runs too, nothing may write to the user's folder
        faulthandler.enable()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # only now, since PETSc takes them
            signal.signal(number, end)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        while True:
            method, arguments = pipe.recv()
            try:
                result = getattr(served, method)(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)
    except (EOFError, ConnectionError):  # the parent is gone
        end(signal.SIGTERM)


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
