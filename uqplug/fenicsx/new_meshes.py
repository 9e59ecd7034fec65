"""Solves that make their own meshes. Each holds several of MPI's two thousand or so communicators."""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dolfinx
from dolfinx.mesh import GhostMode, Mesh

from uqplug.fenicsx.patching import calling_through

_SPARE_MESHES = 20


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


class NewMeshes:
    """Frees meshes that reference cycles hold. Python's own collector may come too late for MPI."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._limit = comm, _SPARE_MESHES
        self._alive: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextmanager
    def counted(self) -> Iterator[None]:
        """The block of one solve. Collective."""
        if self._comm.allreduce(len(self._alive) > self._limit):
            gc.collect()
            self._limit = len(self._alive) + _SPARE_MESHES
        with without_parmetis(), calling_through(self._note, Mesh, "__init__"):
            yield

    def _note(self, original: Callable[..., None], mesh: Any, *args: Any, **options: Any) -> None:
        original(mesh, *args, **options)
        self._alive.add(mesh)
