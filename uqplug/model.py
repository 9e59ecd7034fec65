"""The model contract.

A model is any callable from a point, shape (p,), to a float, an array, or a dict of them by name.
`SolveError`, or a value that is not finite, marks a failed solve. Any other exception ends the build.
"""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.spaces import OutputSpace

Shared = Mapping[str, NDArray[Any]]


class Model:
    """Base class for a model that has more to tell the core. All but `__call__` is optional.

    Where several ranks share a solve, every method is collective over `comm`, and returns the same on each.
    """

    comm: Any = None  # the ranks that share one solve; None for one process

    def __call__(self, point: Floats) -> Any:
        """Solve at one point. Arrays are whole, in an order that no partition changes."""
        raise NotImplementedError

    @property
    def inputs(self) -> Any:
        """What `Inputs.of` takes, or None. The core reads it after `prepare`."""
        return None

    def prepare(self, shared: Shared | None = None) -> Shared:
        """Do the work that is needed once for the job, and return its results as plain arrays.

        One group goes first, with `shared=None`: it computes eigenpairs and compiles forms. The other
        groups, and resumed runs, are then given what it returned. A model that is called without this
        prepares itself.
        """
        return {}

    def reset(self) -> None:
        """Start afresh after a failed solve."""

    def spaces(self) -> Mapping[str, OutputSpace]:
        """The spaces of the field outputs, by name. The core asks one group, after it has solved."""
        return {}

    def fingerprint(self) -> Mapping[str, str]:
        """What makes this model this one, such as {"mesh": digest}, the same under any partition.

        A stored study is refused when an entry differs, by the entry's name.
        """
        return {}

    def notes(self) -> list[str]:
        """Sentences that belong with any result, such as the share of variance a random field keeps."""
        return []

    def close(self) -> None:
        """Release processes and files. The core calls it after a build; a later call may take them again."""


class _Function(Model):
    def __init__(self, function: Callable[[Floats], Any]) -> None:
        self.function = function
        self.comm = getattr(function, "comm", None)

    def __call__(self, point: Floats) -> Any:
        return self.function(point)

    @property
    def inputs(self) -> Any:
        return getattr(self.function, "inputs", None)


def as_model(model: Any) -> Model:
    """`model` itself, or a plain callable given the contract's defaults."""
    if not callable(model):
        raise InputError(f"The model must be callable with a point, and a {type(model).__name__} is not.")
    return model if isinstance(model, Model) else _Function(model)
