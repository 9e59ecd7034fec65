"""Sobol indices of the joint fit, and their intervals.

The terms are orthonormal, so an index is a sum of squared weights over the variance. Its error has three
parts: the rows' residuals, the laws where they come from the data, and variance that the fit did not resolve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from uqplug.arrays import Floats, Ints, blocks
from uqplug.kernel.basis import members, products
from uqplug.kernel.estimates import Estimates
from uqplug.kernel.integrable import JointFit
from uqplug.kernel.marginals import Marginal
from uqplug.kernel.posterior import Posterior
from uqplug.kernel.spectrum import incidence

_MOST_ROWS = 10_000  # for the variance of the rows' influence
_QUADRATURE_ERROR = 1e-6  # the laws' farthest tails are left out of the basis
_UNRESOLVED_MARGIN = 3.0  # on the prior's guess at the variance that the fit left out


@dataclass(frozen=True, eq=False)
class JointIndices:
    first: Estimates
    total: Estimates
    second: Estimates
    variance: float  # relative to the sample's
    unexplained: float


def joint_indices(fit: JointFit, marginals: Sequence[Marginal], lost: float) -> JointIndices:
    """The indices, where a share `lost` of the variance was kept from the fit."""
    posterior, search, loo = fit.posterior, fit.search, fit.loo
    terms, p = posterior.prior.terms[1:], len(marginals)
    pairs = np.unique(_pair_codes(terms, p))
    selection = _Selection(p, pairs[pairs >= 0])
    energies = np.sum(posterior.weights[1:] ** 2, axis=1)
    residual = np.sum(loo**2) / len(loo) + lost
    if fit.is_copy:
        residual += np.sum(posterior.loo**2) / len(posterior.loo)
    variance = energies.sum() + residual
    values = selection.of(terms).T @ energies / variance
    slopes = _Slopes(selection, values, variance)

    of_rows, of_weights = _row_variance(posterior, slopes, fit.z, loo), _posterior_variance(posterior, slopes)
    # Both hold for many rows to a term. A fit that uses up its rows has errors that move together.
    crowding = 2 - posterior.freedom / len(posterior.sample)
    spread = crowding * (of_rows + of_weights if fit.is_copy else np.maximum(of_rows, of_weights))
    shift, law_margin = _law_errors(posterior, slopes, marginals)
    squares = np.sum(loo**2, axis=1)
    margin = np.hypot(_student(squares.sum(), squares @ squares) * np.sqrt(spread), law_margin)
    margin += 2 * fit.tail_error * np.sqrt(np.abs(values * (1 - values)))
    doubt = selection.of(terms).T @ posterior.variances[1:]
    unresolved = _UNRESOLVED_MARGIN * (doubt + selection.of(search.left_out).T @ search.left_variances)
    unresolved = np.minimum(unresolved * search.optimism**2, residual) / variance
    # A recognised law may be the wrong one, so the interval is centred on the sample's own.
    low, high = _around(values + shift, margin)
    low, high = low - doubt / variance, high + unresolved
    estimates = Estimates.within(values, low - _QUADRATURE_ERROR, high + _QUADRATURE_ERROR)
    return JointIndices(*selection.split(estimates), variance, residual / variance)


def _pair_codes(terms: Ints, p: int) -> Ints:
    """i * p + j, with i < j, for the terms of exactly two inputs, and -1 for the others."""
    inputs = np.sort(members(terms, p)[:, :2], axis=1)
    return np.where(np.count_nonzero(terms, axis=1) == 2, inputs @ [p, 1], -1)


@dataclass(frozen=True)
class _Selection:
    """The indices in one row: p of first order, p totals, some pairs, and all other pairs together."""

    p: int
    pairs: Ints

    def of(self, terms: Ints) -> sparse.csr_array:
        """Which terms count towards which indices."""
        p, inputs, codes = self.p, members(terms, self.p), _pair_codes(terms, self.p)
        places = np.where(np.isin(codes, self.pairs), np.searchsorted(self.pairs, codes), len(self.pairs))
        first = np.where(terms[:, 1] == 0, inputs[:, 0], -1)
        columns = [first, np.where(inputs >= 0, p + inputs, -1), np.where(codes >= 0, 2 * p + places, -1)]
        return incidence(np.column_stack(columns), 2 * p + len(self.pairs) + 1)

    def split(self, estimates: Estimates) -> tuple[Estimates, Estimates, Estimates]:
        p = self.p
        places = np.full((p, p), -1)
        places.flat[self.pairs] = 2 * p + np.arange(len(self.pairs))
        second = estimates[np.maximum(places, places.T)]
        np.fill_diagonal(second.high, 0)
        first, total = estimates[:p], estimates[p : 2 * p]
        values = np.maximum(total.values, first.values)
        return first, Estimates.within(values, np.maximum(total.low, first.low), total.high), second


@dataclass(frozen=True)
class _Slopes:
    """How the indices change with the variance of terms."""

    selection: _Selection
    values: Floats
    variance: float

    def apply(self, terms: Ints, changes: Floats) -> Floats:
        """The change of each index, (indices, k), for changes of these terms' variances, (terms, k)."""
        own = self.selection.of(terms).T @ changes
        return (own - np.outer(self.values, changes.sum(axis=0))) / self.variance


def _row_variance(posterior: Posterior, slopes: _Slopes, z: Floats, loo: Floats) -> Floats:
    """The variance of the indices, from the influence of each row's residual."""
    terms, weights = posterior.prior.terms[1:], posterior.weights[1:]
    squares = np.sum(loo**2, axis=1)
    chosen = np.arange(len(z))[:: -(-len(z) // _MOST_ROWS)]
    total = np.zeros(len(slopes.values))
    for block in blocks(len(chosen), 1000):
        rows = chosen[block]
        changes = 2 * products(posterior.sample.basis.table(z[rows]), terms) * (weights @ loo[rows].T)
        of_noise = np.outer(slopes.values, squares[rows] - squares.mean()) / slopes.variance
        total += np.sum((slopes.apply(terms, changes) - of_noise) ** 2, axis=1)
    return total / len(chosen) / len(z)


def _posterior_variance(posterior: Posterior, slopes: _Slopes) -> Floats:
    """The variance of the indices under the posterior, which also knows where there are no rows."""
    terms, weights = posterior.prior.terms[1:], posterior.weights[1:]
    shares = np.sum(posterior.residuals**2, axis=0)  # of each output in the noise
    sizes = weights[:, 0] if len(shares) == 1 else np.sqrt(weights**2 @ shares / (shares.sum() + 1e-300))
    changes = 2 * sizes[:, None] * posterior.root.T[1:]
    return posterior.noise * np.sum(slopes.apply(terms, changes) ** 2, axis=1)


def _student(second: Any, fourth: Any) -> Floats:
    """The factor for a 95% interval, given sums of powers of the rows' influences.

    Where a few rows have most of the influence, they say little about their own variance.
    """
    return stdtrit(np.maximum(second**2 / (fourth + 1e-300), 3), 0.975)


def _around(centre: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """An interval that is longer towards one half, since the error of a share grows that way."""
    share = np.clip(centre, 1e-15, 1 - 1e-15)
    lean = margin * np.clip(margin * (1 - 2 * share) / (2 * share * (1 - share)), -1, 1)
    return centre - margin + np.minimum(lean, 0), centre + margin + np.maximum(lean, 0)


def _law_errors(
    posterior: Posterior, slopes: _Slopes, marginals: Sequence[Marginal]
) -> tuple[Floats, Floats]:
    """The change of the indices from the laws in use to the sample's own, and their 95% margin."""
    shift, variance, fourth = np.zeros((3, len(slopes.values)))
    for column, marginal in enumerate(marginals):
        if np.isfinite(marginal.rows):
            influence = _law_influence(posterior, slopes, column, marginal)
            mean = influence @ marginal.weights
            shift += mean
            squares = (influence - mean[:, None]) ** 2
            variance += squares @ marginal.weights / marginal.rows
            fourth += squares**2 @ marginal.weights / marginal.rows**3
    return shift, _student(variance, fourth) * np.sqrt(variance)


def _law_influence(posterior: Posterior, slopes: _Slopes, column: int, marginal: Marginal) -> Floats:
    """The derivative of the indices as one input's law moves towards each of the sample's values.

    Write the fit as a sum of products of the other inputs' terms with functions a + b(x) of this one, where
    b has mean zero. Then a^2 changes by 2 a b(x), and the variance of b by b(x)^2 minus itself.
    """
    terms, weights, basis = posterior.prior.terms, posterior.weights, posterior.sample.basis
    own = np.where(members(terms, len(basis)) == column, terms, 0)
    others, group = np.unique(np.sort(terms - own, axis=1)[:, ::-1], axis=0, return_inverse=True)
    degrees = own.sum(axis=1) // len(basis)
    involved = np.unique(group[degrees > 0])
    table = basis.only([column]).table(marginal.standardize(marginal.values)[:, None], degrees.max())
    series = np.zeros((len(others), len(table)))
    without, within = np.zeros((2, len(involved), table.shape[1]))
    for output in weights.T:
        series[group, degrees] = output
        constants, varying = series[involved, :1], series[involved, 1:]
        curves = varying @ table[1:]
        without += 2 * constants * curves
        within += curves**2 - np.sum(varying**2, axis=1, keepdims=True)
    rest = others[involved]
    without[rest[:, 0] == 0] = 0  # the mean is no part of the variance
    joined = -np.sort(-np.column_stack([rest[:, :-1], np.full(len(rest), len(basis) + column)]), axis=1)
    return slopes.apply(rest, without) + slopes.apply(joined, within)
