"""A test of whether the columns of a table were drawn independently."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from uqplug.arrays import Floats
from uqplug.kernel.smoothing import mid_ranks

_FALSE_ALARMS = 1e-4  # for each of the three tests
_HARMLESS = 0.02  # a correlation too small to mention, however many rows prove it
_DEGREE = 3


def find_dependence(x: Floats, names: Sequence[str]) -> str | None:
    """A phrase that says which inputs depend on each other, or None if nothing shows that any do."""
    varying = np.flatnonzero(np.ptp(x, axis=0))
    x, names = x[:, varying], [names[i] for i in varying.tolist()]
    n, p = x.shape
    if p < 2:
        return None
    scores = np.hstack([_rank_scores(column) for column in x.T])
    products = scores.T @ scores
    squares = np.square(scores, out=scores)
    statistics = (products**2 / np.maximum(squares.T @ squares, n)).reshape(p, _DEGREE, p, _DEGREE)
    correlations = (products / n).reshape(statistics.shape)
    first, second = np.triu_indices(p, 1)
    for degree in (1, _DEGREE):
        sums = statistics[first, :degree, second, :degree].sum(axis=(1, 2))
        pair = np.argmax(sums)
        i, j = first[pair], second[pair]
        size = np.abs(correlations[i, :degree, j, :degree]).max()
        if chdtrc(degree**2, sums[pair]) * len(sums) < _FALSE_ALARMS and size > _HARMLESS:
            if degree == 1:
                return f"{names[i]} and {names[j]} have a rank correlation of {correlations[i, 0, j, 0]:.2f}"
            return f"{names[i]} and {names[j]} are related, though not in a straight line"
    return _shared_constraint(x, names)


def _rank_scores(column: Floats) -> Floats:
    """Orthonormal polynomials of the ranks, with zeros for degrees that a few levels cannot carry."""
    powers, sizes = np.linalg.qr(np.vander(2 * mid_ranks(column) - 1, _DEGREE + 1, increasing=True))
    signs = np.sign(sizes.diagonal()) * (np.abs(sizes.diagonal()) > 1e-8)
    return np.sqrt(len(column)) * (powers * signs)[:, 1:]


def _shared_constraint(x: Floats, names: Sequence[str]) -> str | None:
    """Dependence spread thinly over many pairs, such as shares that sum to one, by Bartlett's test."""
    n, p = x.shape
    if n < 2 * p + 10:
        return None
    centred = x - np.median(x, axis=0)
    limits = np.quantile(np.abs(centred), 0.99, axis=0)  # a few outliers must not decide
    limits = np.where(limits > 0, limits, np.abs(centred).max(axis=0))
    sizes, directions = np.linalg.eigh(np.corrcoef(np.clip(centred / limits, -1, 1).T))
    statistic = -(n - 1 - (2 * p + 5) / 6) * np.log(np.maximum(sizes, 1e-300)).sum()
    significant = chdtrc(p * (p - 1) / 2, statistic) < _FALSE_ALARMS
    far_below_chance = sizes[0] < 0.25 * (1 - np.sqrt(p / n)) ** 2 and n > 50
    if not (far_below_chance or (significant and np.abs(sizes - 1).max() > 5 * _HARMLESS)):
        return None
    involved = np.argsort(-np.abs(directions[:, np.argmax(np.abs(np.log(np.abs(sizes) + 1e-300)))]))
    return f"several vary together, among them {', '.join(names[i] for i in sorted(involved[:3]))}"
