"""Runners and the journal: the only place that talks MPI on the core's behalf.

`driver` runs a plan. It asks the `journal` for each point, a `runner` (or `pool`, or `ranks`) for those
that it lacks, and keeps the answers in a `table`. Every runner solves through a `solver`.
"""

from uqplug.solves.driver import execute
from uqplug.solves.groups import split
from uqplug.solves.launcher import world
from uqplug.solves.team import Team
from uqplug.solves.threads import share_cores

__all__ = ["Team", "execute", "share_cores", "split", "world"]
