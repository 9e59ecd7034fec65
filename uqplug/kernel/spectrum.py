"""The spectrum of the ANOVA kernel: the prior variance of each term, learned from the data.

The kernel prod(1 + k_i), with zero-mean kernels k_i, gives a term the product of its factors' variances.
Here the logarithm of that variance is a sum of effects, which add to this product form the term's order
and its pairs of inputs. A heavy-tailed multiplier lets single terms vanish or stand out.
"""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from uqplug.arrays import Floats, Ints
from uqplug.kernel.basis import MOST_FACTORS, members

_MULTIPLIERS = np.exp([-9.0, -3.0, 0.0, 2.5, 7.0])
_USUAL_SHARES = np.array([0.15, 0.15, 0.62, 0.07, 0.01])


class Spectrum:
    """Effects on the log variance of the terms of p inputs. Each has a standard normal prior."""

    def __init__(self, p: int, highest: int) -> None:
        self.p = p
        degree, column = np.divmod(np.arange((highest + 1) * p), p)
        real = degree > 0
        level, power, rate = 1.0 * real, np.log(np.maximum(degree, 1)), np.maximum(degree - 1, 0)
        parity = real * (degree % 2 - 0.5)
        self._inputs = sparse.csr_array((level, (np.arange(len(level)), column)))
        of_each_input = [3 * level, 1.2 * power, 0.25 * rate, 2 * parity]
        self._factors = sparse.hstack(
            [
                sparse.csr_array(np.column_stack([2 * level, 2 * power, 0.3 * rate, parity])),
                *(sparse.diags_array(effect) @ self._inputs for effect in of_each_input),
                sparse.diags_array(1.2 * level),
            ],
            format="csr",
        )
        self._start = real * (np.log(0.3 / (p + 2)) - 2 * power - 0.1 * rate)
        self.effects = np.zeros(self._factors.shape[1] + p + MOST_FACTORS + 1 + p * p)
        self.shares = _USUAL_SHARES
        self.freedom = 0.0  # the degrees of freedom that went into choosing the multipliers

    def learn(self, terms: Ints, energies: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Improve the effects, given each term's squared estimate and that estimate's variance.

        Returns the terms' expected variances before their own estimates are seen, and the variances of
        the normal priors that shrink those estimates just as the heavy-tailed prior does.
        """
        design, offset, used = self._design(terms)
        effects, across, squares = self.effects[used], design.T.tocsr(), design.T.power(2)
        for _ in range(2):
            variances, chances = self._mixture(offset + design @ effects, energies, errors)
            trust = variances / (variances + errors)
            slopes = (chances * trust * (energies / (variances + errors) - 1)).sum(axis=0) / 2
            # The second bound keeps a step in any log variance near 2 at most.
            curvatures = np.maximum((chances * trust**2).sum(axis=0) / 2, np.abs(slopes) / 2)
            effects += _newton_step(design, across, squares, curvatures, across @ slopes - effects)
            counts = chances @ (trust[2] > 0.5) + 30 * _USUAL_SHARES
            self.shares = counts / counts.sum()
        self.effects[used] = effects
        variances, chances = self._mixture(offset + design @ effects, energies, errors)
        doubts = chances / (variances + errors)
        trust = variances / (variances + errors)
        wavering = (chances * trust**2).sum(axis=0) - (chances * trust).sum(axis=0) ** 2
        self.freedom = float(wavering @ np.minimum(energies / errors, 50))
        return variances[2], (doubts * variances).sum(axis=0) / doubts.sum(axis=0)

    def _mixture(self, logs: Floats, energies: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Each term's variance under each multiplier, and that multiplier's posterior probability."""
        variances = _MULTIPLIERS[:, None] * np.exp(np.clip(logs, -80, 3))
        totals = variances + errors
        scores = np.log(self.shares)[:, None] - (np.log(totals) + energies / totals) / 2
        chances = np.exp(np.maximum(scores - scores.max(axis=0), -200))
        return variances, chances / chances.sum(axis=0)

    def _design(self, terms: Ints) -> tuple[sparse.csr_array, Floats, Ints]:
        """Log variances are offset + design @ effects[used]."""
        p, count = self.p, len(terms)
        inputs = members(terms, p)
        orders = np.count_nonzero(terms, axis=1)
        pairs = [
            np.where(b >= 0, np.minimum(a, b) * p + np.maximum(a, b), -1)
            for a, b in combinations(inputs.T[: max(orders.max(), 2)], 2)
        ]
        design = sparse.hstack(
            [
                incidence(np.where(terms > 0, terms, -1), self._factors.shape[0]) @ self._factors,
                2 * incidence(np.where(orders[:, None] > 1, inputs, -1), p),
                1.5 * incidence(orders[:, None], MOST_FACTORS + 1),
                1.5 * incidence(np.column_stack(pairs), p * p),
            ],
            format="csr",
        )
        present = np.bincount(design.indices, minlength=design.shape[1]) > 0
        renumbered = (np.cumsum(present) - 1)[design.indices]
        design = sparse.csr_array((design.data, renumbered, design.indptr), shape=(count, present.sum()))
        return design, self._start[terms].sum(axis=1), np.flatnonzero(present)


def incidence(columns: Ints, width: int) -> sparse.csr_array:
    """A matrix with ones in the given columns of each row. Negative ones are left out."""
    real = columns >= 0
    starts = np.r_[0, np.cumsum(real.sum(axis=1))]
    return sparse.csr_array((np.ones(starts[-1]), columns[real], starts), shape=(len(columns), width))


def _newton_step(
    design: sparse.csr_array,
    across: sparse.csr_array,
    squares: sparse.csr_array,
    curvatures: Floats,
    gradient: Floats,
) -> Floats:
    shape = (len(gradient), len(gradient))
    hessian = LinearOperator(shape, lambda v: across @ (curvatures * (design @ v)) + v, dtype=float)
    jacobi = sparse.diags_array(1 / (1 + squares @ curvatures))
    return cg(hessian, gradient, rtol=1e-2, maxiter=20, M=jacobi)[0]
