"""Codings: what is fitted in place of an output's values, and the way back."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uqplug.arrays import ALL, Columns, Floats, Ints
from uqplug.compression import compress
from uqplug.records import stored
from uqplug.samples import Samples

PLAIN, LOGARITHM, SCALE_AND_SHAPE = "plain", "logarithm", "scale and shape"
_UNCOMPRESSED = 256  # an output of at most this many values is kept whole


@stored("coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """Turns r fitted numbers, the latent ones, into an output's m values.

    With v = offset + latent @ basis, the values are
    - plain: v;
    - logarithm: sign * exp(v) where the sign is not 0, and fixed + unit * v elsewhere;
    - scale and shape: fixed + exp(latent[0]) * v, with v made from the other latent numbers.
    Values that never change come back exactly.
    """

    kind: str
    offset: Floats  # (m,)
    basis: Floats | None = None  # (r, m), orthonormal in the output's inner product; None for the identity
    fixed: Floats | None = None  # (m,)
    signs: Floats | None = None  # (m,)
    unit: float = 1.0
    bounds: Floats | None = None  # (2, r): latent numbers are clipped to these, so exp cannot blow up

    @property
    def is_linear(self) -> bool:
        return self.kind == PLAIN

    def decode(self, latent: Floats, columns: Columns = ALL) -> Floats:
        """Some columns of the values, as a new array, for latent numbers (n, r)."""
        if self.bounds is not None:
            latent = np.clip(latent, *self.bounds)
        if self.kind == PLAIN:
            return self._expand(latent, columns)
        assert self.fixed is not None
        if self.kind == SCALE_AND_SHAPE:
            values = self._expand(latent[:, 1:], columns)
            values *= np.exp(latent[:, :1])
            return np.add(values, self.fixed[columns], out=values)
        assert self.signs is not None
        values, signs = self._expand(latent, columns), self.signs[columns]
        plain = np.flatnonzero(signs == 0)
        kept = self.fixed[columns][plain] + self.unit * values[:, plain]
        with np.errstate(over="ignore"):  # only in the plain columns
            np.exp(values, out=values)
        if signs.min() < 0:
            values *= np.where(signs, signs, 1)
        values[:, plain] = kept
        return values

    def _expand(self, latent: Floats, columns: Columns) -> Floats:
        if self.basis is None:
            return latent[:, columns] + self.offset[columns]
        # The offset as one more row saves a pass over the result.
        return np.column_stack([latent, np.ones(len(latent))]) @ self._affine[:, columns]

    @cached_property
    def _affine(self) -> Floats:
        assert self.basis is not None
        return np.vstack([self.basis, self.offset])


def possible_kinds(samples: Samples) -> list[str]:
    """The codings worth trying, simplest first."""
    # Beside a field's change of sign lie values that have kept theirs only so far.
    share = 0.5 if samples.size <= _UNCOMPRESSED else 0.999
    one_signed = samples.energies @ abs(samples.signs) > share
    return [PLAIN] + [LOGARITHM] * bool(one_signed) + [SCALE_AND_SHAPE] * bool(samples.varying.sum() > 1)


def encode(samples: Samples, rows: Ints, kind: str, tolerance: float | None) -> tuple[Coding, Floats]:
    """A coding of this kind for these solves, and their latent numbers, (n, r).

    A large output is compressed to `tolerance`, relative to its spread, unless that is None.
    """
    transform = _Transform(samples, kind)
    offset = transform(samples.read(rows[:1], ALL))[0][0]
    log_norms = np.zeros(len(rows))

    def centred(block: slice) -> Floats:
        coded, log_norms[block] = transform(samples.read(rows[block], ALL))
        coded -= offset
        coded[:, transform.constant] = 0
        return coded

    if tolerance is None or samples.size <= _UNCOMPRESSED:
        latent, basis = centred(slice(0, len(rows))), None
    else:
        latent, basis = compress(centred, len(rows), samples, tolerance)
    if kind == PLAIN:
        return Coding(kind, offset, basis), latent
    if kind == SCALE_AND_SHAPE:
        latent = np.column_stack([log_norms, latent])
    reach = np.ptp(latent, axis=0)
    bounds = np.array([latent.min(axis=0) - reach, latent.max(axis=0) + reach])
    coding = Coding(kind, offset, basis, transform.fixed, bounds=bounds)
    return replace(
        coding, signs=transform.signs, unit=transform.unit
    ) if kind == LOGARITHM else coding, latent


class _Transform:
    """The pointwise part of a coding, forwards."""

    def __init__(self, samples: Samples, kind: str) -> None:
        self.samples, self.kind = samples, kind
        self.constant = np.flatnonzero(~samples.varying)
        self.signs = samples.signs
        self.fixed = np.where(samples.varying, 0.0, samples.lowest)
        # Values left plain among logarithms are measured against the output's size, as those are.
        self.unit = float(np.max(abs(np.array([samples.lowest, samples.highest])) * samples.varying)) or 1.0

    def __call__(self, values: Floats) -> tuple[Floats, Floats | float]:
        """The coded values, in place, and the logarithm of the scale taken out of each row."""
        if self.kind == PLAIN:
            return values, 0.0
        values -= self.fixed
        if self.kind == LOGARITHM:
            plain = np.flatnonzero(self.signs == 0)
            kept = values[:, plain] / self.unit
            values[:, plain] = 1
            np.log(np.abs(values, out=values), out=values)
            values[:, plain] = kept
            return values, 0.0
        values[:, self.constant] = 0
        norms = np.maximum(np.sqrt(self.samples.squared_norms(values / self.unit)), 1e-100) * self.unit
        return np.divide(values, norms[:, None], out=values), np.log(norms)
