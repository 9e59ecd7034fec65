"""Changes to other libraries that are undone together."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from uqplug.fenicsx.patching import calling_through


class Patches(ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        self.enter_context(patch.object(owner, name, value, create=True))

    def wrap(self, kind: type, name: str, wrapper: Callable[..., Any]) -> None:
        """For petsc4py's classes, which refuse `set`."""
        self.enter_context(calling_through(wrapper, kind, name))
