"""A program that writes the nodes and elements of a .msh file to a .npz file.

It runs as a process of its own, since gmsh keeps global state and may crash on a damaged file.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import gmsh
import numpy as np


def blocks() -> Iterator[tuple[str, Any, list[str]]]:
    """The name of the element type, the nodes, and the tags: of all elements, then of each group's."""
    owners: list[tuple[int, int, list[str]]] = [(-1, -1, [])]
    for dimension, number in gmsh.model.getPhysicalGroups():
        tags = [tag for tag in (str(number), gmsh.model.getPhysicalName(dimension, number)) if tag]
        if dimension < gmsh.model.getDimension():
            entities = gmsh.model.getEntitiesForPhysicalGroup(dimension, number)
            owners += [(dimension, entity, tags) for entity in entities]
    for dimension, entity, tags in owners:
        kinds, _, nodes = gmsh.model.mesh.getElements(dimension, entity)
        for kind, flat in zip(kinds, nodes, strict=True):
            name, _, _, count, *_ = gmsh.model.mesh.getElementProperties(kind)
            yield name, flat.reshape(-1, count), tags


def dump(source: str, target: str) -> None:
    gmsh.initialize(readConfigFiles=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.merge(source)
    if gmsh.model.getNumberOfPartitions():
        gmsh.model.mesh.unpartition()
    numbers, points, _ = gmsh.model.mesh.getNodes()
    order = np.argsort(numbers)  # node numbers may have gaps
    found = list(blocks())
    np.savez(
        target,
        *(np.searchsorted(numbers[order], nodes) for _, nodes, _ in found),
        points=points.reshape(-1, 3)[order],
        blocks=json.dumps([(name, tags) for name, _, tags in found]),
    )


if __name__ == "__main__":
    dump(*sys.argv[1:])
