"""`attach`: a model from a problem that a script has already set up."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from dolfinx import fem
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from mpi4py import MPI
from numpy.typing import ArrayLike
from petsc4py import PETSc

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError, SolveError
from uqplug.fenicsx import requests
from uqplug.fenicsx.bindings import Binding, FieldBinding, bind
from uqplug.fenicsx.convergence import watching
from uqplug.fenicsx.fingerprint import digest, problem_digests
from uqplug.fenicsx.form_cache import safe_form_cache
from uqplug.fenicsx.outputs import OutputReader, difference
from uqplug.fenicsx.probes import Probe
from uqplug.fenicsx.reach import FUNCTIONS, MESHES, Reach
from uqplug.fenicsx.state import State, array_of, same_bits
from uqplug.inputs import Inputs
from uqplug.layout import UNNAMED
from uqplug.model import Model, Shared
from uqplug.spaces import OutputSpace

_PROBLEMS = (LinearProblem, NonlinearProblem)
_FORGETFUL = ("none", "lu", "cholesky", "ilu", "icc", "jacobi", "bjacobi", "sor", "hypre", None)
_LOOSE = 1e-7  # a solver tolerance above this is worth a note
_GROSS = 1e-3  # a repeated solve that differs by more is not the solver's noise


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
        comm: The ranks that share a solve. Needed only where `problem` builds its own mesh.
    """
    return AttachedModel(problem, inputs, outputs, comm=comm)


class AttachedModel(Model):
    """What `attach` returns. Calling it with a point solves, and leaves the script's objects as they were."""

    def __init__(
        self, problem: Any, inputs: Mapping[str, Any], outputs: Any = None, *, comm: Any = None
    ) -> None:
        problem = _checked(problem)
        self._is_plain = type(problem) in _PROBLEMS
        self._solve = (lambda: problem.solve()) if isinstance(problem, _PROBLEMS) else problem
        self._bindings = bind(inputs)
        _check_keywords(self._solve, [each.name for each in self._bindings if each.target is None])
        if outputs is None and isinstance(problem, _PROBLEMS):
            outputs = requests.by_name(problem.u) or {"u": problem.u}
        self._named = outputs is None or isinstance(outputs, Mapping)
        asked = (outputs or {}) if self._named else {UNNAMED: outputs}
        with safe_form_cache():
            self._outputs = {str(name): requests.compiled(name, output) for name, output in asked.items()}
        self._requests = {name: requests.request(output) for name, output in self._outputs.items()}

        targets = [binding.target for binding in self._bindings]
        solving, reading = Reach(problem), Reach(*asked.values(), *self._outputs.values())
        self._reach = Reach(problem, *targets, *asked.values(), *self._outputs.values())
        self._meshes = self._reach.all(MESHES) or _meshes_of_constants(targets)  # they own the communicator
        self.comm = _communicator(self._meshes, comm)
        self._state = State(self._reach, [each for each in reading.all(list) if each in solving], self.comm)
        self._reader = OutputReader(self.comm)
        self._doubted = {each.name for each in self._bindings if not _is_seen(each, solving, reading)}
        if self._is_plain:
            _check_updated(self._outputs, problem, targets)
        self._primed = all(_preconditioner(solver) in _FORGETFUL for solver in self._reach.all(PETSc.KSP))
        self._verified, self._tolerance, self._noise = False, 0.0, 0.0

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of({name: law for binding in self._bindings for name, law in binding.laws().items()})

    def __call__(self, point: ArrayLike) -> Any:
        x = np.atleast_1d(np.asarray(point, dtype=float))
        if x.shape != (len(self.inputs),):
            raise InputError(
                f"The point has shape {x.shape}. Give one value for each of {', '.join(self.inputs.names)}."
            )
        if not self._primed:
            # Multigrid keeps the hierarchy of its first matrix, so that must be the same one everywhere.
            self._primed = True
            with suppress(SolveError):
                self(self._typical(0))
        try:
            return self._state.run(lambda: self._evaluate(x))
        except SolveError as error:
            error.add_note(f"The point was {self.inputs.describe(x)}.")
            raise

    def prepare(self, shared: Shared | None = None) -> Shared:
        arrays = {key: array for each in self._bindings for key, array in each.prepare(shared or {}).items()}
        if shared is None and not self._verified:
            with suppress(SolveError):  # the build decides what a failed solve means
                self._verify()
            self._verified = True
        return arrays

    def spaces(self) -> Mapping[str, OutputSpace]:
        for name, output in self._outputs.items():
            if isinstance(output, fem.Function):
                self._reader.read({name: output})
        return self._reader.spaces()

    def fingerprint(self) -> Mapping[str, str]:
        unknowns = [problem.u for problem in self._reach.all(_PROBLEMS)]
        fields = [output for output in self._outputs.values() if isinstance(output, fem.Function)]
        targets = [each.target for each in self._bindings if hasattr(each.target, "_cpp_object")]
        varying = Reach(*unknowns, *fields).all(FUNCTIONS) + [target._cpp_object for target in targets]
        probes = [
            (name, each.points.tolist()) for name, each in self._outputs.items() if isinstance(each, Probe)
        ]
        return problem_digests(self._reach, set(map(id, varying))) | {
            "outputs": digest([*self._outputs, *probes]),
            "random fields": digest(
                each.field.field for each in self._bindings if isinstance(each, FieldBinding)
            ),
        }

    def notes(self) -> list[str]:
        notes = [note for binding in self._bindings for note in binding.notes()]
        if self._tolerance > _LOOSE:
            notes.append(
                f"The linear solver stops at a relative residual of {self._tolerance:.0e}, which bounds the "
                "accuracy of any surrogate. For more, lower ksp_rtol or use a direct solver."
            )
        if self._noise > 1e-12:
            notes.append(
                f"Solving one point twice gave results that differ by {self._noise:.0e} of their size."
            )
        return notes

    @cached_property
    def _columns(self) -> list[slice]:
        ends = np.cumsum([0, *(len(Inputs.of(binding.laws())) for binding in self._bindings)]).tolist()
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    def _typical(self, score: float) -> Floats:
        return self.inputs.from_normal(np.full(len(self.inputs), score))

    def _evaluate(self, x: Floats) -> Any:
        with safe_form_cache(), watching() as watch:
            keywords: dict[str, Any] = {}
            for binding, columns in zip(self._bindings, self._columns, strict=True):
                keywords |= binding.assign(x[columns])
            assigned = {} if self._verified or self._is_plain else self._assigned()
            returned = self._solve(**keywords)
            if assigned:
                self._doubted |= {
                    name for name, now in self._assigned().items() if not same_bits(now, assigned[name])
                }
            results = {name: get(returned) for name, get in self._requests.items()} or requests.by_name(
                returned
            )
            values = self._reader.read(results or {UNNAMED: returned})
        self._tolerance = max(self._tolerance, watch.loosest)
        for name, value in values.items():
            if np.asarray(value).dtype.kind in "fc" and not np.isfinite(value).all():
                raise SolveError(
                    f"The output {name!r} is not finite. Check the coefficients, or narrow the inputs."
                )
        return values if self._named and results else values[UNNAMED]

    def _assigned(self) -> dict[str, Any]:
        return {
            each.name: array_of(each.target).copy()
            for each in self._bindings
            if hasattr(each.target, "_cpp_object")
        }

    def _verify(self) -> None:
        """Spend a few solves on what cannot be told by looking. They also compile a function's forms."""
        if self._is_plain and not self._doubted:
            return
        centre = self._typical(0.1)  # not the medians, which a script may well overwrite an input with
        first = self(centre)
        if not self._is_plain:
            self._noise = difference(first, self(centre))
            if self._noise > _GROSS:
                raise ModelError(
                    "Solving one point twice gave different results, so the solve depends on the one before "
                    "or on chance. Reset its counters, matrices and random generators at the top of the function."
                )
        moved = self._typical(-0.7)
        for binding, columns in zip(self._bindings, self._columns, strict=True):
            point = centre.copy()
            point[columns] = moved[columns]
            if binding.name in self._doubted and difference(first, self(point)) <= self._noise:
                raise InputError(
                    f"Input {binding.name!r} moves no output: the solve overwrites it, or does not use it. Give "
                    "the very object that the forms or boundary conditions were built with."
                )


def _checked(problem: Any) -> Any:
    owner = getattr(problem, "__self__", None)
    if isinstance(owner, _PROBLEMS) and problem == owner.solve:
        return owner
    if not (isinstance(problem, _PROBLEMS) or callable(problem)) or hasattr(problem, "ufl_shape"):
        raise InputError(
            f"attach takes a LinearProblem, a NonlinearProblem or a function that solves, not a "
            f"{type(problem).__name__}. Wrap the solve in a function, as in lambda: solver.solve(b, x)."
        )
    return problem


def _check_keywords(solve: Callable[..., Any], names: list[str]) -> None:
    try:
        inspect.signature(solve).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"The solve cannot be called with {', '.join(names) or 'no arguments'}: {error}. An input given as "
            "a law alone is passed as a keyword argument; give any other as the pair (Constant, law)."
        ) from None


def _check_updated(outputs: Mapping[str, Any], problem: Any, targets: list[Any]) -> None:
    """Refuse an output Function that nothing writes, such as a stress that the script interpolates later."""
    others = [*targets, *outputs.values()]
    if any(callable(each) and not isinstance(each, fem.Function | fem.Constant | Probe) for each in others):
        return
    written = [array_of(function) for function in Reach(problem.u, *targets).all(FUNCTIONS)]
    for name, output in outputs.items():
        function = output.function if isinstance(output, Probe) else output
        if isinstance(function, fem.Function):
            shared = any(np.may_share_memory(function.x.array, array) for array in written)
            if not function.function_space.mesh.comm.allreduce(shared):
                raise InputError(
                    f"Output {name!r} is a Function that solving the problem does not change. Give problem.u, a "
                    "view such as problem.u.sub(0), a UFL expression, or a function that updates and returns it."
                )


def _is_seen(binding: Binding, *reaches: Reach) -> bool:
    target = getattr(binding.target, "_cpp_object", None)
    return target is None or any(target in reach for reach in reaches)


def _meshes_of_constants(targets: list[Any]) -> list[Any]:
    return [target.ufl_domain().ufl_cargo() for target in targets if isinstance(target, fem.Constant)]


def _communicator(meshes: list[Any], given: Any) -> Any:
    if given is not None:
        return given
    return max((mesh.comm for mesh in meshes), key=lambda comm: comm.size, default=MPI.COMM_SELF)


def _preconditioner(solver: Any) -> str | None:
    return solver.getPC().getType() if solver else None
