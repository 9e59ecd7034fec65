"""Mistakes in attaching that would give a wrong result and no error."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from dolfinx import fem

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError
from uqplug.fenicsx.attached.functionals import Functional
from uqplug.fenicsx.outputs import difference
from uqplug.fenicsx.probes import Probe
from uqplug.fenicsx.reach import FUNCTIONS, Reach, array_of

_GROSS = 1e-3  # a repeated solve that differs by more is not the solver's noise


def check_arguments(solve: Callable[..., Any], names: list[str]) -> None:
    """The solve must take the inputs that are bound to no object, and nothing else."""
    try:
        inspect.signature(solve).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"The solve cannot be called with {', '.join(names) or 'no arguments'}: {error}. Wrap it in a "
            "function that can. An input given as a law alone is passed as a keyword argument; give any "
            "other as the pair (Constant, law)."
        ) from None


def check_updated(outputs: Mapping[str, Any], unknown: Any, targets: list[Any]) -> None:
    """Refuse an output Function that nothing writes, such as a stress that the script interpolates later."""
    passive = fem.Function | fem.Constant | fem.Form | Functional | Probe
    if not all(isinstance(each, passive) for each in (*targets, *outputs.values())):
        return  # a function of the user's may write it
    written = [array_of(function) for function in Reach(unknown, *targets).all(FUNCTIONS)]
    for name, output in outputs.items():
        function = output.function if isinstance(output, Probe) else output
        if isinstance(function, fem.Function):
            shared = any(np.may_share_memory(function.x.array, array) for array in written)
            if not function.function_space.mesh.comm.allreduce(shared):
                raise InputError(
                    f"Output {name!r} is a Function that solving the problem does not change. Give "
                    "problem.u, a view such as problem.u.sub(0), a UFL expression, or a function that "
                    "updates and returns it."
                )


def check_repeats(first: Any, second: Any) -> float:
    """How far two solves of one point differ, if that can be the solver's noise."""
    if (noise := difference(first, second)) > _GROSS:
        raise ModelError(
            "Solving one point twice gave different results, so the solve depends on the one before or on "
            "chance. Reset its counters, matrices and random generators at the top of the function."
        )
    return noise


def check_effects(
    model: Callable[[Floats], Any], result: Any, moved: Iterable[tuple[str, Floats]], noise: float
) -> None:
    """Each named input must change `result` at the point where it alone has moved."""
    for name, point in moved:
        if difference(result, model(point)) <= noise:
            raise InputError(
                f"Input {name!r} moves no output: the solve overwrites it, or does not use it. Give the "
                "very object that the forms or boundary conditions were built with."
            )
