"""Everything in a script that a solve can read or change, DOLFINx's and PETSc's objects included."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import ufl
from dolfinx import cpp, fem, la, mesh
from petsc4py import PETSc

from uqplug.fenicsx.probes import Probe
from uqplug.references import References, Variable


def _of_every_precision(module: ModuleType, name: str) -> Any:
    return tuple(
        kind for key, kind in vars(module).items() if key.startswith((f"{name}_float", f"{name}_complex"))
    )


# Compiled forms and boundary conditions know only the C++ objects, so those stand for the Python ones.
FUNCTIONS = _of_every_precision(cpp.fem, "Function")
CONSTANTS = _of_every_precision(cpp.fem, "Constant")
MESHES = _of_every_precision(cpp.mesh, "Mesh")


def array_of(thing: Any) -> Any:
    """A view of the numbers of a Function, a Constant or a mesh, in Python or C++."""
    thing = getattr(thing, "_cpp_object", thing)
    if isinstance(thing, FUNCTIONS):
        return thing.x.array
    return thing.value if isinstance(thing, CONSTANTS) else thing.geometry.x


class Dependencies:
    """The numbers that a compiled form reads."""

    def __init__(self, form: Any) -> None:
        compiled = form._cpp_object
        self._arrays = [array_of(each) for each in (*compiled.coefficients, *compiled.constants, form.mesh)]
        self._seen: list[bytes] = []

    def values(self) -> list[bytes]:
        return [array.tobytes() for array in self._arrays]

    def changed(self) -> bool:
        """Whether any differs, on this rank, from the last time that this was asked."""
        before, self._seen = self._seen, self.values()
        return before != self._seen


class Reach(References):
    """Also follows forms, conditions, problems and solvers to the objects that they hold."""

    def _parts(self, thing: Any) -> Iterator[Any]:
        yield from _finite_element_parts(thing)
        yield from super()._parts(thing)


def _finite_element_parts(thing: Any) -> list[Any]:
    if isinstance(thing, fem.Function | fem.Constant | mesh.Mesh):
        return [thing._cpp_object]
    if isinstance(thing, FUNCTIONS):
        return [thing.function_space.mesh]
    if isinstance(thing, fem.Form):
        return [*thing._cpp_object.coefficients, *thing._cpp_object.constants, thing.mesh]
    if isinstance(thing, ufl.Form | ufl.core.expr.Expr):
        found = ufl.algorithms.analysis.extract_type(thing, (fem.Function, fem.Constant))
        # The order is the same on all ranks.
        return sorted(found, key=lambda each: (isinstance(each, fem.Constant), each.count()))
    if isinstance(thing, PETSc.Vec):
        return thing.getNestSubVecs() if thing and thing.getType() == "nest" else []
    if isinstance(thing, PETSc.SNES):
        return [thing.getKSP(), thing.getFunction()[1]] if thing else []
    for kind, attribute in (
        (fem.DirichletBC, "g"),
        (fem.Expression, "ufl_expression"),
        (la.Vector, "array"),
        (Probe, "function"),
    ):
        if isinstance(thing, kind):
            return [getattr(thing, attribute)]
    if "Problem" in type(thing).__name__ and type(thing).__module__.startswith("dolfinx"):
        return [Variable(thing, name, True) for name in vars(thing)]
    return []
