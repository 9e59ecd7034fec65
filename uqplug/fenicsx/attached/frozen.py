"""Matrices that a script assembles once, before its time loop, from a form that an input is in.

The input would then move the right-hand side alone, and the result would be wrong with no error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from dolfinx import fem
from dolfinx.fem import petsc
from petsc4py import PETSc

from uqplug.arrays import Bools
from uqplug.errors import InputError
from uqplug.fenicsx.convergence import Watch
from uqplug.fenicsx.reach import Dependencies, Reach


class _Suspect:
    """A matrix, and the forms that it may have come from."""

    def __init__(self, matrix: Any, forms: list[Any]) -> None:
        self.matrix = matrix
        self._assembled_with = {reads: reads.values() for reads in map(Dependencies, forms)}

    def changed_forms(self) -> Bools:
        return np.array([reads.values() != values for reads, values in self._assembled_with.items()])


class FrozenMatrices:
    """Watches the matrices that a solving function holds, until it assembles them again. Collective."""

    def __init__(self, solve: Any, comm: Any) -> None:
        self._solve, self._comm, self._has_solved = solve, comm, False
        self._suspects = self._find()
        self._moved: list[Bools] = []

    def note_inputs(self) -> None:
        """Call this once the inputs are set, and before the solve changes anything else."""
        self._moved = [each.changed_forms() for each in self._suspects]

    @contextmanager
    def checked(self, watch: Watch) -> Iterator[None]:
        """The block that sets the inputs and solves."""
        states = [each.matrix and each.matrix.stateGet() for each in self._suspects]
        yield
        remaining = []
        for suspect, state, moved in zip(self._suspects, states, self._moved, strict=True):
            matrix = suspect.matrix
            is_frozen = matrix and matrix.stateGet() == state and matrix.id in watch.matrices
            if self._comm.allreduce(not is_frozen):
                continue
            if self._comm.allreduce(moved).all():
                raise InputError(
                    "The solve uses a matrix that was assembled only once, from a form that the inputs "
                    "change. Assemble it again at the top of the function: A.zeroEntries(), "
                    "assemble_matrix(A, a, bcs=bcs), A.assemble()."
                )
            remaining.append(suspect)
        if not self._has_solved:  # a function may assemble at its first call only
            known = {each.matrix.id for each in remaining}
            remaining += [each for each in self._find() if each.matrix.id in watch.matrices - known]
        self._suspects, self._has_solved = remaining, True

    def _find(self) -> list[_Suspect]:
        reach = Reach(self._solve)
        operators = [solver.getOperators()[0] for solver in reach.all(PETSc.KSP) if solver]
        matrices = {each.id: each for each in (*reach.all(PETSc.Mat), *operators) if each}
        for problem in reach.all(petsc.LinearProblem):  # which assembles whenever it solves
            matrices.pop(problem.A.id, None)
        # The loop itself need not mention the form.
        nearby = [value for function in reach.all(FunctionType) for value in function.__globals__.values()]
        forms = {id(each): each for each in (*reach.all(fem.Form), *nearby) if isinstance(each, fem.Form)}
        return [
            _Suspect(matrix, sources)
            for matrix in matrices.values()
            if (sources := [form for form in forms.values() if self._came_from(matrix, form)])
        ]

    def _came_from(self, matrix: Any, form: Any) -> bool:
        """Whether their diagonals agree, but for the ones that Dirichlet conditions leave."""
        if form.rank != 2 or "aij" not in (matrix.getType() or "") or not matrix.assembled:
            return False
        dofmaps = [space.dofmap for space in form.function_spaces]
        sizes = {*matrix.size, *(each.index_map.size_global * each.index_map_bs for each in dofmaps)}
        if len(sizes) > 1 or {matrix.comm.size, form.mesh.comm.size} != {self._comm.size}:
            return False
        fresh = petsc.assemble_matrix(form)
        fresh.assemble()
        held, own = matrix.getDiagonal().array.copy(), fresh.getDiagonal().array.copy()
        fresh.destroy()
        free = held != 1
        agree = held.shape == own.shape and np.allclose(held[free], own[free], rtol=1e-9, atol=0)
        return not self._comm.allreduce(not agree) and bool(self._comm.allreduce(bool(held[free].any())))
