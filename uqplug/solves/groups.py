"""Groups: the ranks that share one solve."""

from collections import Counter
from numbers import Integral
from typing import Any

from uqplug.errors import InputError
from uqplug.solves.launcher import check_launcher
from uqplug.solves.team import Team

chosen_sizes: set[int] = set()  # given to `split`: such groups are no oversight, and need no hint


def split(comm: Any, ranks_per_solve: int) -> Any:
    """The communicator of this rank's group: build the mesh on it, and give `comm` itself to `fit`.

    Collective. Groups are runs of consecutive ranks, which launchers put on the same node.
    """
    team = Team(comm)
    check_launcher(comm)
    asked = team.allgather(ranks_per_solve)
    if not all(isinstance(count, Integral) and int(count) >= 1 and count == asked[0] for count in asked):
        raise InputError(
            f"The ranks per solve must be a whole number from 1 up, the same on every rank, not "
            f"{' and '.join(dict.fromkeys(map(repr, asked)))}."
        )
    if team.size % ranks_per_solve:
        divisors = ", ".join(str(count) for count in range(1, team.size + 1) if team.size % count == 0)
        raise InputError(
            f"{team.size} rank{'s' * (team.size > 1)} cannot be split into groups of {ranks_per_solve}. "
            f"Start a multiple of {ranks_per_solve} ranks, or choose the ranks per solve from {divisors}."
        )
    chosen_sizes.add(ranks_per_solve)
    return comm and comm.Split(team.rank // ranks_per_solve, team.rank)


def leader_of(team: Team, model_comm: Any) -> int:
    """The lowest rank of `team` that shares this rank's solves. Collective."""
    with team.together():
        members = _members(team, model_comm)
    claims = team.allgather((members[0], len(members)))
    if any(count != size for (_, size), count in Counter(claims).items()):
        raise InputError(
            "The ranks disagree on who shares a solve. Build the model the same way on every rank, on "
            "MPI.COMM_SELF or on the communicator from uqplug.split."
        )
    return members[0]


def _members(team: Team, model_comm: Any) -> list[int]:
    if Team(model_comm).size == 1:
        return [team.rank]
    own, whole = model_comm.Get_group(), team.comm.Get_group()
    members = sorted(own.Translate_ranks(None, whole))
    own.Free()
    whole.Free()
    if members[0] < 0:  # MPI_UNDEFINED
        raise InputError(
            f"The model is spread over {model_comm.size} ranks, and comm does not hold them all. Pass a comm "
            "that does, such as MPI.COMM_WORLD, or build the model on MPI.COMM_SELF."
        )
    return members
