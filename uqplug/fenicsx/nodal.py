"""Any function as values at nodes: the form in which fields are stored, weighed and drawn."""

import math
from collections.abc import Iterator
from typing import Any

import basix
import numpy as np
from dolfinx import fem, la
from numpy.typing import NDArray
from scipy import sparse

from uqplug.arrays import Floats, Ints
from uqplug.fenicsx.cells import Cells, cell_dofs, global_ids
from uqplug.fenicsx.ordering import in_order, number_nodes
from uqplug.spaces import FieldPart

_VTK_VERTEX = 1
_VARIANTS_WITH_CORNERS = ("unset", "equispaced", "gll_warped", "gll_isaac", "gll_centroid")


def unmixed(function: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The fields that a function is made of, as views of it, named by their indices."""
    element = function.ufl_element()
    if not element.is_mixed:
        yield name, function
        return
    for index in range(element.num_sub_elements):
        yield from unmixed(function.sub(index), f"{name}_{index}" if name else str(index))


def is_nodal(element: Any) -> bool:
    """Whether an unmixed element's dofs are its values at the nodes of a VTK cell, or at loose points."""
    scalar = _scalar(element)
    if scalar.is_quadrature or scalar.is_real:
        return True
    if scalar.is_custom_element or scalar.element_family != basix.ElementFamily.P:
        return False
    return scalar.degree == 0 or scalar.lagrange_variant.name in _VARIANTS_WITH_CORNERS


def as_nodal(function: Any) -> Any:
    """An unmixed function itself if it is nodal, else its copy in the DG space that holds its own space."""
    element, mesh = function.ufl_element(), function.function_space.mesh
    if is_nodal(element):
        return function
    space = fem.functionspace(mesh, ("DG", element.embedded_superdegree, function.ufl_shape or None))
    copy = fem.Function(space, dtype=function.dtype)
    copy.interpolate(function)
    return copy


class Nodes:
    """The numbered nodes of one nodal space. It holds no DOLFINx object. Methods are collective."""

    def __init__(self, name: str, space: Any, cells: Cells, cell_numbers: Ints) -> None:
        self.name, self.cells, self.cell_numbers = name, cells, cell_numbers
        element, comm, dofmap = space.ufl_element(), space.mesh.comm, space.dofmap
        self.element = _scalar(element)
        self.on_cells = self.element.dim == 1
        self.components = math.prod(space.value_shape)
        dofs = cell_dofs(dofmap._cpp_object, cells.count)
        self.dofs = dofs.reshape(cells.count, self.element.dim, element.block_size)[..., _components(space)]
        if self.on_cells:
            self.numbers, self.picked = cell_numbers[:, None], np.ones((cells.count, 1), dtype=bool)
        else:
            ids = global_ids(dofmap.index_map, self.dofs[..., 0] // dofmap.index_map_bs)
            self.numbers, self.picked = number_nodes(comm, cell_numbers, ids, self._points())
        places = comm.allgather(self.numbers[self.picked])
        self.count = sum(map(len, places))
        self._counts = [len(place) * self.components for place in places]
        self._order = np.argsort(np.concatenate(places))
        self._sources = self.dofs[self.picked][self._order if comm.size == 1 else slice(None)].ravel()

    def read(self, comm: Any, array: NDArray[Any]) -> NDArray[Any]:
        """The values of all nodes, from each rank's array with its ghosts up to date."""
        own = array.take(self._sources)
        if comm.size == 1:
            return own
        gathered = np.empty((self.count, self.components), dtype=array.dtype)
        comm.Allgatherv(own, (gathered, self._counts))
        return gathered[self._order].ravel()

    def write(self, values: NDArray[Any], vector: Any) -> None:
        """The reverse of `read`, for values with one row for each node, into a function's vector."""
        # On a submesh, a dof's owner may own none of its cells, so the values are sent to the owners.
        sums, counts = (la.vector(vector.index_map, vector.block_size, vector.array.dtype) for _ in range(2))
        sums.array[self.dofs], counts.array[self.dofs] = values[self.numbers], 1
        for each in (sums, counts):
            each.scatter_reverse(la.InsertMode.add)
        np.divide(sums.array, counts.array, out=vector.array, where=counts.array != 0)
        vector.scatter_forward()

    def mass(self, comm: Any) -> Any:
        scalar = comm.allreduce(self.cells.mass(self.element, self.numbers, self.count))
        return sparse.kron(scalar, sparse.eye_array(self.components), format="csr")

    def part(self, comm: Any) -> FieldPart:
        numbers, picked, points = self.numbers, self.picked, self._points()
        if self.on_cells:
            points = self.cells.x[self.cells.nodes]
            numbers, picked = number_nodes(comm, self.cell_numbers, self.cells.node_ids, points)
        points = in_order(comm, numbers[picked], points[picked])
        nodes = in_order(comm, self.cell_numbers, numbers)
        loose = self.element.is_quadrature and not self.on_cells
        nodes, cell_type = (nodes.reshape(-1, 1), _VTK_VERTEX) if loose else self.cells.as_vtk(nodes)
        details = {"element": self._label(), "epsilon": float(np.finfo(points.dtype).eps)}
        return FieldPart(
            self.name, points.astype(float), nodes, cell_type, self.components, self.on_cells, details
        )

    def _points(self) -> Floats:
        if self.element.is_quadrature:
            return self.cells.locate(self.element.custom_quadrature()[0])
        return self.cells.locate(self.element.basix_element.points)

    def _label(self) -> str:
        if self.element.is_quadrature and not self.on_cells:
            family = f"quadrature with {self.element.dim} points"
        elif self.on_cells:
            family = "DG0"
        else:
            family = f"{'DG' if self.element.discontinuous else 'P'}{self.element.degree}"
        return family + (f" with {self.components} components" if self.components > 1 else "")


def _scalar(element: Any) -> Any:
    return element.sub_elements[0] if element.num_sub_elements else element


def _components(space: Any) -> Ints:
    """Which of a node's dofs holds each component. A symmetric tensor stores its lower triangle."""
    if not space.ufl_element().is_symmetric:
        return np.arange(math.prod(space.value_shape))
    indices = np.indices(space.value_shape).reshape(2, -1)
    row, column = indices.max(axis=0), indices.min(axis=0)
    return row * (row + 1) // 2 + column
