"""`CVTHDMR` against the paper's formulas, written as they are printed."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import uqplug
from uqplug import CVTHDMR, InputError
from uqplug.hdmr.cvt import tessellate
from uqplug.hdmr.paper import bisection_nodes

LAWS = [stats.norm(1, 0.5), stats.uniform(-2, 3), stats.beta(0.9, 1.3), stats.lognorm(0.3)]
STD = np.array([law.std() for law in LAWS])
POINTS = np.column_stack([law.rvs(40, random_state=i) for i, law in enumerate(LAWS)])


def smooth(x):
    return np.array([np.exp(0.3 * x[0] * x[2]) / (2 + np.sin(x[1] * x[3])), np.cos(x.sum())])


class Recorded:
    """A model that keeps the points it was asked for."""

    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, x):
        self.points.append(x.copy())
        return self.function(x)


def paper_nodes(anchor, values, count):
    """Steps i and ii of section 3.2."""
    nodes = sorted({values.min(), anchor, values.max()})
    while len(nodes) < count:
        widest = np.argmax(np.diff(nodes).round(9))
        nodes.insert(widest + 1, (nodes[widest] + nodes[widest + 1]) / 2)
    return nodes


def lagrange(nodes, k, x):
    """Equation (28)."""
    return np.prod([(x - node) / (nodes[k] - node) for q, node in enumerate(nodes) if q != k], axis=0)


def cut_hdmr(function, anchor, nodes, order, points):
    """Equation (39), with the terms of (11), (30) and (31)."""

    def cut(active):  # (27) and (29)
        total = 0
        for choice in product(*(range(len(nodes[i])) for i in active)):
            node, weight = anchor.copy(), np.ones(len(points))
            for i, k in zip(active, choice, strict=True):
                node[i] = nodes[i][k]
                weight *= lagrange(nodes[i], k, points[:, i])
            total = total + np.outer(weight, function(node))
        return total

    @cache
    def term(active):
        return cut(active) - sum(term(fewer) for s in range(len(active)) for fewer in combinations(active, s))

    return sum(term(active) for s in range(order + 1) for active in combinations(range(len(anchor)), s))


def nearest(points, anchors):
    return np.argmin((((points[:, None] - anchors) / STD) ** 2).sum(axis=2), axis=1)


@cache
def clustered_sample():
    """The 300 points that seed 0 clusters: the search for the mean anchor solves them first."""
    model = Recorded(smooth)
    uqplug.fit(model, LAWS, method=CVTHDMR("mean", order=0, samples=300, validation=0), rng=0)
    return np.array(model.points)


@pytest.mark.parametrize(
    ("anchors", "order", "span", "combine"),
    [
        (1, 1, "cell", "nearest"),
        (1, 3, "global", "nearest"),
        (3, 2, "cell", "nearest"),
        (3, 2, "global", "nearest"),
        (3, 2, "global", "average"),
        (2, 0, "cell", "nearest"),
        ("random", 2, "global", "nearest"),
        ("mean", 2, "global", "nearest"),
        (POINTS[:2], 2, "cell", "nearest"),
    ],
)
def test_agrees_with_the_printed_formulas(anchors, order, span, combine):
    s = uqplug.fit(smooth, LAWS, method=CVTHDMR(anchors, order, 5, span, combine, samples=300), rng=0)
    sample, expansions = clustered_sample(), []
    for cell, anchor in enumerate(s.anchors):
        covered = sample[nearest(sample, s.anchors) == cell] if span == "cell" else sample
        nodes = [paper_nodes(anchor[i], covered[:, i], 5) for i in range(4)]
        expansions.append(cut_hdmr(smooth, anchor, nodes, order, POINTS))
    expansions = np.array(expansions)
    chosen = expansions[nearest(POINTS, s.anchors), np.arange(len(POINTS))]
    assert_allclose(s(POINTS), expansions.mean(axis=0) if combine == "average" else chosen, atol=1e-10)


def test_an_average_takes_global_nodes_whatever_the_span():
    cell, whole = (
        uqplug.fit(smooth, LAWS, method=CVTHDMR(2, span=span, combine="average"), rng=0)
        for span in ("cell", "global")
    )
    assert np.array_equal(cell(POINTS), whole(POINTS))


@given(order=st.integers(1, 4), nodes=st.integers(2, 5), anchors=st.integers(1, 3), seed=st.integers(0, 99))
def test_exact_for_polynomials_of_its_order_and_degree(order, nodes, anchors, seed):
    rng = np.random.default_rng(seed)
    powers = rng.integers(nodes, size=(8, 4)) * rng.permuted(np.tile(np.arange(4) < order, (8, 1)), axis=1)
    weights = rng.normal(size=8)

    def polynomial(x):
        return np.prod(x[..., None, :] ** powers, axis=-1) @ weights

    s = uqplug.fit(polynomial, LAWS, method=CVTHDMR(anchors, order, nodes, samples=200), rng=seed)
    assert_allclose(s(POINTS), polynomial(POINTS), atol=1e-9 * abs(polynomial(POINTS)).max())
    assert s.error < 1e-8


@pytest.mark.parametrize(
    "function", [lambda x: x[0] * x[1] * x[2], lambda x: x[0] ** 4], ids=["order", "degree"]
)
def test_not_exact_beyond_them_and_says_so(function):
    s = uqplug.fit(function, LAWS, method=CVTHDMR(order=2, nodes=4), rng=0)
    points = s.inputs.sample(20_000, 1)
    true = function(points.T)
    error = np.sqrt(np.mean((s(points) - true) ** 2)) / true.std()
    assert error > 0.01
    assert error / 2 < s.error < 2 * error


@pytest.mark.parametrize(("anchors", "validation"), [(1, 0), (2, 0), (3, 64), (4, 20)])
def test_takes_391_solves_an_anchor_and_none_twice(anchors, validation):
    model = Recorded(np.sum)
    s = uqplug.fit(model, [stats.norm()] * 5, method=CVTHDMR(anchors, 2, 7, validation=validation), rng=0)
    assert (
        s.n_solves == len(model.points) == len(np.unique(model.points, axis=0)) == 391 * anchors + validation
    )
    assert np.isnan(s.error) == (validation == 0)


def test_points_that_two_anchors_share_are_solved_once():
    model = Recorded(np.sum)
    method = CVTHDMR([[0, -1], [0, 1]], order=2, nodes=3, span="global", validation=0)
    s = uqplug.fit(model, [stats.norm()] * 2, method=method, rng=0)
    assert s.n_solves == len(model.points) == len(np.unique(model.points, axis=0)) == 3 * 4


def test_the_mean_anchor_is_the_sample_nearest_the_mean_response():
    s = uqplug.fit(smooth, LAWS, method=CVTHDMR("mean", 1, 3, samples=300, validation=0), rng=0)
    responses = np.array([smooth(x) for x in clustered_sample()])
    best = np.argmin(np.linalg.norm(responses - responses.mean(axis=0), axis=1))
    assert np.array_equal(s.anchors, clustered_sample()[[best]])
    assert s.n_solves == 300 + 4 * 2


def test_random_anchors_follow_the_law():
    method = CVTHDMR("random", order=0, samples=2, validation=0)
    inputs = uqplug.Inputs.of(LAWS[2:3])
    anchors = [uqplug.fit(np.sum, inputs, method=method, rng=seed).anchors.item() for seed in range(60)]
    assert stats.kstest(anchors, LAWS[2].cdf).pvalue > 0.001


def test_anchors_are_centroids_and_energies_are_those_of_their_cells():
    s = uqplug.fit(smooth, LAWS, method=CVTHDMR(3, order=0, samples=300), rng=0)
    sample = clustered_sample()
    cells = [sample[nearest(sample, s.anchors) == cell] for cell in range(3)]
    assert_allclose(s.anchors, [cell.mean(axis=0) for cell in cells], rtol=1e-10)
    assert_allclose(s.energies, [(((cell - cell.mean(axis=0)) / STD) ** 2).sum() for cell in cells])


@pytest.mark.parametrize(("anchors", "printed"), [(1, 24713), (2, 21361), (3, 19083), (4, 17370)])
def test_energies_match_table_3(anchors, printed):
    s = uqplug.fit(np.sum, [stats.norm()] * 5, method=CVTHDMR(anchors, order=0), rng=0)
    assert s.energies.sum() == pytest.approx(printed, rel=0.04)  # both samples have a 0.9% standard error


def test_two_anchors_of_a_normal_law_are_the_means_of_its_halves():
    rng = np.random.default_rng(0)
    cells = tessellate(rng.normal(size=(40_000, 1)), 2, np.ones(1), rng)
    assert_allclose(cells.anchors[:, 0], np.sqrt(2 / np.pi) * np.array([-1, 1]), atol=0.03)


@given(anchor=st.floats(-1, 2), count=st.integers(2, 20))
def test_nodes_start_at_the_anchor_and_stay_apart(anchor, count):
    nodes = bisection_nodes(anchor, 0.0, 1.0, count)
    assert len(nodes) == count and nodes[0] == anchor
    assert np.diff(np.sort(nodes)).min() >= 1e-3


def test_anchors_may_be_one_point_or_named_columns():
    laws = {"a": stats.norm(), "b": stats.uniform()}
    for anchors in ([2, 0.5], {"b": 0.5, "a": 2}, pd.DataFrame({"b": [0.5], "a": [2]})):
        assert uqplug.fit(np.sum, laws, method=CVTHDMR(anchors, order=0), rng=0).anchors.tolist() == [
            [2, 0.5]
        ]


def never(x):
    raise AssertionError("No solve may start.")


@pytest.mark.parametrize(
    ("p", "method", "budget", "message"),
    [
        (100, CVTHDMR(order=3, validation=0), None, "35106001 solves"),
        (30, CVTHDMR(order=30, nodes=np.int64(10), validation=0), None, f"{10**30} solves"),
        (5, CVTHDMR(2), 800, "846 solves.*budget is 800"),
        (5, CVTHDMR("mean", validation=0), 800, "5390 solves"),
        (100, CVTHDMR(order=1, samples=10**7), None, "too many to cluster"),
        (2, CVTHDMR([[0, 0, 0]]), None, r"anchors.*\(n, 2\)"),
        (2, CVTHDMR([[0, 0], [1]]), None, "anchors.*table of numbers"),
        (2, CVTHDMR([[0, 1], [0, 1]]), None, "all different"),
        (2, CVTHDMR(np.empty((0, 2))), None, "one or more"),
        (2, CVTHDMR([[0, 2]]), None, "anchors.*outside the support"),
    ],
)
def test_a_plan_that_cannot_run_is_refused_before_any_solve(p, method, budget, message):
    with pytest.raises(InputError, match=message):
        uqplug.fit(never, [stats.uniform()] * p, method=method, budget=budget)


@pytest.mark.parametrize(
    "option",
    [
        {"anchors": 0},
        {"anchors": 2.5},
        {"anchors": None},
        {"anchors": "centre"},
        {"order": -1},
        {"nodes": 1},
        {"span": "whole"},
        {"combine": "mean"},
        {"samples": 1},
        {"validation": 1},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        CVTHDMR(**option)
