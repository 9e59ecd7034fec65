"""Everything that a user's function can read or change, found by following references."""

import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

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
} | sys.stdlib_module_names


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


class References:
    """The objects and variables that can be reached from some roots, without going into libraries."""

    def __init__(self, *roots: Any) -> None:
        self.variables: list[Variable] = []
        self.numbers: list[Number] = []
        self._objects: dict[int, Any] = {}
        self._packages = {_package(getattr(root, "__module__", "")) for root in roots if callable(root)}
        waiting = deque(roots)
        while waiting:
            found = waiting.popleft()
            if isinstance(found, Variable):
                self.variables.append(found)
                waiting.append(found.get())
            elif isinstance(found, Number):
                self.numbers.append(found)
            elif id(found) not in self._objects and not (found is None or np.isscalar(found)):
                self._objects[id(found)] = found
                waiting.extend(self._parts(found))

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._objects

    def all(self, kinds: Any) -> list[Any]:
        return [found for found in self._objects.values() if isinstance(found, kinds)]

    def own_code(self) -> list[CodeType]:
        """That of the user's functions, and of the functions defined inside them."""
        own = [each for each in self.all(FunctionType) if self._is_own(each.__globals__.get("__name__", ""))]
        return [code for function in own for code in _with_inner(function.__code__)]

    def _parts(self, thing: Any) -> Iterator[Any]:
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
        names = dict.fromkeys(name for code in _with_inner(function.__code__) for name in code.co_names)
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


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _with_inner(inner)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


@cache
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    libraries = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    return package != "__main__" and (file.startswith(libraries) or "-packages/" in file)
