"""`execute` under a real mpirun, and the dealing of points."""

import os
import pty
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import launch
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solves.studies import APART

from uqplug import InputError
from uqplug.solves import world
from uqplug.solves.dealing import Deck

HERE = Path(__file__).parent
SHARING_OUT = [
    "same_as_one_rank",
    "every_rank_solves_at_once",
    "a_long_solve_does_not_hold_up_the_others",
    "large_rows",
    "an_error_reaches_all_and_solves_are_kept",
    "errors_of_every_stage_reach_all",
    "groups",
]
THE_REST = [
    "same_surrogate_without_a_seed",
    "wrong_groups",
    "small_batches_get_a_hint",
    "team",
    "threads_are_shared_out",
    "no_communicator_leaks",
]


@pytest.mark.parametrize(
    ("ranks", "env", "names"),
    [(3, {}, SHARING_OUT + THE_REST), (3, APART, SHARING_OUT), (9, APART, ["same_as_one_rank"])],
    ids=["one node", "three nodes", "nine nodes"],
)
def test_scenarios(tmp_path, ranks, env, names):
    job = launch.run(sys.executable, HERE / "scenarios.py", tmp_path, *names, ranks=ranks, env=env)
    assert job.stdout.split() == names


def test_groups_agree_with_single_ranks_on_a_real_mesh(tmp_path):
    job = launch.run(sys.executable, HERE / "meshes.py", tmp_path, ranks=3)
    assert job.stderr.count("All 3 ranks share each solve") == 4
    assert "MPI.COMM_SELF" in job.stderr


@given(st.integers(1, 200), st.integers(1, 12), st.integers(1, 5), st.randoms())
def test_every_point_is_dealt_once_and_no_group_is_left_idle(points, groups, size, random):
    deck, held, solved = Deck(points, groups), [[] for _ in range(groups)], Counter()
    while deck.left or any(held):
        for group, task in deck.deal(np.array([len(tasks) for tasks in held]), size):
            held[group].append(task)
        assert all(held[1:]) or not deck.left
        solved.update(held[0].pop() if held[0] else [])
        if tasks := random.choice(held):
            solved.update(tasks.pop(0))
            if tasks and random.random() < 0.3:
                deck.take_back(tasks.pop())
    assert solved == Counter(range(points))


def test_tasks_of_another_launcher_are_refused():
    code = (
        "from mpi4py import MPI; from uqplug.solves import execute;"
        "execute(sum, None, None, comm=MPI.COMM_WORLD)"
    )
    job = launch.run(sys.executable, "-c", code, env={"OMPI_COMM_WORLD_SIZE": "4"}, check=False)
    assert "one of 4 tasks started by Open MPI's mpirun, but its MPI world has 1 rank" in job.stderr


def test_one_task_inside_a_larger_allocation_is_not_refused(monkeypatch):
    assert world().size == 1
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.raises(InputError, match="srun"):
        world()
    monkeypatch.setenv("PMI_SIZE", "1")  # mpirun -n 1, which started its helpers through srun
    assert world().size == 1


def test_a_terminal_gets_a_bar_through_mpirun(tmp_path):
    screen, terminal = pty.openpty()
    command = ["mpirun", "-n", "2", sys.executable, HERE / "jobs.py", tmp_path, "slow", "comm"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal says that it has ended
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert "━".encode() in shown
    assert b" left, walking" in shown
    assert shown.count(b"48 solves in") == 1
