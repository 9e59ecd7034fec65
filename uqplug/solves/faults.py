"""Errors on their way from one process to another."""

import pickle
import traceback
from contextlib import suppress

from uqplug.errors import UQPlugError

FAULTS = (Exception, SystemExit)  # all that ends a build, but for Ctrl-C
_TRACEBACK = "Traceback on "


def portable(error: BaseException, origin: str) -> BaseException:
    """A copy of `error` that survives pickling: of its own class, or else of the nearest one that does.

    A traceback does not travel, so that of an unforeseen error goes along as a note.
    """
    copy = _copy(error)
    has_travelled = any(note.startswith(_TRACEBACK) for note in getattr(error, "__notes__", []))
    if error.__traceback__ and not (has_travelled or isinstance(error, UQPlugError)):
        frames = "".join(traceback.format_tb(error.__traceback__))
        copy.add_note(f"{_TRACEBACK}{origin}:\n{frames.rstrip()}")
    return copy


def report(error: BaseException) -> str:
    """What to print for an error that ends the job."""
    if isinstance(error, UQPlugError):
        return "\n".join([f"Error: {error}", *getattr(error, "__notes__", [])])
    return "".join(traceback.format_exception(error)).rstrip()


def _copy(error: BaseException) -> BaseException:
    with suppress(Exception):
        copy = pickle.loads(pickle.dumps(error))
        if str(copy) == str(error):
            return copy
    message = f"{type(error).__name__}: {error}"
    for ancestor in type(error).__mro__[1:]:
        if ancestor.__module__ in ("builtins", UQPlugError.__module__):
            with suppress(TypeError):  # some, such as UnicodeError's kin, want more than a message
                copy = ancestor(message)
                copy.__notes__ = list(getattr(error, "__notes__", []))
                return copy
    return RuntimeError(message)
