"""Finds what `uqplug run` is to run: a ready model, a file with `setup(comm)`, or a plain script."""

import ast
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from uqplug.cli.literals import split_pair
from uqplug.cli.settings import read_settings
from uqplug.errors import InputError, ModelError, UnknownNameError, unknown_name
from uqplug.fenicsx.script import source


@dataclass(frozen=True)
class Request:
    """The words of the command line that say which model is meant."""

    name: str
    vary: list[str]
    outputs: list[str]
    settings: list[str]
    arguments: list[str]
    skip_asserts: bool

    def build(self, group: Any, out: Path, rank: int) -> Any:
        """The model, on the ranks of `group`. `rank` is this one's in the whole job."""
        if self.vary or self.outputs:
            return self._script(group, out, rank)
        with _form_cache():
            setup = find_setup(self.name)
            if self.arguments or self.skip_asserts:
                extra = self.arguments[0] if self.arguments else "--skip-asserts"
                raise InputError(
                    f"{extra!r} is only for a plain script. Give a model its options with --set."
                )
            model = setup(group, **self._options(setup))
        if not callable(model):
            raise ModelError(f"setup returned {model!r}. Return the model, such as what attach gives.")
        return model

    def _options(self, setup: Callable[..., Any]) -> dict[str, Any]:
        try:
            return read_settings(setup, self.settings)
        except UnknownNameError as error:
            if self.name == "poisson":
                error.add_note("For a mesh and boundary conditions of your own, run poisson_mesh.")
            raise

    def _script(self, group: Any, out: Path, rank: int) -> Any:
        from uqplug.cli.laws import parse_law
        from uqplug.fenicsx.script.model import ScriptModel

        if is_ready_model(self.name) or self.settings:
            raise InputError(
                "--vary and --output are for a plain script, and --set is for a model with setup(comm). "
                "Give a script's own options after --."
            )
        script = existing_file(self.name)
        if not (self.vary and self.outputs):
            missing = "--output NAME" if self.vary else '--vary "NAME=LAW"'
            raise InputError(f"A script also needs {missing}. `uqplug check {self.name}` lists the names.")
        pairs = [split_pair(text, 'NAME=LAW, as in --vary "E=uniform(1, 2)"') for text in self.vary]
        outputs = [
            split_pair(text, "LABEL=NAME") if "=" in text else (text.strip(),) * 2 for text in self.outputs
        ]
        return ScriptModel(
            script,
            {name: parse_law(law, name) for name, law in _once(pairs, "--vary").items()},
            _once(outputs, "--output"),
            arguments=self.arguments,
            comm=group,
            folder=out,
            log=f"logs/script-{rank}.log",
            skip_asserts=self.skip_asserts,
        )


def _once(pairs: list[tuple[str, str]], option: str) -> dict[str, str]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InputError(f"{option} names {name} twice. Name it once.")
    return dict(pairs)


def _form_cache() -> AbstractContextManager[None]:
    """Every group compiles a model's forms at the same time. A model of plain Python needs no FFCx."""
    if not find_spec("ffcx"):
        return nullcontext()
    from uqplug.fenicsx.form_cache import safe_form_cache

    return safe_form_cache()


def ready_models() -> list[str]:
    found = pkgutil.iter_modules(import_module("uqplug.models").__path__)
    return [module.name for module in found if not module.name.startswith("_")]


def existing_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        nearby = sorted(file.name for file in path.parent.glob("*.py"))
        raise unknown_name(f"Python file in {path.parent.resolve()}", path.name, nearby)
    return path.resolve()


def is_ready_model(name: str) -> bool:
    """Whether `name` is meant as one: it is a bare word, and no file."""
    return name.replace("-", "_").isidentifier() and not Path(name).is_file()


def find_setup(name: str) -> Callable[..., Any]:
    """The `setup` function of a ready model or a model file. A plain script is refused unrun."""
    if is_ready_model(name):
        module = name.lower().replace("-", "_")
        if module not in ready_models():
            raise unknown_name("ready model", name, ready_models())
        if not find_spec("dolfinx"):
            raise ModelError("The ready models need DOLFINx, which is not installed. conda-forge has it.")
        return import_module(f"uqplug.models.{module}").setup
    path = existing_file(name)
    if not any(map(_defines_setup, ast.walk(source.parse_file(path)))):
        raise InputError(
            f"{path.name} has no function setup(comm), so it is a plain script. Say what to vary and to "
            f'read, as in --vary "E=uniform(1, 2)" --output uh. `uqplug check {name}` lists the names.'
        )
    return _load(path).setup


def _defines_setup(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == "setup"
    if isinstance(node, ast.Module):
        return any(
            isinstance(line, ast.FunctionDef | ast.ClassDef) and line.name == "setup" for line in node.body
        )
    return isinstance(node, ast.Name) and node.id == "setup" and isinstance(node.ctx, ast.Store)


def _load(path: Path) -> Any:
    sys.path.insert(0, str(path.parent))  # its neighbours
    sys.dont_write_bytecode = True
    loader = SourceFileLoader("__model__", str(path))
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(module)
    return module
