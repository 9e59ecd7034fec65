"""A user's function of a surrogate's outputs, as a surrogate of its own, with its own held-out error."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.cluster.vq import vq

from uqplug.analysis.accuracy import Accuracy
from uqplug.analysis.sampling import block_rows
from uqplug.arrays import Floats, Ints, blocks
from uqplug.coding import PLAIN, Coding
from uqplug.errors import InputError, ModelError
from uqplug.heldout import HeldOut, assess
from uqplug.layout import Layout
from uqplug.output import Output
from uqplug.samples import Samples
from uqplug.surrogate import Surrogate

Function = Callable[[Any], Any]
Values = dict[str, Floats]  # (n, m), by real output

_TRIALS = 2048


class Applied:
    """Calls a function on samples in the form that the model returns, and flattens what comes back."""

    layout: Layout  # of the results, from the first call on

    def __init__(self, function: Function, vectorized: bool, source: Layout) -> None:
        if not callable(function):
            raise InputError(f"function is {function!r}. Give a callable, such as np.max.")
        self.function, self.vectorized, self.source = function, vectorized, source

    def __call__(self, values: Values) -> Values:
        count = len(next(iter(values.values())))
        batch = self.source.assemble({k: v.reshape(count, *self.source.shapes[k]) for k, v in values.items()})
        if self.vectorized:
            results = self.function(batch)
        elif self.source.named:
            results = [
                self.function(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)
            ]
        else:
            results = [self.function(row) for row in batch]
        try:
            flat = self._flatten(results, count)
        except (ModelError, ValueError, TypeError, LookupError):
            shown = reprlib.repr(results if self.vectorized else results[0])
            raise InputError(
                f"The function returned {shown}. It must return a number, an array or a dict of them, "
                + ("with one row for each sample." if self.vectorized else "in one form for all samples.")
            ) from None
        if not np.isfinite(flat).all():
            raise InputError(
                "The function returned a value that is not finite. Make it defined for all samples."
            )
        return {name: flat[:, span] for name, span in self.layout.columns.items()}

    def _flatten(self, results: Any, count: int) -> Floats:
        if not self.vectorized and isinstance(results[0], Mapping):
            results = {name: [result[name] for result in results] for name in results[0]}
        named = isinstance(results, Mapping)
        if not hasattr(self, "layout"):
            self.layout = Layout.of(
                {name: rows[0] for name, rows in results.items()} if named else results[0]
            )
        parts: list[Floats] = []
        for entry, shape in self.layout.entries.items():
            rows = np.asarray(results[entry] if named else results)
            if rows.shape != (count, *shape):
                raise ValueError
            rows = rows.reshape(count, -1)
            parts += [rows.real, rows.imag] if entry in self.layout.complex_entries else [rows]
        return np.hstack(parts, dtype=np.float64)


def derive(surrogate: Surrogate, function: Function, vectorized: bool = False) -> Surrogate:
    """The surrogate of `function(outputs)`. It holds the function, so it cannot be saved."""
    derived = _Derived(surrogate, Applied(function, vectorized, surrogate.layout))
    derived.at(surrogate.inputs.ppf(np.full((2, len(surrogate.inputs)), 0.5)))
    layout, held_out = derived.applied.layout, derived.held_out()
    outputs = {
        name: Output(
            name,
            shape,
            partial(derived.predict, name),
            _identity(layout, name),
            "a function",
            None,
            held_out.get(name),
        )
        for name, shape in layout.shapes.items()
    }
    unmet_tolerance = replace(surrogate, failures=()).caveats  # it was one for the outputs, not the function
    return replace(
        surrogate,
        layout=layout,
        outputs=outputs,
        history=(),
        tol=None,
        notes=(*unmet_tolerance, *surrogate.notes),
    )


class _Derived:
    def __init__(self, surrogate: Surrogate, applied: Applied) -> None:
        self.surrogate, self.applied = surrogate, applied
        self._latest: tuple[Floats, Values] | None = None

    def predict(self, name: str, points: Floats) -> Floats:
        if self._latest is None or self._latest[0] is not points:  # each output asks for the same points
            self._latest = points, self.at(points)
        return self._latest[1][name]

    def at(self, points: Floats, rows: Mapping[str, Ints] | None = None) -> Values:
        """The function's values, after each output is moved by its held-out residuals of these rows."""
        parts = []
        for block in blocks(len(points), block_rows(self.surrogate.layout.size)):
            values = {name: output(points[block]) for name, output in self.surrogate.outputs.items()}
            for name, chosen in (rows or {}).items():
                values[name] += Accuracy(self._held[name]).residuals(chosen[block])
            parts.append(self.applied(values))
        return {name: np.vstack([part[name] for part in parts]) for name in parts[0]}

    def held_out(self) -> dict[str, HeldOut]:
        """The function's errors at the points where every output's whole residual is known."""
        if len(self._held) < len(self.surrogate.outputs):
            return {}
        rows = dict(zip(self._held, _common_rows(self._held.values()), strict=True))
        name, first = next(iter(self._held.items()))
        points, weights = first.points[rows[name]], first.weights[rows[name]]
        if len(points) < 2:
            return {}
        solved, predicted = self.at(points, rows), self.at(points)
        found = {
            name: self._assess(name, points, weights / weights.sum(), solved[name], predicted[name])
            for name in solved
        }
        steps = [name for name in found if np.mean(solved[name] == predicted[name]) > 0.5]
        return found | (self._widen({name: found[name] for name in steps}, points, rows) if steps else {})

    @property
    def _held(self) -> dict[str, HeldOut]:
        return {name: output.held_out for name, output in self.surrogate.outputs.items() if output.held_out}

    def _assess(
        self, name: str, points: Floats, weights: Floats, solved: Floats, predicted: Floats
    ) -> HeldOut:
        both, count = np.vstack([solved, predicted]), len(points)
        samples = Samples(lambda rows, columns: both[rows][:, columns], both.shape[1])
        samples.include(np.arange(2 * count))
        return assess(
            samples, np.arange(count), points, weights, _identity(self.applied.layout, name), predicted
        )

    def _widen(
        self, found: dict[str, HeldOut], points: Floats, rows: Mapping[str, Ints]
    ) -> dict[str, HeldOut]:
        """A step, such as `u > 3`, shows no error at a few dozen points. Try their residuals at many more."""
        inputs = self.surrogate.inputs
        trials = inputs.sample(min(_TRIALS, 8 * block_rows(self.applied.layout.size)), rng=0)
        nearest = vq(inputs.to_normal(trials), inputs.to_normal(points))[0]
        moved, plain = (
            self.at(trials, {name: chosen[nearest] for name, chosen in rows.items()}),
            self.at(trials),
        )
        widened = {}
        for name, held in found.items():
            rms = np.maximum(held.rms, np.sqrt(np.mean((moved[name] - plain[name]) ** 2, axis=0)))
            bias_error = np.maximum(held.bias_error, rms * np.linalg.norm(held.weights))
            spread = np.linalg.norm(plain[name].std(axis=0))
            error = max(held.error, float(np.linalg.norm(rms) / spread)) if spread else held.error
            widened[name] = replace(held, error=error, rms=rms, bias_error=bias_error)
        return widened


def _identity(layout: Layout, name: str) -> Coding:
    span = layout.columns[name]
    return Coding(PLAIN, np.zeros(span.stop - span.start))


def _common_rows(records: Iterable[HeldOut]) -> list[Ints]:
    """For each record, the rows of the points that all have."""
    places = [
        {point.tobytes(): row for row, point in enumerate(held.points[: held.whole])} for held in records
    ]
    common = [key for key in places[0] if all(key in place for place in places)]
    return [np.array([place[key] for key in common], dtype=int) for place in places]
