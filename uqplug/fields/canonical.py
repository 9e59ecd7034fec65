"""One choice among the bases of equal eigenvalues, and among the signs of all eigenfunctions.

An eigensolver leaves both to round-off. Here the modes are turned towards fixed functions of position, the
cosine waves of the domain's box, so the choice is the same for any solver, order of points and mesh.
"""

import numpy as np

from uqplug.arrays import Floats
from uqplug.fields.quadrature import Rule, grid_shape

EQUAL = 1e-3  # eigenvalues closer than this, relatively, may differ by discretisation alone


def canonical_rotation(eigenvalues: Floats, values: Floats, rule: Rule, lengths: Floats) -> Floats:
    """The orthogonal matrix, (k, k), that turns k eigenfunctions into the canonical ones.

    `eigenvalues` fall, and `values`, (n, k), are the eigenfunctions at the rule's points. The matrix only
    mixes eigenfunctions whose eigenvalues are equal.
    """
    overlaps = (values.T * rule.weights) @ _waves(rule, lengths)
    rotation = np.zeros((len(eigenvalues), len(eigenvalues)))
    start = 0
    while start < len(eigenvalues):
        equal = slice(start, int(np.count_nonzero(eigenvalues >= (1 - EQUAL) * eigenvalues[start])))
        rotation[equal, equal] = _towards_waves(overlaps[equal])
        start = equal.stop
    return rotation


def _towards_waves(overlaps: Floats) -> Floats:
    """Gram-Schmidt on the waves' projections. Each step takes the longest wave that has a large one."""
    directions = []
    for _ in range(len(overlaps)):
        sizes = np.linalg.norm(overlaps, axis=0)
        wave = np.argmax(sizes > 0.6 * sizes.max())  # not the largest: symmetry makes that a tie
        directions.append(overlaps[:, wave] / sizes[wave])
        overlaps = overlaps - np.outer(directions[-1], directions[-1] @ overlaps)
    return np.column_stack(directions)


def _waves(rule: Rule, lengths: Floats) -> Floats:
    """Products of cosines at the rule's points, one in each column, from the longest to the shortest."""
    offsets = rule.points - np.average(rule.points, axis=0, weights=rule.weights)
    # The box with the domain's second moments, which depend on the mesh less than its extreme points do.
    sides = np.sqrt(12 * np.average(offsets**2, axis=0, weights=rule.weights))
    spanned = np.flatnonzero(sides > 1e-9 * sides.max())
    waves, frequencies = np.ones((len(offsets), 1)), np.zeros(1)
    if not len(spanned):
        return waves
    for axis, count in zip(spanned, grid_shape((sides / lengths)[spanned], len(offsets)), strict=True):
        orders = np.arange(count + 1)
        cosines = np.cos(np.pi * np.outer(offsets[:, axis] / sides[axis] + 0.5, orders))
        waves = (waves[:, :, None] * cosines[:, None, :]).reshape(len(offsets), -1)
        tie_break = 1 + axis / (10 * np.pi)  # x before y before z
        frequencies = np.add.outer(
            frequencies, tie_break * (orders * lengths[axis] / sides[axis]) ** 2
        ).ravel()
    return waves[:, np.argsort(frequencies)]
