"""A mesh from a file, with its boundaries by number or name."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import basix.ufl
import dolfinx.mesh
import numpy as np
import ufl

from uqplug.arrays import Ints
from uqplug.errors import InputError, unknown_name
from uqplug.fenicsx.mesh_files import formats
from uqplug.fenicsx.mesh_files.contents import Contents, checked
from uqplug.solves.team import Team


@dataclass(frozen=True, eq=False)
class Domain:
    """A mesh and its tagged facets. A tag is the number of a physical group, or its name."""

    mesh: Any
    size: float  # the longest side of its bounding box
    groups: dict[str, Ints]  # for each tag, this rank's facets as rows of a cell and a place in that cell
    inner: frozenset[str]

    def facets(self, tag: int | str) -> Any:
        """This rank's facets with the tag, for `locate_dofs_topological`."""
        cells, places = self._group(tag).T
        topology = self.mesh.topology
        of_cells = topology.connectivity(topology.dim, topology.dim - 1)
        return np.unique(of_cells.array[of_cells.offsets[cells] + places])

    def ds(self, *tags: int | str) -> list[Any]:
        """A measure on each of these boundaries. Those in one form must come from one call."""
        for tag in self.inner.intersection(map(str, tags)):
            raise InputError(f"The facets tagged {tag} lie inside the mesh. Choose a part of its boundary.")
        parts = [(i, self._group(tag).astype(np.int32).ravel()) for i, tag in enumerate(tags)]
        measure = ufl.Measure("ds", domain=self.mesh, subdomain_data=parts)
        return [measure(i) for i in range(len(tags))]

    def _group(self, tag: int | str) -> Ints:
        if not self.groups:
            raise InputError(
                f"The mesh has no tagged boundaries, so none is {tag!r}. Add physical groups in gmsh or, "
                "if the tags are in an XDMF file of their own, name that file as `facets`."
            )
        if str(tag) not in self.groups:
            raise unknown_name("boundary", str(tag), self.groups)
        return self.groups[str(tag)]


def read_mesh(path: str | PathLike[str], comm: Any, facets: str | PathLike[str] | None = None) -> Domain:
    """Read a gmsh .msh or an XDMF file. Collective. `facets` is a second XDMF file, with the facets' tags."""
    team, contents = Team(comm), None
    with team.together():
        if team.rank == 0:
            contents = _read(Path(path).expanduser(), Path(facets).expanduser() if facets else None)
    shape, degree, size, groups, inner = team.broadcast(contents and _summary(contents))
    mesh = _distribute(contents, shape, degree, comm)
    return Domain(mesh, size, {tag: _own_facets(mesh, members) for tag, members in groups.items()}, inner)


def _read(path: Path, facets: Path | None) -> Contents:
    try:
        points, blocks = formats.read(path)
        return checked(points, blocks + (formats.read(facets)[1] if facets else []))
    except (InputError, OSError) as error:
        raise InputError(
            f"Cannot use the mesh {path}{f' with {facets}' if facets else ''}. {error}"
        ) from None


def _summary(contents: Contents) -> tuple[Any, ...]:
    """What the other ranks need to know."""
    cells = contents.cells
    size = float(np.ptp(contents.points[np.unique(cells.nodes)], axis=0).max())
    return cells.shape, formats.degree(cells), size, contents.groups, contents.inner


def _distribute(contents: Contents | None, shape: str, degree: int, comm: Any) -> Any:
    dimension = ufl.Cell(shape).topological_dimension
    variant, real = basix.LagrangeVariant.equispaced, dolfinx.default_real_type
    element = basix.ufl.element("Lagrange", shape, degree, variant, shape=(dimension,), dtype=real)
    cells = contents.cells.nodes if contents else np.empty((0, element.basix_element.dim), dtype=np.int64)
    points = contents.points if contents else np.empty((0, dimension))
    ghosted = dolfinx.mesh.create_cell_partitioner(dolfinx.mesh.GhostMode.shared_facet, 2)  # as dS needs
    mesh = dolfinx.mesh.create_mesh(
        comm,
        np.ascontiguousarray(cells),
        ufl.Mesh(element),
        points.astype(real),
        ghosted if comm.size > 1 else None,
    )
    mesh.topology.create_connectivity(dimension - 1, dimension)
    mesh.topology.create_connectivity(dimension, dimension - 1)
    return mesh


def _own_facets(mesh: Any, members: Ints) -> Ints:
    topology = mesh.topology
    originals = topology.original_cell_index[: topology.index_map(topology.dim).size_local]
    cells, places = np.divmod(members, mesh.ufl_cell().num_facets)
    mine, order = np.isin(cells, originals), np.argsort(originals)
    return np.column_stack([order[np.searchsorted(originals[order], cells[mine])], places[mine]])
