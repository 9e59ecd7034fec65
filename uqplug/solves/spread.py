"""Which ranks a model is spread over, where it does not say.

A plain function may solve on a mesh of the whole world. Ranks that went into its collectives with different
points would give wrong values and no error.
"""

import dis
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import FunctionType
from typing import Any


def communicator_of(model: Any) -> Any:
    """The model's own `comm`, or else that of the widest DOLFINx mesh that it uses, or None."""
    if (stated := getattr(model, "comm", None)) is not None or not _is_parallel_fenicsx():
        return stated
    from mpi4py import MPI

    from uqplug.fenicsx.reach import MESHES, Reach

    reach = Reach(model)
    found = [mesh.comm for mesh in reach.all(MESHES)]
    found += [value for function in reach.all(FunctionType) for value in _given_to_create(function)]
    spread = [comm for comm in found if isinstance(comm, MPI.Intracomm) and comm and comm.size > 1]
    return max(spread, key=lambda comm: comm.size, default=None)


def _is_parallel_fenicsx() -> bool:
    loaded = "dolfinx" in sys.modules and "petsc4py.PETSc" in sys.modules
    return loaded and sys.modules["mpi4py.MPI"].COMM_WORLD.size > 1


def _given_to_create(function: FunctionType) -> Iterator[Any]:
    """The first argument, if a global, of each call such as `create_unit_square(MPI.COMM_WORLD, 8, 8)`."""
    steps = [step for step in dis.get_instructions(function) if step.opname != "PUSH_NULL"]
    for i, (called, first) in enumerate(pairwise(steps)):
        if str(called.argval).startswith("create_") and first.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(first.argval)
            for step in steps[i + 2 :]:
                if step.opname != "LOAD_ATTR":
                    break
                value = getattr(value, step.argval, None)
            yield value
