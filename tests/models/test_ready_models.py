import sys

import gmsh
import launch
import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from uqplug.models import bracket, darcy, heat, poisson_mesh

from uqplug import InputError, meshes
from uqplug.fenicsx import read_mesh

SELF = MPI.COMM_SELF


def at(model, **values):
    """The solve with these inputs, and all modes at 0."""
    return model([values.get(name, 0.0) for name in model.inputs.names])


@pytest.fixture(scope="module")
def beam(tmp_path_factory):
    """200 x 20 x 10 mm, with its ends tagged as the bracket's are."""
    path = tmp_path_factory.mktemp("meshes") / "beam.msh"
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMax", 0.008)
    gmsh.model.occ.addBox(0, 0, 0, 0.2, 0.02, 0.01)
    gmsh.model.occ.synchronize()
    for dimension, entity, number, name in ((2, 1, 1, "wall"), (2, 2, 2, "tip"), (3, 1, 3, "beam")):
        gmsh.model.addPhysicalGroup(dimension, [entity], number, name)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(path))
    gmsh.finalize()
    return path


def test_poisson_on_the_l_shape_has_the_known_energy():
    result = at(poisson_mesh.setup(SELF))
    known = 0.2140758036 / 16  # of the L in (-1, 1)^2, scaled
    assert_allclose([result["energy"], result["integral"]], known, rtol=1e-2)


def test_poisson_takes_values_and_fluxes_by_name_and_number(beam):
    model = poisson_mesh.setup(
        SELF, beam, dirichlet={"wall": 3}, neumann={"2": 10}, source=0, median=2, modes=2
    )
    u = at(model)["u"]
    assert_allclose(u, 3 + 5 * model.spaces()["u"].parts[0].points[:, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dirichlet": {"4": 0}}, "no boundary named '4'"), ({"neumann": {"inlet": 1}}, "do not determine u")],
)
def test_poisson_refuses_conditions_that_it_cannot_use(options, message):
    with pytest.raises(InputError, match=message):
        poisson_mesh.setup(SELF, **options)


def test_a_uniform_aquifer_follows_thiems_formula():
    result = at(darcy.setup(SELF), well_drawdown=4.5)
    assert result["rate"] == pytest.approx(2 * np.pi * 1e-3 * 4.5 / np.log(100 / 0.2), rel=1e-2)
    assert result["observed"] == pytest.approx(4.5 * np.log(100 / 20) / np.log(100 / 0.2), rel=5e-3)


def test_a_straight_bracket_bends_as_a_cantilever(beam):
    model = bracket.setup(SELF, beam, sigma=1e-6, modes=2)
    result = at(model, poisson_ratio=0.3, load=400)
    inertia = 0.02 * 0.01**3 / 12
    assert result["deflection"] == pytest.approx(400 * 0.2**3 / (3 * 70e9 * inertia), rel=2e-2)
    x, _, z = model.spaces()["von_mises"].parts[0].points.T
    surface = (abs(x - 0.1) < 0.05) & np.isclose(z, 0.01)
    assert np.mean(result["von_mises"][surface] / (0.2 - x[surface])) == pytest.approx(
        400 * 0.005 / inertia, rel=2e-2
    )


def test_heat_agrees_with_the_method_of_lines():
    def rate(t, inner):  # Kirchhoff's transform makes the flux a plain gradient
        temperature = np.r_[1.1, inner, 0]
        return np.diff(temperature + 0.7 * temperature**2 / 2, 2) * 100**2

    times = np.linspace(0, 0.1, 101)[1:]
    lines = solve_ivp(rate, (0, 0.1), np.zeros(99), "BDF", times, rtol=1e-6).y
    result = at(heat.setup(SELF, steps=100), beta=0.7, hot=1.1)
    assert_allclose(result["centre"][30:], lines[49, 30:], atol=5e-3)
    assert result["heat"] == pytest.approx((1.1 / 2 + lines[:, -1].sum()) / 100, rel=1e-2)


GROUPS_AGREE = """
from importlib import import_module
import numpy as np
from mpi4py import MPI

tagged = {"dirichlet": {"inlet": 1}, "neumann": {"outlet": -2, "walls": 0.1}}
for name in ("poisson", "poisson_mesh", "darcy", "bracket", "heat"):
    setup = import_module("uqplug.models." + name).setup
    alone, together = (
        setup(comm, **tagged if name == "poisson_mesh" else {}) for comm in (MPI.COMM_SELF, MPI.COMM_WORLD)
    )
    point = alone.inputs.sample(1, rng=0)[0]
    results = together(point)
    if MPI.COMM_WORLD.rank == 1:
        for output, value in alone(point).items():
            print(name, output, np.abs(results[output] - value).max() / np.abs(value).max())
"""


def test_two_ranks_that_share_a_solve_agree_with_one():
    lines = launch.run(sys.executable, "-c", GROUPS_AGREE, ranks=2).stdout.splitlines()
    assert len(lines) == 15
    assert all(float(line.split()[-1]) < 1e-7 for line in lines), lines


def test_the_script_makes_the_meshes_that_are_shipped(tmp_path):
    launch.run(sys.executable, "-m", "uqplug.meshes.make", tmp_path, timeout=60)
    for path in (meshes.AQUIFER, meshes.BRACKET, meshes.L_SHAPE):
        made, shipped = read_mesh(tmp_path / path.name, SELF), read_mesh(path, SELF)
        assert list(made.groups) == list(shipped.groups)
        assert made.size == pytest.approx(shipped.size, rel=1e-3)
        assert len(made.mesh.geometry.x) == pytest.approx(len(shipped.mesh.geometry.x), rel=0.1)
