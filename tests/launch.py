"""Real processes for tests."""

import os
import signal
import subprocess

# A test process that has started MPI must not pass its launcher's state on.
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "HYDRA_", "HYDI_", "OMPI_")


def start(*command, ranks=None, cwd=None, env=None):
    """Start a command, under mpirun if `ranks` is given, as the leader of its own process group."""
    clean = {key: value for key, value in os.environ.items() if not key.startswith(_LAUNCHER_PREFIXES)}
    launcher = ["mpirun", "-n", str(ranks)] if ranks else []
    return subprocess.Popen(
        [*launcher, *map(str, command)],
        cwd=cwd,
        env=clean | (env or {}),
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def run(*command, check=True, timeout=240, **options):
    """Run a command to its end. With `check`, it must succeed."""
    with start(*command, **options) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert not (check and process.returncode), f"{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
