"""The finished surrogate: immutable data that needs no DOLFINx, no MPI and no model."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqplug import records
from uqplug.arrays import Floats
from uqplug.errors import InputError, unknown_name
from uqplug.inputs import Inputs
from uqplug.layout import Layout
from uqplug.output import Output
from uqplug.plan import Failure


@records.stored("step")
@dataclass(frozen=True)
class Step:
    """One entry of the convergence history."""

    n_solves: int
    errors: dict[str, float]  # by output


@records.stored("surrogate")
@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """A fast stand-in for a model. No method is collective."""

    inputs: Inputs
    layout: Layout
    outputs: dict[str, Output]  # a complex entry `u` is two of them, `u.real` and `u.imag`
    n_solves: int  # every point solved, failed and held-out ones included
    history: tuple[Step, ...] = ()
    tol: float | None = None
    failures: tuple[Failure, ...] = ()
    failed_share: float = 0.0  # the estimated probability of a failed solve
    notes: tuple[str, ...] = ()  # the model's
    anchors: Floats | None = None  # (L, p), of a `CVTHDMR`
    energies: Floats | None = None  # (L,): each cell's sum of squared distances, in (x - mean) / std

    def __call__(self, points: Any) -> Any:
        """Predictions at points (n, p), in the model's form: (n,), (n, m), or a dict of these.

        A dict or data frame of columns is matched by name. One point, shape (p,), gives what the model would.
        """
        if not hasattr(points, "keys") and _is_flat(points):
            if len(points) == len(self.inputs) > 1:
                values = self([points])
                return {name: rows[0] for name, rows in values.items()} if self.layout.named else values[0]
            if len(self.inputs) == 1:
                points = np.reshape(points, (-1, 1))
        x = self.inputs.check_points(points)
        return self.layout.assemble(
            {name: output(x).reshape(len(x), *output.shape) for name, output in self.outputs.items()}
        )

    def __getitem__(self, name: str) -> "Surrogate":
        """The surrogate of one named output."""
        shapes = self.layout.entries | self.layout.shapes
        if name not in shapes:
            raise unknown_name("output", name, shapes)
        layout = Layout({name: shapes[name]}, False, (name,) if name in self.layout.complex_entries else ())
        history = [
            Step(step.n_solves, {key: step.errors[key] for key in layout.shapes}) for step in self.history
        ]
        outputs = {key: self.outputs[key] for key in layout.shapes}
        return replace(self, layout=layout, outputs=outputs, history=tuple(history))

    def __iter__(self) -> Any:
        """The names of the model's outputs."""
        return iter(self.layout.entries)

    @property
    def output(self) -> Output:
        """The only real output."""
        if len(self.outputs) > 1:
            raise InputError(
                f"This surrogate has several outputs: {', '.join(self.outputs)}. "
                f"Choose one, as in s[{next(iter(self.outputs))!r}]."
            )
        return next(iter(self.outputs.values()))

    @property
    def error(self) -> float:
        """Estimated RMS error over the output's standard deviation; the worst output's, if several."""
        return max(output.error for output in self.outputs.values())

    @property
    def converged(self) -> bool | None:
        """Whether the error is within `tol`; None if none was given."""
        return None if self.tol is None else self.error <= self.tol

    @property
    def caveats(self) -> list[str]:
        """Sentences that must go with any result of this surrogate."""
        caveats = []
        if self.converged is False:
            caveats.append(
                f"The budget ran out first: after {self.n_solves} solves the error is {self.error:.2g}, "
                f"above the tolerance {self.tol:.2g}. Raise the budget to go on."
            )
        if self.failures:
            share = f"about {100 * self.failed_share:.2g}%" if self.failed_share else "no measurable share"
            caveats.append(
                f"{len(self.failures)} of {self.n_solves} solves failed: {share} of the inputs' probability. "
                "There the surrogate continues the solves that succeeded."
            )
        return caveats

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HDF5 file, atomically."""
        records.save(self, path)

    def __repr__(self) -> str:
        width = max(map(len, self.outputs))
        lines = [f"Surrogate of {len(self.inputs)} inputs, from {self.n_solves} solves"]
        for name, output in self.outputs.items():
            error = "not estimated" if output.held_out is None else f"{output.error:.1e}"
            lines.append(f"  {name:<{width}}  error {error}  {output.method}")
        return "\n".join([*lines, *self.notes, *self.caveats])


def _is_flat(points: Any) -> bool:
    if isinstance(points, list | tuple):  # np.ndim would refuse ragged rows before `check_points` can
        return all(map(np.isscalar, points))
    return np.ndim(points) == 1


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote: a `Surrogate`, or the result of `anova`."""
    return records.load(path)
