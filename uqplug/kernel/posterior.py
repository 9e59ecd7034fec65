"""Bayesian linear regression on orthonormal terms, in blocks of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsyrk, dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from uqplug.arrays import Floats, Ints, blocks
from uqplug.kernel.basis import Basis, PolynomialSum, products
from uqplug.kernel.regression import Regression

_BLOCK_ROWS = 2500


@dataclass(frozen=True, eq=False)
class TermPrior:
    """Independent normal priors on the weights of terms, and the variance of what they leave out."""

    terms: Ints  # (t, MOST_FACTORS), the constant first
    variances: Floats  # (t,)
    noise: float


class Sample:
    """Standardised points `z`, (n, p), their values `y`, (n, r), and the polynomials at the points.

    If the rows have weights, `roots` holds their square roots, by which `y` is already multiplied.
    """

    def __init__(self, basis: Basis, z: Floats, y: Floats, roots: Floats | None = None) -> None:
        self.basis, self.z, self.y, self.roots = basis, z, y, roots
        self._table = basis.table(z) if len(z) <= _BLOCK_ROWS else None

    def __len__(self) -> int:
        return len(self.z)

    def tables(self) -> Iterator[tuple[slice, Floats]]:
        for rows in blocks(len(self), _BLOCK_ROWS):
            yield rows, self.basis.table(self.z[rows]) if self._table is None else self._table


class Posterior:
    """What a sample says about the weights. Several outputs share the prior, and their squares add."""

    def __init__(self, prior: TermPrior, sample: Sample) -> None:
        self.prior, self.sample = prior, sample
        self._kept: Floats | None = None
        count = len(prior.terms)
        gram, moments = np.zeros((count, count), order="F"), np.zeros((count, sample.y.shape[1]))
        for rows, values in self.features():
            gram = dsyrk(1.0, values.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
            moments += values @ sample.y[rows]
        self.noise, failed = prior.noise / 30, True
        while failed:  # too little noise makes the matrix singular to round-off
            self.noise *= 30
            matrix = gram.copy(order="F")
            matrix[np.diag_indices(count)] += self.noise / prior.variances
            factor, failed = dpotrf(matrix, lower=1, overwrite_a=1)
        self.root = dtrtri(factor, lower=1, overwrite_c=1)[0]  # the covariance is noise * root.T @ root
        self.weights = self.root.T @ (self.root @ moments)
        self.variances = self.noise * np.einsum("ij,ij->j", self.root, self.root)
        self.trust = np.clip(1 - self.variances / prior.variances, 1e-9, 1)  # the data's share in each weight
        self.residuals = sample.y - np.vstack([values.T @ self.weights for _, values in self.features()])

    def features(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows, each with the terms' values there, (t, rows)."""
        for rows, table in self.sample.tables():
            values = self._kept
            if values is None:
                values = products(table, self.prior.terms)
                if self.sample.roots is not None:
                    values *= self.sample.roots[rows]
            if values.shape[1] == len(self.sample):
                self._kept = values
            yield rows, values

    @property
    def function(self) -> PolynomialSum:
        """The posterior mean, without the terms that together are far below its error."""
        energies = np.sum(self.weights**2, axis=1)
        rising = np.sort(energies)
        negligible = np.searchsorted(np.cumsum(rising), 1e-3 * self.variances.sum())
        kept = energies >= rising[min(negligible, len(rising) - 1)]
        kept[0] = True
        return PolynomialSum(self.sample.basis, self.prior.terms[kept], self.weights[kept])

    @property
    def freedom(self) -> float:
        """The degrees of freedom left to the residuals."""
        return max(len(self.sample) - self.trust.sum(), 0.5)

    @cached_property
    def inflations(self) -> Floats:
        """The factors from residuals to leave-one-out residuals, (n,)."""
        leverages = np.concatenate([self._leverages(values) for _, values in self.features()])
        return 1 / np.maximum(1 - leverages, 1e-9)

    @property
    def loo(self) -> Floats:
        """The leave-one-out residuals with the prior held fixed, (n, r)."""
        return self.residuals * self.inflations[:, None]

    def regression(self, probes: Floats) -> Regression:
        at_probes = self._leverages(products(self.sample.basis.table(probes), self.prior.terms))
        return Regression(self.function, self.loo, self.inflations, 1 + at_probes)

    def _leverages(self, values: Floats) -> Floats:
        whitened = dtrmm(1.0, self.root, values.T, side=1, lower=1, trans_a=1)
        return np.einsum("ij,ij->i", whitened, whitened)
