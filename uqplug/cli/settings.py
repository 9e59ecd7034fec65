"""`--set NAME=VALUE`: the keyword options of a model's `setup`, typed by their annotations or defaults."""

import inspect
import os
import types
import typing
from collections import abc
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from uqplug.cli import literals
from uqplug.errors import InputError, unknown_name

_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_WORDS = {int: "a whole number", float: "a number", bool: "true or false"}


def read_settings(setup: Callable[..., Any], texts: Sequence[str]) -> dict[str, Any]:
    """The keyword arguments that `texts` give `setup`, whose first parameter is the communicator."""
    try:
        signature = inspect.signature(setup, eval_str=True)
    except NameError:  # an annotation that only a type checker can resolve
        signature = inspect.signature(setup)
    parameters = list(signature.parameters.values())
    if not parameters:
        raise InputError("setup must take the communicator: write def setup(comm).")
    options = {p.name: p for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    settings = {}
    for text in texts:
        name, value = literals.split_pair(text, "NAME=VALUE, as in --set cells=128")
        name = name.replace("-", "_")
        if name not in options and parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
            raise unknown_name("option of this model", name, options)
        if name in settings:
            raise InputError(f"The option {name} is set twice. Set it once.")
        kind = _kind(options[name]) if name in options else Any
        try:
            settings[name] = _convert(value, kind)
        except ValueError:
            raise InputError(f"The option {name} must be {_describe(kind)}, not {value!r}.") from None
    for name, option in options.items():
        if option.default is option.empty and name not in settings:
            raise InputError(f"This model needs the option {name}. Add --set {name}=VALUE.")
    return settings


def _kind(option: inspect.Parameter) -> Any:
    if option.annotation is not option.empty and not isinstance(option.annotation, str):
        return option.annotation
    if type(option.default) is int:  # `load=1` need not mean that only whole numbers will do
        return int | float
    return type(option.default) if type(option.default) in (float, bool, str, tuple, list, dict) else Any


def _convert(text: str, kind: Any) -> Any:
    """`ValueError` if the text is not of that kind."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        for member in sorted(inner, key=_takes_any_text):
            with suppress(ValueError):
                return _convert(text, member)
    elif origin is Literal:
        with suppress(KeyError):
            return {str(choice).lower(): choice for choice in inner}[text.lower()]
    elif _takes_any_text(kind):
        return text if origin is str else Path(text).expanduser()
    elif origin is bool and text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    elif origin in (dict, abc.Mapping):
        pairs = [entry.replace("=", ":").rpartition(":") for entry in _entries(text)]
        keys, values = inner or (Any, Any)
        if all(colon for _, colon, _ in pairs):
            return {_convert(_bare(key), keys): _convert(_bare(value), values) for key, _, value in pairs}
    elif origin in (tuple, list, abc.Sequence):
        entries = _entries(text)
        fixed = origin is tuple and inner and inner[-1] is not ...
        kinds = inner if fixed else [inner[0] if inner else Any] * len(entries)
        converted = [_convert(_bare(entry), member) for entry, member in zip(entries, kinds, strict=True)]
        return converted if origin is list else tuple(converted)
    elif origin in (int, float, types.NoneType):
        return _convert_number(literals.value_of(literals.parse(text)), origin)
    elif origin is not bool:
        with suppress(ValueError):
            return literals.value_of(literals.parse(text))
        return text
    raise ValueError


def _convert_number(value: Any, kind: type) -> Any:
    if value is None and kind is types.NoneType:
        return None
    if literals.is_number(value) and (kind is float or (kind is int and float(value).is_integer())):
        return kind(value)
    raise ValueError


def _takes_any_text(kind: Any) -> bool:
    return (typing.get_origin(kind) or kind) in (str, Path, os.PathLike)


def _entries(text: str) -> list[str]:
    return [entry for entry in text.strip("()[]{} ").split(",") if entry.strip()]


def _bare(text: str) -> str:
    return text.strip().strip("'\"")


def _describe(kind: Any) -> str:
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(_describe(member) for member in inner if member is not types.NoneType)
    if origin is Literal:
        return " or ".join(map(str, inner))
    if origin in (dict, abc.Mapping):
        return "a list of pairs, like inlet:1,outlet:0"
    return _WORDS.get(origin, "a list with commas, like 0.3,0.1")
