"""ParaView files and pictures of real DOLFINx spaces."""

import meshio
import numpy as np
import pytest
from analysis.examples import NORMAL, black_box, ishigami_surrogate
from basix.ufl import element, mixed_element
from dolfinx import fem, mesh
from matplotlib.figure import Figure
from mpi4py import MPI
from numpy.testing import assert_allclose

import uqplug
from uqplug import report
from uqplug.fenicsx.outputs import OutputReader
from uqplug.report.views import View

CELLS = mesh.CellType


def field(function):
    """A surrogate on the function's space, and the function's values as that orders them."""
    reader = OutputReader(MPI.COMM_SELF)
    values = reader.read({"y": function})["y"]
    return black_box(None, [NORMAL], values.size, space=reader.spaces()["y"]), values


def unit(cell):
    if cell == CELLS.interval:
        return mesh.create_unit_interval(MPI.COMM_SELF, 4)
    if cell in (CELLS.triangle, CELLS.quadrilateral):
        return mesh.create_unit_square(MPI.COMM_SELF, 4, 4, cell)
    return mesh.create_unit_cube(MPI.COMM_SELF, 4, 4, 4, cell)


@pytest.mark.parametrize("space", [("P", 1), ("P", 2), ("DG", 0), ("DG", 1)], ids=str)
@pytest.mark.parametrize("cell", ["interval", "triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_values_land_where_they_belong(cell, space, tmp_path):
    function = fem.Function(fem.functionspace(unit(CELLS[cell]), space))
    function.interpolate(lambda x: x[0] + 2 * x[1] + 4 * x[2])
    surrogate, values = field(function)
    (path,) = report.write_fields(surrogate, {"f": values}, tmp_path / "f.vtu")
    if (cell, space) == ("hexahedron", ("P", 2)):  # in a version of the format that meshio refuses
        path.write_text(path.read_text().replace('version="2.2"', 'version="1.0"'))
    grid = meshio.read(path)
    if space == ("DG", 0):
        assert_allclose(grid.cell_data["f"][0], grid.points[grid.cells[0].data].mean(axis=1) @ [1, 2, 4])
    else:
        assert_allclose(grid.point_data["f"], grid.points @ [1, 2, 4], atol=1e-12)
    ax = report.plot_field(surrogate, values, Figure().subplots())
    assert len(ax.lines) + len(ax.collections) == 1
    part = surrogate.output.space.parts[0]
    faces = {"triangle": 32, "quadrilateral": 16, "tetrahedron": 192, "hexahedron": 96}
    if cell != "interval":
        assert len(View.of(part, np.ravel(values)).faces) == faces[cell]


def test_a_solid_is_cut_open_if_its_surface_shows_nothing():
    function = fem.Function(fem.functionspace(unit(CELLS.tetrahedron), ("P", 1)))
    function.interpolate(lambda x: np.prod(np.sin(np.pi * x), axis=0))
    surrogate, values = field(function)
    assert values[View.of(surrogate.output.space.parts[0], values).faces].max() == pytest.approx(1)


def test_a_mixed_function_gets_a_file_for_each_part_with_vectors_in_three_dimensions(tmp_path):
    parts = [element("P", "triangle", 2, shape=(2,)), element("P", "triangle", 1)]
    function = fem.Function(fem.functionspace(unit(CELLS.triangle), mixed_element(parts)))
    function.sub(0).interpolate(lambda x: x[:2])
    function.sub(1).interpolate(lambda x: x[1])
    surrogate, values = field(function)
    velocity, pressure = map(meshio.read, report.write_fields(surrogate, {"f": values}, tmp_path / "w.vtu"))
    assert_allclose(velocity.point_data["f"], velocity.points, atol=1e-12)
    assert_allclose(pressure.point_data["f"], pressure.points[:, 1], atol=1e-12)
    with pytest.raises(uqplug.InputError, match="There are 3 values"):
        report.plot_field(surrogate, [1, 2, 3])


def test_public_plots_show_the_results():
    surrogate = ishigami_surrogate()
    indices, statistics = uqplug.sobol(surrogate), uqplug.monte_carlo(surrogate, n=1000, rng=0)
    bars, density, dots, curves, history = Figure().subplots(5)
    widths = [bar.get_width() for bar in report.plot_sobol(indices, bars).patches]
    assert_allclose(widths, [*indices.first_order, *indices.total_order])
    assert report.plot_distribution(statistics, density).lines[0].get_xdata()[0] == statistics.mean
    assert_allclose(*report.plot_validation(surrogate, dots).lines[1].get_data(), atol=1e-3)
    assert np.ptp(report.plot_main_effects(surrogate, ["x1"], curves).lines[0].get_ydata()) > 6
    assert report.plot_convergence(surrogate, history).lines[0].get_ydata()[-1] == surrogate.error
    with pytest.raises(uqplug.InputError, match="has no mesh"):
        report.plot_field(surrogate, [1.0])
