"""Which ranks share a solve, where the user does not say.

Ranks that went into one mesh's collectives with different points would hang, or give wrong values.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any
from unittest.mock import patch

from dolfinx import cpp, fem, io
from mpi4py import MPI

from uqplug.errors import ModelError
from uqplug.fenicsx.reach import MESHES, Reach

_MAKES_MESH = re.compile(r"create_(unit_\w+|interval|rectangle|box|mesh)|read_(mesh|from_msh)|model_to_mesh")
_CREATORS = [name for name in vars(cpp.mesh) if _MAKES_MESH.match(name)]
_SIZE = attrgetter("size")


def communicator(reach: Reach) -> Any:
    """That of the widest mesh in use, or the narrowest at hand for a function that makes its own meshes.

    A guess that is too wide costs only time, and `confined_to` refuses one that is too narrow.
    """
    meshes = reach.all(MESHES) + [each.ufl_domain().ufl_cargo() for each in reach.all(fem.Constant)]
    used = [mesh.comm for mesh in meshes if mesh]
    names = {name for code in reach.own_code() for name in code.co_names}
    if any(map(_MAKES_MESH.fullmatch, names)):
        named = [getattr(MPI, name) for name in ("COMM_SELF", "COMM_WORLD") if name in names]
        at_hand = [comm for comm in (*used, *named, *reach.all(MPI.Intracomm)) if comm]
        used.append(min(at_hand, key=_SIZE, default=MPI.COMM_SELF))
    return max(used, key=_SIZE, default=MPI.COMM_SELF)


@contextmanager
def confined_to(comm: Any) -> Iterator[None]:
    """Inside the block, a mesh or a mesh file on more ranks than `comm` is refused, before it can hang."""

    def checked(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            for other in (*args, *options.values()):
                if isinstance(other, MPI.Comm) and other.size > comm.size:
                    raise ModelError(
                        f"The solve opens a mesh on {other.size} ranks, and only {comm.size} of them share "
                        "it. Use MPI.COMM_SELF there, or say who shares a solve: give attach that "
                        "communicator as comm=, or set it as the function's attribute comm."
                    )
            return original(*args, **options)

        return call

    with ExitStack() as stack:
        if comm.size < MPI.COMM_WORLD.size:
            for owner, name in [(io.XDMFFile, "__init__"), *((cpp.mesh, name) for name in _CREATORS)]:
                stack.enter_context(patch.object(owner, name, checked(getattr(owner, name))))
        yield
