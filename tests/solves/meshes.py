"""DOLFINx models on 3 ranks, for test_ranks.py."""

import sys

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy import stats
from uqplug.models.poisson import Poisson

import uqplug
from uqplug.fenicsx import attach, safe_form_cache

WORLD = MPI.COMM_WORLD
OPTIONS = {"method": uqplug.CVTHDMR(order=1, nodes=3, samples=100, validation=4), "rng": 0, "comm": WORLD}
POINTS = np.random.default_rng(0).normal(size=(3, 2))

alone = uqplug.fit(Poisson(6, 2), store=sys.argv[1], **OPTIONS)(POINTS)
group = WORLD.Split(WORLD.rank // 2)
for store in (None, sys.argv[1]):
    shared = uqplug.fit(Poisson(6, 2, comm=group), store=store, **OPTIONS)(POINTS)
    for name in alone:
        assert_allclose(shared[name], alone[name], rtol=1e-8, atol=1e-10)

# Plain functions, which do not say that they are spread over the world.
line = mesh.create_unit_interval(WORLD, 8)
height = fem.Constant(line, 0.0)
with safe_form_cache():
    area = fem.form(height * ufl.dx(line))


def on_a_given_mesh(x):
    height.value = x[0]
    return WORLD.allreduce(fem.assemble_scalar(area))


def on_a_new_mesh(x):
    cells = mesh.create_unit_interval(MPI.COMM_WORLD, 8).topology.index_map(1).size_local
    return WORLD.allreduce(x[0] * cells / 8)


def through_a_helper(x, comm=WORLD):
    return comm.allreduce(x[0] * mesh.create_unit_interval(comm, 8).topology.index_map(1).size_local / 8)


def hidden(x):
    return through_a_helper(x, WORLD if MPI.COMM_SELF else None)


OPTIONS["method"] = uqplug.CVTHDMR(order=1, nodes=2, samples=100, validation=0)
attached = attach(lambda a, b: through_a_helper([a]), {"a": stats.norm(), "b": stats.norm()})
for function in (on_a_given_mesh, on_a_new_mesh, through_a_helper, attached):
    assert_allclose(uqplug.fit(function, [stats.norm()] * 2, **OPTIONS)(POINTS), POINTS[:, 0])
with pytest.raises(uqplug.ModelError, match="opens a mesh on 3 ranks"):
    uqplug.fit(hidden, [stats.norm()] * 2, **OPTIONS)
