"""`execute` in one process: checks of results, failed solves, the table, and progress."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from solves.studies import INPUTS, Counted, same, smooth, walk
from threadpoolctl import threadpool_info, threadpool_limits

from uqplug import InputError, Model, ModelError, SolveError
from uqplug.solves import execute


class Listed:
    """Asks for given batches, and returns the rows and the table."""

    limit, tolerates_failures, status = 100, True, ""

    def __init__(self, *batches):
        self.batches = batches

    def run(self, solves):
        rows = []
        for batch in self.batches:
            rows.append((yield np.array(batch, float).reshape(-1, 3)).tolist())
        return rows, solves


def test_no_point_is_solved_twice():
    model, (a, b, c) = Counted(), np.eye(3)
    rows, solves = execute(model, INPUTS, lambda *_: Listed([b, a, b], [], [a, c]))
    assert rows == [[0, 1, 0], [], [1, 2]]
    assert_array_equal(model.points, [b, a, c])
    assert_array_equal(solves.points, [b, a, c])


@pytest.fixture(
    scope="module", params=[(7, False), (400, False), (400, True)], ids=["narrow", "wide", "disk"]
)
def table(request, tmp_path_factory):
    width, on_disk = request.param
    points = INPUTS.sample(5, 0)

    def model(x):
        return {"first": x, "u": x[0] * np.arange(width)}

    store = tmp_path_factory.mktemp("store") if on_disk else None
    _, solves = execute(model, INPUTS, lambda *_: Listed(points[:2], points[2:]), store=store)
    return solves, points[:, :1] * np.arange(width)


@given(data=st.data())
def test_values_are_indexed_like_an_array(table, data):
    solves, expected = table
    rows = np.array(data.draw(st.lists(st.integers(0, 4))), int)
    indices = st.lists(st.integers(0, expected.shape[1] - 1)).map(lambda each: np.array(each, int))
    columns = data.draw(st.slices(expected.shape[1]) | indices)
    values = solves.values(rows, "u", columns)
    assert_array_equal(values, expected[rows][:, columns])
    values[:] = -1  # which must not reach the table


def test_a_model_may_reuse_its_array_and_change_its_argument():
    kept = np.empty(300)

    def careless(x):
        result = smooth(x)
        kept[:] = result["field"]
        x[:] = 0
        return result | {"field": kept}

    assert same(walk(careless), walk(smooth))


def test_entries_may_come_in_any_order():
    def shuffled(x):
        return smooth(x) if x[0] > 0 else dict(reversed(smooth(x).items()))

    result = walk(shuffled)
    assert_array_equal(result.values["sum"][:, 0], result.points.sum(axis=1))


def test_complex_outputs_keep_both_parts():
    result = walk(lambda x: x[0] + 1j * x[1] if x[0] < 1 else x[0])
    assert_array_equal(result.values["y.real"][:, 0], result.points[:, 0])
    assert_array_equal(
        result.values["y.imag"][:, 0], np.where(result.points[:, 0] < 1, result.points[:, 1], 0)
    )


@pytest.mark.parametrize(
    ("bad", "words"),
    [(None, "None"), ("done", "'done'"), (np.ones(4), r"shape \(4,\)"), ({"y": 1.0}, "'y'"), (1j, "complex")],
)
def test_a_wrong_result_names_the_point_and_what_came_back(bad, words):
    model = Counted(lambda x: bad if len(model.points) == 3 else 1.0)
    with pytest.raises(ModelError, match=words) as caught:
        walk(model)
    assert INPUTS.describe(model.points[2]) in str(caught.value)


def test_an_exception_keeps_its_class_and_names_the_point():
    model = Counted(lambda x: {}["missing"])
    with pytest.raises(KeyError, match="missing") as caught:
        walk(model, tolerant=True)
    assert INPUTS.describe(model.points[0]) in caught.value.__notes__[-1]


def test_a_model_that_exits_does_not_pass_for_success():
    with pytest.raises(ModelError, match=r"called exit\(0\)"):
        walk(lambda x: sys.exit(0))


class Spoilt(Model):
    """After a failure it gives wrong values until it is reset."""

    def __init__(self):
        self.spoilt, self.calls, self.closed = False, 0, False

    def __call__(self, x):
        self.calls += 1
        was, self.spoilt = self.spoilt, self.spoilt or abs(x[0]) > 0.8
        if x[0] > 0.8:
            raise SolveError("It diverged.")
        return {"u": [x[1] + was, np.inf if x[0] < -0.8 else 0]}

    def reset(self):
        self.spoilt = False

    def notes(self):
        return ["A note."]

    def close(self):
        self.closed = True


def test_failed_solves_are_listed_and_spoil_no_others():
    result = walk(Spoilt(), limit=40, tolerant=True)
    failed = np.abs(result.points[:, 0]) > 0.8
    assert_array_equal([failure.point for failure in result.failures], result.points[failed])
    assert {failure.cause for failure in result.failures} == {
        "It diverged.",
        "The model returned inf in 'u', which is not finite.",
    }
    assert_array_equal(result.values["u"][:, 0], result.points[~failed, 1])
    assert result.notes == ["A note."]


def test_a_fixed_plan_stops_at_the_first_failure():
    first = np.argmax(np.abs(walk(Spoilt(), tolerant=True).points[:, 0]) > 0.8)
    model = Spoilt()
    with pytest.raises(SolveError, match=r"The solve at a=.* failed"):
        walk(model)
    assert (model.calls, model.closed) == (first + 1, True)


def test_all_solves_may_fail():
    assert len(walk(lambda x: np.nan, tolerant=True).failures) == 24


def test_a_streaming_plan_keeps_one_batch():
    class Total:
        limit, tolerates_failures, status = 400, False, ""

        def run(self, solves):
            total = 0
            for start in range(0, 400, 10):
                rows = yield np.arange(start, start + 10.0)[:, None] * np.ones(3)
                total += solves.values(rows, "y", slice(1)).sum()
            return total, len(solves)

    tracemalloc.start()
    result = execute(lambda x: np.full(10_000, x[0]), INPUTS, lambda *_: Total(), stream=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == (399 * 200, 10)
    assert peak < 400 * 10_000 * 8 / 5


def test_the_plan_has_one_thread_and_the_model_all():
    def threads():
        return max(library["num_threads"] for library in threadpool_info())

    class Counting(Listed):
        def run(self, solves):
            rows = yield np.ones((1, 3))
            return threads(), solves.values(rows, "y").item()

    with threadpool_limits(2):
        assert execute(lambda x: threads(), INPUTS, lambda *_: Counting()) == (1, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": None}, "no inputs"),
        ({"rng": -1}, "rng"),
        ({"rng": "seed"}, "rng"),
        ({"comm": 4}, "communicator"),
        ({"executor": 4}, "Executor"),
        ({"store": True}, "folder"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(InputError, match=words):
        walk(smooth, **options)


def test_progress_is_silent_for_a_quick_build_and_sparse_in_a_log(capsys, monkeypatch):
    walk(smooth)
    assert capsys.readouterr() == ("", "")

    model = Counted()
    monkeypatch.setattr("uqplug.solves.progress.monotonic", lambda: 10.0 * len(model.points))
    walk(model, limit=720, progress=True)  # two hours
    out, err = capsys.readouterr()
    assert not out
    assert 10 < len(err.splitlines()) < 30
    assert "uqplug: 2/720 solves, 1:59:40 left, walking\n" in err
    assert err.endswith("uqplug: 720 solves in 2:00:00\n")

    walk(model, limit=720, progress=False)
    assert capsys.readouterr() == ("", "")
