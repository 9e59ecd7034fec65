import sys

import basix.ufl
import launch
import numpy as np
import pytest
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from uqplug import Gaussian, GaussianField, InputError, LogNormalField, Matern, meshes
from uqplug.fenicsx import attach, read_mesh
from uqplug.fenicsx.random_fields import FunctionField, quadrature

SELF = MPI.COMM_SELF
FIELD = LogNormalField(Matern(0.4), sigma=0.5, modes=5)
XI = np.array([0.3, -1.2, 0.8, 1.5, -2.0])


def filled(domain, element=("Lagrange", 1), field=FIELD):
    return FunctionField(fem.Function(fem.functionspace(domain, element)), field)


def dense_eigenvalues(covariance, corners, side, count):
    """Plain Nystrom, with the Gauss rule on each of some equal cubes."""
    x, w = np.polynomial.legendre.leggauss(count)
    dimension = len(corners[0])
    unit = np.stack(np.meshgrid(*[(x + 1) / 2] * dimension), axis=-1).reshape(-1, dimension)
    points = np.concatenate([corner + side * unit for corner in corners])
    roots = np.sqrt(np.tile(np.prod(np.meshgrid(*[side * w / 2] * dimension), axis=0).ravel(), len(corners)))
    return np.linalg.eigvalsh(np.outer(roots, roots) * covariance(points, points))[::-1]


def test_eigenvalues_are_those_of_a_graded_l_shape():
    target = filled(read_mesh(meshes.L_SHAPE, SELF).mesh, ("DG", 0))
    exact = dense_eigenvalues(FIELD.covariance, [(0, 0), (0.5, 0), (0, 0.5)], 0.5, 18)[:5]
    assert_allclose(target.expansion.eigenvalues, exact, rtol=1e-4)
    assert (
        target.note()
        == f"5 modes keep {exact.sum() / 0.75:.1%} of the variance of Matern(length=0.4, nu=1.5)."
    )


@pytest.mark.parametrize("cell", [mesh.CellType.tetrahedron, mesh.CellType.hexahedron])
def test_eigenvalues_are_those_of_a_cube(cell):
    target = filled(mesh.create_unit_cube(SELF, 3, 4, 5, cell))
    exact = dense_eigenvalues(FIELD.covariance, [(0, 0, 0)], 1, 10)
    assert_allclose(target.expansion.eigenvalues, exact[:5], rtol=2e-3)


def test_eigenvalues_are_those_of_a_graded_interval():
    interval = mesh.create_unit_interval(SELF, 30)
    interval.geometry.x[:] **= 3
    exact = dense_eigenvalues(FIELD.covariance, [(0,)], 1, 200)
    assert_allclose(filled(interval).expansion.eigenvalues, exact[:5], rtol=1e-4)


def test_weights_measure_a_surface_in_space():
    points = np.array([[0.0, 0, 0], [1, 0, 1], [0, 1, 0], [1, 1, 1]])
    element = basix.ufl.element("Lagrange", "triangle", 1, shape=(3,))
    slope = mesh.create_mesh(SELF, np.array([[0, 1, 2], [1, 2, 3]]), element, points)
    assert quadrature(slope)[1].sum() == pytest.approx(np.sqrt(2))


@pytest.mark.parametrize(
    ("cells", "cell", "element"),
    [((7, 11), "triangle", ("DG", 0)), ((5, 5), "quadrilateral", ("Lagrange", 2))],
)
def test_the_field_is_the_same_on_any_mesh_and_space(cells, cell, element):
    reference = filled(mesh.create_unit_square(SELF, 16, 16)).expansion
    target = filled(mesh.create_unit_square(SELF, *cells, mesh.CellType[cell]), element)
    target.assign(XI)
    x = target.function.function_space.tabulate_dof_coordinates()[:, :2]
    assert_allclose(target.function.x.array, FIELD.at(reference, x)(XI), rtol=2e-3)


RANKS_AGREE = """
import numpy as np, uqplug
from dolfinx import fem, mesh
from mpi4py import MPI
from uqplug.fenicsx.random_fields import FunctionField

field = uqplug.GaussianField(uqplug.Exponential(0.8), modes=5)
alone, together = (
    FunctionField(fem.Function(fem.functionspace(mesh.create_unit_square(comm, 20, 20), ("P", 1))), field)
    for comm in (MPI.COMM_SELF, MPI.COMM_WORLD)
)
xi = np.arange(1.0, 6)
together.assign(xi)
x = together.function.function_space.tabulate_dof_coordinates()[:, :2]
np.testing.assert_allclose(together.function.x.array, field.at(alone.expansion, x)(xi), atol=1e-9)

# The median is negative on one rank only.
bad = uqplug.LogNormalField(field.covariance, median=lambda x: x[0] + x[1] - 0.01, modes=5)
target = FunctionField(together.function, bad)
target.prepare(together.prepare())
try:
    target.assign(xi)
except uqplug.InputError:
    print("refused")
"""


def test_ranks_agree_on_the_field_and_on_errors():
    assert launch.run(sys.executable, "-c", RANKS_AGREE, ranks=3, timeout=120).stdout.count("refused") == 3


def test_shared_eigenpairs_and_evaluated_modes_are_reused():
    calls = []
    field = GaussianField(Gaussian(0.5), mean=lambda x: calls.append(x.shape[1]) or 0.0, modes=5)
    first, second, equal, finer = (
        filled(mesh.create_unit_square(SELF, n, n), field=field) for n in (4, 4, 4, 8)
    )
    shared = first.prepare()
    first.assign(XI)
    second.prepare(shared | {"coefficients": -shared["coefficients"]})
    second.assign(-XI)
    assert_array_equal(second.function.x.array, first.function.x.array)
    for other in (equal, finer):
        second.rebind(other.function)
        second.assign(-XI)
    assert_array_equal(equal.function.x.array, first.function.x.array)
    assert calls == [25, 25, 81]


def test_a_changed_domain_gets_modes_of_its_own_that_follow_the_first_ones():
    field = GaussianField(Gaussian(1.0), modes=6)
    target = filled(mesh.create_unit_square(SELF, 4, 4), field=field)
    target.prepare()

    def scaled_modes(width):
        target.rebind(filled(mesh.create_rectangle(SELF, [(0, 0), (width, 1)], (4, 4))).function)
        return np.array([target.assign(xi) or target.function.x.array.copy() for xi in np.eye(6)])

    assert_allclose(scaled_modes(0.98), scaled_modes(1.02), atol=0.03)  # the second and third change places
    assert (scaled_modes(3) ** 2).sum(axis=0).min() > 0.85


def test_two_fields_in_one_model_have_inputs_of_their_own():
    square = mesh.create_unit_square(SELF, 6, 6)
    first, second = filled(square), filled(square, ("DG", 0), GaussianField(Gaussian(2.0), share=0.9))
    functions = {"a": first.function, "b": second.function}
    inputs = {"a": (first.function, first.field), "b": (second.function, second.field)}
    model = attach(lambda: None, inputs, functions)
    assert model.inputs.groups == {"a": (0, 1, 2, 3, 4), "b": (5,)}
    result = model([*XI, 0.0])
    first.assign(XI)
    assert_allclose(np.sort(result["a"]), np.sort(first.function.x.array))
    assert not result["b"].any()
    assert model.notes()[1].startswith("b: 1 mode keeps 9")


def test_more_modes_than_the_mesh_gives_says_how_many_there_are():
    with pytest.raises(InputError, match="at most 4 modes"):
        filled(mesh.create_unit_square(SELF, 1, 1))


@pytest.mark.parametrize("element", [("Lagrange", 1, (2,)), ("RT", 1)])
def test_only_scalar_functions_take_a_field(element):
    with pytest.raises(InputError, match="scalar Function"):
        filled(mesh.create_unit_square(SELF, 3, 3), element)
