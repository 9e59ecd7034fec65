"""Solves that make their own meshes. Each holds several of MPI's two thousand or so communicators."""

import gc
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import dolfinx
from dolfinx.mesh import GhostMode, Mesh
from petsc4py import PETSc

from uqplug.fenicsx.communicators import confined_to
from uqplug.fenicsx.patching import calling_through

_SPARE_MESHES = 20
_SHOWN_MESHES = 10  # after which PETSc's monitors are turned off
_PRINTING = re.compile(r"(^|_)(monitor|view|converged_reason)(_|$)")  # among PETSc's options


@contextmanager
def without_parmetis() -> Iterator[None]:
    """DOLFINx's default partitioner loses a communicator with each mesh, and SCOTCH does not."""
    create = dolfinx.cpp.mesh.create_cell_partitioner

    def with_scotch(*args: Any) -> Any:
        is_default = dolfinx.has_ptscotch and isinstance(args[0], GhostMode)
        return create(dolfinx.graph.partitioner_scotch(), *args) if is_default else create(*args)

    dolfinx.cpp.mesh.create_cell_partitioner = with_scotch
    try:
        yield
    finally:
        dolfinx.cpp.mesh.create_cell_partitioner = create


@contextmanager
def without_viewers() -> Iterator[None]:
    """Turn off PETSc's monitors and views.

    For each new mesh they make a viewer that keeps its communicator for good, and an entry in a table of 256.
    PETSc crashes when that is full.
    """

    def set_from_options(original: Callable[..., None], solver: Any) -> None:
        options = PETSc.Options()
        for name in filter(_PRINTING.search, options.getAll()):
            options.delValue(name)
        original(solver)

    def view(original: Callable[..., None], viewed: Any, viewer: Any = None) -> None:
        if viewer is not None:
            original(viewed, viewer)

    solvers = [PETSc.KSP, PETSc.SNES, PETSc.TS, PETSc.TAO]
    with ExitStack() as stack:
        if "slepc4py.SLEPc" in sys.modules:
            solvers.append(sys.modules["slepc4py.SLEPc"].EPS)
            stack.enter_context(calling_through(lambda *args, **keywords: None, solvers[-1], "errorView"))
        for kind in solvers:
            stack.enter_context(calling_through(set_from_options, kind, "setFromOptions"))
        for kind in (*solvers, PETSc.PC, PETSc.Mat, PETSc.Vec):
            stack.enter_context(calling_through(view, kind, "view"))
        yield


class NewMeshes:
    """Keeps a solve that makes meshes from leaking. Python's own collector may come too late for MPI."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._limit, self.made = comm, _SPARE_MESHES, 0
        self._alive: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextmanager
    def counted(self) -> Iterator[None]:
        """The block of one solve. Collective."""
        if self._comm.allreduce(len(self._alive) > self._limit):
            gc.collect()
            self._limit = len(self._alive) + _SPARE_MESHES
        viewers = without_viewers() if self._comm.allreduce(self.made > _SHOWN_MESHES) else nullcontext()
        with (
            viewers,
            confined_to(self._comm),
            without_parmetis(),
            calling_through(self._note, Mesh, "__init__"),
        ):
            yield

    def _note(self, original: Callable[..., None], mesh: Any, *args: Any, **options: Any) -> None:
        original(mesh, *args, **options)
        self._alive.add(mesh)
        self.made += 1
