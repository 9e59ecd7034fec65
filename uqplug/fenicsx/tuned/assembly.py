"""Assembly into a problem's PETSc matrix."""

from typing import Any

import numpy as np
from dolfinx import fem, la
from dolfinx.fem import petsc
from petsc4py import PETSc
from scipy import sparse


class Assembler:
    """On one rank, DOLFINx fills a matrix of its own in about half the time, and that is then copied."""

    def __init__(self, form: Any, target: Any) -> None:
        self._form, self._target = form, target
        self._native: Any = None
        self._is_new = True
        self.matrix: Any = None  # the values as a CSR array, where they go through DOLFINx's matrix

    def assemble(self, conditions: list[Any]) -> None:
        """Collective."""
        if self.matrix is None:
            self._target.zeroEntries()
            petsc.assemble_matrix(self._target, self._form, bcs=conditions)
            self._target.assemble()
            if self._is_new and self._target.getType() == "seqaij":
                self._mirror()
            self._is_new = False
        if self.matrix is not None:
            self.matrix.data[:] = 0
            fem.assemble_matrix(self._native, self._form, bcs=conditions)
            self._as_petsc.copy(self._target, PETSc.Mat.Structure.SAME_NONZERO_PATTERN)

    def _mirror(self) -> None:
        native = fem.create_matrix(self._form, la.BlockMode.expanded)
        matrix = sparse.csr_array(native.to_scipy(), copy=False)
        starts, columns, _ = self._target.getValuesCSR()
        if np.array_equal(starts, matrix.indptr) and np.array_equal(columns, matrix.indices):
            self._native, self.matrix, self._as_petsc = native, matrix, as_petsc(matrix)


def as_petsc(matrix: Any) -> Any:
    """A PETSc matrix that shares the values of a CSR array."""
    structure = (each.astype(PETSc.IntType, copy=False) for each in (matrix.indptr, matrix.indices))
    return PETSc.Mat().createAIJWithArrays(matrix.shape, (*structure, matrix.data), comm=PETSc.COMM_SELF)
