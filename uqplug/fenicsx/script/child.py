"""An object in a child process, which unlike an MPI rank can be replaced when it has leaked or crashed."""

import faulthandler
import os
import pkgutil
import signal
import subprocess
import sys
import weakref
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from uqplug.errors import ModelError
from uqplug.fenicsx.script.job import CrashError

# With these, MPI in the child would take itself for a rank of the parent's job.
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "HYDRA_", "HYDI_", "OMPI_", "ORTE_", "PRTE_", "SLURM_", "PALS_")
_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)


class Child:
    """Makes `kind(MPI.COMM_WORLD, *arguments)` in a new process, where `kind` is "module:Class"."""

    def __init__(self, kind: str, arguments: tuple[Any, ...], log: Path) -> None:
        self._log = log
        self._pipe, far_end = Pipe()
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
        with far_end, log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno())],
                env=environment | {"MPLBACKEND": "agg", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[far_end.fileno()],
            )
        self.close = weakref.finalize(self, _stop, self._process, self._pipe)
        try:
            self.call(kind, *arguments)
        except CrashError as error:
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

    def _death(self) -> Exception:
        status = self._process.wait()
        how = f"by {signal.Signals(-status).name}" if status < 0 else f"with the status {status}"
        message = f"The script's process ended {how}. Its output is in {self._log}."
        if -status in _FROM_OUTSIDE:  # no fault of this point
            return ModelError(f"{message} If memory ran out, use fewer ranks on each node.")
        return CrashError(message)


def _stop(process: subprocess.Popen[bytes], pipe: Connection) -> None:
    pipe.close()  # an idle child ends at this
    for send in (process.terminate, process.kill):
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        send()
    process.wait()


def _serve(pipe: Connection) -> None:
    kind, arguments = pipe.recv()
    try:
        from mpi4py import MPI

        served = pkgutil.resolve_name(kind)(MPI.COMM_WORLD, *arguments)
    except ImportError as error:
        pipe.send(ModelError(f"A script needs DOLFINx, and so does uqplug to run it: {error}."))
        return
    faulthandler.enable()
    with closing(served):
        pipe.send(None)
        while True:
            method, arguments = pipe.recv()
            try:
                result = getattr(served, method)(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)


def _unwind(number: int, frame: Any) -> None:
    raise KeyboardInterrupt(number)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _unwind)  # so that the sandbox is removed
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):  # the parent has finished
        os._exit(0)  # what the script has leaked could make MPI's own ending complain or hang
    except KeyboardInterrupt as stop:
        number = stop.args[0] if stop.args else signal.SIGINT
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
