"""The numeric half of a sparse Cholesky factorisation, for many matrices of one pattern.

It is the multifrontal method. General solvers rebuild their index maps for each matrix and call BLAS for the
smallest fronts too; on meshes in the plane that is most of their time. Here the maps are made once.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address

from uqplug.arrays import Floats, Ints
from uqplug.fenicsx.tuned.fronts import Fronts, analyse

_SMALL = 8000  # a front's pivots times its size squared, below which plain loops beat calls to BLAS
_SINGULAR = 1e-9  # a pivot that has lost all but this share of its diagonal entry may be round-off

# Indices are unsigned throughout, which spares the loops numba's test for negative ones.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
_kernel, _step = njit(cache=True, **_OPTIONS), njit(inline="always", **_OPTIONS)
_ONE = np.uint64(1)


def _routine(library: str, name: str, pointers: int) -> Any:
    """One of SciPy's BLAS or LAPACK routines, linked by name so that numba can cache its callers."""
    add_symbol(f"uqplug_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"uqplug_{name}", types.void(*[types.uintp] * pointers))


_potrf, _trsm, _syrk = (
    _routine("lapack", "dpotrf", 5),
    _routine("blas", "dtrsm", 11),
    _routine("blas", "dsyrk", 10),
)


class Cholesky:
    """The factor of one symmetric positive definite matrix after another."""

    def __init__(self, pattern: Any, order: Ints) -> None:
        """`pattern` is a symmetric CSR array whose entries say where to find the matrix's among `values`."""
        self._order, self._entries, self._fronts = analyse(pattern, order)
        self._factor = np.empty(self._fronts.panels[-1])
        self._work = np.empty(self._fronts.updates[-1])

    def factorise(self, values: Floats) -> bool:
        """Factorise a matrix from half its entries. False unless it is safely positive definite."""
        return _factorise(self._fronts, values.take(self._entries), self._factor, self._work)

    def solve(self, load: Floats) -> Floats:
        x, solution = load.take(self._order), np.empty(len(load))
        _substitute(self._fronts, self._factor, x)
        solution[self._order] = x
        return solution


@_kernel
def _factorise(fronts: Fronts, values: Floats, factor: Floats, work: Floats) -> bool:
    """A front has k pivots and r rows below them. Only upper triangles are used."""
    pivots, starts, _, places, child, sibling, panels, updates, entries, entry_places = fronts
    sizes = np.zeros(4, np.int32)
    letters, scalars = (
        np.array([ord("L"), ord("R"), ord("T"), ord("N")], np.uint8),
        np.array([1.0, -1.0, 0.0]),
    )
    for front in range(len(child)):
        first, panel, update = pivots[front], panels[front], updates[front]
        k, r = pivots[front + 1] - first, starts[front + 1] - starts[front]
        for place in range(panel, panels[front + 1]):
            factor[place] = 0
        for entry in range(entries[first], entries[first + k]):
            factor[entry_places[entry]] = values[entry]
        below = child[front]
        while below >= 0:
            _add_to_panel(factor, panel, k, r, work, updates[below], places, starts[below], starts[below + 1])
            below = sibling[below]
        if k * (k + r) ** 2 < _SMALL:
            _eliminate_in_loops(factor, panel, k, r, work, update)
        elif not _eliminate_by_blas(factor, panel, k, r, work, update, sizes, letters, scalars):
            return False
        for p in range(k):
            if not factor[panel + p * (k + r) + p] ** 2 > _SINGULAR * abs(values[entries[first + p]]):
                return False
        below = child[front]
        while below >= 0:
            _add_to_update(work, update, k, r, updates[below], places, starts[below], starts[below + 1])
            below = sibling[below]
    return True


@_step
def _add_to_panel(
    factor: Floats, panel: int, k: int, r: int, work: Floats, source: int, places: Ints, start: int, end: int
) -> None:
    """Add the lines of a child's update that belong to the pivots."""
    for i in range(end - start):
        if places[start + i] >= k:
            break
        line = panel + places[start + i] * (k + r)
        for j in range(i, end - start):
            factor[line + places[start + j]] += work[source + i * (end - start) + j]


@_step
def _add_to_update(
    work: Floats, update: int, k: int, r: int, source: int, places: Ints, start: int, end: int
) -> None:
    """Add the other lines of a child's update."""
    for i in range(end - start):
        if places[start + i] >= k:
            line = update + (places[start + i] - k) * r - k
            for j in range(i, end - start):
                work[line + places[start + j]] += work[source + i * (end - start) + j]


@_step
def _eliminate_in_loops(factor: Floats, panel: int, k: int, r: int, work: Floats, update: int) -> None:
    m = k + r
    for p in range(k):
        line = panel + p * m
        scale = 1 / np.sqrt(factor[line + p])
        for j in range(p, m):
            factor[line + j] *= scale
        for i in range(p + _ONE, k):
            multiple = factor[line + i]
            for j in range(i, m):
                factor[panel + i * m + j] -= multiple * factor[line + j]
    for i in range(r):
        multiple = factor[panel + k + i]
        for j in range(i, r):
            work[update + i * r + j] = -multiple * factor[panel + k + j]
        for p in range(_ONE, k):
            line = panel + p * m + k
            multiple = factor[line + i]
            for j in range(i, r):
                work[update + i * r + j] -= multiple * factor[line + j]


@_step
def _eliminate_by_blas(
    factor: Floats,
    panel: int,
    k: int,
    r: int,
    work: Floats,
    update: int,
    sizes: Any,
    letters: Any,
    scalars: Any,
) -> bool:
    """Fortran takes every argument by address, and sees the upper triangles as lower ones."""
    sizes[0], sizes[1], sizes[2] = k, r, k + r
    at = sizes.ctypes.data
    width, height, stride, status = at, at + 4, at + 8, at + 12
    at = letters.ctypes.data
    lower, right, transposed, plain = at, at + 1, at + 2, at + 3
    at = scalars.ctypes.data
    one, minus_one, zero = at, at + 8, at + 16
    top, bottom = factor[panel:].ctypes.data, factor[panel + k :].ctypes.data
    _potrf(lower, width, top, stride, status)
    if r and not sizes[3]:
        _trsm(right, lower, transposed, plain, height, width, one, top, stride, bottom, stride)
        _syrk(lower, plain, height, width, minus_one, bottom, stride, zero, work[update:].ctypes.data, height)
    return sizes[3] == 0


@_kernel
def _substitute(fronts: Fronts, factor: Floats, x: Floats) -> None:
    """Solve with the factor, then with its transpose, in place."""
    pivots, starts, rows, panels = fronts.pivots, fronts.starts, fronts.rows, fronts.panels
    for front in range(len(pivots) - 1):
        first, start = pivots[front], starts[front]
        k, r = pivots[front + 1] - first, starts[front + 1] - start
        for p in range(k):
            line = panels[front] + p * (k + r)
            value = x[first + p] = x[first + p] / factor[line + p]
            for j in range(p + _ONE, k):
                x[first + j] -= value * factor[line + j]
            for j in range(r):
                x[rows[start + j]] -= value * factor[line + k + j]
    for front in range(len(pivots) - 2, -1, -1):
        first, start = pivots[front], starts[front]
        k, r = pivots[front + 1] - first, starts[front + 1] - start
        for done in range(k):
            p = k - _ONE - done
            line, value = panels[front] + p * (k + r), x[first + p]
            for j in range(p + _ONE, k):
                value -= x[first + j] * factor[line + j]
            for j in range(r):
                value -= x[rows[start + j]] * factor[line + k + j]
            x[first + p] = value / factor[line + p]
