"""What a mesh file holds, as plain arrays, and the checks that make it safe for DOLFINx."""

from dataclasses import dataclass
from typing import NamedTuple

import basix
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError

DIMENSIONS = {"point": 0, "interval": 1, "triangle": 2, "quadrilateral": 2, "tetrahedron": 3, "hexahedron": 3}
_KINDS = ("points", "lines", "surfaces", "volumes")
_GROUPS = {1: "Physical Surface", 2: "Physical Volume"}


class Block(NamedTuple):
    """Elements of one shape, with their nodes in DOLFINx's order."""

    shape: str
    nodes: Ints  # (elements, nodes of one)
    tags: tuple[str, ...] = ()  # the number and the name of the group that they form

    @property
    def dimension(self) -> int:
        return DIMENSIONS[self.shape]

    @property
    def vertices(self) -> Ints:
        return self.nodes[:, : len(basix.geometry(basix.CellType[self.shape])) if self.dimension else 1]


@dataclass(frozen=True, eq=False)
class Contents:
    """A sound mesh. A facet is known by its cell, times the facets of a cell, plus its place in the cell."""

    points: Floats
    cells: Block
    groups: dict[str, Ints]  # facets, by each number and name
    inner: frozenset[str]  # the groups that do not lie wholly on the boundary


def checked(points: Floats, blocks: list[Block]) -> Contents:
    """The mesh that the blocks of highest dimension form, with the tagged facets among the rest."""
    blocks = [block for block in blocks if len(block.nodes)]
    dimension = max((block.dimension for block in blocks), default=0)
    if not dimension:
        raise InputError("It holds no cells. Generate the mesh before you save it.")
    if any(block.nodes.min() < 0 or block.nodes.max() >= len(points) for block in blocks):
        raise InputError("Its elements refer to nodes that it does not hold. Export it again.")
    cells = _cells([block for block in blocks if block.dimension == dimension])
    points = _flattened(points, cells)
    _check_volumes(points, cells)
    tagged = [block for block in blocks if block.dimension == dimension - 1 and block.tags]
    return Contents(points, cells, *_groups(cells, tagged))


def _cells(blocks: list[Block]) -> Block:
    kinds = sorted({f"{block.nodes.shape[1]}-node {block.shape}" for block in blocks})
    if len(kinds) > 1:
        raise InputError(f"It mixes {' and '.join(kinds)} cells. Mesh it with one kind.")
    cells = Block(blocks[0].shape, np.concatenate([block.nodes for block in blocks]))
    _, first = np.unique(_row_labels(cells.vertices), return_index=True)
    return Block(cells.shape, cells.nodes[np.sort(first)])  # a cell in two groups may be saved twice


def _flattened(points: Floats, cells: Block) -> Floats:
    used = points[np.unique(cells.nodes)]
    if not np.isfinite(used).all():
        raise InputError("Some of its coordinates are not finite. Export it again.")
    extent = np.ptp(used, axis=0)
    if (extent[cells.dimension :] > 1e-9 * extent.max()).any():
        raise InputError(
            f"It holds only {_KINDS[cells.dimension]}, and they do not lie "
            f"{'along x' if cells.dimension == 1 else 'in the x-y plane'}. If they are the boundary of the "
            f"domain, mesh its inside too. In gmsh, that needs a {_GROUPS[cells.dimension]} to be saved."
        )
    return np.ascontiguousarray(points[:, : cells.dimension])


def _check_volumes(points: Floats, cells: Block) -> None:
    corners = points[cells.vertices]
    offsets = corners - corners.mean(axis=1, keepdims=True)
    spreads = np.linalg.eigvalsh(offsets.mT @ offsets)
    flat = np.flatnonzero(spreads[:, 0] <= 1e-15 * spreads[:, -1])
    if len(flat):
        raise InputError(
            f"It has cells with no volume: {len(flat)}, the first at "
            f"{corners[flat[0]].mean(axis=0).round(9).tolist()}. Mesh it again."
        )


def _groups(cells: Block, tagged: list[Block]) -> tuple[dict[str, Ints], frozenset[str]]:
    places = basix.topology(basix.CellType[cells.shape])[cells.dimension - 1]
    facets = cells.nodes[:, places].reshape(-1, len(places[0]))
    fitting = [block.vertices for block in tagged if block.vertices.shape[1] == facets.shape[1]]
    labels = _row_labels(np.concatenate([facets, *fitting]))
    own, rest = labels[: len(facets)], labels[len(facets) :]
    sharing = np.bincount(own, minlength=labels.max() + 1)
    if len(fitting) < len(tagged) or not sharing.all():
        raise InputError("Some of its tagged facets belong to no cell. Export the tags with the same mesh.")
    if sharing.max() > 2:
        raise InputError("Its cells overlap: three or more share a facet. Mesh it again.")
    _check_connected(own, len(places))

    facet_of = np.empty(len(sharing), dtype=np.int64)
    facet_of[own] = np.arange(len(own))
    groups: dict[str, Ints] = {}
    for block in tagged:
        members, rest = facet_of[rest[: len(block.nodes)]], rest[len(block.nodes) :]
        for tag in block.tags:
            groups[tag] = np.union1d(groups.get(tag, members), members)
    return groups, frozenset(tag for tag, members in groups.items() if sharing[own[members]].max() > 1)


def _check_connected(labels: Ints, per_cell: int) -> None:
    cells = len(labels) // per_cell
    size = cells + labels.max() + 1
    links = coo_array(
        (np.ones(len(labels)), (np.arange(len(labels)) // per_cell, cells + labels)), (size, size)
    )
    pieces = connected_components(links, directed=False, return_labels=False)
    if pieces > 1:
        raise InputError(
            f"It falls into {pieces} pieces that share no facet. Join them before meshing: in gmsh, with "
            "Coherence or BooleanFragments."
        )


def _row_labels(rows: Ints) -> Ints:
    """Numbers from 0 that are equal for rows with the same set of entries."""
    rows = np.sort(rows, axis=1)
    order = np.lexsort(rows.T)  # several times faster than np.unique by rows
    labels = np.empty(len(rows), dtype=np.int64)
    labels[order] = np.r_[0, np.cumsum(np.diff(rows[order], axis=0).any(axis=1))]
    return labels
