"""Functions that solve with DOLFINx and go to `fit` without `attach`."""

import threading
from collections.abc import Callable
from typing import Any

from uqplug.arrays import Floats
from uqplug.fenicsx.communicators import communicator
from uqplug.fenicsx.convergence import watching
from uqplug.fenicsx.form_cache import safe_form_cache
from uqplug.fenicsx.new_meshes import NewMeshes
from uqplug.fenicsx.reach import Reach
from uqplug.model import Model

_TRIAL = 20  # calls without a solver or a new mesh, after which a function is taken to need no watching


def adapted(model: Any) -> tuple[Any, Any]:
    """What to call in the place of `model`, and the ranks that share its solves."""
    if isinstance(model, Model):
        return model, communicator(Reach(model)) if model.comm is None else model.comm
    watched = _Watched(model)
    return watched, watched.comm


class _Watched:
    """A solver that does not converge is a failed solve, and new meshes are freed, as with `attach`."""

    def __init__(self, function: Callable[[Floats], Any]) -> None:
        self._function, self.inputs = function, getattr(function, "inputs", None)
        self._reach = Reach(function)  # keeps the meshes, and so their communicators, alive
        self.comm = getattr(function, "comm", None) or communicator(self._reach)
        self._new_meshes = NewMeshes(self.comm)
        self._calls, self._needs_watching = 0, self.comm.size > 1

    def __call__(self, point: Floats) -> Any:
        self._calls += 1
        is_main = threading.current_thread() is threading.main_thread()  # threads would share the patches
        if not (is_main and (self._needs_watching or self._calls <= _TRIAL)):
            return self._function(point)
        with safe_form_cache(), watching() as watch, self._new_meshes.counted():
            try:
                return self._function(point)
            finally:
                self._needs_watching |= bool(watch.solves or self._new_meshes.made)

    def __reduce__(self) -> Any:
        return _Watched, (self._function,)
