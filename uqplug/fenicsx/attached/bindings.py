"""Uncertain inputs, bound to the objects of a script that take their values."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from dolfinx import fem
from scipy import stats

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.fenicsx.random_fields import FunctionField
from uqplug.fenicsx.reach import array_of
from uqplug.fields import RandomField
from uqplug.inputs import Inputs
from uqplug.model import Shared

_STANDARD_NORMAL = stats.norm()


class Binding:
    """One named input, passed to the solving function as the keyword argument of that name."""

    def __init__(self, name: str, target: Any, law: Any) -> None:
        self.name, self.target, self._laws = name, target, {name: law}

    def laws(self) -> dict[str, Any]:
        """The laws, as `Inputs.of` takes them."""
        return self._laws

    def assign(self, values: Floats) -> dict[str, Any]:
        """Put the values in place, and return those that go to the solving function."""
        return {self.name: self._unpack(values)}

    def prepare(self, shared: Shared) -> Shared:
        return {}

    def notes(self) -> list[str]:
        return []

    def _unpack(self, values: Floats) -> Any:
        return values.copy() if isinstance(self._laws[self.name], list | tuple) else float(values[0])


class _Setter(Binding):
    def assign(self, values: Floats) -> dict[str, Any]:
        self.target(self._unpack(values))
        return {}


class _Components(Binding):
    """A Constant, or a Function that is the same everywhere. Numbers among the laws are fixed components."""

    def __init__(self, name: str, target: Any, law: Any) -> None:
        entries = _flattened(law)
        size = int(np.prod(target.ufl_shape))
        if len(entries) != size:
            raise InputError(
                f"Input {name!r} has {size} component{'s' * (size > 1)}, and {len(entries)} "
                f"law{'s' * (len(entries) > 1)}. Give a list with a law, or a fixed number, for each."
            )
        self._varied = [index for index, entry in enumerate(entries) if not isinstance(entry, Number)]
        self._values = np.array([entry if isinstance(entry, Number) else 0.0 for entry in entries])
        super().__init__(name, target, entries if target.ufl_shape and self._varied else law)
        if 0 < len(self._varied) < size:
            self._laws = {f"{name}[{index}]": entries[index] for index in self._varied}

    def assign(self, values: Floats) -> dict[str, Any]:
        self._values[self._varied] = values
        array_of(self.target).reshape(-1, len(self._values))[:] = self._values
        return {}


class FieldBinding(Binding):
    """A Function that is a random field."""

    def __init__(self, name: str, target: Any, law: RandomField) -> None:
        super().__init__(name, target, law)
        try:
            self.field = FunctionField(target, law)
        except InputError as error:
            raise InputError(f"Input {name!r}: {error}") from None

    def laws(self) -> dict[str, Any]:
        return {self.name: [_STANDARD_NORMAL] * self.field.modes}

    def assign(self, values: Floats) -> dict[str, Any]:
        self.field.assign(values)
        return {}

    def prepare(self, shared: Shared) -> Shared:
        prefix = f"{self.name}:"
        own = {key.removeprefix(prefix): array for key, array in shared.items() if key.startswith(prefix)}
        return {prefix + key: array for key, array in self.field.prepare(own or None).items()}

    def notes(self) -> list[str]:
        return [f"{self.name}: {self.field.note()}"]


def bind(inputs: Any) -> list[Binding]:
    """The bindings for `attach`'s `inputs`."""
    if not isinstance(inputs, Mapping) or not inputs:
        raise InputError(
            'Give the inputs as a dict by name, such as {"load": (load, stats.uniform(0.8, 0.4))}.'
        )
    bindings = [_bind(str(name), entry) for name, entry in inputs.items()]
    owners: dict[int, str] = {}
    for binding in bindings:
        if binding.target is not None and owners.setdefault(id(binding.target), binding.name) != binding.name:
            raise InputError(
                f"Inputs {owners[id(binding.target)]!r} and {binding.name!r} are one and the same object."
                " Give it once."
            )
        if not isinstance(binding, FieldBinding):
            Inputs.of(binding.laws())  # so that a bad law is refused here, by name
    return bindings


def _bind(name: str, entry: Any) -> Binding:
    if isinstance(entry, fem.Constant | fem.Function | RandomField):
        raise InputError(f"Input {name!r} needs a pair: the Constant or Function, then its law.")
    if not isinstance(entry, tuple | list) or len(entry) != 2 or all(hasattr(each, "pdf") for each in entry):
        return Binding(name, None, entry)
    target, law = entry
    if isinstance(law, RandomField):
        return FieldBinding(name, target, law)
    if isinstance(target, fem.Function) and not _takes_uniform_values(target):
        raise InputError(
            f"Input {name!r} is a Function whose dofs are not its values. Use a Constant, or a Function of "
            "its own on a Lagrange or DG space."
        )
    if isinstance(target, fem.Constant | fem.Function):
        return _Components(name, target, law)
    if callable(target) and not hasattr(target, "ufl_shape") and not hasattr(target, "pdf"):
        return _Setter(name, target, law)
    raise InputError(
        f"Input {name!r} is a {type(target).__name__}, which a compiled form cannot see change. Make it a "
        "fem.Constant or a fem.Function before the forms are built, and give the pair (object, law)."
    )


def _takes_uniform_values(function: Any) -> bool:
    space, element = function.function_space, function.ufl_element()
    return (
        not (element.is_mixed or element.is_symmetric or space.component())
        and space.element.interpolation_ident
    )


def _flattened(laws: Any) -> list[Any]:
    if isinstance(laws, list | tuple):
        return [law for entry in laws for law in _flattened(entry)]
    return [laws]
