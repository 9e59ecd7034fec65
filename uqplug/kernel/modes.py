"""An output, scalar or field, as a few columns of scores with mean zero and total variance one."""

from dataclasses import dataclass

import numpy as np

from uqplug.arrays import Floats
from uqplug.kernel.surrogate import normalized
from uqplug.records import stored

_UNCOMPRESSED = 64
_MOST_MODES = 200
_ROUND_OFF = 100 * np.finfo(float).eps


@stored("anova_modes")
@dataclass(frozen=True, eq=False)
class Modes:
    """The output is mean + scores @ shapes. There are no shapes if it is constant."""

    mean: Floats  # of the output's shape
    shapes: Floats  # (r, m), orthogonal, each as long as the sample's deviation
    lost: float  # the share of the variance outside the shapes

    @classmethod
    def of(cls, values: Floats) -> tuple["Modes", Floats]:
        """The modes of one row of values for each run, and the runs' scores."""
        flat, mean = values.reshape(len(values), -1), np.asarray(values.mean(axis=0))
        varies = np.ptp(flat, axis=0) > _ROUND_OFF * np.abs(flat).max(axis=0)
        if not varies.any():
            return cls(mean, np.zeros((0, len(varies))), 0.0), flat[:, :0]
        centred, _, scale = normalized(flat[:, varies])
        directions = np.eye(centred.shape[1]) if centred.shape[1] <= _UNCOMPRESSED else _principal(centred)
        shapes = np.zeros((len(directions), len(varies)))
        shapes[:, varies] = scale * directions
        scores = centred @ directions.T
        return cls(mean, shapes, max(1 - float(np.vdot(scores, scores)) / len(scores), 0.0)), scores

    @property
    def variance(self) -> float:
        """The sample's variance, summed over the values."""
        return float(np.sum(self.shapes[:1] ** 2))

    @property
    def offset(self) -> float | None:
        """A scalar output's mean, in the units of its scores."""
        return (self.mean / self.shapes).item() if self.mean.size == 1 else None

    def zeros(self, count: int) -> Floats:
        return np.zeros((count, len(self.shapes)))

    def expand(self, scores: Floats) -> Floats:
        """The departures from the mean that rows of scores stand for."""
        return (scores @ self.shapes).reshape(len(scores), *self.mean.shape)

    def squares(self, scores: Floats) -> Floats:
        """The sum over rows of `expand(scores) ** 2`."""
        return np.sum((scores.T @ scores @ self.shapes) * self.shapes, axis=0).reshape(self.mean.shape)


def _principal(centred: Floats) -> Floats:
    """The leading principal directions, as orthonormal rows, by the smaller of the two Gram matrices."""
    wide = centred.shape[1] > len(centred)
    sizes, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    leading = vectors[:, sizes > 1e-12 * sizes[-1]][:, ::-1][:, :_MOST_MODES]
    return np.linalg.qr(centred.T @ leading)[0].T if wide else leading.T
