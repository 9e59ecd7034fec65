"""Everything in a script that a solve can read or change, found by following references."""

import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import ufl
from dolfinx import cpp, fem, la, mesh
from petsc4py import PETSc

from uqplug.fenicsx.probes import Probe


def _of_every_precision(module: ModuleType, name: str) -> Any:
    return tuple(
        kind for key, kind in vars(module).items() if key.startswith((f"{name}_float", f"{name}_complex"))
    )


# Compiled forms and boundary conditions know only the C++ objects, so those stand for the Python ones.
FUNCTIONS = _of_every_precision(cpp.fem, "Function")
CONSTANTS = _of_every_precision(cpp.fem, "Constant")
MESHES = _of_every_precision(cpp.mesh, "Mesh")

_LONG = 1000  # a longer list is data, not a set of variables
# Never the user's own, though a cluster may build them anywhere and a root may come from one.
_LIBRARIES = {
    "basix",
    "dolfinx",
    "ffcx",
    "mpi4py",
    "numpy",
    "petsc4py",
    "scipy",
    "ufl",
    *sys.stdlib_module_names,
}


def array_of(thing: Any) -> Any:
    """A view of the numbers of a Function, a Constant or a mesh, in Python or C++."""
    thing = getattr(thing, "_cpp_object", thing)
    if isinstance(thing, FUNCTIONS):
        return thing.x.array
    return thing.value if isinstance(thing, CONSTANTS) else thing.geometry.x


class Variable(NamedTuple):
    """A place in the script that can be bound to another value."""

    holder: Any
    key: Any
    is_attribute: bool = False

    def get(self) -> Any:
        """The value, or None if there is none."""
        try:
            return getattr(self.holder, self.key) if self.is_attribute else self.holder[self.key]
        except (LookupError, AttributeError, ValueError):  # the last is an empty closure cell's
            return None

    def set(self, value: Any) -> None:
        if self.is_attribute:
            setattr(self.holder, self.key, value)
        else:
            with suppress(IndexError):
                self.holder[self.key] = value


class Reach:
    """The objects and variables that can be reached from some roots, without going into libraries."""

    def __init__(self, *roots: Any) -> None:
        self.variables: list[Variable] = []
        self._objects: dict[int, Any] = {}
        self._packages = {_package(getattr(root, "__module__", "")) for root in roots if callable(root)}
        waiting = deque(roots)
        while waiting:
            found = waiting.popleft()
            if isinstance(found, Variable):
                self.variables.append(found)
                waiting.append(found.get())
            elif id(found) not in self._objects and not (found is None or np.isscalar(found)):
                self._objects[id(found)] = found
                waiting.extend(_finite_element_parts(found))
                waiting.extend(self._python_parts(found))

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._objects

    def all(self, kinds: Any) -> list[Any]:
        return [found for found in self._objects.values() if isinstance(found, kinds)]

    def _python_parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, dict):
            yield from (Variable(thing, key) for key in thing) if len(thing) <= _LONG else thing.values()
        elif isinstance(thing, list) and len(thing) <= _LONG:
            yield from (Variable(thing, index) for index in range(len(thing)))
        elif isinstance(thing, list | tuple | deque):
            yield from thing
        elif isinstance(thing, MethodType):
            yield from (thing.__self__, thing.__func__)
        elif isinstance(thing, partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, property | staticmethod | classmethod):
            yield thing.fget if isinstance(thing, property) else thing.__func__
        elif isinstance(thing, FunctionType):
            yield from self._function_parts(thing)
        elif isinstance(thing, type):
            for base in thing.__mro__:
                if self._is_own(base.__module__):
                    yield from (
                        Variable(base, key, True)
                        for key in vars(base)
                        if key == "__call__" or key[:2] != "__"
                    )
        elif isinstance(thing, SimpleNamespace) or self._is_own(type(thing).__module__):
            yield type(thing)
            keys = [*getattr(thing, "__dict__", ()), *getattr(thing, "__slots__", ())]
            yield from (Variable(thing, key, True) for key in keys)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        yield getattr(function, "__wrapped__", None)
        if not self._is_own(function.__globals__.get("__name__", "")):
            return
        yield from (function.__defaults__, function.__kwdefaults__)
        names = list(dict.fromkeys(_names(function.__code__)))
        variables = [Variable(cell, "cell_contents", True) for cell in function.__closure__ or ()]
        variables += [Variable(function.__globals__, name) for name in names if name in function.__globals__]
        yield from variables
        for module in (variable.get() for variable in variables):
            if isinstance(module, ModuleType) and self._is_own(module.__name__):
                yield from (Variable(vars(module), name) for name in names if name in vars(module))

    def _is_own(self, module: str) -> bool:
        """Whether a module is the user's: not installed, or of the package that the roots come from."""
        if _package(module) == "uqplug":
            return module.startswith("uqplug.models")
        if _package(module) in _LIBRARIES:
            return False
        return _package(module) in self._packages or not _is_installed(_package(module))


def _finite_element_parts(thing: Any) -> list[Any]:
    if isinstance(thing, fem.Function | fem.Constant | mesh.Mesh):
        return [thing._cpp_object]
    if isinstance(thing, FUNCTIONS):
        return [thing.function_space.mesh]
    if isinstance(thing, fem.Form):
        return [*thing._cpp_object.coefficients, *thing._cpp_object.constants, thing.mesh]
    if isinstance(thing, ufl.Form | ufl.core.expr.Expr):
        found = ufl.algorithms.analysis.extract_type(thing, (fem.Function, fem.Constant))
        return sorted(
            found, key=lambda each: (isinstance(each, fem.Constant), each.count())
        )  # as on all ranks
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
        return list(vars(thing).values())
    return []


def _names(code: CodeType) -> Iterator[str]:
    """The global and attribute names that a piece of code uses."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


@cache
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    libraries = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    return package != "__main__" and (file.startswith(libraries) or "-packages/" in file)
