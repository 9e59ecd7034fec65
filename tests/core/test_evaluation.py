"""The hierarchical expansion and its compiled loops, against sums written out term by term."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy import stats

from uqplug.hdmr.expansion import Expansion
from uqplug.hdmr.terms import Terms, grid_points
from uqplug.inputs import Inputs

INPUTS = Inputs.of([stats.norm()] * 4)


def random_terms(count, rng):
    """A set that holds the lower terms of each of its terms, grown at random."""
    chosen = [(0, 0, 0, 0)]
    while len(chosen) < count:
        step = np.eye(4, dtype=int)
        term = chosen[rng.integers(len(chosen))] + step[rng.integers(4)]
        lower = [tuple(term - step[i]) for i in np.flatnonzero(term)]
        if tuple(term) not in chosen and all(each in chosen for each in lower):
            chosen.append(tuple(term))
    degrees = np.array(chosen, dtype=np.uint8)
    return Terms(tuple(rng.permutation(np.linspace(-2, 2, top + 1)) for top in degrees.max(axis=0)), degrees)


def term_by_term(terms, coefficients, t, limits):
    products = np.ones((len(t), len(terms)))
    for k, degrees in enumerate(terms.degrees):
        for i in np.flatnonzero(degrees):
            polynomial = Polynomial.fromroots(terms.nodes[i][: degrees[i]])
            polynomial /= polynomial(terms.nodes[i][degrees[i]])
            inside = np.clip(t[:, i], *limits[i])
            products[:, k] *= polynomial(inside) + polynomial.deriv()(inside) * (t[:, i] - inside)
    return products @ coefficients


@pytest.mark.parametrize("width", [1, 3, 11])
@given(count=st.integers(1, 60), n=st.sampled_from([0, 1, 127, 128, 300]), reach=st.sampled_from([1, np.inf]))
def test_sums_match_the_terms_and_go_on_linearly_beyond_the_limits(width, count, n, reach):
    rng = np.random.default_rng([count, n])
    terms, coefficients = random_terms(count, rng), rng.normal(size=(count, width))
    t, limits = rng.normal(size=(n, 4)), reach * np.array([[-1, 2], [-2, 1], [-0.5, 0.5], [-3, 3]])
    values = Expansion(INPUTS, False, terms, coefficients, limits)(t)
    assert values.shape == (n, width)
    assert_allclose(values, term_by_term(terms, coefficients, t, limits), rtol=1e-9, atol=1e-9)


@given(count=st.integers(1, 80))
def test_surpluses_interpolate(count):
    rng = np.random.default_rng(count)
    terms, values = random_terms(count, rng), rng.normal(size=(count, 2))
    expansion = Expansion(INPUTS, False, terms, terms.surpluses(values))
    assert_allclose(expansion(grid_points(terms.nodes, terms.degrees)), values, atol=1e-9)


def test_points_may_be_read_only_strided_or_in_column_order():
    rng = np.random.default_rng(0)
    expansion = Expansion(INPUTS, False, random_terms(30, rng), rng.normal(size=(30, 1)))
    strided = rng.normal(size=(200, 8))[:, ::2]
    frozen = strided.copy()
    frozen.flags.writeable = False
    for points in (strided, frozen, np.asfortranarray(strided)):
        assert np.array_equal(expansion(points), expansion(strided.copy()))
