"""The parts of the variance of one plain expansion, from its coefficients in orthonormal polynomials."""

import numpy as np
from scipy import sparse

from uqplug.analysis.indices import Parts
from uqplug.analysis.linear import metric, weigh
from uqplug.arrays import Floats, Ints, blocks
from uqplug.hdmr.expansion import Expansion
from uqplug.output import Output
from uqplug.samples import BLOCK_VALUES
from uqplug.scatter import FARTHEST_SCORE

_FAR_SHARE = 0.1  # of the variance
_TRUE_POLYNOMIAL = 1e-7  # an error that only a model that is itself a polynomial leaves


def has_exact_parts(output: Output) -> bool:
    return (
        isinstance(output.predictor, Expansion) and output.coding.is_linear and output.coding.bounds is None
    )


class Orthonormal:
    """An output's expansion, in products of polynomials that are orthonormal under the inputs' laws."""

    def __init__(self, output: Output) -> None:
        assert isinstance(output.predictor, Expansion)
        self.output, self.expansion = output, output.predictor
        self._metric = metric(output.coding.basis, None if output.space is None else output.space.mass)
        self.coefficients, self.variances = self._project(np.inf)
        self._checked = self.variances  # those that the held-out solves can vouch for
        self.truncated = False
        if not output.error < _TRUE_POLYNOMIAL:
            # A polynomial in a heavy-tailed variable may owe its variance to tails that no solve has seen.
            near, self._checked = self._project(FARTHEST_SCORE)
            self.truncated = bool(self._checked.sum() < (1 - _FAR_SHARE) * self.variances.sum())
            if self.truncated:
                self.coefficients, self.variances = near, self._checked

    def parts(self, owners: Ints) -> Parts:
        """With input i counted as the input or group numbered `owners[i]`."""
        terms, inputs = np.nonzero(self.expansion.terms.degrees[1:])
        active = np.zeros((owners.max() + 1, len(self.variances)))
        active[owners[inputs], terms] = 1
        orders = active.sum(axis=0)
        sums = sparse.csr_array(np.vstack([active * (orders == 1), active, active / orders]))
        paired, variance = active * (orders == 2), self.variances.sum()
        doubts = self.variances / (variance or 1.0) - self._checked / (self._checked.sum() or 1.0)
        variance_map, maps = self._maps(sums)
        return Parts(
            variance,
            (sums @ self.variances).reshape(3, -1),
            (paired * self.variances) @ paired.T,
            variance_map,
            maps.reshape(3, -1, len(variance_map)),
            abs(sums @ doubts).reshape(3, -1),
            abs((paired * doubts) @ paired.T),
        )

    def _maps(self, sums: sparse.csr_array) -> tuple[Floats, Floats]:
        """Each value's variance, and these sums of its terms' variances."""
        basis, size = self.output.coding.basis, self.output.size
        variance_map, maps = np.empty(size), np.empty((sums.shape[0], size))
        for block in blocks(size, BLOCK_VALUES // (len(self.variances) + 1)):
            values = self.coefficients[:, block] if basis is None else self.coefficients @ basis[:, block]
            variance_map[block], maps[:, block] = np.sum(values**2, axis=0), sums @ values**2
        return variance_map, maps

    def _project(self, reach: float) -> tuple[Floats, Floats]:
        """All terms' coefficients but the constant's, and their variances, within this many normal scores."""
        coefficients = self.expansion.coefficients.copy()
        for i, line in enumerate(self.expansion.terms.lines):
            if not line:
                continue
            factor = self._triangle(i, reach)
            # Rising degrees: a term's own coefficient is read before any higher one has added to it.
            for degree, (rows, lower) in enumerate(line, start=1):
                coefficients[lower] += factor[:degree, degree, None] * coefficients[rows, None]
                coefficients[rows] *= factor[degree, degree]
        return coefficients[1:], np.einsum(
            "tr,tr->t", weigh(coefficients[1:], self._metric), coefficients[1:]
        )

    def _triangle(self, i: int, reach: float) -> Floats:
        """Column k holds input i's polynomial k in the orthonormal ones."""
        expansion, law = self.expansion, self.expansion.inputs.laws[i]
        x, weights = law.quadrature()
        if reach < np.inf:
            low, high = law.from_normal([-reach, reach])
            weights = weights * ((x >= low) & (x <= high))
        polynomials = expansion.along(i).at((law.standardize(x) if expansion.standardized else x)[:, None])
        factor = np.linalg.qr(np.sqrt(weights / weights.sum())[:, None] * polynomials, mode="r")
        return factor * np.sign(factor[0, 0])
