"""A surrogate from scattered points: the ANOVA kernel and the radial kernels, blended by their errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from uqplug.arrays import Floats, blocks
from uqplug.inputs import Inputs
from uqplug.kernel.basis import Basis
from uqplug.kernel.evidence import Prior
from uqplug.kernel.joint import Search, search_terms
from uqplug.kernel.metric import regress, search_prior
from uqplug.kernel.posterior import Posterior, Sample
from uqplug.kernel.regression import Regression
from uqplug.records import stored
from uqplug.scatter import Scatter

Function = Callable[[Floats], Floats]  # a stored one, of standardised points

_SEARCH_COLUMNS = 6
_PROBES = 2048
_SOLVED = 1e-10  # a relative squared error that leaves nothing for another kernel to gain
MOST_RADIAL_INPUTS = 300


@stored("kernel_blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """A mean plus a weighted sum of fits, as a function of standardised points."""

    mean: Floats  # (r,)
    parts: tuple[Function, ...]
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
class _Polynomials:
    """The tuned ANOVA kernel."""

    basis: Basis
    search: Search

    def fit(self, z: Floats, y: Floats, probes: Floats) -> Regression:
        fitted = Posterior(self.search.prior, Sample(self.basis, z, y)).regression(probes)
        return replace(fitted, loo=self.search.optimism * fitted.loo)


@dataclass(frozen=True, eq=False)
class Radials:
    """The tuned radial kernels."""

    prior: Prior
    optimism: Floats  # of the leave-one-out residual at each point that they were tuned with

    def fit(self, z: Floats, y: Floats, probes: Floats) -> Regression:
        fitted = regress(self.prior, z, y, probes)
        fitted.loo[: len(self.optimism)] *= self.optimism[: len(z), None]
        return fitted


@dataclass(frozen=True, eq=False)
class KernelFit:
    predictor: KernelPredictor
    loo: Floats  # (n, r): each value minus its prediction from the other points, allowing for the tuning
    mean_square: float  # the expected squared error under the inputs' law, over all columns, noise included
    doubtful: Floats  # (k, p): random points, drawn in proportion to their share of that error
    _used: tuple[_Polynomials | Radials, ...] = ()  # the kernels in the blend
    _prior: Prior | None = None  # of the radial kernels, used or not
    _radial_alone: bool = False  # whether they are so far ahead that the ANOVA kernel need not be tried

    def refit(self, x: Floats, y: Floats) -> "KernelFit":
        """The fit to other values, or to the same points and then more, with the same hyperparameters."""
        inputs = self.predictor.inputs
        if not self._used:
            return fit_kernel(inputs, x, y)
        data = _Data(inputs, x, y)
        fit = data.blended({kernel: data.fit(kernel) for kernel in self._used})
        return replace(fit, _prior=self._prior, _radial_alone=self._radial_alone)


def fit_kernel(inputs: Inputs, x: Floats, y: Floats, *, start: KernelFit | None = None) -> KernelFit:
    """Fit values `y`, (n, r), at points `x`, (n, p), so as to minimise the plain sum of squared errors.

    `start` is an earlier fit to fewer points, from which the search goes on.
    """
    if len(y) < 3 or not np.ptp(y, axis=0).any():
        mean = y.mean(axis=0)
        loo = 2 * (y - mean)
        return KernelFit(KernelPredictor(inputs, Blend(mean, (), ())), loo, np.sum(loo**2) / len(y), x[:0])
    data, prior = _Data(inputs, x, y), start._prior if start else None
    few = folded(data.y)
    fits: dict[_Polynomials | Radials, Regression] = {}
    if not (start and start._radial_alone):
        quadratures = [law.quadrature() for law in inputs.laws]
        measures = [(law.standardize(v), w) for law, (v, w) in zip(inputs.laws, quadratures, strict=True)]
        basis = Basis.of(measures, len(x))
        polynomials = _Polynomials(basis, search_terms(basis, data.z, few))
        fits[polynomials] = data.fit(polynomials)
    rival = min((fit.error for fit in fits.values()), default=np.inf)
    if rival < _SOLVED or len(inputs) > MOST_RADIAL_INPUTS:
        return data.blended(fits)
    radials = Radials(*search_prior(data.z, few, prior))
    fits[radials] = data.fit(radials)
    alone = len(x) >= 100 and fits[radials].error < min(rival / 50, 1e-3)
    return replace(data.blended(fits), _prior=radials.prior, _radial_alone=alone)


class _Data:
    """Points and values in standard form, with weighted probes of the inputs' law."""

    def __init__(self, inputs: Inputs, x: Floats, y: Floats) -> None:
        self.inputs, self.z = inputs, inputs.standardize(x)
        self.y, self.mean, self.scale = normalized(y)
        self.rng = np.random.default_rng(len(x))  # fresh probes: earlier ones may be among the points by now
        scatter = Scatter(inputs, self.rng)
        self.points = scatter.draw(_PROBES)
        self.probes, self.probe_weights = inputs.standardize(self.points), scatter.weights(self.points)

    def fit(self, kernel: _Polynomials | Radials) -> Regression:
        return kernel.fit(self.z, self.y, self.probes)

    def blended(self, fits: dict[_Polynomials | Radials, Regression]) -> KernelFit:
        share = _share(*(fit.loo for fit in fits.values())) if len(fits) == 2 else 1.0
        shares = {kernel: each for kernel, each in zip(fits, (share, 1 - share), strict=False) if each > 0}
        loo = np.sum([each * fits[kernel].loo for kernel, each in shares.items()], axis=0)
        squares = sum(each * fits[kernel].probe_squares(loo) for kernel, each in shares.items())
        parts = tuple(fits[kernel].function for kernel in shares)
        blend = Blend(self.mean, parts, tuple(self.scale * each for each in shares.values()))
        mean_square = self.scale**2 * float(self.probe_weights @ squares)
        doubtful = self.points[np.argsort(-self.probe_weights * squares / self.rng.exponential(size=_PROBES))]
        predictor = KernelPredictor(self.inputs, blend)
        return KernelFit(predictor, self.scale * loo, mean_square, doubtful, tuple(shares))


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
