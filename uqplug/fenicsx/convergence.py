"""Makes a PETSc solver that did not converge a failed solve. DOLFINx itself says nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dolfinx.nls.petsc import NewtonSolver
from petsc4py import PETSc

from uqplug.errors import SolveError
from uqplug.fenicsx.patching import calling_through

_SOLVERS = {
    PETSc.KSP: "linear solver",
    PETSc.SNES: "nonlinear solver",
    PETSc.TS: "time stepper",
    PETSc.TAO: "optimiser",
}
_NOT_CONVERGED = 91  # PETSC_ERR_NOT_CONVERGED
_UNSOLVED = 1e-2  # a residual above this share of the load
_BLOWN_UP = 1e12  # terms of A x this many times the load, so that their round-off rivals it
_SINGULAR = (
    "The linear solver claims to have converged, but the matrix is singular: the solution is huge and does "
    "not solve the system. Look for a missing boundary condition or a vanishing coefficient."
)
_FACTORISING = ("lu", "cholesky", "ilu", "icc", "bjacobi", "asm")
_MUMPS_SWITCHES = (6, 7, 8, 10, 13, 14, 22, 23, 24, 25, 28, 29, 35)  # the ICNTL that users set
_MUMPS_THRESHOLDS = (1, 2, 3, 4, 5, 7)  # CNTL

_watches: list["Watch"] = []  # where blocks nest, the innermost is the judge


class Watch:
    """What `watching` has seen."""

    def __init__(self) -> None:
        self.solves = 0
        self.failure: str | None = None
        self.loosest: float = 0.0  # the largest relative tolerance of an outermost iterative linear solver
        self.matrices: set[int] = set()  # the ids of those that outermost linear solvers were given
        self._proven: set[int] = set()  # of those that are not singular; once is enough for a time loop
        self._thrown: tuple[BaseException, str] | None = None
        self._solving = False

    def _solve(self, original: Callable[..., Any], solver: Any, *args: Any, **options: Any) -> Any:
        # An inner solver may stop early on purpose; the outer one is the judge.
        if self._solving or self is not _watches[-1]:
            return original(solver, *args, **options)
        self._solving = True
        self.solves += 1
        try:
            with _without_errors(solver) as wants_error:
                result = original(solver, *args, **options)
        except PETSc.Error as error:
            lines = [line for line in str(error).splitlines() if " at /" not in line]
            self._thrown = error, f"The {_kind(solver)} raised a PETSc error: {' '.join(lines)}"
            raise
        finally:
            self._solving = False
        failure = _failure(solver)
        if not failure and isinstance(solver, PETSc.KSP):
            failure = self._review(solver)
        if failure:
            if isinstance(solver, PETSc.KSP | PETSc.SNES):
                _renew_factors(solver if isinstance(solver, PETSc.KSP) else solver.getKSP())
            if wants_error:  # the script may catch this and try again, with a smaller step
                self._thrown = PETSc.Error(_NOT_CONVERGED), failure
                raise self._thrown[0]
            self.failure = failure
            raise SolveError(failure)
        return result

    def _review(self, solver: Any) -> str | None:
        """Take note of a linear solve that PETSc calls converged, and say if it is not."""
        if solver.getType() != "preonly":
            self.loosest = max(self.loosest, solver.rtol)
        matrix, load, solution = solver.getOperators()[0], solver.getRhs(), solver.getSolution()
        self.matrices.add(matrix.id)
        if matrix.id in self._proven or load == solution or not load.norm():
            return None
        if _is_blown_up(matrix, load, solution):
            return _SINGULAR
        self._proven.add(matrix.id)
        return None

    def _solve_newton(self, original: Callable[..., Any], solver: Any, function: Any) -> Any:
        """DOLFINx's deprecated `NewtonSolver`, which works in C++ and has no reason to give."""
        if self is not _watches[-1]:
            return original(solver, function)
        self.solves += 1
        failure = "NewtonSolver did not converge. Raise its max_it or narrow the inputs."
        try:
            iterations, converged = original(solver, function)
        except RuntimeError as error:
            self._thrown = error, f"{failure} {error}"
            raise
        if not converged:
            self.failure = failure
            raise SolveError(failure)
        return iterations, converged


@contextmanager
def watching() -> Iterator[Watch]:
    """Inside the block, a PETSc solver that diverges or throws raises `SolveError`, with PETSc's reason.

    That holds for every solver called from Python, whenever and however it was made.
    """
    watch = Watch()
    try:
        with ExitStack() as stack:
            _watches.append(watch)
            stack.callback(_watches.pop)
            for kind in _SOLVERS:
                stack.enter_context(calling_through(watch._solve, kind, "solve"))
            stack.enter_context(calling_through(watch._solve_newton, NewtonSolver, "solve"))
            yield watch
    except RuntimeError as error:  # PETSc.Error is one
        if watch._thrown is None or watch._thrown[0] is not error:
            raise
        raise SolveError(watch._thrown[1]) from None
    finally:
        watch._thrown = None  # its traceback holds the solver
    if watch.failure:  # the script swallowed the error
        raise SolveError(watch.failure)


@contextmanager
def _without_errors(solver: Any) -> Iterator[bool]:
    """Suspend `error_if_not_converged`: its error leaves vectors locked, and every later solve fails."""
    solvers = [solver, solver.getKSP()] if isinstance(solver, PETSc.SNES) else [solver]
    strict = [
        each for each in solvers if isinstance(each, PETSc.KSP | PETSc.SNES) and each.getErrorIfNotConverged()
    ]
    for each in strict:
        each.setErrorIfNotConverged(False)
    try:
        yield bool(strict)
    finally:
        for each in strict:
            each.setErrorIfNotConverged(True)


def _renew_factors(solver: Any) -> None:
    """Drop a failed solver's factors, keeping its settings: ILU and MUMPS would refuse every later matrix."""
    method = solver.getPC()
    if method.getType() == "fieldsplit":
        for inner in method.getFieldSplitSubKSP():
            _renew_factors(inner)
    if method.getType() not in _FACTORISING or solver.getConvergedReason() >= 0:
        return
    switches, thresholds, operators = {}, {}, solver.getOperators()
    if method.getType() in ("lu", "cholesky") and method.getFactorSolverType() == "mumps":
        switches = {index: method.getFactorMatrix().getMumpsIcntl(index) for index in _MUMPS_SWITCHES}
        thresholds = {index: method.getFactorMatrix().getMumpsCntl(index) for index in _MUMPS_THRESHOLDS}
    method.reset()
    method.setFailedReason(PETSc.PC.FailedReason.NOERROR)
    solver.setOperators(*operators)
    if switches:
        method.setFactorSetUpSolverType()
    for index, value in switches.items():
        method.getFactorMatrix().setMumpsIcntl(index, value)
    for index, value in thresholds.items():
        method.getFactorMatrix().setMumpsCntl(index, value)


def _is_blown_up(matrix: Any, load: Any, solution: Any) -> bool:
    """A pivot that is round-off, not zero, passes every solver's test: none looks at the true residual."""
    work = load.duplicate()
    try:
        with suppress(PETSc.Error):  # a matrix-free operator may have no diagonal
            matrix.mult(solution, work)
            work.axpy(-1, load)
            if work.norm() > _UNSOLVED * load.norm():
                matrix.getDiagonal(work)
                work.pointwiseMult(work, solution)
                return bool(work.norm() > _BLOWN_UP * load.norm())
        return False
    finally:
        work.destroy()


def _failure(solver: Any) -> str | None:
    reason = solver.getConvergedReason()
    if reason >= 0:
        return None
    why = _name(solver.ConvergedReason, reason)
    if isinstance(solver, PETSc.SNES) and (inner := solver.getKSP().getConvergedReason()) < 0:
        why += f", from {_name(PETSc.KSP.ConvergedReason, inner)}"
    steps = solver.getStepNumber() if isinstance(solver, PETSc.TS) else solver.getIterationNumber()
    remedy = (
        "Raise its iteration limit or narrow the inputs."
        if "MAX_IT" in why
        else "Check that the problem is well posed there, or narrow the inputs."
    )
    return (
        f"The {_kind(solver)} ({solver.getType()}) did not converge: PETSc's reason is {why} ({reason}), "
        f"after {steps} iteration{'' if steps == 1 else 's'}. {remedy}"
    )


def _kind(solver: Any) -> str:
    return next(words for kind, words in _SOLVERS.items() if isinstance(solver, kind))


def _name(reasons: type, reason: int) -> str:
    return next((name for name, value in vars(reasons).items() if value == reason), "unknown")
