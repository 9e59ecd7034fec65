"""The adapter layer: all that knows DOLFINx."""

from importlib import import_module
from typing import Any

# Names load on first use: `script` must be importable before DOLFINx, PETSc and MPI start.
_HOME = {
    "AttachedModel": "attached",
    "Probe": "probes",
    "attach": "attached",
    "read_mesh": "mesh_files",
    "safe_form_cache": "form_cache",
    "to_function": "reading",
}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
