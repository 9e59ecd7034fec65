"""Has the sandbox claim each path before the script writes it, so that no write passes through a link."""

import functools
import glob
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uqplug.fenicsx.script.patches import Patches
from uqplug.fenicsx.script.sandbox import Sandbox
from uqplug.fenicsx.script.source import Sources

# Python's audit events that change a path, with the places of the paths among their arguments.
_EVENTS = {"os.mkdir": [0], "os.remove": [0], "os.rename": [0, 1], "os.rmdir": [0], "os.truncate": [0]}
_EVENTS |= {"os.chmod": [0], "os.utime": [0], "os.link": [1], "os.symlink": [1], "sqlite3.connect": [0]}

# Libraries that open files from C: module, class, function, and whether it only writes.
_WRITERS = [
    ("dolfinx.io", "XDMFFile", "__init__", False),
    ("dolfinx.io", "VTKFile", "__init__", True),
    ("dolfinx.io", "VTXWriter", "__init__", True),
    ("dolfinx.log", None, "set_output_file", True),
    ("gmsh", None, "write", True),
    ("h5py", "File", "__init__", False),
]

_guarded: list[Sandbox] = []  # an audit hook cannot be removed, so it acts only while this holds a sandbox


def install(sources: Sources, patches: Patches) -> None:
    """Watch Python's own file operations, and those of the libraries that the script imports."""
    _add_audit_hook()
    patches.set(os.path, "realpath", _staying_inside(os.path.realpath))
    for module, kind, name, only_writes in _WRITERS:
        if module.startswith("dolfinx") or (sources.imports(module) and find_spec(module)):
            owner = getattr(import_module(module), kind, None) if kind else import_module(module)
            if owner:  # VTXWriter needs a build with ADIOS2
                patches.set(owner, name, _claiming(getattr(owner, name), only_writes))
    for name in ("createASCII", "createBinary", "createHDF5", "createVTK"):
        patches.wrap(import_module("petsc4py.PETSc").Viewer, name, _open_viewer)


@contextmanager
def guarded(sandbox: Sandbox) -> Iterator[None]:
    _guarded.append(sandbox)
    try:
        yield
    finally:
        _guarded.clear()


def _claiming(function: Callable[..., Any], only_writes: bool) -> Callable[..., Any]:
    def wrapper(*args: Any, **keywords: Any) -> Any:
        given = [value for value in (*args, *keywords.values()) if isinstance(value, str | os.PathLike)]
        modes = {"w", "a", "r+"}.intersection(given)
        paths = [os.fspath(value) for value in given if value not in modes]
        if paths and (only_writes or modes):
            stem, suffix = os.path.splitext(paths[0])
            companions = {".xdmf": [stem + ".h5"], ".pvd": glob.glob(glob.escape(stem) + "*vtu")}
            for path in (paths[0], *companions.get(suffix, ())):
                _claim(path, content=bool(modes - {"w"}), tree=suffix == ".bp")
        return function(*args, **keywords)

    return wrapper


def _staying_inside(realpath: Callable[..., Any]) -> Callable[..., Any]:
    """`Path("../results").resolve()` would follow the view's link, out to the user's own folder."""

    def wrapper(path: Any, **options: Any) -> Any:
        real = realpath(path, **options)
        if _guarded and isinstance(real, str):
            given, found = (
                Path(name).is_relative_to(_guarded[0].root) for name in (os.path.abspath(path), real)
            )
            if given and not found:
                return str(_guarded[0].inside(Path(real)))
        return real

    return wrapper


def _open_viewer(original: Callable[..., Any], viewer: Any, name: str, *args: Any, **keywords: Any) -> Any:
    _claim(name, content=True)
    return original(viewer, name, *args, **keywords)


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _guarded:
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        _claim(arguments[0], content=not arguments[2] & os.O_TRUNC)
    elif event == "shutil.rmtree":
        _claim(arguments[0], content=False, tree=True)
    elif event in ("os.system", "subprocess.Popen"):  # any word of a command may be a file that it writes
        for word in _words(arguments[0] if event == "os.system" else arguments[1]):
            _claim(word, content=True)
    elif event in _EVENTS:
        for place in _EVENTS[event]:
            _claim(arguments[place], content=event != "os.remove")


def _words(command: Any) -> list[str]:
    text = " ".join(map(os.fsdecode, command if isinstance(command, list | tuple) else [command]))
    return [word for word in re.split(r"[\s<>=;\"']+", text) if os.path.isdir(os.path.dirname(word) or ".")]


def _claim(path: Any, *, content: bool, tree: bool = False) -> None:
    if _guarded and isinstance(path, str | bytes | os.PathLike):
        sandbox = _guarded.pop()  # its own file operations are not the script's
        try:
            sandbox.claim(os.fsdecode(path), content=content, tree=tree)
        finally:
            _guarded.append(sandbox)
