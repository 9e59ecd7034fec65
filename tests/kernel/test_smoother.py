"""The estimator of Luo, Lu and Xu."""

import numpy as np
import pytest
from analysis.examples import ISHIGAMI_FIRST, ISHIGAMI_PAIR, ishigami
from numpy.testing import assert_allclose

from uqplug import InputError, KernelSmoother, anova

NODES, WEIGHTS = np.polynomial.legendre.leggauss(60)
TABLE_1 = {  # power: C, the second moment, the integral of the square
    1: (3 / 4, 1 / 5, 3 / 5),
    2: (15 / 16, 1 / 7, 5 / 7),
    3: (35 / 32, 1 / 9, 350 / 429),
    5: (693 / 512, 1 / 13, 4158 / 4199),
    10: (969969 / 524288, 1 / 23, 208866658 / 156835045),
    15: (300540195 / 134217728, 1 / 33, 72165711623400 / 45029832938783),
    20: (1412926920405 / 549755813888, 1 / 43, 19396077650622530 / 10575651537777253),
}


@pytest.mark.parametrize("power", TABLE_1)
def test_the_kernels_match_the_papers_table(power):
    kernel = KernelSmoother(power).kernel
    found = kernel(0.0), WEIGHTS @ (NODES**2 * kernel(NODES)), WEIGHTS @ kernel(NODES) ** 2
    assert_allclose(found, TABLE_1[power], rtol=1e-12)


@pytest.mark.parametrize("order", [2, 4, 6, 8])
def test_a_kernels_moments_vanish_below_its_order(order):
    moments = (WEIGHTS * KernelSmoother(3, order).kernel(NODES)) @ NODES[:, None] ** np.arange(order + 1)
    assert_allclose(moments[:-1], np.eye(order)[0], atol=1e-11)
    assert abs(moments[-1]) > 1e-5


@pytest.mark.parametrize("order", [2, 4])
def test_away_from_the_ends_the_weights_are_those_of_equation_8(order):
    places, smoother = (np.arange(400) + 0.5) / 400, KernelSmoother(order=order)
    papers = smoother.kernel((places[200] - places) / 0.2) / (0.2 * 400)
    assert_allclose(smoother.weights(places, np.ones(400), 0.2)[200], papers, atol=1e-7)


@pytest.mark.parametrize("order", [2, 4])
def test_the_bias_falls_with_the_kernels_order_up_to_the_ends(order):
    places = (np.arange(500) + 0.5) / 500
    values, smoother = np.exp(2 * places), KernelSmoother(order=order)
    wide, narrow = (np.abs(smoother.weights(places, np.ones(500), h) @ values - values) for h in (0.3, 0.15))
    assert_allclose(np.log2(wide / narrow)[[0, 250, -1]], order, atol=0.35)


@pytest.mark.parametrize("order", [2, 4])
def test_ishigamis_indices_and_components(order):
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (20_000, 3))
    a = anova(x, ishigami(x.T), method=KernelSmoother(order=order))
    assert_allclose(a.first_order, ISHIGAMI_FIRST, atol=0.015)
    assert_allclose(a.second_order[[0, 0, 1], [1, 2, 2]], [0, ISHIGAMI_PAIR, 0], atol=0.015)
    assert a.total_order is None and "no total indices" in str(a)
    t = np.linspace(-3.1, 3.1, 9)
    assert_allclose(a.component(1)(t), -3.5 * np.cos(2 * t), atol=0.5)
    assert_allclose(a.component(2, 0)(2.5, t), 0.1 * (2.5**4 - np.pi**4 / 5) * np.sin(t), atol=0.5)
    assert np.std(a.predict(x) - ishigami(x.T)) < 0.4


def test_the_chosen_bandwidth_beats_one_far_too_wide():
    x = np.random.default_rng(1).uniform(-np.pi, np.pi, (2000, 3))
    chosen, wide = (anova(x, ishigami(x.T), method=KernelSmoother(bandwidth=h)) for h in (None, 0.6))
    assert abs(chosen.first_order[1] - ISHIGAMI_FIRST[1]) < 0.05 < ISHIGAMI_FIRST[1] - wide.first_order[1]


def test_its_intervals_cover_the_truth():
    covered = []
    for rng in map(np.random.default_rng, range(40)):
        x = rng.uniform(-np.pi, np.pi, (400, 3))
        low, high = anova(x, ishigami(x.T), method=KernelSmoother(order=4)).first_order_interval
        covered.append((low <= ISHIGAMI_FIRST) & (high >= ISHIGAMI_FIRST))
    assert np.mean(covered, axis=0).min() > 0.85


@pytest.mark.parametrize("options", [{"order": 3}, {"power": 0}, {"bandwidth": -1}, {"bandwidth": "wide"}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        KernelSmoother(**options)
