"""The objects of a running script: which can be varied or read, and the way to them."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from ufl.algorithms import extract_arguments, extract_coefficients

from uqplug.fenicsx.probes import Probe
from uqplug.fenicsx.script.names import Step


def is_number(value: Any) -> bool:
    number = value[()] if isinstance(value, np.ndarray) else value
    return isinstance(number, numbers.Complex) and not isinstance(number, bool)


def can_vary(value: Any) -> bool:
    return is_number(value) or isinstance(value, fem.Constant | fem.Function)


def can_read(value: Any) -> bool:
    if isinstance(value, ufl.Form | fem.Form):
        return not (value.rank if isinstance(value, fem.Form) else value.arguments())
    if isinstance(value, list | tuple):
        return bool(value) and all(is_number(entry) or _is_table(entry) for entry in value)
    return can_vary(value) or is_expression(value) or _is_table(value) or isinstance(value, bool | np.bool_)


def is_expression(value: Any) -> bool:
    """Whether it is a formula of Functions, such as a stress, with a value at each point."""
    if not isinstance(value, ufl.core.operator.Operator):
        return False
    arguments, functions = extract_arguments(value), extract_coefficients(value)
    return bool(functions) and not arguments and not value.ufl_free_indices


def _is_table(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc" and value.size > 0
    return isinstance(value, list | tuple) and can_read(value)


def numbers_of(value: Any) -> Any:
    """The numbers that something variable holds on this rank."""
    if isinstance(value, fem.Function):
        return value.x.array
    return value.value if isinstance(value, fem.Constant) else value


def kind_of(value: Any) -> str:
    """What an object is, for a message."""
    if isinstance(value, ufl.core.expr.Expr) and not can_vary(value):
        return "a trial or test function" if isinstance(value, ufl.Argument) else "a UFL expression"
    if isinstance(value, ufl.Form | fem.Form):
        return "a form" if can_read(value) else "a form with a test function"
    return "not set" if value is None else f"of the type {type(value).__name__}"


def follow(value: Any, steps: tuple[Step, ...]) -> Any:
    """What the steps lead to, or None if they lead nowhere. Calling a Function probes it."""
    for step in steps:
        if step.kind == "call" and isinstance(value, fem.Function):
            value = Probe(value, np.squeeze(step.key))()
        elif step.kind == "call":
            value = value(*step.key) if callable(value) else None
        elif step.kind == "attribute":
            value = getattr(value, step.key, None)
        else:
            try:
                value = (value.value if isinstance(value, fem.Constant) else value)[step.key]
            except (LookupError, TypeError, ValueError):
                return None
    return value


def replace(holder: Any, steps: tuple[Step, ...], change: Callable[[Any], Any]) -> Any:
    """`holder`, or a copy if it is immutable, with `change` applied to what the steps lead to."""
    if not steps:
        return change(holder)
    step, old = steps[0], follow(holder, steps[:1])
    new = replace(old, steps[1:], change)
    if new is old:
        return holder
    if isinstance(holder, tuple):
        fields = getattr(holder, "_fields", None)
        entries = list(holder)
        entries[fields.index(step.key) if fields and step.kind == "attribute" else step.key] = new
        return type(holder)(*entries) if fields else tuple(entries)
    if step.kind == "attribute":
        frozen = hasattr(holder, "__dataclass_fields__") and not isinstance(holder, type)
        (object.__setattr__ if frozen else setattr)(holder, step.key, new)
        return holder
    if isinstance(holder, np.ndarray) and holder.dtype.kind in "iu":
        holder = holder.astype(float)
    numbers_of(holder)[step.key] = new
    return holder
