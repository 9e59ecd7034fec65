"""Hierarchical bases of one input: function k is 0 at the first k nodes and 1 at the next.

`evaluation.py` has the loop that evaluates them; here are the numbers that it needs.
"""

import numpy as np

from uqplug.arrays import Floats


def newton_steps(nodes: Floats) -> Floats:
    """Row k holds the c with which polynomial k + 1 is polynomial k times c * (t - nodes[k])."""
    steps, at_nodes = np.zeros((len(nodes), 2)), np.ones(len(nodes))
    for k in range(len(nodes) - 1):
        at_nodes *= nodes - nodes[k]
        steps[k] = 1 / at_nodes[k + 1]
        at_nodes *= steps[k, 0]
    return steps


def hat_slopes(nodes: Floats) -> Floats:
    """Row k holds the slopes of hat k + 1, left and right of its node.

    A hat falls to 0 at the nearest earlier node on each side. Where there is none, it goes straight on.
    """
    slopes = np.zeros((len(nodes), 2))
    for k in range(1, len(nodes)):
        gaps = nodes[k] - nodes[:k]
        sides = [side[np.argmin(abs(side))] for side in (gaps[gaps > 0], gaps[gaps < 0]) if len(side)]
        slopes[k - 1] = 1 / np.array(sides)
    return slopes
