"""What the held-out solves say of a surrogate's error in each value of an output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import stdtrit

from uqplug.arrays import Bools, Floats, Ints
from uqplug.heldout import HeldOut
from uqplug.surrogate import Surrogate

NO_VARIANCE = "{name} has no variance: it is constant, up to round-off."
ROUGH_ERROR = 0.1
_ROUND_OFF = 1e-13  # of a deviation, against the value's own size
_UNPREDICTED = 0.5  # error over deviation
_NEIGHBOURS = 8
_SHIFT = 2.0  # RMS residuals: how far the surrogate's error may move a quantile or a threshold


def student(degrees: float) -> float:
    """Standard errors in half a 95% interval."""
    return float(stdtrit(max(degrees, 1), 0.975))


def notes_of(surrogate: Surrogate, name: str, constant: bool) -> tuple[str, ...]:
    """The sentences that go with every result for one output."""
    output, doubts = surrogate.outputs[name], []
    if constant:
        doubts = [NO_VARIANCE.format(name=name)]
    elif output.held_out is None:
        doubts = ["The surrogate has no held-out solves, so the intervals leave out its own error."]
    elif output.error > ROUGH_ERROR:
        doubts = [
            f"The surrogate's error in {name} is {output.error:.0%} of its deviation. Go by the intervals, "
            "or fit with more solves."
        ]
    return (*doubts, *surrogate.caveats, *surrogate.notes)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Of one output with m values. Without held-out solves, as for the model itself, every error is 0."""

    held_out: HeldOut | None = None

    @property
    def bias(self) -> Floats | float:
        return 0.0 if self.held_out is None else self.held_out.bias

    @property
    def bias_margin(self) -> Floats | float:
        """Half the 95% interval of the bias.

        The residuals' own standard error is small just when they have missed where the error lies. The part
        of `rms` that they do not show is taken to be spread evenly.
        """
        held = self.held_out
        if held is None:
            return 0.0
        concentration = float(held.weights @ held.weights)
        unseen = np.sqrt(concentration * (self.rms**2 - held.rms**2))
        return student(1 / concentration - 1) * np.hypot(held.bias_error, unseen)

    @cached_property
    def rms(self) -> Floats | float:
        """The RMS residuals, raised to the surrogate's error estimate, which allows for what they miss."""
        held = self.held_out
        if held is None:
            return 0.0
        expected = held.error * np.sqrt(held.weights @ (held.solved - held.weights @ held.solved) ** 2)
        if seen := np.linalg.norm(held.rms[held.columns]):
            return held.rms * max(np.linalg.norm(expected) / seen, 1)
        return np.maximum(held.rms, np.bincount(held.columns, expected, len(held.rms)))

    def residuals(self, rows: Ints) -> Floats:
        """Whole residuals at some held-out solves, raised as `rms` is."""
        held = self.held_out
        assert held is not None
        return held.residuals(rows) * (self.rms / np.where(held.rms > 0, held.rms, np.inf))

    def shift(self, values: Floats, mean: Floats, std: Floats) -> Floats:
        """How far the model may lie from the surrogate where that predicts `values`. All are (m,).

        It is far more than the RMS residual in a tail. Values without residuals of their own take the others'
        growth from the middle outwards.
        """
        held = self.held_out
        if held is None:
            return np.zeros(len(values))
        kept = [c for c, column in enumerate(held.columns) if held.rms[column] > 0 and std[column] > 0]
        if not kept:
            return np.multiply(_SHIFT, self.rms)
        scores = np.divide(values - mean, std, out=np.zeros(len(values)), where=std > 0)
        pooled, own = np.zeros(len(values)), []
        for c, column in zip(kept, held.columns[kept], strict=True):
            predicted, local = self._profiles[:, :, c]
            growth = _continued(scores, (predicted - mean[column]) / std[column], local / held.rms[column])
            pooled += growth**2
            own.append(growth[column])
        growth = np.sqrt(pooled / len(kept))
        growth[held.columns[kept]] = own
        return _SHIFT * growth * self.rms

    def constant(self, mean: Floats, std: Floats) -> Bools:
        """The values that do not vary, or only by round-off."""
        constant = std <= _ROUND_OFF * abs(mean)
        held = self.held_out
        if held is None:
            return constant
        # Round-off about 0 has no size of its own to be held against. No surrogate predicts it, though, and
        # it is dwarfed by the output's other values, or has the few digits that a cancellation leaves.
        slight = std <= _ROUND_OFF * np.max(abs(mean) + std)
        if _few_digits(held.solved) and len(held.columns) == len(mean):
            slight[:] = True
        return constant | (slight & (held.rms > _UNPREDICTED * std))

    @cached_property
    def _profiles(self) -> Floats:
        """(2, k, c): each kept column's predictions in order, and the RMS residual of their neighbours."""
        assert self.held_out is not None
        predicted = self.held_out.predicted
        order = np.argsort(predicted, axis=0)
        residuals = np.take_along_axis(self.held_out.solved - predicted, order, axis=0)
        window = max(_NEIGHBOURS, len(predicted) // 16)
        local = np.sqrt(np.maximum(uniform_filter1d(residuals**2, window, axis=0), 0))
        return np.array([np.take_along_axis(predicted, order, axis=0), local])


def _continued(at: Floats, scores: Floats, sizes: Floats) -> Floats:
    """Interpolates the sizes, and lets them grow with the square of the score beyond the outermost."""
    inside = np.maximum(abs(np.clip(at, scores[0], scores[-1])), 1)
    return np.interp(at, scores, sizes) * np.clip(abs(at) / inside, 1, 1e3) ** 2


def _few_digits(values: Floats) -> bool:
    """Whether these are all small multiples of one tiny power of two."""
    exponent = np.frexp(np.abs(values).max())[1]
    steps = np.ldexp(values, 10 - exponent)
    return bool(exponent < -16 and np.all(steps == np.round(steps)))
