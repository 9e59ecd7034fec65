"""The compiled loops that evaluate an expansion, for a block of points at a time.

The terms form a tree: each is its parent times one polynomial. Loops over a block have a fixed length and
unsigned row numbers, without which they would not compile to plain vector code.
"""

import numba
import numpy as np

from uqplug.arrays import Bools, Floats, Ints

_BLOCK = 128  # points: the polynomials of a block stay in cache
_FEW_OUTPUTS = 6  # so many are summed one by one, more by a matrix product

_compiled = numba.njit(cache=True, fastmath={"contract", "nsz"}, nogil=True, error_model="numpy")
_row = np.uint64


@_compiled
def evaluate(
    t: Floats,
    limits: Floats,
    kinked: Bools,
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
    result = np.empty((-(-len(t) // _BLOCK) * _BLOCK, width))
    basis, work = _rows(len(nodes)), _rows(3)
    children, branches, branch_of = _branches(parents)
    partial = _rows(len(branches) if width <= _FEW_OUTPUTS else count)
    for first in range(0, len(t), _BLOCK):
        _fill_basis(t[first : first + _BLOCK], limits, kinked, starts, nodes, steps, work, basis)
        if width > _FEW_OUTPUTS:
            _fill_terms(basis, parents, factors, partial)
            np.dot(partial.T, coefficients, result[first : first + _BLOCK])
            continue
        for j in range(width):
            _sum_nested(basis, children, branches, branch_of, factors, coefficients[:, j], partial)
            for b in range(_BLOCK):
                result[_row(first + b), j] = partial[0, b]
    return result[: len(t)]


@_compiled
def _rows(count: int) -> Floats:
    """Rows of ones for a block, aligned with the cache's lines."""
    flat = np.ones(count * _BLOCK + 8)
    skip = -(np.int64(flat.ctypes.data) // 8) % 8
    return flat[skip : skip + count * _BLOCK].reshape(count, _BLOCK)


@_compiled
def _fill_basis(
    t: Floats,
    limits: Floats,
    kinked: Bools,
    starts: Ints,
    nodes: Floats,
    steps: Floats,
    work: Floats,
    basis: Floats,
) -> None:
    """Every input's hats at a block of points, or its polynomials by Newton's recurrence."""
    inside, beyond, rises = 0, 1, 2  # rows of `work`
    for i in range(t.shape[1]):
        first, last = starts[i], starts[i + 1] - 1
        if first == last:
            continue
        for b in range(len(t)):
            work[inside, b] = t[b, i]
        if kinked[i]:
            for k in range(first, last):
                node, left, right, hat = nodes[k + 1], steps[k, 0], steps[k, 1], _row(k + 1)
                floor = -np.inf if k == first else 0.0  # the first is a straight line
                for b in range(_BLOCK):
                    gap = work[inside, b] - node
                    basis[hat, b] = max(1 + min(gap * left, gap * right), floor)
            continue
        low, high = limits[i, 0], limits[i, 1]
        for b in range(_BLOCK):
            clipped = min(max(work[inside, b], low), high)
            work[beyond, b] = work[inside, b] - clipped
            work[inside, b] = clipped
            work[rises, b] = 0.0
        for k in range(first, last):
            node, step, lower, higher = nodes[k], steps[k, 0], _row(k), _row(k + 1)
            for b in range(_BLOCK):
                rise = work[rises, b]  # what the linear continuation adds to the lower polynomial
                value, gap = basis[lower, b] - rise, (work[inside, b] - node) * step
                rise = rise * gap + value * step * work[beyond, b]
                work[rises, b] = rise
                basis[higher, b] = value * gap + rise


@_compiled
def _branches(parents: Ints) -> tuple[Ints, Ints, Ints]:
    """The terms sorted by parent, leaves first; the branches; and each term's branch, or 0 for a leaf.

    A branch is the root or a term with children: its number, and where in the sorted terms its leaves
    start, its leaves end, and its other children end.
    """
    count = len(parents)
    sizes, branch_of, children = (
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
    )
    branches, ends = np.zeros((count, 4), np.int64), np.zeros(count, np.int64)
    for k in range(1, count):
        sizes[parents[k]] += 1
    found = end = 0
    for k in range(count):
        if sizes[k] or k == 0:
            branch_of[k], branches[found, 0] = found, k
            branches[found, 1] = branches[found, 2] = end
            end += sizes[k]
            branches[found, 3] = ends[found] = end
            found += 1
    for k in range(1, count):
        branch = branch_of[parents[k]]
        if sizes[k]:
            ends[branch] -= 1
            children[ends[branch]] = k
        else:
            children[branches[branch, 2]] = k
            branches[branch, 2] += 1
    return children, branches[:found], branch_of


@_compiled
def _sum_nested(
    basis: Floats,
    children: Ints,
    branches: Ints,
    branch_of: Ints,
    factors: Ints,
    weights: Floats,
    sums: Floats,
) -> None:
    """Horner's rule on the tree, which leaves the total in `sums[0]`. Leaves need no rows of their own."""
    for branch in range(len(branches) - 1, -1, -1):
        own, constant = _row(branch), weights[branches[branch, 0]]
        first, middle, last = branches[branch, 1], branches[branch, 2], branches[branch, 3]
        for b in range(_BLOCK):
            sums[own, b] = constant
        while first + 4 <= middle:  # four leaves a pass: storing the sum is what costs
            k0, k1, k2, k3 = children[first], children[first + 1], children[first + 2], children[first + 3]
            c0, c1, c2, c3 = weights[k0], weights[k1], weights[k2], weights[k3]
            f0, f1, f2, f3 = _row(factors[k0]), _row(factors[k1]), _row(factors[k2]), _row(factors[k3])
            for b in range(_BLOCK):
                sums[own, b] += c0 * basis[f0, b] + c1 * basis[f1, b] + c2 * basis[f2, b] + c3 * basis[f3, b]
            first += 4
        for place in range(first, middle):
            weight, factor = weights[children[place]], _row(factors[children[place]])
            for b in range(_BLOCK):
                sums[own, b] += weight * basis[factor, b]
        for place in range(middle, last):
            child, factor = _row(branch_of[children[place]]), _row(factors[children[place]])
            for b in range(_BLOCK):
                sums[own, b] += sums[child, b] * basis[factor, b]


@_compiled
def _fill_terms(basis: Floats, parents: Ints, factors: Ints, terms: Floats) -> None:
    for k in range(1, len(parents)):
        term, parent, factor = _row(k), _row(parents[k]), _row(factors[k])
        for b in range(_BLOCK):
            terms[term, b] = terms[parent, b] * basis[factor, b]
