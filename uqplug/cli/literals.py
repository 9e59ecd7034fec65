"""Values as users type them: `2e11`, `4*pi`, `1/3`, `(0.3, 0.1)`, `matern`. Nothing is executed."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from uqplug.errors import InputError

_WORDS = {"pi": math.pi, "inf": math.inf, "true": True, "false": False, "none": None}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def split_pair(text: str, form: str) -> tuple[str, str]:
    """The two sides of NAME=VALUE. `form` shows what was expected."""
    name, equals, value = text.partition("=")
    if not (equals and name.strip() and value.strip()) or name.count("(") != name.count(")"):
        raise InputError(f"{text!r} is not of the form {form}.")
    return name.strip(), value.strip()


def parse(text: str) -> ast.expr:
    """The syntax tree of one expression. `ValueError` if there is none."""
    try:
        return ast.parse(text.strip().replace("^", "**").replace("\N{MINUS SIGN}", "-"), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(getattr(error, "msg", "it is nested too deeply")) from None


def value_of(node: ast.expr | None) -> Any:
    """Numbers with arithmetic, words, and tuples and dicts of them. `ValueError` for anything else."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.Attribute(ast.Name("np" | "numpy" | "math"), "pi" | "inf" as word):
            return _WORDS[word]
        case ast.Tuple(entries) | ast.List(entries):
            return tuple(map(value_of, entries))
        case ast.Dict(keys, values):
            return dict(zip(map(value_of, keys), map(value_of, values), strict=True))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _calculate(node, op, operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _calculate(node, op, left, right)
    raise ValueError(f"{ast.unparse(node) if node else '**'} is not a plain value")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _calculate(node: ast.expr, op: ast.AST, *operands: ast.expr) -> float:
    numbers = [value_of(operand) for operand in operands]
    try:
        if all(map(is_number, numbers)):
            return _OPERATORS[type(op)](*numbers)
    except ArithmeticError:
        pass
    raise ValueError(f"{ast.unparse(node)} is not a number")
