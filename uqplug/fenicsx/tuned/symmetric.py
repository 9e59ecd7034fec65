"""Direct solves of a symmetric positive definite problem on one rank, each checked by its residual."""

from typing import Any

import numpy as np
from dolfinx import fem, la
from petsc4py import PETSc
from scipy import sparse

from uqplug.arrays import Floats, Ints

_ROUND_OFF = 1e-13  # the largest backward error of an answer that counts as a direct solver's
_WORTH_METIS = 2000  # operations for each entry of the matrix, from which METIS's time is repaid


class SymmetricSystem:
    """Stands in for a problem's direct solver, and declines wherever the answer could differ."""

    def __init__(self, problem: Any) -> None:
        """`problem.A` must have been assembled."""
        self._problem = problem
        # DOLFINx assembles into its own matrices in about half the time that it needs for PETSc's.
        self._assembled = fem.create_matrix(problem.a, la.BlockMode.expanded)
        self._matrix = sparse.csr_array(self._assembled.to_scipy(), copy=False)
        self._as_petsc = _as_petsc(self._matrix)
        starts, columns, values = problem.A.getValuesCSR()
        self._credit = int(
            np.array_equal(starts, self._matrix.indptr)
            and np.array_equal(columns, self._matrix.indices)
            and _may_be_definite(sparse.csr_array((values, columns, starts), shape=self._matrix.shape))
        )
        self._cholesky: Any = None
        self._left_out = np.empty(0, dtype=np.int64)
        self._scale: Floats | None = None  # the root of the diagonal, once the matrix has been factorised

    @property
    def promising(self) -> bool:
        """False once it has declined more often than it has helped."""
        return self._credit > 0

    def assemble(self) -> None:
        """Assemble and factorise. `problem.A` gets the matrix too, for the script and for its own solver."""
        values = self._matrix.data
        values[:] = 0
        fem.assemble_matrix(self._assembled, self._problem.a, bcs=self._problem.bcs)
        self._as_petsc.copy(self._problem.A, PETSc.Mat.Structure.SAME_NONZERO_PATTERN)
        if self._cholesky is None or values.take(self._left_out).any():
            self._analyse(leave_out_zeros=self._cholesky is None)
        self._scale = np.sqrt(values.take(self._diagonal)) if self._cholesky.factorise(values) else None

    def solve(self, load: Floats) -> Floats | None:
        """The solution for the matrix last assembled, or None."""
        if self._scale is not None and np.isfinite(load).all():
            x = self._cholesky.solve(load)
            if abs((self._matrix @ x - load) / self._scale).max() <= _ROUND_OFF * abs(x * self._scale).max():
                self._credit += 1
                return x
        self._credit -= 1
        return None

    def _analyse(self, leave_out_zeros: bool) -> None:
        # numba takes a moment to load, so problems that cannot use it never do.
        from uqplug.fenicsx.tuned.cholesky import Cholesky

        matrix, size = self._matrix, self._matrix.shape[0]
        rows, columns = np.repeat(np.arange(size), np.diff(matrix.indptr)), matrix.indices
        mirror = np.lexsort((rows, columns))
        # Dirichlet rows are full of zeros, and so are the couplings across right angles.
        kept = (matrix.data != 0) | (matrix.data[mirror] != 0) | (rows == columns) | (not leave_out_zeros)
        self._left_out, self._diagonal = np.flatnonzero(~kept), np.flatnonzero(rows == columns)
        pattern = sparse.csr_array((np.flatnonzero(kept), (rows[kept], columns[kept])), shape=matrix.shape)
        self._cholesky = Cholesky(pattern, _best_order(pattern))


def _may_be_definite(matrix: Any) -> bool:
    diagonal = matrix.diagonal()
    return bool((diagonal > 0).all() and abs(matrix - matrix.T).max() <= _ROUND_OFF * diagonal.max())


def _best_order(pattern: Any) -> Ints:
    """The order of elimination that costs least, among those that this PETSc offers."""
    from uqplug.fenicsx.tuned.fronts import operations

    graph = _as_petsc(pattern.astype(float))
    best, least = np.arange(pattern.shape[0]), np.inf
    for method, package in (("nd", None), ("amd", "suitesparse"), ("metisnd", "metis")):
        if package and not PETSc.Sys.hasExternalPackage(package):
            continue
        if method != "metisnd" or least > _WORTH_METIS * pattern.nnz:
            order = graph.getOrdering(method)[0].indices.astype(np.int64)
            if (cost := operations(pattern, order)) < least:
                best, least = order, cost
    return best


def _as_petsc(matrix: Any) -> Any:
    """A PETSc matrix that shares the values of a CSR array."""
    structure = (each.astype(PETSc.IntType, copy=False) for each in (matrix.indptr, matrix.indices))
    return PETSc.Mat().createAIJWithArrays(matrix.shape, (*structure, matrix.data), comm=PETSc.COMM_SELF)
