"""Changes to other libraries that are undone together."""

import ctypes
import gc
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch


class Patches(ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        self.enter_context(patch.object(owner, name, value, create=True))

    def wrap(self, kind: type, name: str, wrapper: Callable[..., Any]) -> None:
        """Have a method call `wrapper(original, ...)`, even in petsc4py's classes, which refuse `set`."""
        (members,), original = gc.get_referents(vars(kind)), vars(kind)[name]
        refresh = partial(ctypes.pythonapi.PyType_Modified, ctypes.py_object(kind))
        self.callback(refresh)
        self.callback(members.__setitem__, name, original)
        members[name] = lambda *args, **keywords: wrapper(original, *args, **keywords)
        refresh()
