"""A build over MPI. Rank 0 leads, each other group's first rank works for it, and the rest follow theirs."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from uqplug.model import Model
from uqplug.solves.claiming import ClaimingRunner, Counter
from uqplug.solves.dealing import DealingRunner
from uqplug.solves.faults import FAULTS
from uqplug.solves.groups import leader_of
from uqplug.solves.runner import Runner
from uqplug.solves.solver import Solver
from uqplug.solves.team import Team
from uqplug.solves.worker import Worker

Result = TypeVar("Result")


def run_on_ranks(team: Team, model: Model, model_comm: Any, lead: Callable[[Runner], Result]) -> Result:
    """Call `lead` on rank 0 while the others serve it. Its result, or its error, is that of every rank."""
    leader, result = leader_of(team, model_comm), None
    with ExitStack() as stack:
        # Communicators of our own, so that no message of ours can meet one of the model's.
        group = Team(team.comm.Split(leader, team.rank))
        stack.callback(group.comm.Free)
        leaders = Team(team.comm.Split(int(team.rank != leader), team.rank))
        stack.callback(leaders.comm.Free)
        counter = Counter(leaders) if team.rank == leader and Counter.is_possible(leaders) else None
        if counter:
            stack.callback(counter.free)
        solver = Solver(model, group)
        with team.together():
            try:
                if team.rank:
                    _serve(team, solver, leaders, counter)
                else:
                    result = lead(
                        ClaimingRunner(solver, leaders, counter)
                        if counter
                        else DealingRunner(solver, leaders)
                    )
            except KeyboardInterrupt:
                if group.size == 1:  # the ranks of a larger one may be stuck in a collective
                    solver.close()
                raise
    return team.broadcast(result)


def _serve(team: Team, solver: Solver, leaders: Team, counter: Counter | None) -> None:
    try:
        if solver.group.rank == 0:
            Worker(solver, leaders, counter, team.rank).serve()
        else:
            solver.follow()
    except FAULTS as error:  # not the model's, which go to rank 0: this rank can no longer answer it
        team.abort(error)
