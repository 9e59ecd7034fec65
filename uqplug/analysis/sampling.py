"""Quasi-random points in independent replicates, shared among ranks so that their number changes nothing."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.stats import qmc

from uqplug.arrays import Floats, blocks
from uqplug.errors import check_count
from uqplug.inputs import Inputs
from uqplug.samples import BLOCK_VALUES
from uqplug.solves import Team

MAX_SAMPLES = 10**10
_USUAL_REPLICATE, _MOST_REPLICATES = 2**16, 256
_MOST_ROWS = 2**12
_HALF_STEP = 2.0**-31  # Sobol points lie on a grid that includes 0, whose quantile is infinite

Part = TypeVar("Part")


@dataclass(frozen=True)
class Design:
    """n points, as several scrambled Sobol sequences. Their disagreement measures the sampling error."""

    inputs: Inputs
    n: int
    seed: int
    fewest_replicates: int
    copies: int = 1  # independent points in each row, with each input's values side by side

    @property
    def replicates(self) -> int:
        return min(max(self.fewest_replicates, self.n // _USUAL_REPLICATE), _MOST_REPLICATES, self.n)

    def size(self, replicate: int) -> int:
        return self.n // self.replicates + (replicate < self.n % self.replicates)

    def points(self, replicate: int, rows: int) -> Iterator[Floats]:
        """One replicate's points, in blocks of at most `rows`."""
        return self._draw(replicate, self.size(replicate), rows)

    def pilot(self, count: int, rows: int) -> Iterator[Floats]:
        """Points that belong to no replicate."""
        return self._draw(self.replicates, count, rows)

    def _draw(self, stream: int, count: int, rows: int) -> Iterator[Floats]:
        p = len(self.inputs)
        sequence = qmc.Sobol(self.copies * p, rng=np.random.default_rng([self.seed, stream]))
        for block in blocks(count, rows):
            with warnings.catch_warnings(action="ignore"):  # that the count is no power of 2
                u = sequence.random(block.stop - block.start) + _HALF_STEP
            by_copy = self.inputs.ppf(u.reshape(-1, p, self.copies).swapaxes(1, 2))
            yield by_copy.swapaxes(1, 2).reshape(u.shape)


def sample_count(n: Any) -> int:
    """A user's `n`, which may be written 1e6."""
    n = int(n) if isinstance(n, float) and n.is_integer() else n
    check_count("The number of samples", n, 2, MAX_SAMPLES)
    return int(n)


def block_rows(width: int) -> int:
    """How many rows of this many numbers to hold at once."""
    return max(min(BLOCK_VALUES // width, _MOST_ROWS), 1)


def in_order(team: Team, count: int, work: Callable[[int], Part]) -> Iterator[Part]:
    """`work(0)`, `work(1)` and so on, each done by one rank and seen by all, so that sums agree exactly."""
    for turn in blocks(count, team.size):
        mine = turn.start + team.rank
        with team.together():
            part = work(mine) if mine < count else None
        for root in range(turn.stop - turn.start):
            yield team.broadcast(part, root)
