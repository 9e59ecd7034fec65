"""Makes the meshes with gmsh: python -m uqplug.meshes.make [FOLDER]"""

import sys
from collections.abc import Callable
from pathlib import Path

import gmsh
import numpy as np

occ = gmsh.model.occ
Size = Callable[[float, float, float], float]


def aquifer() -> Size:
    """A disc of radius 100 m around a well of radius 0.2 m. Cells grow with the distance from the well."""
    occ.cut([(2, occ.addDisk(0, 0, 0, 100, 100))], [(2, occ.addDisk(0, 0, 0, 0.2, 0.2))])
    name_groups("aquifer", well=lambda low, high: high[0] < 1, outer=lambda low, high: high[0] > 1)
    return lambda x, y, z: min(0.2 * np.hypot(x, y), 7)


def bracket() -> Size:
    """An angle of 100 x 60 x 30 mm and 10 mm thick, with a fillet and a hole in its arm. In metres."""
    parts = [
        occ.addBox(0, 0, 0, *sides) for sides in ((0.1, 0.03, 0.01), (0.01, 0.03, 0.06), (0.02, 0.03, 0.02))
    ]
    angle, _ = occ.fuse([(3, parts[0])], [(3, part) for part in parts[1:]])
    fillet = occ.addCylinder(0.02, 0, 0.02, 0, 0.03, 0, 0.01)
    hole = occ.addCylinder(0.075, 0.015, 0, 0, 0, 0.01, 0.007)
    occ.cut(angle, [(3, fillet), (3, hole)])
    name_groups("bracket", wall=lambda low, high: high[0] < 1e-4, tip=lambda low, high: low[0] > 0.0999)
    return lambda x, y, z: 0.008


def l_shape() -> Size:
    """The unit square without its upper right quarter, graded towards the inner corner."""
    occ.cut([(2, occ.addRectangle(0, 0, 0, 1, 1))], [(2, occ.addRectangle(0.5, 0.5, 0, 0.5, 0.5))])
    name_groups(
        "plate",
        inlet=lambda low, high: low[1] > 0.99,
        outlet=lambda low, high: low[0] > 0.99,
        walls=lambda low, high: max(low) < 0.99,
    )
    return lambda x, y, z: 0.008 + 0.08 * np.hypot(x - 0.5, y - 0.5)


def name_groups(domain: str, **boundaries: Callable[[list[float], list[float]], bool]) -> None:
    """Number the boundaries from 1. Each is told by the lowest and highest corners of its parts' boxes."""
    occ.synchronize()
    dimension = gmsh.model.getDimension()
    gmsh.model.addPhysicalGroup(dimension, [tag for _, tag in occ.getEntities(dimension)], 100, domain)
    boxes = {tag: occ.getBoundingBox(dim, tag) for dim, tag in occ.getEntities(dimension - 1)}
    for number, (name, holds) in enumerate(boundaries.items(), start=1):
        parts = [tag for tag, box in boxes.items() if holds(box[:3], box[3:])]
        gmsh.model.addPhysicalGroup(dimension - 1, parts, number, name)


def make(geometry: Callable[[], Size], folder: Path) -> None:
    gmsh.initialize(readConfigFiles=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 12)
    size = geometry()
    gmsh.model.mesh.setSizeCallback(lambda dim, tag, x, y, z, limit: min(limit, size(x, y, z)))
    gmsh.model.mesh.generate(gmsh.model.getDimension())
    gmsh.write(str(folder / f"{geometry.__name__}.msh"))
    gmsh.finalize()


if __name__ == "__main__":
    for geometry in (aquifer, bracket, l_shape):
        make(geometry, Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
