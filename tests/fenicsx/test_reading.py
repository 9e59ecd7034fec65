"""Fields as whole arrays: their order, inner product and cells, and the way back."""

import gc
import weakref

import basix.ufl
import numpy as np
import pytest
from dolfinx import fem, mesh
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from uqplug.errors import InputError, ModelError
from uqplug.fenicsx import Probe, to_function
from uqplug.fenicsx.ordering import by_position
from uqplug.fenicsx.reading import FieldReader

SELF = MPI.COMM_SELF


def unit(cell, n=3, **options):
    kind = getattr(mesh.CellType, cell)
    if cell == "interval":
        return mesh.create_unit_interval(SELF, n, **options)
    if cell in ("triangle", "quadrilateral"):
        return mesh.create_unit_square(SELF, n, n + 1, kind, **options)
    return mesh.create_unit_cube(SELF, n, 2, 2, kind, **options)


def filled(domain, element, formula, **options):
    function = fem.Function(fem.functionspace(domain, element), **options)
    function.interpolate(formula)
    return function


def read(function):
    reader = FieldReader(function)
    return reader.read(function), reader.space(SELF)


@pytest.mark.parametrize("cell", ["interval", "triangle", "quadrilateral", "tetrahedron", "hexahedron"])
@pytest.mark.parametrize("element", [("P", 1), ("P", 2), ("P", 3), ("DG", 1), ("DG", 2)])
def test_values_belong_to_the_points_and_the_mass_matrix_integrates(cell, element):
    degree = element[1]
    function = filled(unit(cell), element, lambda x: x[0] ** degree)
    values, space = read(function)
    assert_allclose(values, space.parts[0].points[:, 0] ** degree, atol=1e-13)
    assert_allclose(values @ space.mass @ values, 1 / (2 * degree + 1))
    assert_allclose(to_function(space, values, function.function_space).x.array, function.x.array)


def test_cells_are_in_vtk_order():
    _, space = read(filled(unit("quadrilateral"), ("P", 1), lambda x: x[0]))
    x, y, _ = space.parts[0].points[space.parts[0].cells].transpose(2, 0, 1)
    shoelace = (x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)).sum(axis=1) / 2
    assert space.parts[0].cell_type == 9
    assert_allclose(abs(shoelace), 1 / 12)
    _, space = read(filled(unit("triangle"), ("P", 2), lambda x: x[0]))
    nodes = space.parts[0].points[space.parts[0].cells]
    assert_allclose(nodes[:, 3:], (nodes[:, :3] + nodes[:, [1, 2, 0]]) / 2, atol=1e-14)


@pytest.mark.parametrize("cell", ["triangle", "hexahedron", "prism"])
def test_cellwise_constants_lie_on_cells(cell):
    values, space = read(filled(unit(cell), ("DG", 0, (2,)), lambda x: x[:2]))
    ((part, rows),) = space.split(values)
    assert part.on_cells
    assert_allclose(rows, part.points[part.cells].mean(axis=1)[:, :2])
    assert_allclose(space.mass.sum(), 2)


@pytest.mark.parametrize(
    ("cell", "element"),
    [
        ("triangle", ("RT", 2)),
        ("triangle", ("BDM", 1)),
        ("triangle", ("N1curl", 2)),
        ("quadrilateral", ("RTCF", 2)),
        ("tetrahedron", ("N1curl", 2)),
        ("triangle", ("CR", 1, (2,))),
    ],
)
def test_other_families_go_through_vector_dg(cell, element):
    domain = unit(cell)
    dim = domain.geometry.dim
    function = filled(domain, element, lambda x: x[:dim][::-1])
    values, space = read(function)
    ((part, rows),) = space.split(values)
    assert_allclose(rows, part.points[:, :dim][:, ::-1], atol=1e-12)
    assert_allclose(values @ space.mass @ values, dim / 3)
    assert_allclose(to_function(space, values, function.function_space).x.array, function.x.array, atol=1e-12)


@pytest.mark.parametrize("symmetry", [None, True])
def test_tensors_have_all_their_components(symmetry):
    def tensor(x):
        return np.array([x[0], x[1], x[2], x[1], 1 + 0 * x[0], -x[0], x[2], -x[0], 2 * x[1]])

    function = filled(unit("tetrahedron"), ("P", 1, (3, 3), symmetry), tensor)
    values, space = read(function)
    ((part, rows),) = space.split(values)
    assert_allclose(rows, tensor(part.points.T).T, atol=1e-14)
    assert_allclose(to_function(space, values, function.function_space).x.array, function.x.array)


def test_a_mixed_function_has_a_part_for_each_field():
    cell = "triangle"
    mini = basix.ufl.enriched_element([basix.ufl.element("P", cell, 1), basix.ufl.element("Bubble", cell, 3)])
    elements = [basix.ufl.element("P", cell, 2, shape=(2,)), basix.ufl.element("RT", cell, 1), mini]
    w = fem.Function(fem.functionspace(unit(cell), basix.ufl.mixed_element(elements)))
    formulas = [lambda x: x[:2] ** 2, lambda x: x[:2] + 1, lambda x: x[:1] - x[1:2]]
    for index, formula in enumerate(formulas):
        w.sub(index).interpolate(formula)
    values, space = read(w)
    for (part, rows), formula in zip(space.split(values), formulas, strict=True):
        assert_allclose(rows, formula(part.points.T).T, atol=1e-12)
    assert_allclose(values @ space.mass @ values, 2 / 5 + 14 / 3 + 1 / 6)
    assert_allclose(to_function(space, values, w.function_space).x.array, w.x.array, atol=1e-12)

    values, space = read(w.sub(0).sub(1))
    assert_allclose(values, space.parts[0].points[:, 1] ** 2, atol=1e-14)
    values, space = read(w.sub(0))
    assert_allclose(to_function(space, values, w.function_space.sub(0)).x.array, w.sub(0).collapse().x.array)


def test_quadrature_values_lie_on_loose_points():
    function = filled(unit("triangle"), basix.ufl.quadrature_element("triangle", degree=2), lambda x: x[0])
    values, space = read(function)
    assert_allclose(values, space.parts[0].points[:, 0])
    assert_allclose(values @ space.mass @ values, 1 / 3)


def test_a_real_element_is_constant_over_the_cells():
    function = fem.Function(fem.functionspace(unit("triangle"), basix.ufl.real_element("triangle", ())))
    function.x.array[:] = 3
    values, space = read(function)
    assert_allclose(values @ space.mass @ values, 9)


def test_a_curved_surface_has_its_own_area():
    angles = np.linspace(0, np.pi, 41)
    cells = np.array([[i, i + 2, i + 1] for i in range(0, 40, 2)])
    shape = basix.ufl.element("P", "interval", 2, shape=(2,))
    arc = mesh.create_mesh(SELF, cells, shape, np.c_[np.cos(angles), np.sin(angles)])
    _, space = read(filled(arc, ("P", 2), lambda x: x[0]))
    assert_allclose(space.mass.sum(), np.pi, rtol=1e-5)


def test_the_two_sides_of_a_crack_stay_apart():
    points = np.array([[0.0], [1.0], [1.0], [2.0]])
    shape = basix.ufl.element("P", "interval", 1, shape=(1,))
    for cells in ([[0, 1], [2, 3]], [[3, 1], [2, 0]]):
        function = fem.Function(
            fem.functionspace(mesh.create_mesh(SELF, np.array(cells), shape, points), ("P", 1))
        )
        for dofs in function.function_space.dofmap.list:
            function.x.array[dofs] = function.function_space.tabulate_dof_coordinates()[dofs, 0].mean()
        assert_allclose(read(function)[0], [0.5, 0.5, 1.5, 1.5])


def test_complex_and_single_precision_values_are_kept():
    function = filled(unit("triangle"), ("P", 1), lambda x: x[0] + 1j * x[1], dtype=np.complex128)
    values, space = read(function)
    assert_allclose(values.imag, space.parts[0].points[:, 1], atol=1e-14)
    assert_allclose(to_function(space, values, function.function_space).x.array, function.x.array)
    single = fem.functionspace(unit("triangle", dtype=np.float32), ("P", 1))
    back = to_function(space, values.real, single)
    assert_allclose(back.x.array, single.tabulate_dof_coordinates()[:, 0], atol=1e-6)


def test_a_reader_follows_an_equal_mesh_and_keeps_none_alive():
    first = filled(unit("triangle"), ("P", 2), lambda x: x[0] * x[1])
    reader, alive = FieldReader(first), weakref.ref(first.function_space.mesh)
    expected = reader.read(first)
    geometry = first.function_space.mesh.geometry
    shape = basix.ufl.element("P", "triangle", 1, shape=(2,))
    shuffled = mesh.create_mesh(
        SELF, geometry.dofmaps[0][::-1, [1, 2, 0]].astype(np.int64), shape, geometry.x[:, :2].copy()
    )
    del first, geometry
    gc.collect()
    assert alive() is None
    for domain in (unit("triangle"), shuffled):
        assert_allclose(reader.read(filled(domain, ("P", 2), lambda x: x[0] * x[1])), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("other", "element", "cause"),
    [
        (lambda: mesh.create_unit_square(SELF, 4, 3), ("P", 1), "nodes lie elsewhere"),
        (lambda: mesh.create_rectangle(SELF, [(0, 0), (1.001, 1)], (3, 4)), ("P", 1), "by up to 0.001"),
        (lambda: unit("triangle", diagonal=mesh.DiagonalType.left), ("P", 1), "other cells"),
        (lambda: unit("triangle", 4), ("P", 1), "24 cells and 20 nodes"),
        (lambda: unit("triangle"), ("P", 2), "was P1, and is now P2"),
    ],
)
def test_another_mesh_or_element_is_refused(other, element, cause):
    function = filled(unit("triangle"), ("P", 1), lambda x: x[0])
    values, space = read(function)
    changed = filled(other(), element, lambda x: x[0])
    with pytest.raises(InputError, match=cause):
        to_function(space, values, changed.function_space)
    with pytest.raises(ModelError, match=cause):
        FieldReader(function).read(changed)


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1.0, 1e7]), st.sampled_from([0, 1e3]))
def test_the_order_survives_shuffling_and_round_off(seed, scale, offset):
    rng = np.random.default_rng(seed)
    points = (np.unique(rng.integers(0, 5, (40, 3)), axis=0) / 7 + offset) * scale
    shuffle = rng.permutation(len(points))
    noisy = points[shuffle] * (1 + 2e-16 * rng.integers(-2, 3, points.shape))
    assert_array_equal(shuffle[by_position(noisy)], np.arange(len(points)))


@pytest.mark.parametrize("size", [1e-7, 1.0, 1e6])
def test_probes_at_any_scale(size):
    domain = mesh.create_rectangle(SELF, [(0, 0), (size, size)], (4, 4))
    vector = filled(domain, ("P", 2, (2,)), lambda x: (x[:2] / size) ** 2)
    points = np.array([[0.3, 0.1], [1, 1], [0.5, 0.25]])
    assert_allclose(Probe(vector, points * size)(), points**2)
    assert_allclose(Probe(vector.sub(1), (0.3 * size, 0.1 * size, 0))(), 0.01)
    step = filled(domain, ("DG", 0), lambda x: x[0] > size / 2)
    assert_allclose(Probe(step, np.array([[0.5, 0.4], [0.49, 0.4], [0.51, 0.4]]) * size)(), [0.5, 0, 1])
    with pytest.raises(InputError, match="outside the mesh"):
        Probe(vector, (1.001 * size, 0))


def test_probes_on_an_interval_take_plain_numbers():
    function = filled(unit("interval"), ("P", 1), lambda x: 2 * x[0])
    assert Probe(function, 0.2)() == Probe(function, (0.2, 0, 0))() == pytest.approx(0.4)
    assert_allclose(Probe(function, [0.1, 0.2, 0.4])(), [0.2, 0.4, 0.8])
