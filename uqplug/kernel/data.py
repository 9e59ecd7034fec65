"""The arguments of `anova`, checked and brought into one form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import InputError, unknown_name
from uqplug.inputs import Inputs
from uqplug.laws import Law

FEWEST_ROWS = 10
MOST_INPUTS = 1000


def read_points(points: Any, inputs: Any) -> tuple[tuple[str, ...], Floats, list[Law | None]]:
    """The inputs' names, the points as (n, p), and each input's law where one is given."""
    laws = _laws(inputs)
    if hasattr(points, "keys"):
        columns = {str(name): numbers(points[name], f"Input {str(name)!r}") for name in points}
        if any(column.ndim != 1 for column in columns.values()) or len(set(map(len, columns.values()))) != 1:
            raise InputError("The inputs must be columns of equal length, each with a name of its own.")
        names, x = tuple(columns), np.column_stack(list(columns.values()))
    else:
        x = numbers(points, "X")
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2:
            raise InputError(f"X has shape {x.shape}. Give one row for each run, one column for each input.")
        names = tuple(
            laws if isinstance(laws, dict) and len(laws) == x.shape[1] else _plain_names(x.shape[1])
        )
    if len(x) < FEWEST_ROWS or not 0 < len(names) <= MOST_INPUTS:
        raise InputError(
            f"There are {len(x)} rows of {len(names)} inputs. An ANOVA needs at least {FEWEST_ROWS} rows, "
            f"one for each run, and from 1 to {MOST_INPUTS} inputs."
        )
    if isinstance(laws, dict):
        if unknown := [name for name in laws if name not in names]:
            raise unknown_name("input", unknown[0], names)
        return names, x, [laws.get(name) for name in names]
    if len(laws) != len(names):
        raise InputError(
            f"There are {len(laws)} laws for {len(names)} inputs. Give one for each, with None where it is "
            "not known."
        )
    return names, x, laws


def read_outputs(values: Any, n: int) -> dict[str, Floats]:
    """Each output by name, with one row for each of the n runs."""
    several = isinstance(values, Mapping) or hasattr(values, "columns")
    given = {str(name): values[name] for name in values} if several else {_name_of(values): values}
    outputs = {name: numbers(rows, f"Output {name!r}") for name, rows in given.items()}
    for name, rows in outputs.items():
        if not rows.size or rows.shape[:1] != (n,):
            raise InputError(
                f"Output {name!r} has shape {rows.shape}. Give one row for each of the {n} runs."
            )
    if not outputs:
        raise InputError("There is no output. Give an array, or a dict of arrays by name.")
    return outputs


def numbers(given: Any, what: str) -> Floats:
    """An array of finite real numbers. `what` begins the message if it is none."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("it is complex. Give its real and imaginary parts separately")
        values = np.ma.filled(np.ma.asarray(given, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of real numbers: {error}.") from None
    if not np.isfinite(values).all():
        bad = np.argwhere(~np.isfinite(np.atleast_1d(values)))
        place = ", column ".join(str(index) for index in bad[0, :2])
        raise InputError(
            f"{what} has {len(bad)} missing or infinite values, the first in row {place} (counting from 0). "
            "Fill them in or remove those rows."
        )
    return values


def _laws(inputs: Any) -> Any:
    if inputs is None:
        return {}
    if isinstance(inputs, Sequence) and not isinstance(inputs, str):
        names = _plain_names(len(inputs))
        return [None if law is None else Law.of(law, name) for name, law in zip(names, inputs, strict=True)]
    if not isinstance(inputs, Mapping):
        known = Inputs.of(inputs)
        return dict(zip(known.names, known.laws, strict=True))
    laws: dict[str, Law | None] = {}
    for name, law in inputs.items():
        laws |= {str(name): None} if law is None else _laws(Inputs.of({name: law}))
    return laws


def _plain_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def _name_of(values: Any) -> str:
    name = getattr(values, "name", None)  # a pandas series has one
    return name if isinstance(name, str) else "y"
