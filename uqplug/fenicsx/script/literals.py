"""Turns the floats inside forms into Constants, so that one compiled form serves every sample."""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import dolfinx
import numpy as np
import ufl
from ufl.algorithms.map_integrands import map_integrands
from ufl.classes import BesselFunction, ComplexValue, ConstantValue, FloatValue, Power, RealValue
from ufl.corealg.traversal import unique_post_traversal

from uqplug.fenicsx.script.patches import Patches


class Deferred(ConstantValue):
    """A number that has become a field before any mesh exists. A form that holds it supplies the mesh."""

    ufl_shape = ()

    def __init__(self, name: str, realize: Callable[[Any], Any]) -> None:
        super().__init__()
        self.name, self.realize = name, realize

    def is_cellwise_constant(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Deferred({self.name!r})"

    __str__ = __repr__

    def __float__(self) -> float:
        raise TypeError(f"{self.name} is a random field, and has no single value")

    def __format__(self, specification: str) -> str:
        return "(a random field)"


def install(patches: Patches) -> None:
    """Pass all that DOLFINx compiles from now on through `lift`."""
    compile_form, compile_expression = dolfinx.fem.form, dolfinx.fem.Expression.__init__

    def lifted_form(form: Any, dtype: Any = dolfinx.default_scalar_type, *args: Any, **keywords: Any) -> Any:
        return compile_form(_lift_forms(form, dtype), dtype, *args, **keywords)

    def lifted_expression(self: Any, e: Any, X: Any, *args: Any, **keywords: Any) -> None:
        if domains := ufl.domain.extract_domains(e):
            dtype = keywords.get("dtype") or getattr(e, "dtype", dolfinx.default_scalar_type)
            e = lift(e, domains[0], dtype, {})
        compile_expression(self, e, X, *args, **keywords)

    patches.set(dolfinx.fem.Expression, "__init__", lifted_expression)
    for name, module in list(sys.modules.items()):
        for alias, value in list(vars(module).items()) if name.startswith("dolfinx") else ():
            if value is compile_form:
                patches.set(module, alias, lifted_form)
    patches.set(dolfinx.jit, "ffcx_jit", _remembering(dolfinx.jit.ffcx_jit))
    # UFL orders Constants by their serial numbers as text, so that 99 and 100 would make a new form.
    ufl.Constant._counter = itertools.count(10**12 + next(ufl.Constant._counter or itertools.count()))


def _remembering(jit: Callable[..., Any]) -> Callable[..., Any]:
    """FFCx would load each compiled form from disk again, which takes a sixth of a small script's time."""
    loaded: dict[Any, Any] = {}

    def wrapper(comm: Any, ufl_object: Any, *args: Any, **keywords: Any) -> Any:
        if not isinstance(ufl_object, ufl.Form):
            return jit(comm, ufl_object, *args, **keywords)
        key = ufl_object.signature(), comm.size, repr((args, keywords))
        if key not in loaded:
            loaded[key] = jit(comm, ufl_object, *args, **keywords)
        return loaded[key]

    return wrapper


def _lift_forms(form: Any, dtype: Any) -> Any:
    if isinstance(form, ufl.Form) and form.integrals():
        domain = form.integrals()[0].ufl_domain()
        lifted: dict[Any, Any] = {}
        return map_integrands(lambda integrand: lift(integrand, domain, dtype, lifted), form)
    if isinstance(form, Iterable):
        return [_lift_forms(block, dtype) for block in form]
    return form


def lift(expression: Any, domain: Any, dtype: Any, lifted: dict[Any, Any]) -> Any:
    """`expression` with Constants for its floats. `lifted` remembers the nodes that were already seen."""
    is_complex = np.issubdtype(dtype, np.complexfloating)
    for node in unique_post_traversal(expression):
        if node in lifted:
            continue
        if isinstance(node, Deferred):
            lifted[node] = node.realize(domain)
        elif isinstance(node, FloatValue) or (isinstance(node, ComplexValue) and is_complex):
            constant = dolfinx.fem.Constant(domain, np.array(node.value(), dtype))
            # A complex form can compare only what it knows to be real.
            lifted[node] = ufl.real(constant) if is_complex and isinstance(node, FloatValue) else constant
        else:
            operands = [old if _stays(node, i) else lifted[old] for i, old in enumerate(node.ufl_operands)]
            untouched = all(new is old for new, old in zip(operands, node.ufl_operands, strict=True))
            lifted[node] = node if untouched else node._ufl_expr_reconstruct_(*operands)
    return lifted[expression]


def _stays(node: Any, position: int) -> bool:
    """Whether an operand must remain a literal: a Bessel function's order, or a whole exponent."""
    operand = node.ufl_operands[position]
    if isinstance(node, Power) and position == 1 and isinstance(operand, RealValue):
        return float(operand).is_integer()
    return isinstance(node, BesselFunction) and position == 0
