"""The values of a function at fixed points."""

from typing import Any

import numpy as np
from dolfinx import fem, geometry
from numpy.typing import ArrayLike, NDArray

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError


class Probe:
    """A function's value at one point, or at several, one a row. Calling the probe reads it.

    The result has the function's shape, after one axis for the points if there are several. Where cells meet,
    it is the mean of their values, which no partition changes. Collective over the mesh's communicator.
    """

    def __init__(self, function: Any, points: ArrayLike) -> None:
        if not isinstance(function, fem.Function):
            raise InputError(f"A probe reads a Function, not a {type(function).__name__}.")
        if function.ufl_element().is_mixed:
            raise InputError("A probe reads one field of a mixed Function. Pick it, as in w.sub(0).")
        self.function, mesh = function, function.function_space.mesh
        self._comm = mesh.comm
        self.points, leading = _as_rows(points, mesh.geometry.dim)
        self._shape = leading + function.ufl_shape
        self._place()

    def __call__(self) -> NDArray[Any]:
        function = self.function
        moved = not np.array_equal(self._x, function.function_space.mesh.geometry.x)
        if self._comm.allreduce(moved):
            self._place()
        function.x.scatter_forward()
        sums = np.zeros((len(self.points), function.function_space.value_size), dtype=function.dtype)
        if len(self._rows):
            values = function.eval(self.points[self._rows], self._cells)
            np.add.at(sums, self._rows, values.reshape(len(self._rows), -1))
        return (self._comm.allreduce(sums) / self._counts).reshape(self._shape)[()]

    def _place(self) -> None:
        mesh = self.function.function_space.mesh
        self._rows, self._cells = _locate(mesh, self.points.astype(mesh.geometry.x.dtype))
        counts = mesh.comm.allreduce(np.bincount(self._rows, minlength=len(self.points)))
        if not counts.all():
            outside = self.points[counts.argmin(), : mesh.geometry.dim]
            raise InputError(f"The point {outside.tolist()} lies outside the mesh. Move the probe inside.")
        self._counts = counts[:, None]
        self._x = mesh.geometry.x.copy()  # a script can move the mesh in place


def _as_rows(points: ArrayLike, dim: int) -> tuple[Floats, tuple[int, ...]]:
    """The points as (n, 3), and the shape that they give the result."""
    given = np.asarray(points, dtype=float)
    if given.ndim == 0 or (given.ndim == dim == 1 and len(given) > 1 and given[1:].any()):
        given = given[..., None]  # plain numbers, along an interval
    if given.ndim > 2 or not given.size or given.shape[-1] not in (dim, 3) or not np.isfinite(given).all():
        raise InputError(
            f"A probe's points have shape {given.shape}. Give one point as {dim} finite coordinates, "
            "or several as rows."
        )
    rows = np.atleast_2d(given)
    return np.pad(rows, ((0, 0), (0, 3 - rows.shape[1]))), given.shape[:-1]


def _locate(mesh: Any, points: Floats) -> tuple[Ints, Ints]:
    """Every pair of a point and an owned cell that holds it."""
    x, dim = mesh.geometry.x, mesh.topology.dim
    reach = max(mesh.comm.allgather(abs(x).max(initial=0)))
    tolerance = max(1e-11, 16 * np.finfo(x.dtype).eps) * reach
    owned = np.arange(mesh.topology.index_map(dim).size_local, dtype=np.int32)
    near = geometry.compute_collisions_points(
        geometry.bb_tree(mesh, dim, padding=tolerance, entities=owned), points
    )
    rows, cells = np.repeat(np.arange(len(points)), np.diff(near.offsets)), near.array
    # DOLFINx's distances have fixed tolerances, which fail on a mesh in micrometres: scale each cell.
    corners = (x[mesh.geometry.dofmaps[0][cells]] - points[rows, None]).astype(float)
    sizes = abs(corners).max(axis=(1, 2))
    gaps = [geometry.compute_distance_gjk(np.zeros((1, 3)), cell) for cell in corners / sizes[:, None, None]]
    inside = np.linalg.norm(np.reshape(gaps, (-1, 3)), axis=1) * sizes <= tolerance
    return rows[inside], cells[inside]
