"""Run under mpirun by test_ranks.py. Every rank compares a shared mesh with one of its own."""

import sys
from pathlib import Path

import basix.ufl
import numpy as np
import pytest
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from problems import bratu, exact, rod
from scipy import stats

import uqplug
from uqplug.fenicsx import Probe, attach, to_function
from uqplug.fenicsx.reading import FieldReader

WORLD, SELF = MPI.COMM_WORLD, MPI.COMM_SELF
LAW = stats.uniform(0.5, 1)
FIELD = uqplug.LogNormalField(uqplug.Gaussian(0.5), sigma=0.5, modes=3)


def refined_square(comm):
    square = mesh.create_unit_square(comm, 3, 2)
    square.topology.create_entities(1)
    return mesh.refine(square)[0]


def functions(comm):
    def smooth(size):
        return lambda x: np.array([np.sin(x[0] + (2 + i) * x[1] + x[2]) for i in range(size)])

    square, cube = refined_square(comm), mesh.create_unit_cube(comm, 2, 2, 2)
    bricks = mesh.create_unit_cube(comm, 2, 3, 2, mesh.CellType.hexahedron, ghost_mode=mesh.GhostMode.none)
    one_cell = mesh.create_unit_square(comm, 1, 1, mesh.CellType.quadrilateral)  # some ranks have none
    cases = [(square, each) for each in [("P", 1), ("P", 3, (2,)), ("DG", 0), ("DG", 2), ("RT", 2)]]
    cases += [(cube, ("N1curl", 2)), (cube, ("P", 4)), (bricks, ("Q", 3)), (one_cell, ("Q", 2))]
    for domain, element in cases:
        function = fem.Function(fem.functionspace(domain, element))
        size = function.function_space.value_size
        function.interpolate(smooth(size) if "1curl" not in element[0] else lambda x: x[::-1])
        yield function
    parts = [basix.ufl.element("P", "triangle", 2, shape=(2,)), basix.ufl.element("BDM", "triangle", 1)]
    mixed = fem.Function(fem.functionspace(square, basix.ufl.mixed_element(parts)))
    for index in range(2):
        mixed.sub(index).interpolate(smooth(2))
    yield mixed


def fields_do_not_depend_on_the_partition():
    for shared, own in zip(functions(WORLD), functions(SELF), strict=True):
        readers = FieldReader(shared), FieldReader(own)
        values, space, own_space = readers[0].read(shared), readers[0].space(WORLD), readers[1].space(SELF)
        assert_allclose(values, readers[1].read(own), atol=1e-11)
        assert abs(space.mass - own_space.mass).max() < 1e-14
        for function, stored in ((own, space), (shared, own_space)):
            assert_allclose(
                to_function(stored, values, function.function_space).x.array, function.x.array, atol=1e-11
            )
        if not shared.ufl_element().is_mixed:
            points = [(0.5, 0.5, 0), (0.1, 0.3, 0), (1, 1, 0)]
            assert_allclose(Probe(shared, points)(), Probe(own, points)(), atol=1e-11)


def model_on(comm):
    p = rod(comm)
    p.kappa.interpolate(lambda x: 1 + x[0])
    outputs = {"u": p.uh, "integral": p.integral, "probe": (p.uh, (0.5, 0.5))}
    return attach(p.problem, {"kappa": (p.kappa, FIELD), "end": (p.end, LAW)}, outputs)


def any_group_gives_the_same_surrogate():
    pair = WORLD.Split(WORLD.rank // 2)
    models = [model_on(comm) for comm in (SELF, pair, WORLD)]
    points = models[0].inputs.sample(3, rng=0)
    for point in points:
        alone, *shared = (model(point) for model in models)
        for result in shared:
            for name, value in alone.items():
                assert_allclose(result[name], value, atol=1e-10)
    assert models[0].fingerprint() == models[1].fingerprint() == models[2].fingerprint()
    method = uqplug.CVTHDMR(anchors=1, order=1, nodes=3)
    side_by_side, together = (uqplug.fit(each, method=method, rng=0, comm=WORLD) for each in models[::2])
    assert_allclose(side_by_side(points)["u"], together(points)["u"], atol=1e-8)
    assert_array_equal(*(s["u"].output.space.parts[0].cells for s in (side_by_side, together)))


def a_file_from_a_group_goes_onto_one_rank(folder):
    p = rod(WORLD)
    model = attach(p.problem, {"load": (p.load, LAW)})
    s = uqplug.fit(model, budget=20, rng=0, comm=WORLD)
    if WORLD.rank == 0:
        s.save(folder / "s.h5")
        s, V = uqplug.load(folder / "s.h5"), rod(SELF).V
        function = to_function(s["u"], s["u"]([[0.8]])[0], V)
        assert_allclose(function.x.array, exact(V.tabulate_dof_coordinates()[:, 0], load=0.8), atol=1e-7)


def failures_reach_every_rank_and_leave_no_trace():
    p, q = bratu(WORLD), rod(WORLD)
    newton = attach(p.problem, {"heat": (p.heat, LAW)}, (p.uh, 0.5))
    direct = attach(q.problem, {"kappa": (q.kappa, LAW)}, (q.uh, (0.5, 0.5)))
    for model, bad, expected in ((newton, 4, 0.140539), (direct, 0, 0.125)):
        with pytest.raises(uqplug.SolveError, match="DIVERGED"):
            model([bad])
        assert_allclose(model([1]), expected, rtol=1e-4)
    with pytest.raises(uqplug.ModelError, match="differs between the ranks"):
        attach(q.problem, {"load": (q.load, LAW)}, lambda: q.uh.x.array.sum() + WORLD.rank)([1])


if __name__ == "__main__":
    try:
        fields_do_not_depend_on_the_partition()
        any_group_gives_the_same_surrogate()
        a_file_from_a_group_goes_onto_one_rank(Path(sys.argv[1]))
        failures_reach_every_rank_and_leave_no_trace()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        WORLD.Abort(1)
    print("finished")
