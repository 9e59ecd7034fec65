"""Orthonormal polynomials of each input, and sums of their products.

A factor is one polynomial of one input, and has the code degree * p + input. A term is a row of such
codes, in falling order and padded with zeros, and stands for their product.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats, Ints, blocks
from uqplug.records import stored

MOST_FACTORS = 6
REACH = 0.25  # how far beyond its law's range a polynomial of low degree goes on, as a share of that range
UNLIKELY = 1e-9  # the weight of a value so far in a law's tail that the polynomials ignore it
_TAME_DEGREE = 6
_COMPLETE_LEVELS = 16  # an input with no more values than this gets a polynomial for each


@stored("polynomial_basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """The three-term recurrences of the polynomials of p standardised inputs."""

    shifts: Floats  # (m, p)
    norms: Floats  # (m, p)
    degrees: Ints  # (p,), the highest of each input
    ends: Floats  # (2, p), beyond which the polynomials of high degree are held constant

    @classmethod
    def of(cls, measures: Sequence[tuple[Floats, Floats]], n: int) -> "Basis":
        """Polynomials for n points, given each input's law as standardised values and their weights."""
        p = len(measures)
        highest = int(np.clip(min(2.5 * np.sqrt(n), 4000 / p), 3, 128))
        shifts, norms = np.zeros((highest, p)), np.full((highest, p), np.inf)
        degrees, ends = np.zeros(p, dtype=np.int64), np.zeros((2, p))
        for i, (values, weights) in enumerate(measures):
            likely = weights > UNLIKELY
            values, weights = values[likely], weights[likely] / weights[likely].sum()
            levels = len(np.unique(values))
            degrees[i] = min(highest, levels - 1, max(_COMPLETE_LEVELS - 1, 4 * np.sqrt(levels) - 10))
            shifts[: degrees[i], i], norms[: degrees[i], i] = _stieltjes(values, weights, degrees[i])
            ends[:, i] = values.min(), values.max()
        return cls(shifts, norms, degrees, ends)

    def __len__(self) -> int:
        return len(self.degrees)

    def factors(self) -> Ints:
        """The codes of all polynomials but the constants."""
        degree, column = np.divmod(np.arange((len(self.shifts) + 1) * len(self)), len(self))
        return np.flatnonzero((degree > 0) & (degree <= self.degrees[column]))

    def only(self, columns: Sequence[int]) -> "Basis":
        kept = list(columns)
        return Basis(self.shifts[:, kept], self.norms[:, kept], self.degrees[kept], self.ends[:, kept])

    def table(self, z: Floats, highest: int | None = None) -> Floats:
        """The polynomials at the points `z`, with a row for each code and a column for each point."""
        highest = len(self.shifts) if highest is None else highest
        inside = np.clip(z, *self.ends)
        table = self._recur(inside, highest)
        if (beyond := np.flatnonzero((inside != z).any(axis=1))).size:
            reach = REACH * np.ptp(self.ends, axis=0)
            near = np.clip(z[beyond], self.ends[0] - reach, self.ends[1] + reach)
            tame = self._recur(near, min(highest, _TAME_DEGREE))
            table[: len(tame), beyond] = tame
        return table

    def _recur(self, z: Floats, highest: int) -> Floats:
        z = z.T.copy()
        table = np.empty((highest + 1, *z.shape))
        table[0] = 1
        previous_norms = np.nan_to_num(self.norms, posinf=0)
        for degree in range(highest):
            row = np.subtract(z, self.shifts[degree, :, None], out=table[degree + 1])
            row *= table[degree]
            if degree:
                row -= previous_norms[degree - 1, :, None] * table[degree - 1]
            row *= 1 / self.norms[degree, :, None]
        return table.reshape(-1, z.shape[1])


def _stieltjes(values: Floats, weights: Floats, degree: int) -> tuple[Floats, Floats]:
    shifts, norms = np.zeros(degree), np.zeros(degree)
    previous, current = np.zeros_like(values), np.sqrt(weights)
    for k in range(degree):
        following = values * current
        shifts[k] = following @ current
        following -= shifts[k] * current + norms[k - 1] * previous
        norms[k] = np.sqrt(following @ following)
        previous, current = current, following / norms[k]
    return shifts, norms


def products(table: Floats, terms: Ints) -> Floats:
    """The terms at the points of a table, (terms, points). They must come in order of rising length."""
    values = table[terms[:, 0]]
    for codes in terms.T[1:]:
        first = len(codes) - int(np.count_nonzero(codes))
        for rows in blocks(len(codes) - first, 30_000 // table.shape[1]):
            values[first:][rows] *= table[codes[first:][rows]]
    return values


def by_length(terms: Ints) -> Ints:
    """The order in which `products` wants these terms."""
    return np.argsort(np.count_nonzero(terms, axis=1), kind="stable")


def members(terms: Ints, p: int) -> Ints:
    """The input of each factor of each term, and -1 for the padding."""
    return np.where(terms > 0, terms % p, -1)


@stored("polynomial_sum")
@dataclass(frozen=True, eq=False)
class PolynomialSum:
    """A weighted sum of orthonormal terms, as a function of standardised points."""

    basis: Basis
    terms: Ints  # (t, MOST_FACTORS)
    weights: Floats  # (t, r)

    def only(self, columns: Sequence[int]) -> "PolynomialSum":
        """The terms in exactly these inputs, as a function of them alone."""
        p, count = len(self.basis), len(columns)
        inputs = members(self.terms, p)
        kept = np.isin(inputs[:, :count], columns).all(axis=1) & (inputs[:, count] < 0)
        places = np.argmax(inputs[kept, :count, None] == np.array(columns), axis=2)
        terms = self.terms[kept, :count] // p * count + places
        return PolynomialSum(self.basis.only(columns), terms, self.weights[kept])

    def __call__(self, z: Floats) -> Floats:
        result = np.empty((len(z), self.weights.shape[1]))
        highest = int(self.terms.max(initial=0)) // len(self.basis)
        for rows in blocks(len(z), 2048):
            table = self.basis.table(z[rows], highest)
            result[rows] = sum(
                products(table, self.terms[part]).T @ self.weights[part]
                for part in blocks(len(self.terms), 64)
            )
        return result
