"""Ends a command that failed: one message, from one rank, and no rank left waiting."""

import os
import re
import sys
import sysconfig
import time
import traceback
from contextlib import suppress
from pathlib import Path

import uqplug
from uqplug.errors import UQPlugError

_PATIENCE = 10  # seconds that a rank waits for the others to fail too
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_MORE = " Add --traceback for more."


def is_first_task() -> bool:
    """Whether this is the launcher's first process, or the only one. It needs no MPI."""
    return next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0") == "0"


def report(error: Exception, with_traceback: bool) -> int:
    """Print the error, and return the exit status."""
    text = _message(error)
    if with_traceback:
        text = f"{text.removesuffix(_MORE)}\n\n{''.join(traceback.format_exception(error)).rstrip()}"
    if "mpi4py.MPI" in sys.modules:
        from uqplug.solves import Team

        team = Team(sys.modules["mpi4py.MPI"].COMM_WORLD)
        with suppress(UQPlugError), team.together(_PATIENCE):  # which aborts the job if only some ranks come
            raise UQPlugError(text)
    if is_first_task():
        print(f"Error: {text}", file=sys.stderr, flush=True)
    else:
        time.sleep(0.5)  # some launchers end all tasks when one fails, and the first has yet to print
    return getattr(error, "exit_code", 1)


def _message(error: Exception) -> str:
    notes = [note.strip() for note in getattr(error, "__notes__", ()) if not note.startswith("Traceback")]
    if isinstance(error, UQPlugError):
        return " ".join([str(error), *notes])
    if hasattr(error, "format_message"):  # a mistake in the options
        command = getattr(getattr(error, "ctx", None), "command_path", "uqplug")
        unknown = command.endswith(("run", "check")) and type(error).__name__ == "NoSuchOption"
        hint = " A script's own options go after --." if unknown else ""
        return f"{error.format_message().rstrip('.')}.{hint} See `{command} --help`."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    summary = f"{_users_line(error)}{type(error).__name__}: {error}".rstrip(":. ")
    return " ".join([f"{summary}.", *notes]) + _MORE


def _users_line(error: Exception) -> str:
    """The last line of the user's own code that the error passed through."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), *uqplug.__path__, "<")
    printed = "".join(traceback.format_exception(error))  # with its notes: those of another rank's frames
    for file, line in reversed(re.findall(r'File "(.+)", line (\d+)', printed)):
        if file.endswith(".py") and not file.startswith(libraries) and Path(file).is_file():
            return f"{Path(file).name}, line {line}: "
    return ""
