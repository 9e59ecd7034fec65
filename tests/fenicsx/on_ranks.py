"""Run under mpirun by test_ranks.py. Every rank compares a shared mesh with one of its own."""

import gc
import sys
from contextlib import suppress
from pathlib import Path

import basix.ufl
import numpy as np
import pytest
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy.testing import assert_allclose
from problems import bratu, exact, rod
from scipy import stats

import uqplug
from uqplug.fenicsx import Probe, attach, to_function
from uqplug.fenicsx.outputs import difference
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
    few = mesh.locate_entities(square, 2, lambda x: (x[0] < 0.34) & (x[1] < 0.51))
    corner = mesh.create_submesh(square, 2, few)[0]  # some ranks have none of its cells
    cases = [(square, each) for each in [("P", 1), ("P", 3, (2,)), ("DG", 0), ("DG", 2), ("RT", 2)]]
    cases += [(cube, ("N1curl", 2)), (cube, ("P", 4)), (bricks, ("Q", 3)), (corner, ("P", 2))]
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
            points = [(1 / 3, 0.5, 0), (0.1, 0.3, 0), (0, 0, 0)]
            assert_allclose(Probe(shared, points)(), Probe(own, points)(), atol=1e-11)


def model_on(comm):
    p = rod(comm)
    p.kappa.interpolate(lambda x: 1 + x[0])
    outputs = {"u": p.uh, "integral": p.integral, "probe": (p.uh, (0.5, 0.5))}
    return attach(p.problem, {"kappa": (p.kappa, FIELD), "end": (p.end, LAW)}, outputs)


def a_shared_mesh_gives_the_same_values():
    alone, shared = model_on(SELF), model_on(WORLD)
    for point in alone.inputs.sample(2, rng=0):
        assert difference(alone(point), shared(point)) < 1e-9
    assert alone.fingerprint() == shared.fingerprint()


def a_file_from_any_grouping_goes_onto_one_rank(folder):
    method, V = uqplug.CVTHDMR(anchors=1, order=1, nodes=2, validation=0), rod(SELF).V
    for p in (rod(WORLD), rod(SELF)):
        s = uqplug.fit(attach(p.problem, {"load": (p.load, LAW)}), method=method, rng=0, comm=WORLD)
        s.save(folder / f"{WORLD.rank}.h5")
        s = uqplug.load(folder / f"{WORLD.rank}.h5")
        function = to_function(s["u"], s["u"]([[0.8]])[0], V)
        assert_allclose(function.x.array, exact(V.tabulate_dof_coordinates()[:, 0], load=0.8), atol=1e-9)


def failures_reach_every_rank_and_leave_no_trace():
    p, q = bratu(WORLD, snes_max_it=3, snes_rtol=1e-5), rod(WORLD)
    newton = attach(p.problem, {"heat": (p.heat, LAW)}, (p.uh, 0.5))
    direct = attach(q.problem, {"kappa": (q.kappa, LAW)}, (q.uh, (0.5, 0.5)))
    r = rod(WORLD, cells=2, options={"ksp_rtol": 1e-7})
    default = attach(r.problem, {"kappa": (r.kappa, LAW)}, (r.uh, (0.5, 0.5)))
    for model, bad, expected in ((newton, 4, 0.140539), (direct, 0, 0.125), (default, 0, 0.125)):
        with pytest.raises(uqplug.SolveError, match="DIVERGED"):
            model([bad])
        assert_allclose(model([1]), expected, rtol=1e-4)
    with pytest.raises(uqplug.ModelError, match="differs between the ranks"):
        attach(q.problem, {"load": (q.load, LAW)}, lambda: q.uh.x.array.sum() + WORLD.rank)([1])


def free_communicators():
    taken = []
    with suppress(MPI.Exception):
        while len(taken) < 5000:
            taken.append(SELF.Dup())
    for comm in taken:
        comm.Free()
    return len(taken)


def new_meshes_give_their_communicators_back():
    def solve(load):
        p = rod(WORLD, cells=3)
        p.load.value = load
        return p.problem.solve()

    model, free = attach(solve, {"load": LAW}, comm=WORLD), []
    for load in (1, 2):
        assert_allclose(model([load]).max(), load / 8)
        gc.collect()
        free.append(free_communicators())
    assert free[0] == free[1]


if __name__ == "__main__":
    try:
        fields_do_not_depend_on_the_partition()
        a_shared_mesh_gives_the_same_values()
        a_file_from_any_grouping_goes_onto_one_rank(Path(sys.argv[1]))
        failures_reach_every_rank_and_leave_no_trace()
        new_meshes_give_their_communicators_back()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        WORLD.Abort(1)
    print("finished")
