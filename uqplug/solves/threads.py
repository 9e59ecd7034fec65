"""Limits on the threads of BLAS and OpenMP."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from uqplug.solves.team import Team

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def share_cores(comm: Any) -> Iterator[None]:
    """Keep each rank's threads to its share of the cores. Collective."""
    team = Team(comm)
    if team.size == 1:
        yield
        return
    host = socket.gethostname()
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    rivals = sum(host == other and bool(cores & theirs) for other, theirs in team.allgather((host, cores)))
    with at_most(max(len(cores) // rivals, 1)):
        yield


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Lower the limit: of the libraries that are loaded, and of those and the processes that start inside."""
    before = {name: os.environ.get(name) for name in _VARIABLES}
    given = [int(value) for value in before.values() if value and value.isdigit() and int(value)]
    os.environ.update(dict.fromkeys(_VARIABLES, str(min([threads, *given]))))
    libraries = _libraries(len(sys.modules)).lib_controllers
    lowered = [
        (library, library.num_threads) for library in libraries if (library.num_threads or 0) > threads
    ]
    for library, _ in lowered:
        library.set_num_threads(threads)
    try:
        yield
    finally:
        for library, count in lowered:
            library.set_num_threads(count)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()
