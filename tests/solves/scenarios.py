"""Collective scenarios, which test_ranks.py runs under one mpirun: `python scenarios.py FOLDER NAME...`.

Each asserts on every rank. The names of those that pass on all go to stdout.
"""

import io
import os
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
from solves.studies import APART, INPUTS, Counted, lines, log, same, smooth, walk

import uqplug
from uqplug import InputError, Model, ModelError, SolveError, StoreError
from uqplug.solves import Team, execute

WORLD = MPI.COMM_WORLD
TEAM = Team(WORLD)


def calls(model):
    return sum(TEAM.allgather(len(model.points)))


def slowly(function=smooth):
    return Counted(lambda x: time.sleep(0.003) or function(x))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def same_as_one_rank(folder):
    for limit, batch in [(1, 1), (24, 8), (1500, 500)]:
        model = Counted()
        assert same(walk(model, limit=limit, batch=batch, comm=WORLD), walk(smooth, limit=limit, batch=batch))
        assert calls(model) == limit


def same_surrogate_without_a_seed(folder):
    def function(x):
        return np.exp(0.2 * x.sum())

    points = INPUTS.sample(5, 0)
    surrogate = uqplug.fit(function, INPUTS, method=uqplug.CVTHDMR(samples=100), comm=WORLD)
    assert_array_equal(surrogate(points), TEAM.broadcast(surrogate(points)))
    assert_allclose(surrogate(points), [function(x) for x in points], rtol=0.1)


def every_rank_solves_at_once(folder):
    def meeting(x):
        log(folder / "begun", WORLD.rank)
        until(lambda: len(lines(folder / "begun")) == WORLD.size)
        return WORLD.rank

    assert sorted(walk(meeting, limit=WORLD.size, comm=WORLD).values["y"].ravel()) == list(range(WORLD.size))


def a_long_solve_does_not_hold_up_the_others(folder):
    meanwhile = 20 if APART.keys() <= os.environ.keys() else 71  # across nodes, their stocks
    for slow in (0, 1):

        def uneven(x, slow=slow, path=folder / f"ended-{slow}"):
            if WORLD.rank == slow:
                until(lambda: len(lines(path)) >= meanwhile)
            time.sleep(0.011)
            log(path, WORLD.rank)
            return smooth(x)

        assert same(walk(uneven, limit=72, batch=72, comm=WORLD), walk(smooth, limit=72, batch=72))


def small_batches_get_a_hint(folder):
    for batch, hints in [(1, 1), (WORLD.size, 0)]:
        with redirect_stderr(io.StringIO()) as said:
            walk(smooth, batch=batch, comm=WORLD)
        assert said.getvalue().count(f"batch={4 * WORLD.size}") == hints * (WORLD.rank == 0)


def large_rows(folder):
    def field(x):
        return x[0] * np.arange(600_000.0)

    assert same(walk(field, limit=9, comm=WORLD), walk(field, limit=9))


def an_error_reaches_all_and_solves_are_kept(folder):
    def function(x):
        if WORLD.rank == 1 and len(model.points) == 5:
            raise KeyError("fifth")
        return smooth(x)

    model = slowly(function)
    with pytest.raises(KeyError, match=r"(?s)fifth.*solve at a="):
        walk(model, limit=400, batch=50, comm=WORLD, store=folder)
    finished, again = calls(model) - 1, Counted()
    assert same(walk(again, limit=400, batch=50, comm=WORLD, store=folder), walk(smooth, limit=400, batch=50))
    assert calls(again) == 400 - finished + 1
    with pytest.raises(StoreError, match="model changed"):
        walk(lambda x: 1.0, comm=WORLD, store=folder)


def errors_of_every_stage_reach_all(folder):
    class Awkward(ArithmeticError):  # local, so pickle cannot take it
        pass

    class Breaking(Model):
        def __init__(self, stage, rank):
            self.stage = stage if WORLD.rank == rank else None

        def step(self, stage):
            if stage == self.stage:
                raise Awkward(stage)

        def __call__(self, x):
            time.sleep(0.003)
            return self.step("solve") or 1.0

        def prepare(self, shared=None):
            return self.step("prepare")

        def close(self):
            self.step("close")

    for stage in ("prepare", "solve", "close"):
        for rank in (0, 1):
            with pytest.raises(ArithmeticError, match=stage):
                walk(Breaking(stage, rank), limit=5000 if stage == "solve" else 2, comm=WORLD)
    with pytest.raises(ZeroDivisionError):
        execute(smooth, INPUTS, lambda *_: 1 / 0, comm=WORLD)
    with pytest.raises(InputError, match="must be callable"):
        walk(smooth if WORLD.rank else None, comm=WORLD)
    with pytest.raises(ModelError, match="Return the same form"):
        walk(slowly(lambda x: np.ones(WORLD.rank + 1)), limit=5000, comm=WORLD)
    with pytest.raises(SolveError, match="not finite"):
        walk(slowly(lambda x: np.nan if WORLD.rank else 1.0), limit=5000, comm=WORLD)


class Sum(Model):
    """Each rank of a group holds a part of the sum."""

    def __init__(self, comm):
        self.comm, self.points, self.given, self.resets = comm, [], [], 0

    def prepare(self, shared=None):
        self.given.append(shared)
        return {"token": np.array(self.comm.allreduce(os.getpid()))}

    def __call__(self, x):
        self.points.append(x)
        total = np.concatenate(self.comm.allgather(np.array_split(x, self.comm.size)[self.comm.rank])).sum()
        if x[0] > 1 and self.comm.rank == self.comm.size - 1:
            raise SolveError("On the last rank only.")
        return total

    def reset(self):
        self.resets += self.comm.allreduce(1) // self.comm.size

    def notes(self):
        return [f"{self.comm.allreduce(1)} ranks"] if self.points else []


def groups(folder):
    expected = walk(Sum(MPI.COMM_SELF), tolerant=True)
    uneven = WORLD.Split(WORLD.rank == 1)
    for group, comm in [(uqplug.split(WORLD, 1), WORLD), (uneven, WORLD), (WORLD, WORLD), (WORLD, None)]:
        model = Sum(group)
        result = walk(model, tolerant=True, comm=comm, progress=False)
        assert same(result, expected)
        assert result.notes
        leading = group.rank == 0
        assert sum(TEAM.allgather(leading * len(model.points))) == 24
        assert sum(TEAM.allgather(leading * model.resets)) == len(expected.failures) > 0
        assert [given is None for given in model.given] == [0 in group.allgather(WORLD.rank)]


def wrong_groups(folder):
    with pytest.raises(
        InputError, match=f"{WORLD.size} ranks cannot be split into groups of {WORLD.size - 1}"
    ):
        uqplug.split(WORLD, WORLD.size - 1)
    for count in (0, 1.0, WORLD.rank + 1):
        with pytest.raises(InputError, match="whole number"):
            uqplug.split(WORLD, count)
    with pytest.raises(InputError, match="does not hold them all"):
        walk(Sum(WORLD), comm=MPI.COMM_SELF)
    with pytest.raises(InputError, match="disagree"):
        walk(Sum(WORLD if WORLD.rank else MPI.COMM_SELF), comm=WORLD)
    partial = Counted(lambda x: x[0] * WORLD.rank)
    partial.comm = WORLD
    with pytest.raises(ModelError, match="different results"):
        walk(partial, progress=False)


def team(folder):
    assert TEAM.broadcast(np.arange(10**6) if WORLD.rank == 1 else None, root=1)[-1] == 10**6 - 1
    assert len(set(TEAM.allgather(TEAM.seed(None)))) == 1
    for collective in (TEAM.broadcast, TEAM.allgather):
        with pytest.raises(TypeError, match="pickle"):
            collective(sys.stdin if WORLD.rank == 0 else None)
    with pytest.raises(SystemExit), TEAM.together():
        if WORLD.rank == 1:
            sys.exit(3)


def threads_are_shared_out(folder):
    cores = len(os.sched_getaffinity(0))
    with threadpool_limits(cores):
        result = walk(slowly(lambda x: max(each["num_threads"] for each in threadpool_info())), comm=WORLD)
        assert result.values["y"].max() == max(cores // WORLD.size, 1)
        assert threadpool_info()[0]["num_threads"] == cores


def no_communicator_leaks(folder):
    def next_handle():
        comm = WORLD.Dup()
        handle = comm.py2f()
        comm.Free()
        return handle

    walk(smooth, limit=1, comm=WORLD)
    before = next_handle()
    for _ in range(10):
        walk(smooth, limit=1, comm=WORLD)
    assert abs(next_handle() - before) < 10


if __name__ == "__main__":
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name)
        folder.mkdir(exist_ok=True)
        with TEAM.together(patience=5):
            globals()[name](folder)
        if WORLD.rank == 0:
            print(name, flush=True)
