"""`executor=`."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from solves.studies import Counted, Stateful, missing_key, same, smooth, walk

from uqplug import ModelError


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture
def threads():
    with ThreadPoolExecutor(3) as executor:
        yield executor


@pytest.fixture(params=["threads", "processes"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_results_are_those_of_a_loop_and_go_into_the_journal(executor, tmp_path):
    assert same(walk(smooth, limit=900, batch=300, executor=executor), walk(smooth, limit=900, batch=300))
    walk(smooth, limit=10, executor=executor, store=tmp_path)
    assert same(walk(smooth, executor=executor, store=tmp_path), walk(smooth))
    model = Counted()
    walk(model, store=tmp_path)
    assert len(model.points) == 1


def test_a_model_with_state_is_prepared_once_and_never_shared_mid_solve(executor):
    model = Stateful()
    result = walk(model, tolerant=True, executor=executor)
    failed = result.points[:, 0] > 1
    assert len(result.failures) == failed.sum() > 0
    assert_array_equal(result.values["b"][:, 0], result.points[~failed, 1])
    assert_array_equal(result.values["scale"], model.scale.item())
    assert result.notes == ["It has solved 3 inputs."]


def test_threads_solve_a_function_side_by_side(threads):
    meeting = threading.Barrier(3, timeout=60)
    result = walk(lambda x: meeting.wait(), limit=3, executor=threads)
    assert sorted(result.values["y"].ravel()) == [0, 1, 2]


def test_an_error_comes_back_with_its_point_and_traceback(executor):
    with pytest.raises(KeyError, match=r"(?s)in missing_key.*solve at a="):
        walk(missing_key, executor=executor)


def test_solves_under_way_at_an_error_are_kept(threads, tmp_path):
    begun, bad = threading.Barrier(3, timeout=60), walk(smooth).points[0]

    def failing(x):
        begun.wait()
        if (x == bad).all():
            raise KeyError
        time.sleep(0.1)
        return smooth(x)

    with pytest.raises(KeyError):
        walk(failing, limit=3, executor=threads, store=tmp_path)
    model = Counted()
    walk(model, limit=3, store=tmp_path)
    assert len(model.points) == 2  # the check, and the one that raised


def test_a_model_that_cannot_travel_is_explained(processes):
    with pytest.raises(ModelError, match="must be picklable"):
        walk(lambda x: 1.0, executor=processes)
