"""A CVT-HDMR surrogate as it grows: one refinement for each anchor."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from uqplug.arrays import Floats
from uqplug.hdmr.cvt import Tessellation, tessellate
from uqplug.hdmr.expansion import Expansion, Patchwork, join
from uqplug.hdmr.nodes import Nodes
from uqplug.hdmr.refinement import Refinement, Request
from uqplug.inputs import Inputs

_NUDGE = 0.15  # deviations: symmetric models vanish along the cuts through the very centre
_CLUSTERED = 4000  # points
_SLIGHTEST = 1e-3  # an input's least importance in the metric, beside the greatest


class Anchored:
    """Expansions about `count` CVT anchors, in the inputs' standard coordinates."""

    def __init__(self, inputs: Inputs, count: int, importance: Floats, rng: np.random.Generator) -> None:
        """Distances are weighted by each input's `importance`, so that cells split where it matters."""
        p = len(inputs)
        self.importance = importance
        self.follows_kinks = False
        scales = 1 / np.maximum(importance / (importance.max() or 1), _SLIGHTEST).round(3)
        windows = np.tile([-np.inf, np.inf], (count, p, 1))
        if count == 1:
            self.cells = Tessellation(np.zeros((1, p)), scales)
        else:
            sample = inputs.standardize(inputs.sample(max(_CLUSTERED, 200 * count), rng))
            self.cells = tessellate(sample, count, scales, rng)
            nearest = self.cells.nearest(sample)
            windows = np.array([_window(sample[nearest == cell], sample) for cell in range(count)])
        # A narrow cell's anchor is off the centre already.
        nudges = _NUDGE * rng.choice([-1, 1], (count, p)) * rng.uniform(0.7, 1.3, (count, p))
        anchors = self.cells.anchors + nudges * np.isinf(windows).all(axis=2)
        self.refinements = [
            Refinement(inputs, [Nodes(*each) for each in zip(inputs.laws, anchor, window, strict=True)])
            for anchor, window in zip(anchors, windows, strict=True)
        ]

    def __len__(self) -> int:
        """The number of terms."""
        return sum(map(len, self.refinements))

    @property
    def count(self) -> int:
        return len(self.refinements)

    @property
    def has_started(self) -> bool:
        """Whether every anchor is solved. A budget may end before that."""
        return all(map(len, self.refinements))

    @property
    def highest_degree(self) -> int:
        return max(int(each.terms.degrees.max()) for each in self.refinements)

    @property
    def is_at_highest_degree(self) -> bool:
        """Whether some input has used up its nodes."""
        return any(len(line.values) > line.max_degree for each in self.refinements for line in each.nodes)

    @property
    def order(self) -> int:
        """The most inputs that vary together in one term."""
        return max(len(index) for each in self.refinements for index in each.frontier.terms)

    def propose(self) -> Request | None:
        """The most promising point of all cells; None if no term is left."""
        best = max(self.refinements, key=lambda each: (each.promise, -len(each)))
        return best.propose() if best.promise > -np.inf else None

    def interpolate(self, latent: Floats, tamed: bool) -> list[Expansion]:
        return [each.interpolate(latent, tamed) for each in self.refinements]

    def predictor(self, expansions: list[Expansion], share: float = 1.0) -> Expansion | Patchwork:
        """The expansions as one predictor, or as it was with the first `share` of their terms."""
        if share < 1:
            expansions = [_first_terms(each, max(int(share * len(each.terms)), 1)) for each in expansions]
        return join(self.cells, expansions)

    def rank(self, surpluses: list[Floats]) -> None:
        """Rank each cell's next terms by its surpluses, in units of the outputs' deviations."""
        squares = np.zeros(len(self.importance))
        for each, own in zip(self.refinements, surpluses, strict=True):
            gains, degrees = each.rank(own, self.follows_kinks), each.terms.degrees
            curved = degrees.sum(axis=1) > 1
            squares += gains[curved] ** 2 @ (degrees[curved] > 0)
        self.importance = np.sqrt(squares)  # what is linear needs no further anchor

    def parts(self, surpluses: list[Floats]) -> tuple[float, float]:
        """The joint gain of all terms in several inputs, and of the later half of those in one."""
        mixed = late = 0.0
        for each, own in zip(self.refinements, surpluses, strict=True):
            squares, degrees = each.gains(own) ** 2, each.terms.degrees
            order = np.count_nonzero(degrees, axis=1)
            untested = order.max() < min(degrees.shape[1], 2)  # no pair has been solved yet
            mixed += np.inf if untested else squares[order > 1].sum()
            late += squares[
                (order == 1) & (degrees > np.maximum(degrees.max(axis=0) // 2, 1)).any(axis=1)
            ].sum()
        return np.sqrt(mixed / self.count), np.sqrt(late / self.count)

    def unresolved(self, surpluses: list[Floats]) -> float:
        """The error that is known to be left at kinks and jumps."""
        errors = [each.unresolved(own) for each, own in zip(self.refinements, surpluses, strict=True)]
        return float(np.sqrt(np.mean(np.square(errors))))

    def has_kinks(self, surpluses: list[Floats]) -> bool:
        return any(each.kinks(own) for each, own in zip(self.refinements, surpluses, strict=True))

    def with_hats(self) -> "Anchored":
        """A twin, on the same solves, that turns to hat functions in each input that has a kink."""
        inputs = self.refinements[0].inputs
        twin = deepcopy(self, {id(shared): shared for shared in (inputs, *inputs.laws)})
        twin.follows_kinks = True
        return twin


def _first_terms(expansion: Expansion, count: int) -> Expansion:
    kept = np.arange(len(expansion.terms)) < count
    return replace(expansion, coefficients=expansion.coefficients * kept[:, None])


def _window(cell: Floats, sample: Floats) -> Floats:
    """For each input, the range of a cell's points; open on a side where the cell reaches the law's tail."""
    slack = 0.1 * np.ptp(cell, axis=0)  # its corners reach past the sample
    lower, upper = cell.min(axis=0) - slack, cell.max(axis=0) + slack
    low_tail, high_tail = np.quantile(sample, [0.04, 0.96], axis=0)
    return np.column_stack(
        [np.where(lower < low_tail, -np.inf, lower), np.where(upper > high_tail, np.inf, upper)]
    )
