"""A surrogate from scattered points: the ANOVA kernel and the radial kernels, blended by their errors."""

from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats, blocks
from uqplug.inputs import Inputs
from uqplug.kernel.basis import Basis, PolynomialSum
from uqplug.kernel.evidence import Prior
from uqplug.kernel.joint import Search, search_terms
from uqplug.kernel.metric import regress, search_prior
from uqplug.kernel.posterior import Posterior, Sample
from uqplug.kernel.radial import RadialSum
from uqplug.records import stored

_SEARCH_COLUMNS = 6
MOST_RADIAL_INPUTS = 300


@stored("kernel_blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """A mean plus a weighted sum of fits, as a function of standardised points."""

    mean: Floats  # (r,)
    parts: tuple[PolynomialSum | RadialSum, ...]
    weights: tuple[float, ...]

    def __call__(self, z: Floats) -> Floats:
        result = np.tile(self.mean, (len(z), 1))
        for rows in blocks(len(z), 20_000):
            for part, weight in zip(self.parts, self.weights, strict=True):
                result[rows] += weight * part(z[rows])
        return result


@stored("kernel_predictor")
@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """Maps points in the inputs' own units, (k, p), to values, (k, r)."""

    inputs: Inputs
    blend: Blend

    def __call__(self, x: Floats) -> Floats:
        return self.blend(self.inputs.standardize(x))


@dataclass(frozen=True, eq=False)
class Tuning:
    """The hyperparameters of both kinds of kernel."""

    basis: Basis
    search: Search
    radial: Prior | None
    optimism: Floats  # of the radial kernel's leave-one-out residual at each point it was tuned with

    @classmethod
    def of(cls, basis: Basis, z: Floats, y: Floats, start: "Tuning | None" = None) -> "Tuning":
        few = folded(normalized(y)[0])
        search = search_terms(basis, z, few)
        if len(basis) > MOST_RADIAL_INPUTS:
            return cls(basis, search, None, np.ones(0))
        return cls(basis, search, *search_prior(z, few, start and start.radial))

    def blend(self, z: Floats, y: Floats) -> tuple[Blend, Floats, Posterior]:
        """The best blend of both fits, its leave-one-out residuals, and the ANOVA kernel's posterior."""
        values, mean, scale = normalized(y)
        posterior = Posterior(self.search.prior, Sample(self.basis, z, values))
        loo = posterior.loo * self.search.optimism
        if self.radial is None:
            return Blend(mean, (posterior.function,), (scale,)), scale * loo, posterior
        radial, radial_loo = regress(self.radial, z, values)
        radial_loo[: len(self.optimism)] *= self.optimism[: len(z), None]
        share = _share(radial_loo, loo)
        kept = [(part, w) for part, w in ((posterior.function, 1 - share), (radial, share)) if w > 0]
        blend = Blend(mean, tuple(part for part, _ in kept), tuple(scale * w for _, w in kept))
        return blend, scale * (share * radial_loo + (1 - share) * loo), posterior


@dataclass(frozen=True, eq=False)
class KernelFit:
    predictor: KernelPredictor
    loo: Floats  # (n, r): each value minus its prediction from the other points, allowing for the tuning
    tuning: Tuning | None  # none for values that do not vary

    def refit(self, x: Floats, y: Floats) -> "KernelFit":
        """The fit to other values, or to the same points followed by more, with the same hyperparameters."""
        inputs = self.predictor.inputs
        if self.tuning is None:
            return fit_kernel(inputs, x, y)
        blend, loo, _ = self.tuning.blend(inputs.standardize(x), y)
        return KernelFit(KernelPredictor(inputs, blend), loo, self.tuning)


def fit_kernel(inputs: Inputs, x: Floats, y: Floats, *, start: KernelFit | None = None) -> KernelFit:
    """Fit values `y`, (n, r), at points `x`, (n, p), so as to minimise the plain sum of squared errors.

    `start` is an earlier fit to fewer points, from which the search for ridges goes on.
    """
    if len(y) < 3 or not np.ptp(y, axis=0).any():
        mean = y.mean(axis=0)
        return KernelFit(KernelPredictor(inputs, Blend(mean, (), ())), 2 * (y - mean), None)
    quadratures = [law.quadrature() for law in inputs.laws]
    measures = [(law.standardize(v), w) for law, (v, w) in zip(inputs.laws, quadratures, strict=True)]
    z = inputs.standardize(x)
    tuning = Tuning.of(Basis.of(measures, len(x)), z, y, start and start.tuning)
    blend, loo, _ = tuning.blend(z, y)
    return KernelFit(KernelPredictor(inputs, blend), loo, tuning)


def normalized(y: Floats) -> tuple[Floats, Floats, float]:
    """The values with mean zero and a total variance of one, their mean, and their scale."""
    mean = y.mean(axis=0)
    largest = np.abs(y - mean).max() or 1.0  # first, so that squares neither overflow nor vanish
    values = (y - mean) / largest
    deviation = np.sqrt(np.sum(values**2) / len(y)) or 1.0
    return values / deviation, mean, float(largest * deviation)


def folded(y: Floats) -> Floats:
    """A few sums of the principal components, which are as rough as all of them and cheaper to search on."""
    if y.shape[1] == 1:
        return y
    left, sizes, _ = np.linalg.svd(y, full_matrices=False)
    components = left * sizes
    count = min(len(sizes), _SEARCH_COLUMNS)
    return np.column_stack([components[:, first::count].sum(axis=1) for first in range(count)])


def _share(first: Floats, second: Floats) -> float:
    """The weight of the first fit in a blend, from the leave-one-out residuals of both."""
    # A few points at the edge of the design would otherwise decide alone.
    sizes = np.sqrt(np.sum(first**2 + second**2, axis=1, keepdims=True))
    limit = np.quantile(sizes, 0.98) + 1e-300
    damping = limit / np.maximum(sizes, limit)
    gap = damping * (second - first)
    share = np.vdot(gap, damping * second) / (np.vdot(gap, gap) + 1e-300)
    return 0.0 if share < 0.1 else 1.0 if share > 0.9 else float(share)
