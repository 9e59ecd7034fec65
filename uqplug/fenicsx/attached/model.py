"""The model contract for a script's own problem."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from numpy.typing import ArrayLike
from petsc4py import PETSc

from uqplug.arrays import Floats
from uqplug.errors import InputError, SolveError
from uqplug.fenicsx import requests
from uqplug.fenicsx.attached import checks
from uqplug.fenicsx.attached.bindings import FieldBinding, bind
from uqplug.fenicsx.attached.frozen import FrozenMatrices
from uqplug.fenicsx.attached.functionals import Functional
from uqplug.fenicsx.attached.state import State
from uqplug.fenicsx.communicators import communicator
from uqplug.fenicsx.convergence import watching
from uqplug.fenicsx.fingerprint import digest, problem_digests
from uqplug.fenicsx.form_cache import safe_form_cache
from uqplug.fenicsx.new_meshes import NewMeshes
from uqplug.fenicsx.outputs import OutputReader
from uqplug.fenicsx.probes import Probe
from uqplug.fenicsx.reach import FUNCTIONS, Reach, array_of
from uqplug.fenicsx.tuned import tune
from uqplug.inputs import Inputs
from uqplug.layout import UNNAMED
from uqplug.model import Model, Shared
from uqplug.spaces import OutputSpace

_PROBLEMS = (LinearProblem, NonlinearProblem)
_FORGETFUL = (None, "none", "lu", "cholesky", "ilu", "icc", "jacobi", "bjacobi", "sor", "hypre")
_LOOSE = 1e-7  # a solver tolerance above this is worth a note
_ONE_AT_A_TIME = threading.RLock()  # threads would share the script's objects, and PETSc


def attach(
    problem: Any, inputs: Mapping[str, Any], outputs: Any = None, *, comm: Any = None
) -> "AttachedModel":
    """A model that sets `inputs`, solves `problem` and reads `outputs`. Collective over the mesh's ranks.

    Args:
        problem: A `LinearProblem`, a `NonlinearProblem`, or any function that solves, such as a time loop.
        inputs: By name, a pair of a `Constant` and its law (a list of them for a vector), of a `Function` and
            a random field, or of a setter function and a law. A law alone is a keyword argument of `problem`.
        outputs: By name, a `Function`, a scalar form, a UFL expression, a pair of a `Function` and points, or
            a function that returns numbers. By default, what the solve returns.
        comm: The ranks that share a solve. By default those of the meshes that `problem` uses or makes.
    """
    return AttachedModel(problem, inputs, outputs, comm=comm)


class AttachedModel(Model):
    """What `attach` returns. Calling it with a point solves, and leaves the script's objects as they were."""

    def __init__(
        self, problem: Any, inputs: Mapping[str, Any], outputs: Any = None, *, comm: Any = None
    ) -> None:
        problem = _problem_of(problem)
        self._is_plain = type(problem) in _PROBLEMS  # then all that a solve does is known
        self._solve = problem if callable(problem) else lambda **keywords: problem.solve(**keywords)
        self._bindings = bind(inputs)
        keywords = [each.name for each in self._bindings if each.target is None]
        checks.check_arguments(problem if callable(problem) else problem.solve, keywords)

        if outputs is None and self._is_plain:
            outputs = requests.by_name(problem.u) or {"u": problem.u}
        self._named = outputs is None or isinstance(outputs, Mapping)
        asked = (outputs or {}) if self._named else {UNNAMED: outputs}
        with safe_form_cache():
            self._outputs = {
                str(name): Functional.of(output) or requests.compiled(name, output)
                for name, output in asked.items()
            }
        self._requests = {name: requests.request(output) for name, output in self._outputs.items()}
        self._survey(problem, [*asked.values(), *self._outputs.values()], comm)
        self._reader, self._new_meshes = OutputReader(self.comm), NewMeshes(self.comm)
        self._verified, self._tolerance, self._noise = False, 0.0, 0.0

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of({name: law for binding in self._bindings for name, law in binding.laws().items()})

    def __call__(self, point: ArrayLike) -> Any:
        x = np.array(point, dtype=float, ndmin=1)
        if x.shape != (len(self.inputs),):
            names = ", ".join(self.inputs.names)
            raise InputError(f"The point has shape {x.shape}. Give one value for each of {names}.")
        with _ONE_AT_A_TIME:
            self._prime()
            try:
                return self._state.run(lambda: self._evaluate(x))
            except SolveError as error:
                error.add_note(f"The point was {self.inputs.describe(x)}.")
                raise

    def prepare(self, shared: Shared | None = None) -> Shared:
        arrays = {key: array for each in self._bindings for key, array in each.prepare(shared or {}).items()}
        if shared is None and not self._verified and (self._doubted or not self._is_plain):
            with suppress(SolveError):  # the build decides what a failed solve means
                self._verify()
        self._verified = True
        return arrays

    def spaces(self) -> Mapping[str, OutputSpace]:
        self._reader.expect(self._outputs)
        return self._reader.spaces()

    def fingerprint(self) -> Mapping[str, str]:
        unknowns = [problem.u for problem in self._reach.all(_PROBLEMS)]
        fields = [output for output in self._outputs.values() if isinstance(output, fem.Function)]
        varying = [*Reach(*unknowns, *fields).all(FUNCTIONS), *self._objects.values()]
        probes = {
            name: each.points.tolist() for name, each in self._outputs.items() if isinstance(each, Probe)
        }
        random = [each.field.field for each in self._bindings if isinstance(each, FieldBinding)]
        return problem_digests(self._reach, set(map(id, varying))) | {
            "outputs": digest([*self._outputs, *probes.items()]),
            "random fields": digest(enumerate(random)),
        }

    def notes(self) -> list[str]:
        notes = [note for binding in self._bindings for note in binding.notes()]
        if self._tolerance > _LOOSE:
            notes.append(
                f"The linear solver stops at a relative residual of {self._tolerance:.0e}, which bounds the "
                "accuracy of any surrogate. For more, lower ksp_rtol or use a direct solver."
            )
        if self._noise > 1e-12:
            notes.append(f"Two solves of one point differ by {self._noise:.0e} of the output's size.")
        return notes

    def __reduce__(self) -> Any:
        raise InputError(
            "An attached model cannot be sent to another process. Run the script under mpirun, and give fit "
            "comm=MPI.COMM_WORLD in place of the executor."
        )

    def _survey(self, problem: Any, outputs: list[Any], comm: Any) -> None:
        """Find the meshes, the state and the solvers that the problem and the outputs use."""
        targets = [binding.target for binding in self._bindings]
        self._objects = {
            each.name: each.target._cpp_object
            for each in self._bindings
            if hasattr(each.target, "_cpp_object")
        }
        solving, reading, self._reach = Reach(problem), Reach(*outputs), Reach(problem, *targets, *outputs)
        self.comm = communicator(self._reach) if comm is None else comm
        self._state = State(self._reach, [each for each in reading.all(list) if each in solving], self.comm)
        self._tuned = tune(self._reach)
        self._frozen = FrozenMatrices(None if self._is_plain else problem, self.comm)
        self._primed = all(ksp.getPC().getType() in _FORGETFUL for ksp in self._reach.all(PETSc.KSP) if ksp)
        self._doubted = {
            name for name, each in self._objects.items() if not (each in solving or each in reading)
        }
        if self._is_plain:
            checks.check_updated(self._outputs, problem.u, targets)

    @cached_property
    def _columns(self) -> list[slice]:
        """Where each binding's values lie in a point."""
        sizes = [len(Inputs.of(binding.laws())) for binding in self._bindings]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]

    def _at_score(self, score: float) -> Floats:
        return self.inputs.from_normal(np.full(len(self.inputs), score))

    def _prime(self) -> None:
        """Multigrid keeps the hierarchy of its first matrix, so that must be the same one in every group."""
        if not self._primed:
            self._primed = True
            with suppress(SolveError):
                self(self._at_score(0))

    def _evaluate(self, x: Floats) -> Any:
        with safe_form_cache(), watching() as watch, ExitStack() as stack:
            for tuned in self._tuned:
                stack.enter_context(tuned.installed())
            if not self._is_plain:
                stack.enter_context(self._new_meshes.counted())
            with self._frozen.checked(watch):
                returned = self._solve_at(x)
            asked = {name: get(returned) for name, get in self._requests.items()}
            results = asked or requests.by_name(returned)
            values = self._reader.read(results or {UNNAMED: returned})
        self._tolerance = max(self._tolerance, watch.loosest)
        for name, value in values.items():
            if np.asarray(value).dtype.kind in "fc" and not np.isfinite(value).all():
                raise SolveError(f"The output {name!r} is not finite. Check the inputs' ranges.")
        return values if self._named and results else values[UNNAMED]

    def _solve_at(self, x: Floats) -> Any:
        keywords: dict[str, Any] = {}
        for binding, columns in zip(self._bindings, self._columns, strict=True):
            keywords |= binding.assign(x[columns])
        self._frozen.note_inputs()
        watched = {} if self._verified or self._is_plain else self._objects
        assigned = {name: array_of(each).tobytes() for name, each in watched.items()}
        returned = self._solve(**keywords)
        self._doubted |= {
            name for name, each in watched.items() if array_of(each).tobytes() != assigned[name]
        }
        return returned

    def _verify(self) -> None:
        """Spend a few solves on what cannot be told by looking. They also compile a function's forms."""
        centre, far = self._at_score(0.1), self._at_score(-0.7)  # a script may well write the medians itself
        result = self(centre)
        if not self._is_plain:
            self._noise = checks.check_repeats(result, self(centre))
        doubted, moved = set().union(*self.comm.allgather(self._doubted)), []
        for binding, columns in zip(self._bindings, self._columns, strict=True):
            if binding.name in doubted:
                moved.append((binding.name, centre.copy()))
                moved[-1][1][columns] = far[columns]
        checks.check_effects(self, result, moved, self._noise)


def _problem_of(given: Any) -> Any:
    """A function that solves, or an object with a method `solve`."""
    owner = getattr(given, "__self__", None)
    if isinstance(owner, _PROBLEMS) and given == owner.solve:
        return owner
    if not (callable(given) or hasattr(given, "solve")) or isinstance(given, ufl.Form | ufl.core.expr.Expr):
        raise InputError(
            f"attach takes a LinearProblem, a NonlinearProblem or a function that solves, not a "
            f"{type(given).__name__}. Wrap the solve in a function, as in lambda: solver.solve(b, x)."
        )
    return given
