"""Compiles a script with calls to uqplug after the assignments that matter. Its file is not touched."""

import ast
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Protocol

from uqplug.fenicsx.script import source
from uqplug.fenicsx.script.names import Target

HOOKS = "__uqplug__"


@dataclass(frozen=True)
class Site:
    """One assignment to a target's variable."""

    target: Target
    place: str  # "line 12", for messages
    follows: tuple[str, ...]  # the script's variables and functions that the value is made from
    wrapped_later: bool  # a later line has E = Constant(mesh, E)
    is_argument: bool  # the site is the head of a function
    too_late: set[str]  # the classes whose constructor has used the target's attribute by then


class Hooks(Protocol):
    """What an instrumented script calls, under the built-in name `HOOKS`."""

    def assigned(self, site: int, value: Any) -> Any:
        """A variable has just been given `value`. It gets what this returns instead."""

    def passed(self, place: str) -> None:
        """A statement outside every loop has ended, in a scope that holds a target."""


class Program:
    """The code of each file, and the sites that its hooks name by number."""

    def __init__(
        self,
        sources: source.Sources,
        targets: Sequence[Target],
        relocate: Callable[[str], str],
        skip_asserts: bool,
    ) -> None:
        self.sites: list[Site] = []
        self._sources = sources
        self._own_names = {name for found in sources.variables for name in (found.variable, found.scope)}
        self.code: dict[str, CodeType] = {}
        for module, original in sources.trees.items():
            tree, path = copy.deepcopy(original), sources.paths[module]
            self._file = "" if module == source.MAIN else f" of {path.name}"
            _relocate_paths(tree, relocate)
            if skip_asserts:
                _drop_test_calls(tree)
            for scope in source.scopes(tree):
                title = getattr(scope, "name", "")
                self._instrument(scope, [t for t in targets if (t.module, t.scope) == (module, title)])
            self.code[module] = compile(
                ast.fix_missing_locations(tree), path, "exec", dont_inherit=True, optimize=int(skip_asserts)
            )

    def _instrument(self, scope: source.Scope, targets: list[Target]) -> None:
        if not targets:
            return
        self._wraps = {
            name: statement.lineno
            for statement in source.statements(scope)
            for name in source.assigned_names(statement)
            if name in _reads(statement) and "Constant(" in ast.unparse(statement)
        }
        self._hook_block(scope.body, targets, in_loop=False)
        if isinstance(scope, ast.FunctionDef):
            passed_in = [target for target in targets if target.variable in source.parameters(scope)]
            scope.body[:0] = [self._hook(t, scope, rebind=True) for t in passed_in if _is_meant(t, scope)]

    def _hook_block(self, block: list[ast.stmt], targets: list[Target], in_loop: bool) -> None:
        hooked = []
        for statement in block:
            hooked.append(statement)
            if source.opens_scope(statement) or isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            for inner in source.blocks(statement):
                self._hook_block(inner, targets, in_loop or isinstance(statement, ast.For | ast.While))
            bound, changed = source.assigned_names(statement), source.assigned_names(statement, ast.Load)
            for target in targets:
                rebind = target.variable in bound or _is_at(statement, target.line)
                if (rebind or (target.steps and target.variable in changed)) and _is_meant(target, statement):
                    hooked.append(self._hook(target, statement, rebind))
            if not in_loop and not _is_text(statement):
                hooked.append(_statement(f"{HOOKS}.passed({self._place(statement)!r})", statement))
        block[:] = hooked

    def _hook(self, target: Target, statement: ast.stmt, rebind: bool) -> ast.stmt:
        name = target.variable
        wrapped_later = statement.lineno < self._wraps.get(name, 0)
        follows = tuple(other for other in _reads(statement) if other in self._own_names)
        is_outside = name != "self" and target.steps and target.steps[-1].kind == "attribute"
        too_late = self._sources.constructors_using(target.steps[-1].key) if is_outside else set()
        place, is_argument = self._place(statement), source.opens_scope(statement)
        self.sites.append(Site(target, place, follows, wrapped_later, is_argument, too_late))
        call = f"{HOOKS}.assigned({len(self.sites) - 1}, {name})"
        return _statement(f"{name} = {call}" if rebind else call, statement)

    def _place(self, statement: ast.stmt) -> str:
        if not source.opens_scope(statement) and any(source.blocks(statement)):
            return f"lines {statement.lineno} to {statement.end_lineno}{self._file}"
        return f"line {statement.lineno}{self._file}"


def _statement(text: str, beside: ast.stmt) -> ast.stmt:
    return ast.increment_lineno(ast.parse(text).body[0], beside.lineno - 1)


def _is_at(statement: ast.stmt, line: int | None) -> bool:
    is_simple = not any(source.blocks(statement))
    return is_simple and line is not None and statement.lineno <= line <= (statement.end_lineno or 0)


def _is_meant(target: Target, statement: ast.stmt) -> bool:
    """With a line, earlier assignments do not count. Later ones may still overwrite the value."""
    return (statement.end_lineno or 0) >= (target.line or 0)


def _is_text(statement: ast.stmt) -> bool:
    """A docstring, after which only `from __future__` imports may come."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _reads(statement: ast.stmt) -> list[str]:
    nodes = ast.walk(getattr(statement, "value", ast.Pass()))
    own = source.assigned_names(statement) if isinstance(statement, ast.AugAssign) else []
    return list(dict.fromkeys([*own, *(node.id for node in nodes if isinstance(node, ast.Name))]))


def _relocate_paths(tree: ast.Module, relocate: Callable[[str], str]) -> None:
    tails: set[ast.AST] = set()  # such as the "/data" of f"{here}/data" and of here + "/data"
    for node in ast.walk(tree):  # parents first
        if isinstance(node, ast.JoinedStr):
            tails.update(node.values[0 if node in tails else 1 :])
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            tails.add(node.right)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in tails:
            node.value = relocate(node.value)


def _drop_test_calls(tree: ast.Module) -> None:
    """Calls such as `np.testing.assert_allclose(...)`. The compiler drops the assert statements."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = ast.unparse(node.value.func).rpartition(".")[2]
            if called.startswith("assert_"):
                node.value = ast.Constant(None)
