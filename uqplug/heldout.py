"""How a surrogate did at solves that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uqplug.arrays import ALL, Floats, Ints
from uqplug.coding import Coding
from uqplug.records import stored
from uqplug.samples import Samples

_KEPT_COLUMNS = 64
_KEPT_ROWS = 64


@stored("held out")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """One output's residuals, solved minus predicted, at k scattered points.

    The points come from a law wider than the inputs', so every mean over them needs the weights.
    """

    points: Floats  # (k, p)
    weights: Floats  # (k,), of sum 1
    error: float  # RMS norm of the residual over that of the output's deviation from its mean
    bias: Floats  # (m,): the mean residual
    bias_error: Floats  # (m,): its standard error
    rms: Floats  # (m,): the RMS residual
    columns: Ints  # (c,): all of a small output's values, or some that vary in a large one's
    solved: Floats  # (k, c)
    predicted: Floats  # (k, c)
    patterns: NDArray[np.float16] | None = None  # a large output's first residuals, whole, over `rms`

    def residuals(self, rows: Ints) -> Floats:
        """Whole residuals, (len(rows), m), at some of the first `whole` points."""
        if self.patterns is None:
            return self.solved[rows] - self.predicted[rows]
        return self.patterns[rows] * self.rms

    @property
    def whole(self) -> int:
        return len(self.points if self.patterns is None else self.patterns)


def assess(
    samples: Samples, rows: Ints, points: Floats, weights: Floats, coding: Coding, latent: Floats
) -> HeldOut:
    """Compare the solves in `rows` with the latent numbers predicted for them."""
    bias, square, twice_weighted, twice_weighted_square = np.zeros((4, samples.size))
    for block, values in samples.row_blocks(rows):
        residuals = (values - coding.decode(latent[block])) * samples.varying
        w = weights[block]
        bias += w @ residuals
        twice_weighted += w**2 @ residuals
        square += w @ residuals**2
        twice_weighted_square += w**2 @ residuals**2
    concentration = weights @ weights
    bias_variance = _unbiased(weights) * (
        twice_weighted_square - 2 * bias * twice_weighted + bias**2 * concentration
    )
    columns = _kept_columns(samples)
    return HeldOut(
        points,
        weights,
        relative_error(samples, rows, weights, coding, latent),
        bias,
        np.sqrt(np.maximum(bias_variance, 0)),
        np.sqrt(square),
        columns,
        samples.read(rows, columns),
        coding.decode(latent, columns),
        None if len(columns) == samples.size else _patterns(samples, rows, coding, latent, np.sqrt(square)),
    )


def relative_error(samples: Samples, rows: Ints, weights: Floats, coding: Coding, latent: Floats) -> float:
    """RMS error over deviation, of the latent numbers predicted for the solves in `rows`."""
    varying = samples.varying
    if not varying.any():
        return 0.0
    # In units of the range, so that no square leaves the floats.
    origin, units = samples.read(rows[:1], ALL)[0], varying / np.max(samples.highest - samples.lowest)
    mean, (spreads, misfits) = np.zeros(samples.size), np.empty((2, len(rows)))
    for block, values in samples.row_blocks(rows):
        with np.errstate(over="ignore", invalid="ignore"):
            misfits[block] = np.fmin(
                samples.squared_norms((values - coding.decode(latent[block])) * units), 1e100
            )
        values = (values - origin) * units
        spreads[block] = samples.squared_norms(values)
        mean += weights[block] @ values
    variance = _unbiased(weights) * (weights @ spreads - samples.squared_norms(mean[None])[0])
    if not variance > 0:  # it varied, but at no scattered point
        return 1.0
    return float(np.sqrt(centred_mean(misfits, weights) / variance))


def centred_mean(squares: Floats, weights: Floats) -> float:
    """The weighted mean plus its standard error: a few points carry most of it, so it usually falls short."""
    mean = weights @ squares
    return float(mean + np.linalg.norm(weights * (squares - mean)))


def _unbiased(weights: Floats) -> float:
    """The factor that makes up for a variance taken about the sample's own mean."""
    return 1 / max(1 - float(weights @ weights), 1e-3)


def _patterns(
    samples: Samples, rows: Ints, coding: Coding, latent: Floats, rms: Floats
) -> NDArray[np.float16]:
    """They carry the error into any function of a field, such as its maximum."""
    scales = np.divide(1, rms, out=np.zeros(samples.size), where=rms > 0)
    largest = np.finfo(np.float16).max
    return np.vstack(
        [
            np.clip((values - coding.decode(latent[block])) * scales, -largest, largest).astype(np.float16)
            for block, values in samples.row_blocks(rows[:_KEPT_ROWS])
        ]
    )


def _kept_columns(samples: Samples) -> Ints:
    varying = np.flatnonzero(samples.varying)
    if samples.size <= _KEPT_COLUMNS or not len(varying):
        return np.arange(min(samples.size, _KEPT_COLUMNS))
    # Golden-ratio steps, since even ones would follow a line of a structured mesh.
    return np.unique(varying[(np.arange(_KEPT_COLUMNS) * 0.6180339887 % 1 * len(varying)).astype(int)])
