"""A `NonlinearProblem` with the faster assembly of its Jacobian."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dolfinx import fem
from dolfinx.fem import petsc

from uqplug.fenicsx.tuned.assembly import Assembler


class TunedNewton:
    """Newton's steps stay the same: the solver and the matrix are still the problem's own."""

    def __init__(self, problem: Any) -> None:
        self._problem, self._assembler = problem, Assembler(problem.J, problem.A)

    @staticmethod
    def suits(problem: Any) -> bool:
        """Whether the Jacobian is one form on one rank, assembled by DOLFINx's own callback."""
        operator, _, callback = problem.solver.getJacobian()
        return (
            isinstance(problem.J, fem.Form)
            and problem.P_mat is None
            and operator == problem.A
            and operator.getType() == "seqaij"
            and callback[0] is petsc.assemble_jacobian
        )

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Inside the block, the problem's solver gets its Jacobian from here."""
        solver = self._problem.solver
        _, _, (callback, args, keywords) = solver.getJacobian()
        if callback is petsc.assemble_jacobian:
            solver.setJacobian(self._assemble, args=args, kargs=keywords)
        try:
            yield
        finally:
            solver.setJacobian(callback, args=args, kargs=keywords)

    def _assemble(self, _solver: Any, x: Any, *_matrices: Any, u: Any, bcs: list[Any], **_forms: Any) -> None:
        petsc.assign(x, u)
        self._assembler.assemble(bcs)
