"""Runners and the journal: the only place that talks MPI on the core's behalf."""

from uqplug.solves.driver import execute
from uqplug.solves.team import Team

__all__ = ["Team", "execute"]
