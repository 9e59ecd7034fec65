"""Changes to other libraries that are undone together."""

from contextlib import ExitStack
from typing import Any
from unittest.mock import patch


class Patches(ExitStack):
    def set(self, owner: Any, name: str, value: Any) -> None:
        self.enter_context(patch.object(owner, name, value, create=True))
