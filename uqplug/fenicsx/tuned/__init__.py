"""A `LinearProblem`'s solve, without the work that repeats from one point to the next."""

from uqplug.fenicsx.tuned.problem import Tuned

__all__ = ["Tuned"]
