"""The outputs asked of `attach`, made ready to be read after every solve."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ufl
from dolfinx import fem
from ufl.algorithms import estimate_total_polynomial_degree, expand_derivatives, extract_coefficients

from uqplug.errors import InputError
from uqplug.fenicsx.probes import Probe

Request = Callable[[Any], Any]  # from what the solve returned to what `OutputReader` takes

_MAX_DEGREE = 2  # of the DG space that holds an expression


def compiled(name: str, output: Any) -> Any:
    """An output with its form compiled and its points located."""
    if isinstance(output, tuple) and len(output) == 2 and isinstance(output[0], fem.Function):
        return Probe(*output)
    if isinstance(output, ufl.Form):
        if output.arguments():
            raise InputError(f"Output {name!r} has a test or trial function. Give a scalar form.")
        return fem.form(output)
    if isinstance(output, fem.Function | fem.Constant | fem.Form):
        return output
    if isinstance(output, ufl.core.expr.Expr):
        return _interpolation(name, output)
    if not callable(output):
        raise InputError(
            f"Output {name!r} is a {type(output).__name__}, which a solve does not update. Give a Function, "
            "a form, a pair (function, point), or a function without arguments that computes the value."
        )
    return output


def request(output: Any) -> Request:
    """How to get a compiled output after a solve. A function of one argument is given the solve's result."""
    if isinstance(output, fem.Function | fem.Constant | fem.Form):
        return lambda _: output
    try:
        inspect.signature(output).bind()
    except TypeError:
        return output
    return lambda _: output()


def by_name(result: Any) -> Mapping[str, Any] | None:
    """A result's named entries, or None if it is one thing. A block problem's are `u0`, `u1` and so on."""
    if isinstance(result, Sequence) and result and all(isinstance(each, fem.Function) for each in result):
        return {f"u{index}": function for index, function in enumerate(result)}
    return result if isinstance(result, Mapping) else None


def _interpolation(name: str, expression: Any) -> Callable[[], Any]:
    """A function that gives an expression, such as a stress, as a DG field."""
    functions = extract_coefficients(expression)
    if not functions:
        raise InputError(f"Output {name!r} is an expression without a Function. Compute it in a function.")
    degree = min(estimate_total_polynomial_degree(expand_derivatives(expression)), _MAX_DEGREE)
    space = fem.functionspace(functions[0].function_space.mesh, ("DG", degree, expression.ufl_shape or None))
    field, formula = fem.Function(space), fem.Expression(expression, space.element.interpolation_points)

    def interpolate() -> Any:
        field.interpolate(formula)
        return field

    return interpolate
