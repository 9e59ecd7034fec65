"""An output as a few features times a basis, so that its Sobol maps cost little more than one number's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from uqplug.analysis.readout import Readout, features
from uqplug.arrays import Floats, Ints, blocks
from uqplug.coding import LOGARITHM
from uqplug.inputs import Inputs
from uqplug.output import Output
from uqplug.samples import BLOCK_VALUES
from uqplug.scatter import Scatter

_PILOT = 64
_FITTED_POINTS = 2048
_CANDIDATES = 1024
_MOST_FEATURES = 256
_FINEST, _COARSEST = 1e-3, 2e-2  # of the regression, in each value's deviations


@dataclass(frozen=True, eq=False)
class LinearForm:
    """The m values are a constant plus `features(points) @ basis`."""

    features: Callable[[Floats], Floats]  # (n, k), near 0 at typical points
    basis: Floats | None  # (k, m); None for the identity
    mass: Any  # the values' inner product; None for the Euclidean one
    width: int  # k
    loss: Floats  # (m,): each value's RMS error from this form

    @classmethod
    def of(cls, output: Output, inputs: Inputs, seed: int) -> "LinearForm":
        mass, rng = None if output.space is None else output.space.mass, np.random.default_rng(seed)
        if output.coding.basis is not None and output.coding.kind == LOGARITHM:
            return _regression(output, Scatter(inputs, rng), mass)
        readout = Readout.of(features(output, inputs.sample(_PILOT, rng)), output.coding)
        basis = None if readout.basis is None else readout.basis * readout.gain / readout.spread[:, None]
        centre, loss = readout.centre, np.zeros(output.size)
        return cls(lambda points: features(output, points) - centre, basis, mass, len(centre), loss)


def metric(basis: Floats | None, mass: Any) -> Any:
    """The inner product of features that equals that of their values. None for the Euclidean one."""
    if basis is None:
        return mass
    return (basis if mass is None else basis @ mass) @ basis.T


def weigh(rows: Floats, metric: Any) -> Floats:
    return rows if metric is None else (rows.reshape(-1, rows.shape[-1]) @ metric).reshape(rows.shape)


def _regression(output: Output, scatter: Scatter, mass: Any) -> LinearForm:
    """The exponential of a smooth field is smooth too, so a few of its values determine all the others."""
    points = scatter.draw(_FITTED_POINTS)
    latent, weights = output.predictor(points), scatter.weights(points)

    def deviations(columns: slice | Ints) -> tuple[Floats, Floats]:
        values = output.coding.decode(latent, columns)
        first = values[0].copy()
        values -= first  # so that a constant leaves exactly 0
        mean = weights @ values
        values -= mean
        values *= np.sqrt(weights)[:, None]
        return values, first + mean

    assert output.coding.basis is not None
    candidates = np.random.default_rng(0).permutation(np.flatnonzero(output.coding.basis.any(axis=0)))
    candidates = candidates[:_CANDIDATES] if len(candidates) else np.zeros(1, int)
    tolerance = np.clip(np.nan_to_num(output.error) / 3, _FINEST, _COARSEST)
    chosen = candidates[_skeleton(deviations(candidates)[0], tolerance)]
    predictors, centre = deviations(chosen)
    scales = _norms(predictors)
    left, singular, right = linalg.svd(predictors / scales, full_matrices=False)
    solve = right.T / np.maximum(singular, 1e-10) / scales[:, None]
    basis, loss = np.empty((len(chosen), output.size)), np.empty(output.size)
    for block in blocks(output.size, BLOCK_VALUES // len(points)):
        values = deviations(block)[0]
        projected = left.T @ values
        basis[:, block] = solve @ projected
        loss[block] = np.einsum("nm,nm->m", values, values) - np.einsum("km,km->m", projected, projected)
    read = partial(output, columns=chosen)
    return LinearForm(lambda points: read(points) - centre, basis, mass, len(chosen), np.sqrt(loss.clip(0)))


def _skeleton(values: Floats, tolerance: float) -> Ints:
    """Columns that give every other one to within this share of its norm, by pivoted Cholesky."""
    values = values / _norms(values)
    _, pivots, rank, _ = linalg.lapack.dpstrf(values.T @ values, tol=tolerance**2)
    return pivots[: np.clip(rank, 1, _MOST_FEATURES)] - 1


def _norms(values: Floats) -> Floats:
    norms = np.linalg.norm(values, axis=0)
    return np.where(norms > 0, norms, 1.0)
