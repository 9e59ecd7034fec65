"""How a model's result maps to real outputs, and to one flat row of numbers."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqplug.arrays import Floats
from uqplug.errors import ModelError
from uqplug.records import stored

UNNAMED = "y"  # the name of the only output of a model that returns no dict


@stored("layout")
@dataclass(frozen=True)
class Layout:
    """The form of a model's result. A complex entry `u` is two real outputs, `u.real` and `u.imag`."""

    entries: dict[str, tuple[int, ...]]  # shapes, by the model's own names
    named: bool = True
    complex_entries: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Any) -> "Layout":
        arrays = _arrays(result)
        layout = cls(
            {name: array.shape for name, array in arrays.items()},
            isinstance(result, Mapping),
            tuple(name for name, array in arrays.items() if np.iscomplexobj(array)),
        )
        for entry in layout.complex_entries:
            if clashes := [part for part in layout.parts(entry) if part in arrays]:
                raise ModelError(
                    f"The model returned {clashes[0]!r}, which is also the name of a part of its complex "
                    f"output {entry!r}. Rename it, or leave it out."
                )
        return layout

    def parts(self, entry: str) -> tuple[str, ...]:
        """The names of the real outputs that make up one entry."""
        return (f"{entry}.real", f"{entry}.imag") if entry in self.complex_entries else (entry,)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each real output."""
        return {name: shape for entry, shape in self.entries.items() for name in self.parts(entry)}

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each real output lies in a flat row."""
        columns, start = {}, 0
        for name, shape in self.shapes.items():
            columns[name] = slice(start, start + math.prod(shape))
            start = columns[name].stop
        return columns

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def flatten(self, result: Any) -> Floats:
        """A copy of one result as a flat row. `ModelError` if it has another form than this."""
        arrays = _arrays(result)
        found = Layout.of(arrays if isinstance(result, Mapping) else arrays[UNNAMED])
        turned_complex = set(found.complex_entries) - set(self.complex_entries)
        if (found.entries, found.named) != (self.entries, self.named) or turned_complex:
            raise ModelError(f"The model returned {found}, but {self} before. Return the same form always.")
        pieces = []
        for name in self.entries:
            array = arrays[name].ravel()
            pieces += [array.real, array.imag] if name in self.complex_entries else [array]
        return np.concatenate(pieces, dtype=float)

    def assemble(self, outputs: Mapping[str, NDArray[Any]]) -> Any:
        """Values of the real outputs, in the form that the model returns them."""
        entries = {}
        for entry in self.entries:
            real, *imaginary = (outputs[name] for name in self.parts(entry))
            entries[entry] = real + 1j * imaginary[0] if imaginary else real
        return entries if self.named else next(iter(entries.values()))

    def __str__(self) -> str:
        forms = {
            name: ("complex " if name in self.complex_entries else "")
            + (f"shape {shape}" if shape else "number")
            for name, shape in self.entries.items()
        }
        if self.named:
            return "{" + ", ".join(f"{name!r}: {form}" for name, form in forms.items()) + "}"
        return f"a {next(iter(forms.values()))} result"


def _arrays(result: Any) -> dict[str, NDArray[Any]]:
    entries = result if isinstance(result, Mapping) else {UNNAMED: result}
    remedy = "Return a number, an array of numbers, or a dict of them by name."
    if not entries or not all(isinstance(name, str) for name in entries):
        raise ModelError(f"The model returned {reprlib.repr(result)}. {remedy}")
    arrays = {}
    for name, value in entries.items():
        try:
            array = np.asarray(value)
        except ValueError:  # ragged
            array = np.asarray(None)
        if array.dtype.kind not in "biufc" or not array.size:
            where = f" for {name!r}" if entries is result else ""
            raise ModelError(f"The model returned {reprlib.repr(value)}{where}. {remedy}")
        arrays[name] = array
    return arrays
