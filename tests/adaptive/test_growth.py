"""Properties of the nodes and of the growing set of terms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from uqplug.hdmr.frontier import Frontier
from uqplug.hdmr.nodes import Nodes
from uqplug.laws import Law


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 100))
def test_the_frontier_takes_every_term_once_and_after_its_parents(max_degrees, seed):
    rng = np.random.default_rng(seed)
    frontier, taken = Frontier(max_degrees), set()
    while frontier.promise > -np.inf:
        index = dict(frontier.take(explore=rng.random() < 0.2))
        degrees = np.array([index.get(i, 0) for i in range(len(max_degrees))])
        assert tuple(degrees) not in taken
        assert all(tuple(degrees - step) in taken for step in np.eye(len(degrees), dtype=int)[list(index)])
        taken.add(tuple(degrees))
        if rng.random() < 0.2:
            frontier.rank(rng.random(len(taken)))
    assert len(taken) == np.prod(np.add(max_degrees, 1))


@pytest.mark.parametrize(
    "law",
    [stats.norm(3, 2), stats.uniform(), stats.beta(0.5, 0.5), stats.lognorm(2), stats.t(2), stats.expon()],
)
def test_nodes_are_distinct_inside_the_support_and_within_five_deviations(law):
    nodes = Nodes(Law.of(law, "x"), 0.1)
    nodes.reach(40)
    assert len(set(nodes.values)) == 41
    assert np.all(np.minimum(law.cdf(nodes.values), law.sf(nodes.values)) > stats.norm.sf(5.001))
