"""Going on from a journal, and refusing to."""

import dataclasses
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from solves.studies import INPUTS, Counted, same, smooth, walk

import uqplug
from uqplug import Model, ModelError, SolveError, StoreError, records
from uqplug.inputs import Inputs
from uqplug.solves.outcomes import Outcome
from uqplug.solves.segments import Segment, read_segment

CHECK = 1  # the stored point that a resumed run solves again


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_larger_budget_solves_only_the_new_points(tmp_path):
    walk(smooth, limit=20, store=tmp_path)
    model = Counted()
    assert same(walk(model, limit=30, store=tmp_path), walk(smooth, limit=30))
    assert len(model.points) == 10 + CHECK
    assert same(walk(smooth, limit=12, store=tmp_path), walk(smooth, limit=12))


@pytest.mark.parametrize("more", [{"budget": 90}, {"tol": 1e-4}])
def test_fit_goes_on_to_the_surrogate_of_an_unbroken_run(tmp_path, more):
    def function(x):
        return np.exp(0.2 * x[0] + 0.1 * x[1]) + 0.1 * x[2]

    first = uqplug.fit(function, INPUTS, budget=40, rng=3, store=tmp_path)
    model = Counted(function)
    resumed, unbroken = (
        uqplug.fit(model, INPUTS, store=tmp_path, **more),
        uqplug.fit(function, INPUTS, rng=3, **more),
    )
    assert len(model.points) == unbroken.n_solves - first.n_solves + CHECK
    assert_array_equal(resumed(INPUTS.sample(9, 0)), unbroken(INPUTS.sample(9, 0)))


def test_without_a_seed_a_study_keeps_its_own_and_another_seed_loses_nothing(tmp_path, capsys):
    first = walk(smooth, rng=None, store=tmp_path)
    assert same(walk(smooth, rng=None, store=tmp_path), first)
    for seed in (1, 2):
        assert same(walk(smooth, rng=seed, store=tmp_path), walk(smooth, rng=seed))
    assert "another seed" in capsys.readouterr().err
    model = Counted()
    walk(model, rng=1, store=tmp_path)
    assert same(walk(model, rng=None, store=tmp_path), walk(smooth, rng=1))
    assert len(model.points) == 2 * CHECK


def test_points_that_differ_by_round_off_are_not_solved_again(tmp_path):
    walk(smooth, limit=8, store=tmp_path)
    laws = tuple(dataclasses.replace(law, std=np.nextafter(law.std, 9)) for law in INPUTS.laws)
    model = Counted()
    result = walk(model, Inputs(INPUTS.names, laws), limit=8, store=tmp_path)
    assert not np.array_equal(result.points, walk(smooth, limit=8).points)
    assert len(model.points) == CHECK


@pytest.mark.parametrize("damage", ["torn", "flipped", "zeros"])
def test_only_a_damaged_record_is_solved_again(tmp_path, damage):
    whole = walk(smooth, store=tmp_path)
    [segment] = tmp_path.rglob("*.solves")
    data = bytearray(segment.read_bytes())
    if damage == "flipped":
        data[1000] ^= 1
    else:
        data[-100:] = bytes(4096 * (damage == "zeros"))
    segment.write_bytes(data)
    model = Counted()
    assert same(walk(model, store=tmp_path), whole)
    assert len(model.points) == 1 + CHECK


@given(st.lists(st.text(min_size=1).filter(str.isprintable), min_size=1, max_size=4), st.data())
def test_a_segment_cut_anywhere_gives_its_whole_records(tmp_path_factory, causes, data):
    folder = tmp_path_factory.mktemp("run")
    segment, written, ends = Segment(folder), [], []
    for i, cause in enumerate(causes):
        written.append((bytes([i] * 8), Outcome("form", bytes(8 * i)) if i % 2 else Outcome(cause=cause)))
        segment.append(*written[-1])
        [path] = folder.iterdir()
        ends.append(path.stat().st_size)
    cut = data.draw(st.integers(0, ends[-1]))
    path.write_bytes(path.read_bytes()[:cut])
    assert list(read_segment(path)) == written[: sum(end <= cut for end in ends)]


class Meshed(Model):
    def __init__(self, cells=4):
        self.cells, self.given = cells, []

    def prepare(self, shared=None):
        self.given.append(shared)
        self.modes = np.random.default_rng().random(self.cells) if shared is None else shared["a/modes"]
        self.modes.reshape(self.cells)
        return {"a/modes": self.modes}

    def __call__(self, x):
        return x[0] * self.modes

    def fingerprint(self):
        return {"mesh": str(self.cells), "forms": "same"}


def test_the_preparation_is_kept_and_handed_back(tmp_path):
    first, second = Meshed(), Meshed()
    assert same(walk(first, store=tmp_path), walk(second, store=tmp_path))
    assert_array_equal(second.given[0]["a/modes"], first.modes)


def scaled(factor):
    return lambda x: factor * x.sum()


def laws(**changed):
    return {"a": stats.norm(), "b": stats.norm(), "c": stats.norm(1, 2)} | changed


@pytest.mark.parametrize(
    ("before", "after", "inputs", "words"),
    [
        (Meshed(), Meshed(5), INPUTS, "the model changed in its mesh\\."),
        (
            smooth,
            smooth,
            laws(c=stats.norm(1, 2.001)),
            r"'c' changed from norm\(loc=1, scale=2\) to .*=2.001",
        ),
        (smooth, smooth, laws(d=stats.norm()), "inputs changed from a, b, c to a, b, c, d"),
        (
            smooth,
            lambda x: smooth(x) | {"sum": x.sum() * 1.0001},
            INPUTS,
            "model changed.*for 'sum', and now",
        ),
        (smooth, lambda x: smooth(x)["field"], INPUTS, r"model changed.*and now a shape \(300,\)"),
        (smooth, lambda x: np.nan, INPUTS, "model changed.*fails now"),
        (lambda x: x.sum(), lambda x: x.sum() * (1 + 1e-8), INPUTS, "model changed"),
        (scaled(1.0), scaled(1 + 1e-8), INPUTS, "model changed"),
        (lambda x: x[0], lambda x: min(x[0], 1.5), INPUTS, "and now 1.5"),
        (lambda x: x[0], lambda x: max(x[0], -1.0), INPUTS, "and now -1"),
        (lambda x: 1e9 + x[0], lambda x: 1e9 + x[0] + x[2], INPUTS, "model changed"),
        (lambda x: {"E": 1e11, "d": 1e-9 * x[0]}, lambda x: {"E": 1e11, "d": 2e-9 * x[0]}, INPUTS, "for 'd'"),
    ],
)
def test_a_changed_study_is_refused_and_the_old_one_left_whole(tmp_path, before, after, inputs, words):
    walk(before, store=tmp_path)
    old = contents(tmp_path)
    with pytest.raises(StoreError, match=words):
        walk(after, inputs, limit=30, rng=5, store=tmp_path)
    assert contents(tmp_path) == old


def test_an_edit_that_changes_no_value_is_checked_once(tmp_path):
    walk(lambda x: x[0] + x[1], store=tmp_path)
    for most in (3 * CHECK, CHECK):
        model = Counted(lambda x: x[1] + x[0])
        walk(model, store=tmp_path)
        assert CHECK <= len(model.points) <= most


def test_the_same_source_may_round_in_another_way(tmp_path, monkeypatch):
    def model(x):
        return x.sum() * (1 + float(os.environ.get("PROCESSOR_ERROR", 0)))

    first = walk(model, store=tmp_path)
    monkeypatch.setenv("PROCESSOR_ERROR", "1e-7")
    assert same(walk(model, store=tmp_path), first)


def test_the_same_law_written_another_way_is_no_change(tmp_path):
    first = walk(smooth, store=tmp_path)
    assert_allclose(walk(smooth, laws(c=stats.Normal(mu=1, sigma=2)), store=tmp_path).points, first.points)


@pytest.mark.parametrize("kind", ["random", "warm start"])
def test_noise_is_no_change_but_does_not_hide_one(tmp_path, kind):
    def noisy(seed, offset=0):
        rng = np.random.default_rng(seed)
        model = Counted(lambda x: x.sum() + offset + 1e-3 * noise(x))

        def noise(x):
            return rng.normal() if kind == "random" else np.tanh(x[0] - model.points[-2:][0][0])

        return model

    first = walk(noisy(0), store=tmp_path)
    for seed in range(1, 9):
        assert same(walk(noisy(seed), store=tmp_path), first)
    with pytest.raises(StoreError, match="model changed"):
        walk(noisy(0, offset=0.1), store=tmp_path)


def test_a_study_without_values_may_change(tmp_path):
    with pytest.raises(SolveError):
        walk(lambda x: np.nan, laws(a=stats.uniform()), store=tmp_path)
    assert same(walk(smooth, store=tmp_path), walk(smooth))


def test_a_mended_model_goes_on_after_a_wrong_shape(tmp_path):
    broken = Counted(lambda x: smooth(x) if len(broken.points) < 12 else 1.0)
    with pytest.raises(ModelError):
        walk(broken, store=tmp_path)
    model = Counted()
    assert same(walk(model, store=tmp_path), walk(smooth))
    assert len(model.points) == 24 - 11 + CHECK


def test_failures_are_kept_unless_they_stopped_the_run_and_are_mended(tmp_path):
    model = Counted(lambda x: np.nan if x[0] > 0.5 else smooth(x))
    first = walk(model, tolerant=True, store=tmp_path)
    again = walk(model, tolerant=True, store=tmp_path)
    assert len(again.failures) == len(first.failures) > 1
    assert len(model.points) == 24 + CHECK
    for _ in range(2):
        with pytest.raises(SolveError, match="not finite"):
            walk(model, store=tmp_path)
    assert same(walk(smooth, store=tmp_path), walk(smooth))


def test_a_second_job_is_refused_and_the_first_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("uqplug.solves.journal._LOCK_WAIT", 0)

    def intruded(x):
        with pytest.raises(StoreError, match="in use by another job"):
            walk(smooth, store=tmp_path)
        return smooth(x)

    assert same(walk(intruded, limit=3, store=tmp_path), walk(smooth, limit=3))


def test_a_model_may_change_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert same(walk(lambda x: monkeypatch.chdir("/") or smooth(x), store="study"), walk(smooth))
    shutil.move(tmp_path / "study", tmp_path / "moved")
    model = Counted()
    walk(model, store=tmp_path / "moved")
    assert len(model.points) == CHECK


def test_a_store_that_a_rank_cannot_see_is_named(tmp_path):
    with pytest.raises(StoreError, match="file system that every rank sees"):
        walk(lambda x: shutil.rmtree(tmp_path / "journal") or 1.0, store=tmp_path)


def test_an_unusable_store_is_named(tmp_path):
    walk(smooth, store=tmp_path)
    header = tmp_path / "journal" / "study.h5"
    with pytest.raises(StoreError, match="Give a folder"):
        walk(smooth, store=header)
    records.save(dataclasses.replace(records.load(header), version=2), header)
    with pytest.raises(StoreError, match=r"version 2.*Upgrade"):
        walk(smooth, store=tmp_path)
    header.write_bytes(header.read_bytes()[:100])
    with pytest.raises(StoreError, match="missing or damaged"):
        walk(smooth, store=tmp_path)
