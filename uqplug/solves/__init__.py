"""Runners and the journal: the only place that talks MPI on the core's behalf.

- driver, build, table: `execute` runs a plan, and answers its points from the journal or from a runner.
- runner, pool, pool_job: the runner's interface, which solves in a loop, and the runner for an executor.
- ranks, claiming, dealing: the runners for MPI: on one node, and across nodes.
- roles, worker, mail: what the other ranks do meanwhile, and the messages between them.
- solver, outcomes: one solve: the call, the checks of its result, and what comes of it.
- journal, segments, crashes, resume, recheck, source: a study's files, and whether a run may go on from them.
- team, groups, launcher, threads, faults, progress: the job that all this runs in.
"""

from uqplug.solves.driver import execute
from uqplug.solves.groups import split
from uqplug.solves.launcher import world
from uqplug.solves.team import Team
from uqplug.solves.threads import share_cores

__all__ = ["Team", "execute", "share_cores", "split", "world"]
