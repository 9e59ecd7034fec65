"""Names as the user types them: `E`, `E@12`, `params["E"]`, `args.load`, `main.uh`, `uh(0.5, 0.5)`."""

import ast
from dataclasses import dataclass
from typing import Any, Literal

from uqplug.errors import InputError


@dataclass(frozen=True)
class Step:
    """From an object to one of its attributes or items, or to what it returns for some numbers."""

    kind: Literal["attribute", "item", "call"]
    key: Any

    def __str__(self) -> str:
        if self.kind == "call":
            return f"({', '.join(map(repr, self.key))})"
        return f".{self.key}" if self.kind == "attribute" else f"[{self.key!r}]"


@dataclass(frozen=True)
class Target:
    """A variable of the script or of a neighbour, and the way from it to one value."""

    label: str  # as the user knows it
    module: str
    scope: str  # the function or class that holds the variable; empty at the top level
    variable: str
    steps: tuple[Step, ...] = ()
    line: int | None = None  # the one assignment that is meant


def parse_name(text: str) -> tuple[str, tuple[Step, ...], int | None]:
    """The variable that `text` starts with, the steps after it, and the line after an @."""
    steps: list[Step] = []
    line = None
    try:
        node = ast.parse(text.strip(), mode="eval").body  # this folds look-alike letters, as in the script
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            line, node = int(ast.unparse(node.right)), node.left
        while not isinstance(node, ast.Name):
            node, step = _last_step(node)
            steps.insert(0, step)
        hash(tuple(steps))
    except (SyntaxError, TypeError, ValueError):
        raise InputError(
            f"{text!r} is not a name. Give one variable of the script, such as E, or a part of one, such "
            "as args.load, params['E'] or force[1]."
        ) from None
    return node.id, tuple(steps), line


def _last_step(node: ast.expr) -> tuple[ast.expr, Step]:
    if isinstance(node, ast.Attribute):
        return node.value, Step("attribute", node.attr)
    if isinstance(node, ast.Subscript):  # a shell strips the quotes from params["E"]
        key = node.slice.id if isinstance(node.slice, ast.Name) else ast.literal_eval(node.slice)
        return node.value, Step("item", key)
    if isinstance(node, ast.Call) and not node.keywords:
        return node.func, Step("call", tuple(map(ast.literal_eval, node.args)))
    raise ValueError
