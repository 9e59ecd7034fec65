"""`execute`: the way in. It picks the runner, and makes every rank end alike."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from typing import Any, TypeVar

from uqplug.arrays import Seed
from uqplug.errors import InputError
from uqplug.inputs import Inputs
from uqplug.model import Model, as_model
from uqplug.plan import Plan
from uqplug.solves.build import Build
from uqplug.solves.groups import leader_of
from uqplug.solves.journal import Journal
from uqplug.solves.launcher import check_launcher
from uqplug.solves.pool import PoolRunner
from uqplug.solves.progress import Progress
from uqplug.solves.roles import run_on_ranks
from uqplug.solves.runner import Runner
from uqplug.solves.solver import Solver
from uqplug.solves.source import Source
from uqplug.solves.team import Team
from uqplug.solves.threads import share_cores

Result = TypeVar("Result")


def execute(
    model: Any,
    inputs: Any,
    make_plan: Callable[[Inputs, int], Plan[Result]],
    *,
    rng: Seed = None,
    comm: Any = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    stream: bool = False,
) -> Result:
    """Solve what `make_plan(inputs, seed)` asks for, and return the plan's result on every rank.

    Collective over `comm`, or else over the model's own communicator. The plan lives on rank 0. With
    `stream`, it sees only its latest batch, so that memory stays bounded however many points it asks for.
    Without `rng`, a stored study goes on with its own seed.
    """
    given = model
    model, model_comm = _adapted(given)
    team = Team(model_comm if comm is None else comm)
    check_launcher(team.comm)
    with team.together():
        model = as_model(model)
        journal = None if store is None else Journal(store)
        if executor is not None and team.size > 1:
            raise InputError("Give either an executor or a communicator of several ranks, not both.")

    seed = team.seed(rng)

    def lead(runner: Runner) -> Result:
        # The journal stays locked until the runner has let every solve end.
        with journal or nullcontext(), runner:
            if journal:
                journal.open()
            source = Source.of(given) if journal else Source()
            build = Build(runner, journal, Progress(progress, store), inputs, source)
            study = journal.study if journal and rng is None else None
            return build.run(make_plan, study.seed if study else seed, stream)

    if team.size > 1:
        with share_cores(team.comm):
            return run_on_ranks(team, model, model_comm, lead)
    leader_of(team, model_comm)  # refuses a model that is spread over more ranks than `comm`
    solver = Solver(model)
    return lead(
        Runner(solver) if executor is None else PoolRunner(solver, executor, isinstance(given, Model))
    )


def _adapted(model: Any) -> tuple[Any, Any]:
    """The model and the ranks that share its solves. Where DOLFINx is in use, its adapter has a say."""
    if not (callable(model) and {"dolfinx", "petsc4py.PETSc"} <= sys.modules.keys()):
        return model, getattr(model, "comm", None)
    from uqplug.fenicsx.plain import adapted

    return adapted(model)
