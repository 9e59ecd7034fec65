"""Scalar forms that are linear in one Function, such as a mean or a flux: a dot product, once assembled."""

from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from ufl.algorithms import expand_derivatives
from ufl.algorithms.check_arities import ArityMismatch, check_form_arity


class Functional:
    """Calling it gives the form's value, summed over the ranks. Collective."""

    def __init__(self, function: Any, weights: Any) -> None:
        self._function, self._form, self._x = function, fem.form(weights), np.empty(0)
        self._mesh = function.function_space.mesh

    @classmethod
    def of(cls, form: Any) -> "Functional | None":
        """None for anything but a UFL form that is linear in one real Function and reads nothing else."""
        if not isinstance(form, ufl.Form) or form.arguments():
            return None
        if len(form.coefficients()) != 1 or form.constants():
            return None
        (function,) = form.coefficients()
        if function.function_space.component() or function.dtype.kind != "f":
            return None
        test = ufl.TestFunction(function.function_space)
        weights = ufl.replace(form, {function: test})
        try:
            check_form_arity(expand_derivatives(weights), (test,))
        except ArityMismatch:
            return None
        return cls(function, weights) if expand_derivatives(weights).arguments() else None

    def __call__(self) -> float:
        mesh, values = self._mesh, self._function.x.array
        if not np.array_equal(self._x, mesh.geometry.x):  # a script can move the mesh in place
            self._x, self._weights = mesh.geometry.x.copy(), np.zeros_like(values)
            fem.assemble_vector(self._weights, self._form)
        return mesh.comm.allreduce(float(self._weights @ values))
