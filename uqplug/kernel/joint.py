"""The joint fit of all ANOVA components: regression with the ANOVA kernel, in that kernel's eigenbasis.

Each round solves for the weights of the terms in use, screens further terms against the residuals, learns
the spectrum from both, and keeps the terms whose variance is large enough to matter.
"""

from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.kernel.basis import MOST_FACTORS, Basis, by_length, members, products
from uqplug.kernel.posterior import Posterior, Sample, TermPrior
from uqplug.kernel.spectrum import Spectrum

_FIRST_ROWS = 1200  # the search starts on no more rows than this, and doubles them
_LAST_ROWS = 32_000  # more rows improve the weights, but hardly the choice of terms
_LEAST_NOISE = 1e-18


@dataclass(frozen=True, eq=False)
class Search:
    """The outcome of the search for terms."""

    prior: TermPrior
    optimism: float  # the factor by which the search has flattered leave-one-out residuals
    left_out: Ints  # terms that were weighed and not kept
    left_variances: Floats


def search_terms(basis: Basis, z: Floats, y: Floats, roots: Floats | None = None) -> Search:
    """Choose terms and their variances for values `y`, (n, r), with mean zero and total variance one."""
    n = len(z)
    order = np.random.default_rng(0).permutation(n)

    def first(count: int) -> Sample:
        rows = order[:count]
        return Sample(basis, z[rows], y[rows], None if roots is None else roots[rows])

    searcher = _Searcher(basis)
    seen = min(n - n // 5, _FIRST_ROWS)
    searcher.settle(first(seen), 22 if n <= 2 * _FIRST_ROWS else 11)
    while 2 * seen < min(n, _LAST_ROWS):
        seen *= 2
        searcher.settle(first(seen), 3 if seen < 10_000 else 1)
    sample = first(_LAST_ROWS)
    if n > 2 * _FIRST_ROWS:  # with so many rows to a term, the search flatters little
        searcher.settle(sample, 2 if n < 20_000 else 1)
        return Search(searcher.prior, 1.0, *searcher.left_out)
    fair = Posterior(searcher.prior, sample).loo[seen:]
    searcher.settle(sample, 5)
    flattered = Posterior(searcher.prior, sample).loo[seen:]
    optimism = np.abs(fair).sum() / (np.abs(flattered).sum() + np.finfo(float).eps)
    return Search(searcher.prior, max(optimism, 1.0), *searcher.left_out)


class _Searcher:
    def __init__(self, basis: Basis) -> None:
        self.p, self.factors = len(basis), basis.factors()
        self.spectrum = Spectrum(self.p, len(basis.shifts))
        self.prior = TermPrior(np.zeros((1, MOST_FACTORS), dtype=np.int64), np.array([10.0]), 1.0)
        self.left_out = self.prior.terms[:0], np.zeros(0)
        self.expected = np.zeros(self.factors.max() + 1)  # the variance of each factor as a term by itself
        self.expected[self.factors] = 0.1 / self.p / (self.factors // self.p) ** 2
        self.tags = np.random.default_rng(0).integers(2**60, size=len(self.expected))  # their sums name terms
        self.tags[0] = 0

    def settle(self, sample: Sample, rounds: int) -> None:
        """Go on until the error of prediction stops changing."""
        errors = []
        for _ in range(rounds):
            posterior = Posterior(self.prior, sample)
            self._revise(posterior)
            errors.append(np.sum(posterior.residuals**2) / posterior.freedom**2)
            if len(errors) > 6 and (max(errors[-4:]) < 1.06 * min(errors[-4:]) or errors[-1] < _LEAST_NOISE):
                break

    def _revise(self, posterior: Posterior) -> None:
        n = len(posterior.sample)
        most = int(min(60 + 1.3 * n, 300 + 10 * np.sqrt(n), 2400))
        # With more terms than rows the residuals can vanish, however poor the fit.
        least = max(0.01 * posterior.variances.sum(), _LEAST_NOISE)
        freedom = max(posterior.freedom - self.spectrum.freedom, posterior.freedom / 2)
        noise = max(np.sum(posterior.residuals**2) / freedom, least)
        new_terms, scores = self._screen(posterior, most)
        # Each weight as the data give it without its own prior, and the variance of that estimate.
        energies = np.sum(posterior.weights**2, axis=1) / posterior.trust**2
        errors = posterior.variances / posterior.trust * noise / posterior.noise
        terms = np.vstack([self.prior.terms[1:], new_terms])
        expected, variances = self.spectrum.learn(
            terms,
            np.r_[energies[1:], scores * noise / posterior.freedom],
            np.r_[errors[1:], np.full(len(scores), noise / posterior.freedom)],
        )
        alone = terms[:, 1] == 0
        self.expected[terms[alone, 0]] = expected[alone]
        ranking = np.argsort(-variances)
        count = min(most, int(np.count_nonzero(variances > 0.01 * noise / n)))
        kept, dropped = ranking[:count][by_length(terms[ranking[:count]])], ranking[count:]
        self.left_out = terms[dropped], variances[dropped]
        self.prior = TermPrior(
            np.vstack([self.prior.terms[:1], terms[kept]]),
            np.r_[self.prior.variances[0], variances[kept]],
            max(noise, min(variances[dropped].sum(), 3 * noise)),
        )

    def _screen(self, posterior: Posterior, most: int) -> tuple[Ints, Floats]:
        """Terms not in use, and their squared t statistics against the residuals.

        They are the products of a term in use with one more factor: those that are likely beforehand,
        and those that stand out from chance.
        """
        parents, factors, promise = self._grid(posterior, most)
        scores = _scores(posterior, parents, factors)
        inputs = members(parents, self.p)
        valid = (inputs[:, :, None] != factors % self.p).all(axis=1) & (parents[:, -1:] == 0)
        promise *= valid
        likely = promise > np.quantile(promise, max(1 - 5 * most / promise.size, 0))
        chosen = valid & (likely | (scores > 2 * np.log(scores.size)))
        chosen[0] = True  # every main effect
        rows, columns = np.nonzero(chosen)
        terms = -np.sort(-np.column_stack([parents[rows, :-1], factors[columns]]), axis=1)
        names, first = np.unique(self.tags[terms].sum(axis=1), return_index=True)
        first = first[~np.isin(names, self.tags[self.prior.terms].sum(axis=1))]
        return terms[first], scores[rows, columns][first]

    def _grid(self, posterior: Posterior, most: int) -> tuple[Ints, Ints, Floats]:
        """Parent terms, factors, and a guess at the variance of each product."""
        terms = self.prior.terms
        energies = np.sum(posterior.weights**2, axis=1) + posterior.variances
        energies[0] = 0
        of_factors = self.expected + np.bincount(
            terms.ravel(), np.repeat(energies, MOST_FACTORS), len(self.expected)
        )
        of_factors[0] = 0
        # Low degrees are always parents, to find interactions between inputs without main effects.
        low = self.factors[self.factors < max(2 * self.p, min(5 * self.p, 80))][:200]
        singles = np.union1d(low, np.argsort(-of_factors)[: min(most // 15, len(self.factors))])
        longer = np.flatnonzero(terms[:, 1])
        longer = np.sort(longer[np.argsort(-energies[longer])[: most // 8]])
        parents = np.vstack(
            [np.pad(np.r_[0, singles][:, None], ((0, 0), (0, MOST_FACTORS - 1))), terms[longer]]
        )
        promise = np.outer(np.r_[0, of_factors[singles], energies[longer]], of_factors[self.factors])
        return parents, self.factors, promise


def _scores(posterior: Posterior, parents: Ints, factors: Ints) -> Floats:
    """The squared t statistic of each product of a parent and a factor, robust to uneven residuals."""
    sums = np.zeros((posterior.residuals.shape[1], len(parents), len(factors)))
    squares = np.zeros(sums.shape[1:])
    roots = posterior.sample.roots
    residuals = posterior.residuals if roots is None else posterior.residuals * roots[:, None]
    residuals = (residuals / (np.abs(residuals).max() + 1e-300)).astype(np.float32)
    for rows, table in posterior.sample.tables():
        table = table.astype(np.float32)
        left, right = products(table, parents), table[factors].T
        for total, column in zip(sums, residuals[rows].T, strict=True):
            total += (left * column) @ right
        squares += (left**2 * np.sum(residuals[rows] ** 2, axis=1)) @ right**2
    return np.sum(sums**2, axis=0) / (squares + 1e-30)
