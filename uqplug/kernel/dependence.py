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
    if _one_at_a_time(x):
        return "they were varied one at a time, which cannot show interactions"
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
    return _shared_constraint(x, correlations[:, 0, :, 0], names)


def _one_at_a_time(x: Floats) -> bool:
    """Whether no row leaves the usual values in two inputs, though by chance several would."""
    tallies = [np.unique(column, return_counts=True) for column in x.T]
    moved = x != [values[np.argmax(counts)] for values, counts in tallies]
    shares = moved.mean(axis=0)
    return moved.sum(axis=1).max() == 1 and len(x) * (shares.sum() ** 2 - shares @ shares) / 2 > 4


def _rank_scores(column: Floats) -> Floats:
    """Orthonormal polynomials of the ranks, with zeros for degrees that a few levels cannot carry."""
    powers, sizes = np.linalg.qr(np.vander(2 * mid_ranks(column) - 1, _DEGREE + 1, increasing=True))
    signs = np.sign(sizes.diagonal()) * (np.abs(sizes.diagonal()) > 1e-8)
    return np.sqrt(len(column)) * (powers * signs)[:, 1:]


def _shared_constraint(x: Floats, of_ranks: Floats, names: Sequence[str]) -> str | None:
    """Dependence spread thinly over many pairs, such as shares that sum to one."""
    n, p = x.shape
    if n < max(2 * p + 10, 50):
        return None
    sizes, directions = np.linalg.eigh(of_ranks)
    bartlett = -(n - 1 - (2 * p + 5) / 6) * np.log(np.maximum(sizes, 1e-300)).sum()
    if chdtrc(p * (p - 1) / 2, bartlett) < _FALSE_ALARMS and np.abs(sizes - 1).max() > 5 * _HARMLESS:
        direction = directions[:, 0 if sizes[0] * sizes[-1] < 1 else -1]
    else:  # ranks blur a linear constraint, which the values show as a direction without variance
        sizes, directions = np.linalg.eigh(np.corrcoef((x / np.ptp(x, axis=0)).T))
        if sizes[0] > 0.02 * (1 - np.sqrt(p / n)) ** 2:
            return None
        direction = directions[:, 0]
    involved = np.sort(np.argsort(-np.abs(direction))[:3])
    return f"several vary together, among them {', '.join(names[i] for i in involved)}"
