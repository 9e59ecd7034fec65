"""The solves of DOLFINx's problem classes, without the work that repeats from one point to the next."""

from dolfinx.fem.petsc import LinearProblem, NonlinearProblem

from uqplug.fenicsx.reach import Reach
from uqplug.fenicsx.tuned.linear import TunedLinear
from uqplug.fenicsx.tuned.newton import TunedNewton


def tune(reach: Reach) -> list[TunedLinear | TunedNewton]:
    """The tuned versions of all the problems within reach that can have one."""
    return [
        *(TunedLinear(problem) for problem in reach.all(LinearProblem) if TunedLinear.suits(problem)),
        *(TunedNewton(problem) for problem in reach.all(NonlinearProblem) if TunedNewton.suits(problem)),
    ]
