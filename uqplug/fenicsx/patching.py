"""Wrapping methods of petsc4py's classes."""

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def calling_through(wrapper: Callable[..., Any], kind: type, name: str) -> Iterator[None]:
    """Inside the block, the method `name` of a class calls `wrapper(original, self, ...)`.

    Extension classes are closed to `setattr`, and a subclass would miss the objects that exist already.
    """
    (methods,) = gc.get_referents(vars(kind))
    original = methods[name]

    def install(method: Any) -> None:
        methods[name] = method
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    install(lambda *args, **options: wrapper(original, *args, **options))
    try:
        yield
    finally:
        install(original)
