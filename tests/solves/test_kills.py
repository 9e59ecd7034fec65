"""Real processes that are killed, crash, or run out of disk, and are then started again."""

import os
import pickle
import signal
import sys
import time
from collections import Counter

import launch
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from solves import jobs
from solves.studies import APART, INPUTS, Counted, lines, same, smooth, walk

UNBROKEN = walk(smooth, limit=jobs.LIMIT)
BAD_POINT = UNBROKEN.points[jobs.BAD]


def run(folder, fault, *options, ranks=None):
    options += ("comm",) * bool(ranks)
    return launch.run(
        sys.executable, jobs.__file__, folder, fault, *options, ranks=ranks, check=False, timeout=120
    )


def logged(folder, event):
    return [line.split()[1:] for line in lines(folder / "log") if line.startswith(event)]


def go_on_here(folder):
    model = Counted()
    return walk(model, limit=jobs.LIMIT, tolerant=True, store=folder / "study"), model.points


def test_kills_at_random_moments_repeat_no_finished_solve(tmp_path):
    rng = np.random.default_rng(0)
    kills = [
        (3, signal.SIGKILL, {}),
        (None, signal.SIGINT, {}),
        (2, signal.SIGTERM, APART),
        (2, signal.SIGINT, {}),
    ]
    for ranks, number, env in kills:
        enough = len(logged(tmp_path, "end")) + 4
        command = [sys.executable, jobs.__file__, tmp_path, "slow", *["comm"] * bool(ranks)]
        with launch.start(*command, ranks=ranks, env=env | {"STALL_AT": str(enough + 4)}) as process:
            while len(logged(tmp_path, "end")) < enough and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.03))
            os.killpg(process.pid, number)
            _, stderr = process.communicate(timeout=60)
        assert not (tmp_path / "result.pickle").exists()
        if number == signal.SIGINT:
            assert process.returncode
            assert stderr.count("the same command goes on") == 1
    assert run(tmp_path, "none", ranks=2).returncode == 0
    result = pickle.loads((tmp_path / "result.pickle").read_bytes())
    assert same(result, UNBROKEN)
    # Each resumed run checks one point. A kill may also fall between the end of a solve and its record.
    assert len(kills) <= len(logged(tmp_path, "end")) - jobs.LIMIT <= len(kills) + 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_point_that_was_merely_in_flight_never_counts_as_failed(tmp_path, number, capsys):
    for _ in range(3):
        assert run(tmp_path, int(number), "petsc").returncode
    result, solved = go_on_here(tmp_path)
    assert same(result, UNBROKEN)
    assert len(solved) == jobs.LIMIT - jobs.BAD + 1
    assert f"3 runs ended during the solve at {INPUTS.describe(BAD_POINT)}" in capsys.readouterr().err


def test_a_point_that_crashed_once_gets_another_try(tmp_path):
    assert run(tmp_path, "segfault").returncode == -signal.SIGSEGV
    assert same(go_on_here(tmp_path)[0], UNBROKEN)


@pytest.mark.parametrize(("ranks", "options"), [(3, ["petsc"]), (2, ["groups"]), (None, ["pool"])])
def test_a_point_that_crashes_again_is_named_and_alone_counts_as_failed(tmp_path, ranks, options, capsys):
    first, second = (run(tmp_path, "segfault", *options, ranks=ranks) for _ in range(2))
    assert first.returncode
    assert second.returncode
    assert f"{INPUTS.describe(BAD_POINT)} crashed the process (Segmentation fault)" in second.stderr
    result, _ = go_on_here(tmp_path)
    assert_array_equal([failure.point for failure in result.failures], [BAD_POINT])
    assert "crashed the process twice" in result.failures[0].cause
    assert f"{INPUTS.describe(BAD_POINT)} counts as failed" in capsys.readouterr().err


def test_a_rank_that_leaves_its_group_in_a_collective_aborts_the_job(tmp_path):
    job = run(tmp_path, "raise", "groups", ranks=2)
    assert job.returncode
    assert "KeyError: 'on one rank'" in job.stderr
    assert "COMM_SELF" not in job.stderr  # one group of all ranks was asked for
    assert len(go_on_here(tmp_path)[1]) == jobs.LIMIT - jobs.BAD + 1


@pytest.mark.parametrize("rank", [0, 1])
def test_an_error_ends_the_job_even_if_other_groups_are_stuck(tmp_path, rank):
    job = run(tmp_path, rank, "undeclared", ranks=2)
    assert job.returncode
    assert "KeyError: 'on one rank'" in job.stderr


def test_a_full_disk_is_a_clear_error_and_loses_one_solve(tmp_path):
    job = run(tmp_path, "full")
    assert "StoreError: Could not write the journal" in job.stderr
    result, solved = go_on_here(tmp_path)
    assert same(result, UNBROKEN)
    ended = Counter(point for _, point in logged(tmp_path, "end"))
    assert sum(point.tobytes().hex() in ended for point in solved) == 2  # that one, and the check
