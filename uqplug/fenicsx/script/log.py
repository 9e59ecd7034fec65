"""Sends all that a script prints to a file."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def logging_to(path: Path, heading: str) -> Iterator[None]:
    """It works on the descriptors, since PETSc and gmsh print from C."""
    streams = sys.stdout, sys.stderr
    _flush()
    saved = [os.dup(1), os.dup(2)]
    with path.open("ab", buffering=0) as log:
        log.write(heading.encode())
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # a progress bar may have taken them
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        _flush()
        for number, copy in enumerate(saved, 1):
            os.dup2(copy, number)
            os.close(copy)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    ctypes.CDLL(None).fflush(None)
