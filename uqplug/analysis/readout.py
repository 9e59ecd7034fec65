"""An output's values in the form that is quickest to summarise: a small change from a typical value.

Such changes keep their digits in single precision, whatever the output's scale and offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uqplug.arrays import Bools, Floats, blocks
from uqplug.coding import PLAIN, SCALE_AND_SHAPE, Coding
from uqplug.output import Output

Singles = NDArray[np.float32]

_TILE = 2**16  # values: a tile and its exponential stay in the second-level cache
_TILE_SAMPLES = 1024
_FAR = 1e30
_WIDEST_LOGARITHM = 4  # its deviation: exp overflows at 88


def features(output: Output, points: Floats) -> Floats:
    """The k numbers for each point that the values, or their logarithms, are linear in.

    They are the values themselves for an output that is not compressed.
    """
    coding, latent = output.coding, output.predictor(points)
    if coding.basis is None:
        return coding.decode(latent)
    if coding.bounds is not None:
        latent = np.clip(latent, *coding.bounds)
    if coding.kind == SCALE_AND_SHAPE:
        return np.exp(latent[:, :1]) * np.column_stack([latent[:, 1:], np.ones(len(latent))])
    return latent


def within_single_precision(output: Output, points: Floats) -> Output:
    """The output, with its values as its features if their logarithms span too much at these points.

    They do ahead of a moving front, say, where values range from 1e-200 to 1.
    """
    coding = output.coding
    if coding.basis is None or coding.signs is None:
        return output
    covariance = np.atleast_2d(np.cov(features(output, points), rowvar=False))
    variances = np.einsum("km,km->m", covariance @ coding.basis, coding.basis)
    if np.all(variances[coding.signs != 0] < _WIDEST_LOGARITHM**2):
        return output
    return replace(output, predictor=output, coding=Coding(PLAIN, np.zeros(output.size)))


def feature_count(output: Output) -> int:
    return output.size if output.coding.basis is None else len(output.coding.basis) + 1


@dataclass(frozen=True, eq=False)
class Readout:
    """Turns features into m values, origin + gain * change.

    With the score v = (features - centre) / spread @ basis, the change is exp(v) - 1 where `curved`, else v.
    """

    centre: Floats  # (k,)
    spread: Floats  # (k,)
    basis: Floats | None  # (k, m); None for the identity
    origin: Floats  # (m,)
    gain: Floats  # (m,), negative for a curved value that is
    curved: Bools  # (m,)

    @classmethod
    def of(cls, pilot: Floats, coding: Coding | None = None) -> "Readout":
        """Centred and scaled by the features of some samples, (n, k)."""
        centre = np.median(pilot, axis=0)
        spread = np.abs(pilot - centre).max(axis=0)
        spread[spread == 0] = spread.max() or 1.0
        if coding is None or coding.basis is None:
            return cls(centre, spread, None, centre, spread, np.zeros(len(centre), bool))
        if coding.kind == SCALE_AND_SHAPE:
            assert coding.fixed is not None
            basis = np.vstack([coding.basis, coding.offset])
            origin = coding.fixed + centre @ basis
        else:
            basis, origin = coding.basis, coding.decode(centre[None])[0]
        basis = basis * spread[:, None]
        curved = np.zeros(len(origin), bool) if coding.signs is None else coding.signs != 0
        reach = np.abs(basis).sum(axis=0)
        reach[curved | (reach == 0)] = 1
        basis /= reach
        return cls(centre, spread, basis, origin, np.where(curved, origin, coding.unit * reach), curved)

    def __len__(self) -> int:
        return len(self.origin)

    @cached_property
    def direction(self) -> Singles:
        """1 where a value rises with its score, and -1 where it falls."""
        return np.sign(self.gain).astype(np.float32)

    def standardize(self, features: Floats) -> Floats:
        return (features - self.centre) / self.spread

    def tiles(self, standardized: Floats, samples: int = _TILE_SAMPLES) -> Iterator[tuple[slice, Singles]]:
        """Scores, one row for each of some values, for at most `samples` samples at a time."""
        for rows in blocks(len(standardized), samples):
            by_sample = np.ascontiguousarray(standardized[rows].T, np.float32)
            for columns in blocks(len(self), max(_TILE // by_sample.shape[1], 16)):
                yield columns, by_sample[columns] if self.basis is None else self._single[columns] @ by_sample

    def values(self, rising: Floats) -> Floats:
        """The values, (..., m), whose scores times `direction` are these."""
        with np.errstate(over="ignore"):  # only where the value is not curved
            grown = self.gain * np.exp(rising * self.direction)
        return np.where(self.curved, grown, self.origin + self.gain * rising)

    def rising(self, values: Floats) -> Floats:
        """The inverse of `values`. One that is out of a curved value's reach gets a far score."""
        with np.errstate(divide="ignore", over="ignore"):
            logarithms = self.direction * np.log(np.maximum(values / self.gain, 0))
            return np.clip(np.where(self.curved, logarithms, (values - self.origin) / self.gain), -_FAR, _FAR)

    @cached_property
    def _single(self) -> Singles:
        assert self.basis is not None
        return np.ascontiguousarray(self.basis.T, np.float32)
