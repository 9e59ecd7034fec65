"""What can be known of the program that started this process: mpirun, srun or none."""

import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uqplug.errors import InputError

# An MPI's own launcher comes first: it may in turn have been started by srun, one task to a node.
_TASK_COUNTS = {
    "OMPI_COMM_WORLD_SIZE": "Open MPI's mpirun",
    "PMI_SIZE": "a launcher of the MPICH family",
    "SLURM_STEP_NUM_TASKS": "srun",
}
_LAUNCHERS = ("mpirun", "mpiexec", "hydra", "orte", "prte")


def world() -> Any:
    """`MPI.COMM_WORLD`, or None without mpi4py. A launcher that belongs to another MPI is refused."""
    comm = None
    if find_spec("mpi4py"):
        from mpi4py import MPI

        comm = MPI.COMM_WORLD
    if comm is None or comm.size == 1:
        _refuse_lone_tasks(has_mpi=comm is not None)
    return comm


def check_launcher(comm: Any) -> None:
    """Refuse `comm` if it is a world of one rank among several tasks."""
    if comm is not None and comm.size == 1 and comm.Get_name() == "MPI_COMM_WORLD":
        _refuse_lone_tasks(has_mpi=True)


def _refuse_lone_tasks(has_mpi: bool) -> None:
    variable = next((name for name in _TASK_COUNTS if name in os.environ), None)
    if variable is None or not os.environ[variable].isdigit() or int(os.environ[variable]) < 2:
        return
    if variable.startswith("SLURM") and "SLURM_PTY_PORT" in os.environ:  # a shell from `srun --pty`
        return
    started = f"This is one of {os.environ[variable]} tasks started by {_TASK_COUNTS[variable]}"
    if not has_mpi:
        raise InputError(f"{started}, but mpi4py is not installed. Install it, or start one task.")
    from mpi4py import MPI

    raise InputError(
        f"{started}, but its MPI world has 1 rank, so every task would do all the solves. The launcher "
        f"belongs to another MPI than mpi4py, which uses {MPI.get_vendor()[0]}. Use the mpirun that came "
        "with that MPI, or give srun its protocol (--mpi=pmi2 or --mpi=pmix)."
    )


def on_terminal() -> bool:
    """Whether stderr ends at a terminal. Under mpirun it is a pipe, and mpirun's own stderr decides."""
    if sys.stderr.isatty():
        return True
    with suppress(OSError, ValueError):  # no /proc, or another user's process
        top, parent = None, Path("/proc", str(os.getppid()))
        while (parent / "comm").read_text().startswith(_LAUNCHERS):
            grandparent = (parent / "stat").read_text().rpartition(")")[2].split()[1]
            top, parent = parent, Path("/proc", grandparent)
        if top and os.readlink("/proc/self/fd/2").startswith("pipe:"):
            return os.readlink(top / "fd" / "2").startswith(("/dev/pts/", "/dev/tty"))
    return False
