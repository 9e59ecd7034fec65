"""The user's own modules, which a script imports."""

import os
import sys
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


class Finder:
    """An import finder that serves instrumented code, given by the path of its file."""

    def __init__(self, code: Mapping[str, CodeType]) -> None:
        self._code = code

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None or spec.origin not in self._code:
            return None
        code, loader = self._code[spec.origin], SourceFileLoader(name, spec.origin)
        loader.get_code = lambda fullname: code  # type: ignore[method-assign]
        spec.loader = loader
        return spec


def unload(older: set[str], root: Path) -> list[ModuleType]:
    """Take out the modules under `root`, so that they run anew: they may hold a mesh, or the last values."""
    names = [name for name in sys.modules.keys() - older if _lies_under(sys.modules[name], root)]
    return [sys.modules.pop(name) for name in names]


def _lies_under(module: ModuleType, root: Path) -> bool:
    members = getattr(module, "__dict__", {})  # a lazy module would load for getattr
    place = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
    if place is None or place.endswith(tuple(EXTENSION_SUFFIXES)):  # compiled code cannot be loaded twice
        return False
    return Path(os.path.abspath(place)).is_relative_to(root)
