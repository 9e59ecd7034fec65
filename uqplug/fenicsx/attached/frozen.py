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

from uqplug.errors import InputError
from uqplug.fenicsx.convergence import Watch
from uqplug.fenicsx.reach import Dependencies, Reach


class FrozenMatrices:
    """The matrices that a function holds, each with the form that it came from. Collective."""

    def __init__(self, reach: Reach, comm: Any) -> None:
        self._comm = comm
        solvers = [solver for solver in reach.all(PETSc.KSP) if solver]
        matrices = [*reach.all(PETSc.Mat), *(solver.getOperators()[0] for solver in solvers)]
        matrices = [each for each in matrices if each and "aij" in (each.getType() or "") and each.assembled]
        # The loop itself need not mention the form.
        nearby = [value for function in reach.all(FunctionType) for value in function.__globals__.values()]
        forms = {id(each): each for each in (*reach.all(fem.Form), *nearby) if isinstance(each, fem.Form)}
        self._suspects = [
            (matrix, form)
            for matrix in {each.id: each for each in matrices}.values()
            for form in forms.values()
            if self._came_from(matrix, form)
        ]
        self._assembled_with = {id(form): Dependencies(form).values() for _, form in self._suspects}
        self._moved: list[bool] = []

    def note_inputs(self) -> None:
        """Call this once the inputs are set, and before the solve changes anything else."""
        self._moved = [
            Dependencies(form).values() != self._assembled_with[id(form)] for _, form in self._suspects
        ]

    @contextmanager
    def checked(self, watch: Watch) -> Iterator[None]:
        """The block that sets the inputs and solves."""
        states = [matrix.stateGet() for matrix, _ in self._suspects]
        yield
        remaining = []
        for (matrix, form), state, moved in zip(self._suspects, states, self._moved, strict=True):
            if not self._comm.allreduce(matrix.stateGet() != state):
                remaining.append((matrix, form))
                if self._comm.allreduce(moved and matrix.id in watch.matrices):
                    raise InputError(
                        "The solve uses a matrix that was assembled before attach, from a form that the "
                        "inputs change. Assemble it again at the top of the function: A.zeroEntries(), "
                        "assemble_matrix(A, a, bcs=bcs), A.assemble()."
                    )
        self._suspects = remaining

    def _came_from(self, matrix: Any, form: Any) -> bool:
        """Whether their diagonals agree, but for the ones that Dirichlet conditions leave."""
        if form.rank != 2 or form.mesh.comm.size != self._comm.size:
            return False
        sizes = [
            each.dofmap.index_map.size_global * each.dofmap.index_map_bs for each in form.function_spaces
        ]
        if matrix.comm.size != self._comm.size or sizes != list(matrix.size) or sizes[0] != sizes[1]:
            return False
        fresh = petsc.assemble_matrix(form)
        fresh.assemble()
        held, own = matrix.getDiagonal().array.copy(), fresh.getDiagonal().array.copy()
        fresh.destroy()
        free = held != 1
        agree = held.shape == own.shape and np.allclose(held[free], own[free], rtol=1e-9, atol=0)
        return not self._comm.allreduce(not agree) and bool(self._comm.allreduce(bool(held[free].any())))
