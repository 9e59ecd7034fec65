"""Frees what a run of a script has made, and tells when it has leaked too much all the same."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partialmethod
from typing import Any

import psutil
from dolfinx.fem import FunctionSpace
from dolfinx.mesh import Mesh
from mpi4py import MPI
from petsc4py import PETSc

from uqplug.fenicsx.new_meshes import without_parmetis, without_viewers
from uqplug.fenicsx.script.patches import Patches

_RESERVE = 200  # communicators. MPICH has about 2000, a run holds a dozen, and running out is a segfault.
_OWNERS = 50  # meshes and spaces that are kept to the end of a run
_SETTLED = 2  # runs, after which the libraries have loaded all that they need
_GROWTH, _SLACK = 1.1, 32e6  # of memory, beyond which a process counts as worn


class Cleaner:
    def __init__(self, comm: Any, patches: Patches) -> None:
        self.comm, self._patches = comm, patches
        self.namespaces: list[dict[str, Any]] = []  # to be emptied after this run
        self._options = PETSc.Options().getAll()
        self._handlers = _log_handlers()
        self._runs = 0
        self._memory_limit = float("inf")
        self._owners: list[Any] = []  # of the communicators on which this run may have made PETSc objects
        if comm.size > 1:
            self._collect_owners()
            patches.enter_context(without_parmetis())
        gc.collect()
        gc.freeze()  # so that each collection looks only at what the runs have made
        patches.callback(gc.unfreeze)

    def clean(self) -> None:
        while self.namespaces:
            self.namespaces.pop().clear()
        gc.collect()
        if self.comm.size > 1:
            self._destroy_shared_objects()
        options = PETSc.Options()
        for name in options.getAll().keys() - self._options.keys():
            options.delValue(name)
        for logger, handler in _log_handlers() - self._handlers:  # each run would add an open file
            logger.removeHandler(handler)
            handler.close()
        self._runs += 1
        if self._runs == _SETTLED:
            self._patches.enter_context(without_viewers())  # the log has those of the first runs
            gc.freeze()
            self._memory_limit = _GROWTH * psutil.Process().memory_info().rss + _SLACK

    def _collect_owners(self) -> None:
        def collect(made: Any, initialize: Callable[..., None], *args: Any, **keywords: Any) -> None:
            initialize(made, *args, **keywords)
            owner = made._cpp_object if isinstance(made, Mesh) else made.dofmap.index_map
            if len(self._owners) < _OWNERS and owner.comm.size == self.comm.size:
                self._owners.append(owner)

        for kind in (Mesh, FunctionSpace):
            self._patches.set(kind, "__init__", partialmethod(collect, kind.__init__))

    def _destroy_shared_objects(self) -> None:
        """PETSc parks an object of several ranks on its communicator, until all ranks ask for it to go."""
        if len(set(self.comm.allgather(len(self._owners)))) == 1:
            for owner in self._owners:
                PETSc.garbage_cleanup(owner.comm)
        PETSc.garbage_cleanup(self.comm)
        self._owners.clear()

    def has_grown(self) -> bool:
        return psutil.Process().memory_info().rss > self._memory_limit

    def lacks_communicators(self) -> bool:
        """MPI cannot say how many are left, so take some and give them back."""
        taken: list[Any] = []
        with suppress(MPI.Exception):
            while len(taken) < _RESERVE:
                taken.append(MPI.COMM_SELF.Dup())
        for comm in taken:
            comm.Free()
        return len(taken) < _RESERVE


def _log_handlers() -> set[tuple[logging.Logger, logging.Handler]]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        (each, handler) for each in loggers if isinstance(each, logging.Logger) for handler in each.handlers
    }
