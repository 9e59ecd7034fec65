"""The compiled loop that evaluates an expansion: one product a term, for a block of points at a time."""

import numba
import numpy as np

from uqplug.arrays import Floats, Ints

_BLOCK = 64  # points: the terms of a block stay in cache
_FEW_OUTPUTS = 4  # fewer are summed in the loop, more by a matrix product


@numba.njit(cache=True, fastmath={"contract", "nsz"}, nogil=True, error_model="numpy")
def evaluate(
    t: Floats,
    limits: Floats,
    starts: Ints,
    nodes: Floats,
    steps: Floats,
    parents: Ints,
    factors: Ints,
    coefficients: Floats,
) -> Floats:
    """The sums (n, r) at points `t`, (n, p), with every polynomial continued linearly beyond `limits`.

    `nodes` and `steps` hold all inputs' in a row, input i's from `starts[i]`. Term k is term `parents[k]`
    times the polynomial numbered `factors[k]` in that row.
    """
    count, width = coefficients.shape
    result = np.empty((len(t), width))
    basis, terms = np.ones((len(nodes), _BLOCK)), np.ones((count, _BLOCK))
    sums = np.empty((width, _BLOCK))
    inside, beyond, value, slope = np.zeros(_BLOCK), np.zeros(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(t), _BLOCK):
        size = min(_BLOCK, len(t) - first)
        for i in range(t.shape[1]):
            for b in range(size):
                inside[b] = min(max(t[first + b, i], limits[i, 0]), limits[i, 1])
                beyond[b] = t[first + b, i] - inside[b]
            value[:], slope[:] = 1.0, 0.0
            for k in range(starts[i], starts[i + 1] - 1):
                node, step, polynomial = nodes[k], steps[k], basis[k + 1]
                for b in range(size):
                    gap = inside[b] - node
                    slope[b] = (slope[b] * gap + value[b]) * step
                    value[b] *= gap * step
                    polynomial[b] = value[b] + slope[b] * beyond[b]
        total = sums[0]
        total[:] = coefficients[0, 0]
        for k in range(1, count):
            term, parent, factor, coefficient = (
                terms[k],
                terms[parents[k]],
                basis[factors[k]],
                coefficients[k, 0],
            )
            for b in range(size):
                term[b] = parent[b] * factor[b]
                total[b] += coefficient * term[b]
        if width >= _FEW_OUTPUTS:
            np.dot(terms.T, coefficients, sums.reshape(_BLOCK, width))
            result[first : first + size] = sums.reshape(_BLOCK, width)[:size]
            continue
        for j in range(1, width):
            np.dot(np.ascontiguousarray(coefficients[:, j]), terms, sums[j])
        for b in range(size):
            for j in range(width):
                result[first + b, j] = sums[j, b]
    return result
