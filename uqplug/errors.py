"""The errors uqplug raises on purpose. Each message names the cause and the remedy."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class UQPlugError(Exception):
    """Base class. The command line prints these as one message, without a traceback."""


class InputError(UQPlugError, ValueError):
    """An argument, a law, a table or a mesh that cannot be used."""


class UnknownNameError(InputError, KeyError):
    """A name that is not among the known ones."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


class ModelError(UQPlugError, ValueError):
    """A model that breaks the contract, say by returning another shape than before."""


class SolveError(UQPlugError, RuntimeError):
    """A solve that failed. Models raise it to mark a point as failed without ending the build."""


class StoreError(UQPlugError, ValueError):
    """A stored surrogate or journal that is damaged, too new, in use, or of another study."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UnknownNameError:
    """The error for a name that does not exist, with the nearest ones that do."""
    names = list(known)
    by_folded = {other.casefold(): other for other in names}
    near = [by_folded[match] for match in get_close_matches(str(name).casefold(), by_folded)]
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    listing = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return UnknownNameError(f"There is no {kind} named {name!r}.{hint} Known: {listing or 'none'}.")


def check_count(name: str, value: object, lowest: int, highest: float = math.inf) -> None:
    """Refuse an option that is not a whole number in this range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        allowed = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise InputError(f"{name} is {value!r}. Give a whole number {allowed}.")
