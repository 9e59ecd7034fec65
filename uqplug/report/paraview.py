"""Fields for ParaView, as VTK's XML unstructured grids, written from a surrogate's own copy of the mesh."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqplug.analysis.accuracy import Accuracy
from uqplug.analysis.display import percent, printable
from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.output import Output
from uqplug.records import replacing
from uqplug.report.findings import Finding, Findings
from uqplug.spaces import FieldPart
from uqplug.surrogate import Surrogate

_MAPPED_INPUTS = 12
_LAGRANGE_HEXAHEDRON = 72
_OPENING = (
    '<?xml version="1.0"?>\n'
    '<VTKFile type="UnstructuredGrid" version="{}" byte_order="LittleEndian" header_type="UInt64">\n'
    '<UnstructuredGrid>\n<Piece NumberOfPoints="{}" NumberOfCells="{}">\n'
)
_TYPES = {"<f8": "Float64", "<i8": "Int64", "|u1": "UInt8"}


def write_fields(
    surrogate: Surrogate, fields: Mapping[str, ArrayLike], path: str | os.PathLike[str]
) -> list[Path]:
    """Write named arrays, each like one value of a field output, to a .vtu file. Returns the paths.

    A mixed function gets one file for each of its parts, with the part's number after the name.
    """
    path, split = Path(path), {name: on_parts(surrogate.output, values) for name, values in fields.items()}
    paths = []
    for i, part in enumerate(parts_of(surrogate.output)):
        paths.append(path.with_stem(f"{path.stem}_{part.name}") if part.name else path)
        with replacing(paths[-1]) as draft, draft.open("wb") as file:
            _write_grid(file, part, {name: rows[i] for name, rows in split.items()})
    return paths


def write_study_fields(findings: Findings, folder: Path) -> dict[str, list[str]]:
    """The statistics and Sobol maps of every field. Returns the files' names by output."""
    files: dict[str, list[str]] = {}
    taken: set[str] = set()
    for name, finding in findings.outputs.items():
        if has_mesh(finding.output):
            stem = re.sub(r"[^\w.-]+", "_", name).strip("._-")[:60] or "field"
            while any(f"{other}_".startswith(f"{stem.casefold()}_") for other in taken):
                stem += "-2"
            paths = write_fields(finding.surrogate, dict(_fields(finding)), folder / f"{stem}.vtu")
            taken |= {path.stem.casefold() for path in paths}
            files[name] = [path.name for path in paths]
    return files


def has_mesh(output: Output) -> bool:
    return output.space is not None and bool(output.space.parts)


def parts_of(output: Output) -> tuple[FieldPart, ...]:
    if output.space is None or not output.space.parts:
        raise InputError(
            f"The output {output.name!r} has no mesh. Only a Function of a DOLFINx model has one."
        )
    return output.space.parts


def on_parts(output: Output, values: ArrayLike) -> list[Floats]:
    """For each part of a field, its values as one row for each point or cell."""
    flat = np.asarray(values, dtype=float).ravel()
    parts_of(output)
    if len(flat) != output.size:
        raise InputError(f"There are {len(flat)} values, and the field {output.name!r} has {output.size}.")
    assert output.space is not None
    return [rows for _, rows in output.space.split(flat)]


def _fields(finding: Finding) -> Iterator[tuple[str, Any]]:
    statistics, indices = finding.statistics, finding.indices
    yield from (("mean", statistics.mean), ("std", statistics.std))
    yield from zip(("mean low", "mean high"), statistics.mean_interval, strict=True)
    if finding.output.held_out is not None:
        yield "surrogate RMS error", Accuracy(finding.output.held_out).rms
    for level in statistics.levels:
        yield f"quantile {percent(level)}", statistics.quantile(level)
    for threshold in statistics.thresholds:
        yield f"probability above {threshold:.12g}", statistics.exceedance(threshold)
        yield f"probability above {threshold:.12g}, at most", statistics.exceedance_interval(threshold)[1]
    chosen = {indices.grouped: indices.notable_groups(), indices: sorted(indices.ranked(_MAPPED_INPUTS))}
    for each, positions in chosen.items():
        for i in positions:
            yield f"Sobol first order {each.names[i]}", each.maps.first_order[i]
            yield f"Sobol total {each.names[i]}", each.maps.total_order[i]
            yield f"Shapley {each.names[i]}", each.maps.shapley[i]


def _write_grid(file: BinaryIO, part: FieldPart, fields: Mapping[str, Floats]) -> None:
    count, nodes = part.cells.shape
    cells = {
        "connectivity": part.cells.ravel().astype("<i8"),
        "offsets": nodes * np.arange(1, count + 1, dtype="<i8"),
        "types": np.full(count, part.cell_type, np.uint8),
    }
    sections: dict[str, Mapping[str, NDArray[Any]]] = {
        "Points": {"points": part.points.astype("<f8")},
        "Cells": cells,
        "CellData" if part.on_cells else "PointData": {name: _padded(rows) for name, rows in fields.items()},
    }
    # VTK changed the node order of this one cell in version 2.1, which meshio does not read.
    version = "2.2" if part.cell_type == _LAGRANGE_HEXAHEDRON else "1.0"
    file.write(_OPENING.format(version, len(part.points), count).encode())
    for tag, arrays in sections.items():
        file.write(f"<{tag}>\n".encode())
        for name, array in arrays.items():
            components = f' NumberOfComponents="{array.shape[1]}"' if array.size > len(array) else ""
            attributes = f'type="{_TYPES[array.dtype.str]}" Name={quoteattr(printable(name))}{components}'
            data = base64.b64encode(array.nbytes.to_bytes(8, "little") + array.tobytes())
            file.write(b'<DataArray %s format="binary">%s</DataArray>\n' % (attributes.encode(), data))
        file.write(f"</{tag}>\n".encode())
    file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def _padded(rows: Floats) -> Floats:
    """ParaView's vectors and tensors are three-dimensional."""
    if rows.shape[1] == 4:
        rows = np.pad(rows.reshape(-1, 2, 2), ((0, 0), (0, 1), (0, 1))).reshape(-1, 9)
    elif rows.shape[1] == 2:
        rows = np.pad(rows, ((0, 0), (0, 1)))
    return rows.astype("<f8", copy=False)
