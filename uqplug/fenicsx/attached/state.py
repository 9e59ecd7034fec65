"""The script's state: each solve starts from the same one, and leaves the script's own as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral, Number
from typing import Any, TypeVar

import numpy as np
from dolfinx import fem
from petsc4py import PETSc

from uqplug.fenicsx.reach import CONSTANTS, FUNCTIONS, MESHES, Reach, array_of
from uqplug.references import Variable

Result = TypeVar("Result")

_LARGE = 2**20  # bytes
_REBOUND = (Number, np.ndarray, list, fem.Function, fem.Constant, fem.Form, fem.DirichletBC, PETSc.Vec)


def _same_bits(first: Any, second: Any) -> bool:
    """Whether two arrays are equal, NaNs included."""
    return first.tobytes() == second.tobytes()


@dataclass
class _Piece:
    """One thing that can be saved and put back."""

    get: Callable[[], Any]
    set: Callable[[Any], None]
    same: Callable[[Any, Any], bool] = _same_bits
    is_table: bool = False  # a large plain array: not worth copying again if the first solve leaves it alone
    is_collective: bool = False  # PETSc caches a vector's norm, so all ranks must set it or none
    written: bool = False

    def __post_init__(self) -> None:
        self.initial = self.get()


class State:
    """What a solve writes starts from its value at the time of attaching. The rest is as the script has it.

    So a time loop or Newton's method starts afresh, and a later change to a fixed coefficient still counts.
    """

    def __init__(self, reach: Reach, series: list[list[Any]], comm: Any) -> None:
        """`series` are the lists in which a solve collects results."""
        self._comm, self._knows_writes = comm, False
        self._pieces = [
            *(_array(array_of(thing)) for thing in reach.all(FUNCTIONS + CONSTANTS + MESHES)),
            *(_array(array, array.nbytes > _LARGE) for array in reach.all(np.ndarray) if _is_state(array)),
            *(_vector(vector) for vector in reach.all(PETSc.Vec) if vector and vector.getType() != "nest"),
            *(_variable(variable) for variable in reach.variables if isinstance(variable.get(), _REBOUND)),
            *map(_series, series + [items for items in reach.all(list) if _holds_conditions(items)]),
        ]
        self._functions = reach.all(fem.Function)

    def run(self, solve: Callable[[], Result]) -> Result:
        """Call `solve` from the starting state. Collective."""
        if not self._knows_writes:
            with self._starting(from_scratch=True) as held:
                result = solve()
            changed = any(not piece.written and not piece.same(piece.initial, value) for piece, value in held)
            self._knows_writes = True
            self._pieces = [piece for piece in self._pieces if piece.written or not piece.is_table]
            if not self._comm.allreduce(changed):
                return result
        with self._starting(from_scratch=False):
            return solve()

    @contextmanager
    def _starting(self, from_scratch: bool) -> Iterator[list[tuple[_Piece, Any]]]:
        held = [(piece, piece.get()) for piece in self._pieces]
        starts = [piece.initial if from_scratch or piece.written else value for piece, value in held]
        for piece, start in zip(self._pieces, starts, strict=True):
            if from_scratch or piece.written or piece.is_collective:
                piece.set(start)
        self._forget_norms()
        try:
            yield held
        finally:
            for piece, start in zip(self._pieces, starts, strict=True):  # first, for pieces may overlap
                piece.written = piece.written or not piece.same(start, piece.get())
            for piece, value in held:
                if from_scratch or piece.written or piece.is_collective:
                    piece.set(value)
            self._forget_norms()

    def _forget_norms(self) -> None:
        """PETSc keeps a norm until it sees a write, and DOLFINx writes a Function behind its back."""
        for function in self._functions:
            if vector := function.x._petsc_x:
                vector.stateIncrease()


def _is_state(array: Any) -> bool:
    return array.dtype.kind in "fc" and array.flags.writeable and not isinstance(array, np.memmap)


def _holds_conditions(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], fem.DirichletBC)


def _array(array: Any, is_table: bool = False) -> _Piece:
    return _Piece(array.copy, lambda values: np.copyto(array, values), is_table=is_table)


def _vector(vector: Any) -> _Piece:
    def put(values: Any) -> None:
        with suppress(PETSc.Error):  # an error inside a solve leaves it locked, and that error matters more
            if vector:
                vector.array_w[:] = values

    return _Piece(lambda: vector.array_r.copy() if vector else np.empty(0), put, is_collective=True)


def _variable(variable: Variable) -> _Piece:
    def same(first: Any, second: Any) -> bool:
        # An integer that stays one is a counter, such as of the solves, and is left to count.
        return first is second or (isinstance(first, Integral) and isinstance(second, Integral))

    def put(value: Any) -> None:
        if not same(variable.get(), value):
            variable.set(value)

    return _Piece(variable.get, put, same)


def _series(items: list[Any]) -> _Piece:
    def same(first: list[Any], second: list[Any]) -> bool:
        return list(map(id, first)) == list(map(id, second))

    return _Piece(items.copy, lambda saved: items.__setitem__(slice(None), saved), same)
