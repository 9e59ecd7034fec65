"""Frees what a run of a script has made, and tells when it has leaked too much all the same."""

import gc
from contextlib import suppress
from typing import Any

import psutil
from mpi4py import MPI
from petsc4py import PETSc

from uqplug.fenicsx.script.patches import Patches

_RESERVE = 200  # communicators. MPICH has about 2000, a run holds a dozen, and running out is a segfault.
_SETTLED = 2  # runs, after which the libraries have loaded all that they need
_GROWTH, _SLACK = 1.1, 32e6  # of memory, beyond which a process counts as worn


class Cleaner:
    def __init__(self, comm: Any, patches: Patches) -> None:
        self.comm = comm
        self.namespaces: list[dict[str, Any]] = []  # to be emptied after this run
        self._options = PETSc.Options().getAll()
        self._runs = 0
        self._memory_limit = float("inf")
        gc.collect()
        gc.freeze()  # so that each collection looks only at what the runs have made
        patches.callback(gc.unfreeze)

    def clean(self) -> None:
        while self.namespaces:
            self.namespaces.pop().clear()
        gc.collect()
        options = PETSc.Options()
        for name in options.getAll().keys() - self._options.keys():
            options.delValue(name)
        self._runs += 1
        if self._runs == _SETTLED:
            gc.freeze()
            self._memory_limit = _GROWTH * psutil.Process().memory_info().rss + _SLACK

    def has_grown(self) -> bool:
        return psutil.Process().memory_info().rss > self._memory_limit

    def lacks_communicators(self) -> bool:
        """MPI cannot say how many are left, so take some and give them back."""
        taken = []
        with suppress(MPI.Exception):
            while len(taken) < _RESERVE:
                taken.append(MPI.COMM_SELF.Dup())
        for comm in taken:
            comm.Free()
        return len(taken) < _RESERVE
