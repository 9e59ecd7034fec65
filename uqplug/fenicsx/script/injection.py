"""Gives a script's variables their values for one sample, as the script assigns them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import dolfinx
import numpy as np
from dolfinx import fem

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.fenicsx.convergence import Watch
from uqplug.fenicsx.random_fields import FunctionField
from uqplug.fenicsx.script import values
from uqplug.fenicsx.script.instrument import Site
from uqplug.fenicsx.script.literals import Deferred
from uqplug.fenicsx.script.names import Target
from uqplug.fields import RandomField
from uqplug.model import Shared

_ALMOST_ZERO = 1e-100  # UFL drops a term with the factor 0.0, and refuses a form that has no term left


class _StandIn(fem.Function):
    """A random field in the place of a Constant. A plain Function would take `.value = 2` and ignore it."""

    def _refuse(self, new: Any = None) -> None:
        raise InputError(
            f"{self.name} is a random field, and has no `.value` to read or set. If this line comes before "
            f"the forms, put the field in after it, with {self.name}@LINE. Or make another factor the field."
        )

    value = property(_refuse, _refuse)


class FieldInput:
    """A random field that outlives the meshes of single runs. Its modes are those of the first."""

    def __init__(self, field: RandomField, shared: Shared) -> None:
        self.field, self.shared = field, shared
        self.bound: FunctionField | None = None

    def fill(self, function: Any, coefficients: Floats) -> None:
        """Coefficients beyond the field's modes, whose number the first run finds, are ignored."""
        if self.bound is None:
            self.bound = FunctionField(function, self.field)
            self.shared = self.bound.prepare(self.shared)
        self.bound.rebind(function)
        self.bound.assign(coefficients[: self.bound.modes])

    def new_function(self, domain: Any, coefficients: Floats, name: str) -> Any:
        # Continuous, so that it may stand wherever a number can: on interior facets too.
        mesh = dolfinx.mesh.Mesh(domain.ufl_cargo(), domain)
        function = _StandIn(fem.functionspace(mesh, ("Lagrange", 1)), name=name)
        self.fill(function, coefficients)
        return function


@dataclass
class _Held:
    """A value that was put in, and is watched from then on."""

    site: Site
    holder: Any  # the variable's value, from which the target's steps lead on
    expected: Any
    solves: int  # how many the script had made by then


class Injector:
    """The hooks for one run. A variable is set where it first holds something that can be varied."""

    def __init__(
        self,
        sites: Sequence[Site],
        sample: Mapping[Target, Any],
        fields: Mapping[Target, FieldInput],
        watch: Watch,
    ) -> None:
        self.latest: dict[Target, Any] = {}  # the last value of each variable that has a hook
        self.overwritten: dict[str, str] = {}  # where the script changed a varied value, by label
        self.flattened: set[str] = set()  # Functions whose variation in space the law has replaced
        self.discarded: Counter[tuple[str, str]] = Counter()  # by label and place: sums of what it replaced
        self._sites, self._sample, self._fields, self.watch = sites, sample, fields, watch
        self._held: dict[Target, _Held] = {}

    def assigned(self, site: int, value: Any) -> Any:
        here = self._sites[site]
        target, held = here.target, self._held.get(here.target)
        if target in self._sample and values.can_vary(old := values.follow(value, target.steps)):
            if held is None or held.site is here:
                if not (here.wrapped_later and target in self._fields and values.is_number(old)):
                    value = self._inject(here, value)
            elif target.variable in here.follows:  # as in E = E * 1e9
                held.holder, held.expected = value, _snapshot(old)
            elif not np.array_equal(values.numbers_of(old), held.expected):
                self.overwritten.setdefault(target.label, here.place)
        self.latest[target] = value
        return value

    def passed(self, place: str) -> None:
        """Never collective: one rank alone may get here, or see its part of a Function change."""
        for target, held in self._held.items():
            now = values.follow(held.holder, target.steps)
            if not values.can_vary(now) or np.array_equal(values.numbers_of(now), held.expected):
                continue
            if isinstance(now, fem.Function) and held.solves == self.watch.solves and not target.line:
                self._refill(target, now.x.array, held.expected, place)
            else:
                self.overwritten.setdefault(target.label, place)

    def check_complete(self, comm: Any) -> None:
        """After the run: every variable must have been set, if only on the rank that makes the mesh."""
        for target in self._sample.keys() - set().union(*comm.allgather(set(self._held))):
            kind = values.kind_of(values.follow(self.latest.get(target), target.steps))
            raise InputError(
                f"{target.label} cannot be varied: it is {kind} when the script runs. Vary a number, a "
                "Constant or a Function, or one entry of a list or a vector. `uqplug check` lists them."
            )

    def _inject(self, site: Site, holder: Any) -> Any:
        target = site.target
        _check_in_time(site, holder)
        change = self._as_field if target in self._fields else self._as_number
        holder = values.replace(holder, target.steps, partial(change, target))
        self._held[target] = _Held(
            site, holder, _snapshot(values.follow(holder, target.steps)), self.watch.solves
        )
        return holder

    def _refill(self, target: Target, array: Any, expected: Any, place: str) -> None:
        """The script seems only to have filled a Function with its own values. `verify` makes sure."""
        self.discarded[target.label, place] += np.nansum(abs(array[array != expected])).item()
        self._put(target, array, expected)

    def _put(self, target: Target, array: Any, new: Any) -> None:
        if target not in self._fields and (array != array.flat[:1]).any():
            self.flattened.add(target.label)
        array[...] = new

    def _as_number(self, target: Target, old: Any) -> Any:
        new = self._sample[target]
        if values.is_number(old):
            new = new or _ALMOST_ZERO
            return old.dtype.type(new) if isinstance(old, np.inexact) else new
        _check_scalar(target, old)
        self._put(target, values.numbers_of(old), new)
        return old

    def _as_field(self, target: Target, old: Any) -> Any:
        field, coefficients = self._fields[target], self._sample[target]
        on_domain = partial(field.new_function, coefficients=coefficients, name=target.label)
        if values.is_number(old):
            return Deferred(target.label, cache(on_domain))
        _check_scalar(target, old)
        if isinstance(old, fem.Constant):
            return on_domain(old.ufl_domain())
        field.fill(old, coefficients)
        return old


def _snapshot(value: Any) -> Any:
    return np.array(values.numbers_of(value)) if values.can_vary(value) else None


def _check_in_time(site: Site, holder: Any) -> None:
    """What a constructor has derived from a number would keep the script's own value."""
    target = site.target
    kinds = site.too_late & {kind.__name__ for kind in type(values.follow(holder, target.steps[:-1])).__mro__}
    if kinds and not target.line and values.is_number(values.follow(holder, target.steps)):
        raise InputError(
            f"{target.label} would be set too late: {min(kinds)} uses {target.steps[-1].key} when it is "
            "made. Vary the number where it is first written. `uqplug check` lists the names."
        )


def _check_scalar(target: Target, value: Any) -> None:
    if value.ufl_shape:
        remedy = (
            f"Vary one entry with a law for a number, as in {target.label}{[0] * len(value.ufl_shape)}."
            if isinstance(value, fem.Constant)
            else "Vary the numbers that the script fills it from."
        )
        raise InputError(
            f"{target.label} has the shape {value.ufl_shape}, and a law gives one value. {remedy}"
        )
