"""Direct solves of a symmetric positive definite problem on one rank, each checked by its residual."""

from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy import sparse

from uqplug.arrays import Floats, Ints
from uqplug.fenicsx.tuned.assembly import as_petsc

_ROUND_OFF = 1e-13  # the largest backward error of an answer that counts as a direct solver's
_WORTH_METIS = 2000  # operations for each entry of the matrix, from which METIS's time is repaid


class SymmetricSystem:
    """Stands in for a problem's direct solver, and declines wherever the answer could differ."""

    def __init__(self, matrix: Any) -> None:
        """`matrix` is a CSR array whose values change in place."""
        self._matrix = matrix
        # It gives up once it has declined more often than it has helped.
        self._credit = int(_may_be_definite(matrix))
        self._cholesky: Any = None
        self._left_out = np.empty(0, dtype=np.int64)

    def factorise(self) -> bool:
        """Whether the matrix, as it is now, has been factorised."""
        if self._credit <= 0:
            return False
        values = self._matrix.data
        if self._cholesky is None or values.take(self._left_out).any():
            self._analyse(leave_out_zeros=self._cholesky is None)
        if not self._cholesky.factorise(values):
            self._credit -= 1
            return False
        self._scale = np.sqrt(values.take(self._diagonal))
        return True

    def solve(self, load: Floats) -> Floats | None:
        """The solution for the factorised matrix, or None."""
        if not np.isfinite(load).all():
            return None
        x = self._cholesky.solve(load)
        exact = abs((self._matrix @ x - load) / self._scale).max() <= _ROUND_OFF * abs(x * self._scale).max()
        self._credit += 1 if exact else -1
        return x if exact else None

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
    diagonal, mirror = matrix.diagonal(), matrix.T.tocsr()
    return bool(
        np.array_equal(matrix.indptr, mirror.indptr)
        and np.array_equal(matrix.indices, mirror.indices)
        and (diagonal > 0).all()
        and abs(matrix.data - mirror.data).max() <= _ROUND_OFF * diagonal.max()
    )


def _best_order(pattern: Any) -> Ints:
    """The order of elimination that costs least, among those that this PETSc offers."""
    from uqplug.fenicsx.tuned.fronts import operations

    graph = as_petsc(pattern.astype(float))
    best, least = np.arange(pattern.shape[0]), np.inf
    for method, package in (("nd", None), ("amd", "suitesparse"), ("metisnd", "metis")):
        if package and not PETSc.Sys.hasExternalPackage(package):
            continue
        if method != "metisnd" or least > _WORTH_METIS * pattern.nnz:
            order = graph.getOrdering(method)[0].indices.astype(np.int64)
            if (cost := operations(pattern, order)) < least:
                best, least = order, cost
    return best
