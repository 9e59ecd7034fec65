"""The cells that one rank owns, as plain arrays that outlive the mesh."""

from typing import Any

import basix
import numpy as np
from dolfinx import cpp
from numpy.typing import NDArray
from scipy import sparse

from uqplug.arrays import ALL, Columns, Floats, Ints, blocks
from uqplug.errors import InputError

_FIRST_ORDER_VTK = {
    "interval": 3,
    "triangle": 5,
    "quadrilateral": 9,
    "tetrahedron": 10,
    "hexahedron": 12,
    "prism": 13,
    "pyramid": 14,
}


class Cells:
    """The geometry of the owned cells of a mesh, given as DOLFINx's C++ object."""

    def __init__(self, mesh: Any) -> None:
        geometry, topology = mesh.geometry, mesh.topology
        if len(geometry.dofmaps) > 1:
            raise InputError("The mesh has several cell types. Use a mesh of one type, or scalar outputs.")
        self.count: int = topology.index_map(topology.dim).size_local
        self.kind: str = topology.cell_type.name
        self.dim: int = topology.dim
        self.x = geometry.x.copy()
        self.nodes = geometry.dofmaps[0][: self.count].copy()
        self.node_ids = global_ids(geometry.index_map(), self.nodes)
        mapping = geometry.cmaps[0]
        self.shape = basix.create_element(
            basix.ElementFamily.P,
            basix.CellType[self.kind],
            mapping.degree,
            basix.LagrangeVariant(mapping.variant),
        )

    def lie_as(self, mesh: Any) -> bool:
        """Whether a mesh's nodes on this rank are where these were. A script can move them in place."""
        return np.array_equal(self.x, mesh.geometry.x)

    def midpoints(self) -> Floats:
        return self.x[self.nodes].mean(axis=1)

    def locate(self, reference: Floats, block: Columns = ALL) -> Floats:
        """Where points of the reference cell, (k, dim), lie in each cell: (cells, k, 3)."""
        return (self._shape_functions(reference)[0] @ self.x[self.nodes[block]]).astype(self.x.dtype)

    def stretch(self, reference: Floats, block: Columns = ALL) -> Floats:
        """The ratio of true to reference volume, (cells, k), on manifolds too."""
        slopes = self._shape_functions(reference)[1:].transpose(1, 0, 2)
        tangents = slopes @ self.x[self.nodes[block]][:, None]
        return np.sqrt(abs(np.linalg.det(tangents @ tangents.swapaxes(2, 3))))

    def mass(self, element: Any, numbers: Ints, size: int) -> Any:
        """These cells' share of the mass matrix of a scalar element whose nodes have the given numbers.

        It is summed here because DOLFINx would have to compile a form, and needs the mesh alive.
        """
        points, weights, basis = self._quadrature(element)
        products = np.einsum("q,qi,qj->qij", weights, basis, basis).reshape(len(weights), -1)
        width = numbers.shape[1]
        total = sparse.csr_array((size, size))
        for block in blocks(self.count, 2**22 // max(width**2, 9 * len(weights))):
            rows, columns = np.repeat(numbers[block], width, axis=1), np.tile(numbers[block], width)
            entries = self.stretch(points, block) @ products
            total += sparse.csr_array((entries.ravel(), (rows.ravel(), columns.ravel())), shape=total.shape)
        return total

    def as_vtk(self, nodes: Ints) -> tuple[Ints, int]:
        """Lagrange cells, (cells, nodes of a cell), in VTK's node order, and VTK's number for them."""
        kind = cpp.mesh.to_type(self.kind)
        linear = nodes.shape[1] == cpp.mesh.cell_num_vertices(kind)
        number = _FIRST_ORDER_VTK[self.kind] if linear else cpp.io.get_vtk_cell_type(kind, self.dim)
        return nodes[:, np.argsort(cpp.io.perm_vtk(kind, nodes.shape[1]))], int(number)

    def _quadrature(self, element: Any) -> tuple[Floats, Floats, Floats]:
        if element.is_quadrature:
            points, weights = element.custom_quadrature()
            return points, weights, np.eye(len(weights))
        simplex = self.shape.cell_type.name in ("interval", "triangle", "tetrahedron")
        degree = 2 * element.degree + self.dim * (self.shape.degree - simplex)
        points, weights = basix.make_quadrature(self.shape.cell_type, degree)
        if element.dim == 1:
            return points, weights, np.ones((len(weights), 1))
        return points, weights, element.basix_element.tabulate(0, points.astype(element.dtype))[0, :, :, 0]

    def _shape_functions(self, reference: Floats) -> Floats:
        return self.shape.tabulate(1, np.asarray(reference, dtype=float))[..., 0]


def global_ids(index_map: Any, local: NDArray[Any]) -> Ints:
    """The indices that all ranks share, for local ones in any shape."""
    return index_map.local_to_global(local.astype(np.int32).ravel()).reshape(local.shape)


def cell_dofs(dofmap: Any, count: int) -> Ints:
    """Where the dofs of the first `count` cells lie in a function's array, one row for each cell."""
    nodes = dofmap.map()[:count].astype(np.int64)
    return (nodes[:, :, None] * dofmap.bs + np.arange(dofmap.bs)).reshape(count, nodes.shape[1] * dofmap.bs)
