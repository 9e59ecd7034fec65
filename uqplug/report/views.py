"""A mesh as seen on paper: flat as it is, a solid from one corner."""

from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.spaces import FieldPart

# The faces of a cell, as corners in VTK's order. A triangle repeats its last.
_TRIANGLE, _QUADRILATERAL = [(0, 1, 2, 2)], [(0, 1, 2, 3)]
_TETRAHEDRON = [(0, 1, 2, 2), (0, 1, 3, 3), (0, 2, 3, 3), (1, 2, 3, 3)]
_HEXAHEDRON = [(0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
_WEDGE = [(0, 1, 2, 2), (3, 4, 5, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)]
_PYRAMID = [(0, 1, 2, 3), (0, 1, 4, 4), (1, 2, 4, 4), (2, 3, 4, 4), (3, 0, 4, 4)]
_FACES = {  # by VTK's numbers for the linear cell and the Lagrange one
    number: np.array(faces)
    for numbers, faces in [
        ((5, 69), _TRIANGLE),
        ((9, 70), _QUADRILATERAL),
        ((10, 71), _TETRAHEDRON),
        ((12, 72), _HEXAHEDRON),
        ((13, 73), _WEDGE),
        ((14, 74), _PYRAMID),
    ]
    for number in numbers
}
_EYE = np.array([0.55, -0.7, 0.455])
_RIGHT = np.cross([0, 0, 1], _EYE) / np.hypot(*_EYE[:2])
_CAMERA = np.column_stack([_RIGHT, np.cross(_EYE, _RIGHT), _EYE])
_LIGHT = np.array([0.25, -0.55, 0.8])


@dataclass(frozen=True, eq=False)
class View:
    """Faces to paint, the farthest first. A mesh of lines or loose points has none."""

    points: Floats  # (k, 2)
    faces: Ints | None = None  # (f, 4), of points
    cells: Ints | None = None  # (f,)
    light: Floats | None = None  # (f,), from 0 to 1; None for a flat mesh

    @classmethod
    def of(cls, part: FieldPart, values: Floats) -> "View":
        """A solid loses its nearest corner if its surface would hide most of the range of these values."""
        flat = np.ptp(part.points[:, 2]) == 0
        seen = part.points if flat else part.points @ _CAMERA
        if part.cell_type not in _FACES:
            return cls(seen[:, :2])
        faces, cells = _surface(part, np.arange(len(part.cells)))
        if flat:
            return cls(seen[:, :2], faces, cells)
        if np.ptp(values[cells if part.on_cells else faces]) < 0.5 * np.ptp(values):
            middle = (part.points.min(axis=0) + part.points.max(axis=0)) / 2
            near = np.all((part.points[part.cells].mean(axis=1) - middle) * _EYE > 0, axis=1)
            faces, cells = _surface(part, np.flatnonzero(~near))
        corners = part.points[faces]
        normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
        light = abs(normals @ _LIGHT) / np.maximum(np.linalg.norm(normals, axis=1), np.finfo(float).tiny)
        order = np.argsort(seen[faces, 2].mean(axis=1))
        return cls(seen[:, :2], faces[order], cells[order], light[order].clip(0, 1))


def _surface(part: FieldPart, cells: Ints) -> tuple[Ints, Ints]:
    """The faces that only one of these cells has, and those cells."""
    local = _FACES[part.cell_type]
    faces, owners = part.cells[cells][:, local].reshape(-1, 4), np.repeat(cells, len(local))
    if len(local) == 1:
        return faces, owners
    # A discontinuous space repeats its points, so a face is known by where its corners are.
    grid = np.round((part.points - part.points.min(axis=0)) / np.ptp(part.points, axis=0).max() * 2**20)
    places = np.unique(grid.astype(np.int64) @ 2 ** np.array([0, 21, 42]), return_inverse=True)[1]
    corners = places[faces]
    corners[faces[:, 2] == faces[:, 3], 3] = places.max() + 1
    keys = np.sort(corners, axis=1)[:, :3]
    order = np.lexsort(keys.T)
    same = np.all(keys[order[1:]] == keys[order[:-1]], axis=1)
    alone = order[~(np.r_[same, False] | np.r_[False, same])]
    return faces[alone], owners[alone]
