"""A `LinearProblem` that assembles and factorises only what has changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from dolfinx import fem
from dolfinx.fem import petsc
from petsc4py import PETSc

from uqplug.fenicsx.reach import Dependencies
from uqplug.fenicsx.tuned.assembly import Assembler
from uqplug.fenicsx.tuned.symmetric import SymmetricSystem


class TunedLinear:
    """A faster `solve` for one `LinearProblem`, with the same effect on its matrix, vectors and solution.

    It goes by the values that the forms read, so it holds whatever a script does between two solves.
    """

    def __init__(self, problem: Any) -> None:
        self._problem, self._comm = problem, problem.a.mesh.comm
        self._forms = problem.a, problem.L
        self._of_matrix, self._of_load = Dependencies(problem.a), Dependencies(problem.L)
        self._assembler = Assembler(problem.a, problem.A)
        self._load = np.zeros_like(problem.u.x.array)
        self._assembled: Any = None  # the conditions, and PETSc's count of changes, of the matrix made here
        self._symmetric: SymmetricSystem | None = None
        self._factorised = False

    @staticmethod
    def suits(problem: Any) -> bool:
        """Whether the problem is one pair of UFL forms, solved by DOLFINx's own method."""
        return (
            getattr(problem.solve, "__func__", None) is petsc.LinearProblem.solve
            and all(isinstance(form, fem.Form) and form.ufcx_form for form in (problem.a, problem.L))
            and isinstance(problem.u, fem.Function)
            and problem.P_mat is None
        )

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside the block, the problem's `solve` is this one."""
        self._problem.solve = self.solve
        try:
            yield
        finally:
            vars(self._problem).pop("solve", None)

    def solve(self) -> Any:
        """Collective."""
        problem = self._problem
        if (problem.a, problem.L) != self._forms:  # the script has put others in their place
            return petsc.LinearProblem.solve(problem)
        stale = self._of_matrix.changed() or self._assembled != (list(problem.bcs), problem.A.stateGet())
        if self._comm.allreduce(stale):
            self._assembled = None
            self._assemble_matrix()
            self._assembled = list(problem.bcs), problem.A.stateGet()
        self._assemble_load()
        x = self._symmetric.solve(problem.b.array_r) if self._symmetric and self._factorised else None
        if x is None:
            problem.solver.solve(problem.b, problem.x)
            problem.x.ghostUpdate(PETSc.InsertMode.INSERT, PETSc.ScatterMode.FORWARD)
            petsc.assign(problem.x, problem.u)
        else:
            problem.x.array_w[:] = problem.u.x.array[:] = x
            problem.solver.setConvergedReason(PETSc.KSP.ConvergedReason.CONVERGED_ITS)
        return problem.u

    def _assemble_matrix(self) -> None:
        self._assembler.assemble(self._problem.bcs)
        self._factorised = False
        if self._assembler.matrix is not None and self._is_plain_direct():
            self._symmetric = self._symmetric or SymmetricSystem(self._assembler.matrix)
            self._factorised = self._symmetric.factorise()

    def _assemble_load(self) -> None:
        problem = self._problem
        if self._of_load.changed():
            self._load[:] = 0
            fem.assemble_vector(self._load, problem.L)
        prescribed = np.zeros_like(self._load)
        for condition in problem.bcs:
            condition.set(prescribed)
        with problem.b.localForm() as local:
            local.array_w[:] = self._load
            if prescribed.any():
                fem.apply_lifting(local.array_w, [problem.a], [problem.bcs])
        problem.b.ghostUpdate(PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)
        for condition in problem.bcs:
            condition.set(problem.b.array_w)

    def _is_plain_direct(self) -> bool:
        """Whether the problem's own solver is a factorisation of a real matrix, and no more."""
        solver, matrix = self._problem.solver, self._problem.A
        return (
            self._load.dtype == np.float64
            and solver.getType() == "preonly"
            and solver.getPC().getType() in ("lu", "cholesky")
            and solver.getOperators() == (matrix, matrix)
            and not matrix.getNullSpace()
        )
