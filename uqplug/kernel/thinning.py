"""Fewer centres for a finished fit. Each costs an exponential a point, and a smooth ridge needs few."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq
from scipy.linalg.lapack import dpstrf

from uqplug.arrays import Floats
from uqplug.kernel.radial import RadialSum, covariance
from uqplug.kernel.surrogate import KernelFit, KernelPredictor
from uqplug.scatter import Scatter

_PROBES = 2048  # to fit to, and as many to check at
_SHARES = (16, 8, 4, 2)  # one centre in so many is kept, in the order tried
_MOST_KEPT = 400
_ALLOWED = 0.1  # of the fit's own RMS error


def thinned(fit: KernelFit) -> KernelPredictor:
    """The fit's predictor with as few centres as leave its error as it is."""
    inputs, blend = fit.predictor.inputs, fit.predictor.blend
    probes = inputs.standardize(Scatter(inputs, np.random.default_rng(0)).draw(2 * _PROBES))
    allowed = _ALLOWED * np.sqrt(fit.mean_square)
    parts = [
        _thinned(part, probes, allowed / weight) if isinstance(part, RadialSum) else part
        for part, weight in zip(blend.parts, blend.weights, strict=True)
    ]
    return KernelPredictor(inputs, replace(blend, parts=tuple(parts)))


def _thinned(full: RadialSum, probes: Floats, allowed: float) -> RadialSum:
    # Pivoting takes first the centres that the earlier ones explain least.
    order = dpstrf(covariance(full.terms, full.centres, full.centres), tol=0, overwrite_a=True)[1] - 1
    fitted, checked = np.vstack([full.centres, probes[:_PROBES]]), probes[_PROBES:]
    values, expected = full(fitted), full(checked)
    for count in (len(order) // share for share in _SHARES):
        if not 0 < count <= _MOST_KEPT:
            continue
        centres = full.centres[order[:count]]
        weights = lstsq(covariance(full.terms, fitted, centres), values, lapack_driver="gelsy")[0]
        thin = RadialSum(full.terms, centres, weights, weights.sum(axis=0))
        # Unweighted, over a law wider than the inputs', so that the tails are held as well.
        if np.sum((thin(checked) - expected) ** 2) < len(checked) * allowed**2:
            return thin
    return full
