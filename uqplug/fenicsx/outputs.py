"""What a solve leaves behind, as the numbers and arrays of the model contract."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from mpi4py import MPI

from uqplug.errors import ModelError
from uqplug.fenicsx.reading import FieldReader
from uqplug.spaces import OutputSpace


class OutputReader:
    """Reads named results, solve after solve. It keeps no DOLFINx object alive.

    Methods are collective over `comm`, the ranks that share a solve, or None for one process.
    """

    def __init__(self, comm: Any) -> None:
        self.comm = MPI.COMM_SELF if comm is None else comm
        self._fields: dict[str, FieldReader] = {}

    def read(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Copies of Functions, scalar forms, Constants, numbers and arrays, the same on each rank."""
        self.expect(results)
        return {name: self._read(name, result) for name, result in results.items()}

    def expect(self, results: Mapping[str, Any]) -> None:
        """Take note of the Functions among `results`, so that `spaces` has them before any is read."""
        for name, result in results.items():
            if isinstance(result, fem.Function) and name not in self._fields:
                self._check_ranks(name, result.function_space.mesh.comm)
                self._fields[name] = FieldReader(result, name)

    def spaces(self) -> dict[str, OutputSpace]:
        """The spaces of the Functions that have been read."""
        return {name: field.space(self.comm) for name, field in self._fields.items()}

    def _read(self, name: str, result: Any) -> Any:
        if isinstance(result, fem.Function):
            return self._fields[name].read(result)
        if isinstance(result, ufl.Form | fem.Form):
            form = fem.form(result) if isinstance(result, ufl.Form) else result
            if form.rank:
                raise ModelError(
                    f"The form {name!r} has a test or trial function. Give one that is a number."
                )
            self._check_ranks(name, form.mesh.comm)
            return form.mesh.comm.allreduce(fem.assemble_scalar(form))
        if isinstance(result, fem.Constant):
            result = result.value
        if isinstance(result, np.ndarray | list | tuple):
            with suppress(ValueError):  # the core explains a ragged one
                result = np.array(result)
        return result if self.comm.size == 1 else self._agreed(name, result)

    def _check_ranks(self, name: str, comm: Any) -> None:
        if comm.size != self.comm.size:
            raise ModelError(
                f"The mesh of {name!r} is shared by {comm.size} ranks, and the model by {self.comm.size}. "
                "Build every mesh on one communicator, and give it to attach as comm=."
            )

    def _agreed(self, name: str, result: Any) -> Any:
        """The first rank's value. The others must have the same, or None."""
        first, *others = [value for value in self.comm.allgather(result) if value is not None] or [None]
        if any(difference(first, other) > 1e-9 for other in others):
            raise ModelError(
                f"The output {name!r} differs between the ranks that share a solve, so each holds only a "
                "part of it. Combine the parts with comm.allreduce, or give the Function or the form itself."
            )
        return first


def difference(first: Any, second: Any) -> float:
    """How far two results of a model differ, as a share of an output's largest entry."""
    if isinstance(first, Mapping) and isinstance(second, Mapping) and first.keys() == second.keys():
        return max((difference(first[name], second[name]) for name in first), default=0.0)
    a, b = np.asarray(first), np.asarray(second)
    if a.shape != b.shape:
        return np.inf
    if not {a.dtype.kind, b.dtype.kind} <= set("iufc") or not np.isfinite([a, b]).all():
        return 0.0  # the core reports these
    gap = abs(a - b).max(initial=0)
    return float(gap and gap / abs(np.array([a, b])).max())
