import sys

import gmsh
import launch
import meshio
import numpy as np
import pytest
from dolfinx import io, mesh
from mpi4py import MPI
from numpy.testing import assert_allclose

from uqplug import InputError, meshes
from uqplug.fenicsx.mesh_files import read_mesh
from uqplug.fenicsx.random_fields import quadrature

SELF = MPI.COMM_SELF
SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
HALVES = [[0, 1, 2], [0, 2, 3]]


def cube(path, dimension=2, volume=True, **options):
    """The unit square or cube. Its side x = 0 is in two groups, and the side x = 1 in one with no name."""
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    occ = gmsh.model.occ
    occ.addRectangle(0, 0, 0, 1, 1) if dimension == 2 else occ.addBox(0, 0, 0, 1, 1, 1)
    occ.synchronize()
    left, right = (
        occ.getEntitiesInBoundingBox(x - 0.1, -1, -1, x + 0.1, 2, 2, dimension - 1)[0][1] for x in (0, 1)
    )
    gmsh.model.addPhysicalGroup(dimension - 1, [left], 7, "left side")
    gmsh.model.addPhysicalGroup(dimension - 1, [right], 8)
    gmsh.model.addPhysicalGroup(dimension - 1, [tag for _, tag in occ.getEntities(dimension - 1)], 9, "all")
    if volume:
        gmsh.model.addPhysicalGroup(dimension, [1], 1)
        gmsh.model.addPhysicalGroup(dimension, [1], 2)
    for name, value in {"MeshSizeMin": 0.3, "MeshSizeMax": 0.3, **options}.items():
        gmsh.option.setNumber(f"Mesh.{name}", value)
    gmsh.model.mesh.generate(dimension)
    gmsh.write(str(path))
    gmsh.finalize()
    return path


def assert_unit_cube(domain, left, right):
    dimension = domain.mesh.topology.dim
    assert domain.mesh.geometry.dim == dimension
    assert quadrature(domain.mesh)[1].sum() == pytest.approx(1)
    for tag, x in ((left, 0), (right, 1)):
        on_side = mesh.locate_entities_boundary(
            domain.mesh, dimension - 1, lambda p, x=x: np.isclose(p[0], x)
        )
        assert domain.facets(tag).tolist() == on_side.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"MshFileVersion": 2.2},
        {"Binary": 1, "FirstNodeTag": 50},
        {"volume": False, "SaveAll": 1},
        {"RecombineAll": 1, "ElementOrder": 2},
        {"dimension": 3, "ElementOrder": 2},
    ],
    ids=str,
)
def test_msh_files_as_gmsh_saves_them(tmp_path, options):
    domain = read_mesh(cube(tmp_path / "Cube.msh", **options), SELF)
    assert_unit_cube(domain, "left side", 8)
    assert len(domain.facets("all")) == len(mesh.exterior_facet_indices(domain.mesh.topology))


@pytest.mark.parametrize(
    ("cell", "encoding"), [("triangle", "ASCII"), ("quadrilateral", "HDF5"), ("hexahedron", "HDF5")]
)
def test_xdmf_files_as_dolfinx_saves_them(tmp_path, cell, encoding):
    kind, counts = mesh.CellType[cell], (2, 3, 2) if cell == "hexahedron" else (3, 4)
    domain = (mesh.create_unit_cube if len(counts) == 3 else mesh.create_unit_square)(SELF, *counts, kind)
    facet = len(counts) - 1
    sides = mesh.locate_entities_boundary(domain, facet, lambda x: np.isclose(abs(x[0] - 0.5), 0.5))
    domain.topology.create_connectivity(facet, facet + 1)
    values = 7 + mesh.compute_midpoints(domain, facet, sides)[:, 0].round().astype(np.int32)
    with io.XDMFFile(SELF, tmp_path / "cube.xdmf", "w", io.XDMFFile.Encoding[encoding]) as file:
        file.write_mesh(domain)
        file.write_meshtags(mesh.meshtags(domain, facet, sides, values), domain.geometry)
    assert_unit_cube(read_mesh(tmp_path / "cube.xdmf", SELF), 7, "8")


def test_xdmf_files_as_meshio_saves_them(tmp_path):
    cells, lines = ("triangle", HALVES), ("line", [[3, 0], [1, 2]])
    one, two, tags = (tmp_path / f"{name}.xdmf" for name in ("one", "two", "tags"))
    data = {"gmsh:geometrical": [[1, 2], [1, 1]], "gmsh:physical": [[7, 8], [1, 1]]}
    meshio.Mesh(SQUARE, [lines, cells], cell_data=data).write(one)
    assert_unit_cube(read_mesh(one, SELF), 7, 8)
    meshio.Mesh(SQUARE, [cells]).write(two)
    meshio.Mesh(SQUARE, [lines], cell_data={"name_to_read": [[7, 8]]}).write(tags)
    assert_unit_cube(read_mesh(two, SELF, facets=tags), 7, 8)
    with pytest.raises(InputError, match="no tagged boundaries"):
        read_mesh(two, SELF).facets(7)


def test_a_curved_mesh_keeps_its_shape_through_xdmf(tmp_path):
    curved = read_mesh(cube(tmp_path / "cube.msh", dimension=3, ElementOrder=2), SELF).mesh
    curved.geometry.x[:, 1] *= 1 + curved.geometry.x[:, 0]
    with io.XDMFFile(SELF, tmp_path / "curved.xdmf", "w") as file:
        file.write_mesh(curved)
    assert quadrature(read_mesh(tmp_path / "curved.xdmf", SELF).mesh)[1].sum() == pytest.approx(1.5)


def test_facets_inside_take_values_but_no_fluxes(tmp_path):
    blocks = [("triangle", HALVES), ("line", [[0, 2]])]
    meshio.Mesh(SQUARE, blocks, cell_data={"tags": [[1, 1], [5]]}).write(tmp_path / "cut.xdmf")
    domain = read_mesh(tmp_path / "cut.xdmf", SELF)
    assert_allclose(mesh.compute_midpoints(domain.mesh, 1, domain.facets(5)), [[0.5, 0.5, 0]])
    with pytest.raises(InputError, match="inside the mesh"):
        domain.ds(5)


def test_an_unknown_tag_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match=r"Did you mean 'inlet'.*1, inlet, 2, outlet, 3, walls"):
        read_mesh(meshes.L_SHAPE, SELF).facets("Inlet")


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (SQUARE, [("triangle", [[0, 1, 9]])], "nodes that it does not hold"),
        (SQUARE, [("triangle", [[0, 1, 2], [0, 2, 2]])], "no volume"),
        (SQUARE, [("triangle", HALVES), ("quad", [[0, 1, 2, 3]])], "mixes"),
        (SQUARE, [("triangle", HALVES), ("line", [[1, 3]])], "belong to no cell"),
        (np.r_[SQUARE, SQUARE], [("triangle", [[0, 1, 2], [4, 6, 7]])], "2 pieces"),
        (np.r_[SQUARE, [[2, 0]]], [("triangle", [*HALVES, [0, 2, 4]])], "overlap"),
        (np.where(SQUARE, np.nan, 0), [("triangle", HALVES)], "not finite"),
        (np.eye(6, 3), [("wedge", [[0, 1, 2, 3, 4, 5]])], "type Wedge"),
    ],
)
def test_unsound_meshes_are_refused(tmp_path, points, cells, message):
    tags = {"tags": [np.ones(len(nodes), dtype=int) for _, nodes in cells]}
    meshio.Mesh(points, cells, cell_data=tags).write(tmp_path / "bad.xdmf")
    with pytest.raises(InputError, match=message):
        read_mesh(tmp_path / "bad.xdmf", SELF)


def test_a_forgotten_physical_surface_is_named(tmp_path):
    with pytest.raises(InputError, match=r"only lines.*Physical Surface"):
        read_mesh(cube(tmp_path / "outline.msh", volume=False), SELF)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("a.msh", lambda text: "", "no gmsh mesh"),
        ("a.msh", lambda text: text[: len(text) // 2], "cut short"),
        ("a.msh", lambda text: text[:3000] + text[30_000:], "could not read"),
        ("a.xdmf", lambda text: text, "no readable XDMF"),
        ("a.stl", lambda text: text, "neither"),
    ],
)
def test_damaged_files_are_refused(tmp_path, name, damage, message):
    (tmp_path / name).write_text(damage(meshes.L_SHAPE.read_text()))
    with pytest.raises(InputError, match=message):
        read_mesh(tmp_path / name, SELF)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "L.MSH").write_text(meshes.L_SHAPE.read_text(), encoding="utf-8-sig", newline="\r\n")
    saved, clean = read_mesh(tmp_path / "L.MSH", SELF), read_mesh(meshes.L_SHAPE, SELF)
    assert_allclose(saved.mesh.geometry.x, clean.mesh.geometry.x)
    assert saved.facets("inlet").tolist() == clean.facets("inlet").tolist()


def test_a_missing_file_ends_every_rank():
    program = (
        "from mpi4py import MPI; from uqplug.fenicsx.mesh_files import read_mesh\n"
        "try: read_mesh('absent.msh', MPI.COMM_WORLD)\n"
        "except ValueError as error: print(error)"
    )
    assert launch.run(sys.executable, "-c", program, ranks=2, timeout=60).stdout.count("no file") == 2
