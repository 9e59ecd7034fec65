"""Functions to whole arrays in an order that no partition changes, and back."""

import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from dolfinx import default_scalar_type, fem
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from uqplug.errors import InputError, ModelError
from uqplug.fenicsx.cells import Cells
from uqplug.fenicsx.nodal import Nodes, as_nodal, is_nodal, unmixed
from uqplug.fenicsx.ordering import number_cells, resolution
from uqplug.spaces import FieldPart, OutputSpace


class FieldReader:
    """Reads functions of one space, or of equal spaces on meshes that are made anew for each solve.

    It keeps no DOLFINx object alive. Every method is collective over the mesh's communicator.
    """

    def __init__(self, function: Any, name: str = "u") -> None:
        self.name = name
        self._nodes = _nodes_of(function)
        self._space = weakref.ref(function.function_space)
        self._checksum = _checksum(function.function_space)
        self._direct = _is_direct(function)

    def read(self, function: Any) -> NDArray[Any]:
        """A copy of the function's values. `ModelError` if its mesh or element is not the first one's."""
        comm = function.function_space.mesh.comm
        moved = not self._nodes[0].cells.lie_as(function.function_space.mesh)
        if function.function_space is not self._space() or comm.allreduce(moved):
            self._adopt(function)
        if comm.size > 1:
            function.x.scatter_forward()
        if self._direct:
            return self._nodes[0].read(comm, function.x.array)
        fields = zip(self._nodes, unmixed(function), strict=True)
        return np.concatenate([nodes.read(comm, as_nodal(field).x.array) for nodes, (_, field) in fields])

    def space(self, comm: Any) -> OutputSpace:
        """The space of what `read` returns. `comm` has the mesh's ranks; the mesh itself may be gone."""
        mass = sparse.block_diag([nodes.mass(comm) for nodes in self._nodes], format="csr")
        return OutputSpace(sparse.csr_array(mass), tuple(nodes.part(comm) for nodes in self._nodes))

    def _adopt(self, function: Any) -> None:
        comm, checksum = function.function_space.mesh.comm, _checksum(function.function_space)
        if comm.allreduce(checksum != self._checksum):  # it may still be the same mesh, partitioned otherwise
            renumbered = _nodes_of(function)
            before, now = ([nodes.part(comm) for nodes in each] for each in (self._nodes, renumbered))
            if difference := _difference(before, now):
                raise ModelError(
                    f"The field {self.name!r} changes its mesh or space from one solve to the next: "
                    f"{difference}. A field's statistics need one mesh. Ask for numbers, such as integrals "
                    "or point values, or vary only what leaves the mesh alone."
                )
            self._nodes, self._checksum, self._direct = renumbered, checksum, _is_direct(function)
        self._space = weakref.ref(function.function_space)


def to_function(surrogate: Any, values: ArrayLike, space: Any, name: str | None = None) -> Any:
    """A `Function` on `space` with the values of one field: a prediction, a mean, a map of indices.

    `surrogate` is that of the field output, `s["u"]`, or the output's `OutputSpace`. `space` must have the
    same mesh and element, under any partition. Collective over the mesh's communicator.
    """
    stored = _stored_space(surrogate)
    array, size = np.asarray(values), sum(part.size for part in stored.parts)
    if array.shape not in ((size,), (1, size)):
        raise InputError(
            f"The values have shape {array.shape}, and the field has {size}. Give one field at a time, "
            "such as one row of a prediction."
        )
    if not isinstance(space, fem.FunctionSpace):
        raise InputError(f"The third argument must be a FunctionSpace, not a {type(space).__name__}.")
    if space.component():
        space, _ = space.collapse()
    is_complex = np.iscomplexobj(array) or np.issubdtype(default_scalar_type, np.complexfloating)
    dtype = np.result_type(space.mesh.geometry.x.dtype, np.complex64 if is_complex else np.float32)
    function = fem.Function(space, name=name, dtype=dtype)
    all_nodes = _nodes_of(function)
    if difference := _difference(stored.parts, [nodes.part(space.mesh.comm) for nodes in all_nodes]):
        raise InputError(
            f"The result belongs to another mesh or space: {difference}. Build the mesh and the space as "
            "the model does, and interpolate from there if need be."
        )
    for nodes, (_, field), (_, rows) in zip(
        all_nodes, unmixed(function), stored.split(array.ravel()), strict=True
    ):
        target = as_nodal(field)
        nodes.write(rows, target.x)
        if target is not field:
            field.interpolate(target)
    function.x.scatter_forward()
    return function


def _is_direct(function: Any) -> bool:
    element = function.ufl_element()
    return not element.is_mixed and is_nodal(element)


def _stored_space(surrogate: Any) -> OutputSpace:
    if isinstance(surrogate, OutputSpace):
        return surrogate
    spaces = [output.space for output in surrogate.outputs.values()]
    if all(space is None for space in spaces):
        raise InputError("This surrogate has no field output. Name a Function among the model's outputs.")
    if len(spaces) > 1 and len(surrogate.layout.entries) > 1:
        raise InputError(
            f'This surrogate has several outputs. Pick one, as in s["{next(iter(surrogate.outputs))}"].'
        )
    return spaces[0]


def _nodes_of(function: Any) -> list[Nodes]:
    mesh = function.function_space.mesh
    cells = Cells(mesh._cpp_object)
    cell_numbers = number_cells(mesh.comm, cells.midpoints())
    return [
        Nodes(name, as_nodal(field).function_space, cells, cell_numbers) for name, field in unmixed(function)
    ]


def _checksum(space: Any) -> tuple[int, ...]:
    """Equal for two spaces whose arrays on this rank are laid out alike."""
    geometry = space.mesh.geometry
    arrays = (geometry.x, geometry.dofmaps[0], space.dofmap.list, space.dofmap.index_map.ghosts)
    return (hash(space.ufl_element()), *(zlib.crc32(np.ascontiguousarray(array)) for array in arrays))


def _difference(expected: Sequence[FieldPart], found: Sequence[FieldPart]) -> str:
    """What tells two spaces apart, in words, or nothing."""
    was, now = (" and ".join(part.details["element"] for part in parts) for parts in (expected, found))
    if was != now:
        return f"the element was {was}, and is now {now}"
    for old, new in zip(expected, found, strict=True):
        if (old.cells.shape, old.points.shape) != (new.cells.shape, new.points.shape):
            return (
                f"it had {len(old.cells)} cells and {len(old.points)} nodes, and now has "
                f"{len(new.cells)} and {len(new.points)}"
            )
        distance = abs(old.points - new.points).max()
        epsilon = max(old.details["epsilon"], new.details["epsilon"])
        if distance > resolution(old.points, epsilon):
            return f"its nodes lie elsewhere, by up to {distance:.3g}"
        if not np.array_equal(np.sort(old.cells), np.sort(new.cells)):
            return "the same nodes are joined into other cells"
    return ""
