"""Reads a script and the neighbours it imports, and finds their variables. Nothing here runs them."""

import ast
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from uqplug.errors import InputError, unknown_name
from uqplug.fenicsx.script.names import Step, Target, parse_name

MAIN = "__main__"
Scope = ast.Module | ast.FunctionDef | ast.ClassDef


class Sources:
    """The syntax trees of a script and its neighbours, by module name."""

    def __init__(self, script: Path) -> None:
        self.script = script
        self.paths: dict[str, Path] = {}
        self.trees: dict[str, ast.Module] = {}
        self._add(MAIN, script)

    def _add(self, module: str, path: Path) -> None:
        self.paths[module], self.trees[module] = path, parse_file(path)
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for name in _imported_modules(ast.walk(self.trees[module]), package):
            base = self.script.parent.joinpath(*name.split("."))
            for file in (base / "__init__.py", base.with_suffix(".py")):
                if name not in self.trees and file != self.script and file.is_file():
                    self._add(name, file)

    @cached_property
    def variables(self) -> list[Target]:
        """Every variable that is assigned anywhere, labelled with its function, class or module."""
        found: dict[Target, None] = {}
        for module, tree in self.trees.items():
            for scope in scopes(tree):
                title = getattr(scope, "name", "")
                prefix = title or ("" if module == MAIN else module.rpartition(".")[2])
                assigned = (name for statement in statements(scope) for name in assigned_names(statement))
                for name in (*parameters(scope), *assigned):
                    found[Target(f"{prefix}.{name}" if prefix else name, module, title, name)] = None
        return list(found)

    @cached_property
    def attributes(self) -> dict[str, Target]:
        """Each `self.E`, by its last part, in the first method that assigns it."""
        found: dict[str, Target] = {}
        for module, tree in self.trees.items():
            for scope in (scope for scope in scopes(tree) if parameters(scope)[:1] == ["self"]):
                for node in (node for statement in statements(scope) for node in ast.walk(statement)):
                    match node:
                        case ast.Attribute(ast.Name("self"), name, ast.Store()):
                            title, steps = getattr(scope, "name", ""), (Step("attribute", name),)
                            found.setdefault(name, Target(f"self.{name}", module, title, "self", steps))
        return found

    def resolve(self, text: str) -> Target:
        """The variable that the user means. A bare name is the top-level one, or else the only one."""
        name, steps, line = parse_name(text)
        label = name + "".join(map(str, steps))
        if name == "self" and steps and steps[0].key in self.attributes:
            return replace(self.attributes[steps[0].key], label=label, steps=steps, line=line)
        matches = [found for found in self.variables if steps and found.label == f"{name}{steps[0]}"]
        if matches:
            steps = steps[1:]
        else:
            named = [found for found in self.variables if found.variable == name]
            top_level = [found for found in named if not found.scope]
            matches = [found for found in top_level if found.module == MAIN] or top_level or named
        if not matches and name in self.attributes:
            return replace(
                self.attributes[name], label=label, steps=(Step("attribute", name), *steps), line=line
            )
        if not matches:
            known = sorted(self.variables, key=lambda found: bool(found.scope))
            names = [found.variable for found in known] + [found.label for found in self.attributes.values()]
            raise unknown_name(f"variable in {self.script.name}", label, dict.fromkeys(names))
        if len(matches) > 1:
            choices = " or ".join(found.label for found in matches)
            raise InputError(f"{self.script.name} has several variables named {name!r}. Write {choices}.")
        return Target(label, matches[0].module, matches[0].scope, matches[0].variable, steps, line)

    def constructors_using(self, attribute: str) -> set[str]:
        """The classes that, when made, do more with an attribute than to store it."""
        found = set()
        for kind in (node for tree in self.trees.values() for node in scopes(tree)):
            for method in kind.body:
                if getattr(method, "name", "") in ("__init__", "__post_init__"):
                    nodes = (n for n in ast.walk(method) if isinstance(getattr(n, "ctx", None), ast.Load))
                    reads = [ast.unparse(node) for node in nodes]
                    if f"self.{attribute}" in reads or reads.count(attribute) > 1:
                        found.add(getattr(kind, "name", ""))
        return found

    def imports(self, package: str, *, unguarded: bool = False) -> bool:
        """Whether any file imports `package`; with `unguarded`, outside every `try`."""
        for tree in self.trees.values():
            nodes = set(ast.walk(tree))
            if unguarded:
                tries = [node for node in nodes if isinstance(node, ast.Try) and node.handlers]
                nodes -= {inner for node in tries for line in node.body for inner in ast.walk(line)}
            if package in _imported_modules(iter(nodes), ""):
                return True
        return False

    def mentions(self, attribute: str) -> bool:
        nodes = (node for tree in self.trees.values() for node in ast.walk(tree))
        return any(isinstance(node, ast.Attribute) and node.attr == attribute for node in nodes)

    def digests(self) -> dict[str, str]:
        """A digest of each file's code, which comments and layout do not change."""
        return {
            "script" if module == MAIN else f"module {module}": hashlib.sha256(
                ast.unparse(tree).encode()
            ).hexdigest()
            for module, tree in self.trees.items()
        }


def parse_file(path: Path) -> ast.Module:
    if path.suffix == ".ipynb":
        raise InputError(f"{path.name} is a notebook. Convert it: jupyter nbconvert --to script {path.name}")
    try:
        return ast.parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} is not valid Python: {error}.") from None


def scopes(tree: ast.Module) -> list[Scope]:
    """The module, and those of its functions and classes that Python itself runs."""
    inner = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return [tree, *(node for node in inner if not _is_compiled(node))]


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements that a compound statement holds."""
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from (getattr(part, field) for field in ("body", "orelse", "finalbody") if hasattr(part, field))


def statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """The statements of a scope at any depth, without those of the scopes inside it."""
    for block in blocks(scope):
        for statement in block:
            if not opens_scope(statement):
                yield statement
                yield from statements(statement)


def opens_scope(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)


def parameters(scope: Scope) -> list[str]:
    if not isinstance(scope, ast.FunctionDef):
        return []
    return [argument.arg for argument in (*scope.args.posonlyargs, *scope.args.args, *scope.args.kwonlyargs)]


def assigned_names(statement: ast.stmt, context: type = ast.Store) -> list[str]:
    """The variables that an assignment binds; with `ast.Load`, those whose parts it sets."""
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AugAssign | ast.AnnAssign) and statement.value:
        targets = [statement.target]
    else:
        return []
    nodes = (node for target in targets for node in ast.walk(target))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)]


def _is_compiled(node: ast.FunctionDef | ast.ClassDef) -> bool:
    return any(re.search("jit|cfunc|vectorize", ast.unparse(line)) for line in node.decorator_list)


def _imported_modules(nodes: Iterator[ast.AST], package: str) -> list[str]:
    """Every module that the imports among `nodes` may load, each after its parent packages."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, (base, node.module, alias.name))) for alias in node.names]
    return [name.rsplit(".", cut)[0] for name in names for cut in range(name.count("."), -1, -1)]
