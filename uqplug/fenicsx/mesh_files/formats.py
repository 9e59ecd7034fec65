"""Readers of the two formats. Each gives the points, and blocks of elements."""

import codecs
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np
from dolfinx.io.gmsh import cell_perm_array as gmsh_order
from dolfinx.io.utils import cell_perm_vtk as vtk_order
from dolfinx.mesh import to_type

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError
from uqplug.fenicsx.mesh_files.contents import Block

# The shapes that DOLFINx solves on, by the start of their names in both formats, with their numbers of
# nodes at the first, second and third order.
_SHAPES = {
    ("point", "polyvertex", "vertex"): ("point", (1,)),
    ("line", "polyline", "edge"): ("interval", (2, 3, 4)),
    ("tri",): ("triangle", (3, 6, 10)),
    ("quad",): ("quadrilateral", (4, 9, 16)),
    ("tet",): ("tetrahedron", (4, 10, 20)),
    ("hex",): ("hexahedron", (8, 27, 64)),
}


def read(path: Path) -> tuple[Floats, list[Block]]:
    readers = {".msh": _read_msh, ".xdmf": _read_xdmf, ".xmf": _read_xdmf}
    if not path.is_file():
        raise InputError(f"There is no file {path.absolute()}. Check the path.")
    if path.suffix.lower() not in readers:
        raise InputError(f"{path.name} is neither a .msh nor an .xdmf file. Save the mesh as one of them.")
    return readers[path.suffix.lower()](path)


def degree(block: Block) -> int:
    """The order of the block's geometry."""
    return dict(_SHAPES.values())[block.shape].index(block.nodes.shape[1]) + 1


def _block(name: str, nodes: Any, order: Callable[[Any, int], Any], tags: tuple[str, ...] = ()) -> Block:
    count = nodes.shape[1]
    for starts, (shape, counts) in _SHAPES.items():
        if name.lower().startswith(starts) and count in counts:
            columns = order(to_type(shape), count) if count > 1 else [0]
            return Block(shape, nodes[:, columns].astype(np.int64), tags)
    raise InputError(
        f"It has elements of the type {name}, with {count} nodes. Mesh it with lines, triangles, "
        "quadrilaterals, tetrahedra or hexahedra, complete and of order 3 at most."
    )


def _read_msh(path: Path) -> tuple[Floats, list[Block]]:
    if find_spec("gmsh") is None:
        raise InputError("Reading it needs gmsh: `conda install python-gmsh`, or `pip install gmsh`.")
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    if not data.startswith(b"$MeshFormat"):  # gmsh would run it as a script
        raise InputError("It does not start with $MeshFormat, so it is no gmsh mesh. Save it from gmsh.")
    if not data[-80:].split()[-1].startswith(b"$End"):  # gmsh would take a part for the whole
        raise InputError("It is cut short. Save or copy it again.")
    if data[:80].split()[2:3] == [b"0"]:  # a text file, whose lines may end in any way
        data = b"\n".join(data.splitlines())
    with TemporaryDirectory() as folder:
        copy, arrays = Path(folder, "mesh.msh"), Path(folder, "mesh.npz")
        copy.write_bytes(data + b"\n")  # gmsh would also run a file of options that lay beside it
        program = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("gmsh_dump.py")),
            str(copy),
            str(arrays),
        ]
        result = subprocess.run(program, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2].removeprefix("Exception: ") or "it crashed"
            raise InputError(
                f"gmsh could not read it ({cause.replace(str(copy), path.name)}). Save it again."
            )
        with np.load(arrays) as saved:
            listed = enumerate(json.loads(saved["blocks"].item()))
            blocks = [_block(name, saved[f"arr_{i}"], gmsh_order, tuple(tags)) for i, (name, tags) in listed]
            return saved["points"], blocks


def _read_xdmf(path: Path) -> tuple[Floats, list[Block]]:
    """Reads the grids of DOLFINx, one for the mesh and one for each set of tags, and meshio's single grid."""
    try:
        root = ElementTree.parse(path).getroot()
        geometry = root.find(".//Geometry")
        if geometry is None:
            raise ValueError("no Geometry")
        points = _data(geometry, path).astype(float)
        blocks = [block for grid in root.iterfind(".//Grid[Topology]") for block in _grid(grid, path)]
        return points.reshape(-1, 2 if "XY" in geometry.attrib.values() else 3), blocks
    except InputError:
        raise
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise InputError(
            f"It is no readable XDMF mesh ({error}). Save it again, and keep its .h5 file beside it."
        ) from error


def _grid(grid: ElementTree.Element, path: Path) -> Iterator[Block]:
    topology = grid.findall("Topology")[0]
    kind, nodes = topology.get("TopologyType", topology.get("Type", "")), _data(topology, path)
    parts = _unmixed(nodes.ravel()) if kind.lower() == "mixed" else [(kind, nodes.reshape(len(nodes), -1))]
    tags = _tags(grid, path)
    for name, part in parts:
        block = _block(name, part, vtk_order)
        yield block
        if tags is not None:
            own, tags = tags[: len(part)], tags[len(part) :]
            yield from (Block(block.shape, block.nodes[own == tag], (str(tag),)) for tag in np.unique(own))


def _unmixed(nodes: Any) -> list[tuple[str, Any]]:
    from meshio import ReadError
    from meshio.xdmf.common import translate_mixed_cells

    try:
        return [(cells.type, cells.data) for cells in translate_mixed_cells(nodes.astype(np.int64))]
    except ReadError as error:
        raise ValueError(error) from error


def _tags(grid: ElementTree.Element, path: Path) -> Ints | None:
    """The physical groups where meshio has named them, and else the first whole numbers on the elements."""
    attributes = grid.findall("Attribute[@Center='Cell']")
    for attribute in sorted(attributes, key=lambda element: element.get("Name") != "gmsh:physical"):
        values = _data(attribute, path).ravel()
        if (values == values.round()).all():
            return values.astype(np.int64)
    return None


def _data(element: ElementTree.Element, path: Path) -> Any:
    item = element.findall("DataItem")[0]
    text, storage = (item.text or "").strip(), item.get("Format", "XML")
    if storage == "XML":
        return np.array(text.split(), dtype=float).reshape([*map(int, item.attrib["Dimensions"].split())])
    if storage != "HDF":
        raise ValueError(f"its data are stored as {storage}, not as HDF or XML")
    name, _, dataset = text.rpartition(":")
    with h5py.File(path.parent / name, "r", locking=False) as file:
        return file[dataset][()]
