"""Keeps a script from opening windows, drawing pictures that nobody sees, or waiting for a key."""

import builtins
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from uqplug.fenicsx.script.patches import Patches
from uqplug.fenicsx.script.source import Sources


class Nothing:
    """Stands in for a plotter or a grid: whatever is asked of it, it does nothing and returns itself."""

    def _itself(self, *args: Any, **keywords: Any) -> "Nothing":
        return self

    __call__ = __getitem__ = __setitem__ = __enter__ = __neg__ = __or__ = __ror__ = _itself
    __add__ = __sub__ = __mul__ = __truediv__ = __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _itself

    def __getattr__(self, name: str) -> "Nothing":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __exit__(self, *error: object) -> None:
        pass


def install(sources: Sources, patches: Patches) -> None:
    """Change the plotting libraries that the script imports."""
    patches.set(builtins, "input", lambda prompt="": "")
    if sources.imports("matplotlib") and find_spec("matplotlib"):
        _silence_matplotlib(patches)
    if sources.imports("gmsh") and find_spec("gmsh"):
        patches.set(import_module("gmsh"), "fltk", Nothing())
    if sources.imports("pyvista") and find_spec("pyvista"):
        pyvista = import_module("pyvista")  # its grids stay real: scripts also compute with them
        for name in ("Plotter", "plot", "start_xvfb", "set_jupyter_backend"):
            patches.set(pyvista, name, Nothing())
        patches.set(pyvista.DataSet, "plot", Nothing())
    elif sources.imports("pyvista", unguarded=True):
        _stand_in("pyvista", patches)
    if sources.imports("pyvistaqt", unguarded=True) or find_spec("pyvistaqt"):
        _stand_in("pyvistaqt", patches)


def tidy() -> None:
    """Drop what these libraries keep from one run to the next."""
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
    if "gmsh" in sys.modules and sys.modules["gmsh"].isInitialized():
        sys.modules["gmsh"].finalize()


def _stand_in(name: str, patches: Patches) -> None:
    module: Any = ModuleType(name)
    module.__spec__, module.__getattr__ = ModuleSpec(name, None), Nothing().__getattr__
    sys.modules[name] = module
    patches.callback(sys.modules.pop, name, None)


def _silence_matplotlib(patches: Patches) -> None:
    matplotlib, pyplot = import_module("matplotlib"), import_module("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    patches.enter_context(matplotlib.rc_context())
    save = pyplot.Figure.savefig

    def save_blank(fname: Any, **options: Any) -> None:  # the script may read the file back
        with matplotlib.rc_context({"savefig.bbox": None}):
            save(pyplot.Figure(figsize=(0.1, 0.1)), fname, format=options.get("format"))

    patches.set(pyplot, "savefig", save_blank)
    patches.set(pyplot.Figure, "savefig", staticmethod(save_blank))
    for owner, names in (
        (matplotlib, ["use"]),
        (pyplot, ["switch_backend", "show", "pause", "draw", "waitforbuttonpress"]),
        (pyplot.Figure, ["show", "tight_layout"]),
        (import_module("matplotlib.animation").Animation, ["save"]),
    ):
        for name in names:
            patches.set(owner, name, Nothing())
