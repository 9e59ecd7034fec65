"""The parts of the variance of any output, from pairs of points A and B that trade inputs.

Let D, E and C be the output's change when one input goes from B's value to A's, with the other inputs at A,
at B, and split between them by a random order. Then that input's first-order variance is the mean of D E / 2,
its total one that of (D D + E E) / 4 and its Shapley effect that of C (D + E) / 4. What inputs i and j add
as a pair is the mean of -D_i E_j. An inert input gets exactly 0, and a weak one a small error.
"""

from dataclasses import dataclass

import numpy as np

from uqplug.analysis.accuracy import student
from uqplug.analysis.indices import Parts
from uqplug.analysis.linear import LinearForm, metric, weigh
from uqplug.analysis.sampling import Design, block_rows, in_order
from uqplug.arrays import Floats, Ints, blocks
from uqplug.samples import BLOCK_VALUES
from uqplug.solves import Team

_EVALUATIONS = 2**20
_FEWEST_ROWS = 2**9
_EFFECTIVE_SHARE = 0.8  # of the rows, once weighted


def default_rows(players: int, portion: float = 1) -> int:
    """A power of 2 that takes about this portion of a million evaluations."""
    return max(2 ** round(np.log2(portion * _EVALUATIONS / (3 * players + 1))), _FEWEST_ROWS)


@dataclass(eq=False)
class _Sums:
    """Over the rows of one replicate. The last of the 3 P + 1 effects is the variance."""

    effects: Floats  # (3 P + 1,)
    pairs: Floats  # (P, P)
    products: Floats  # (3 P + 1, k, k), of the features; (3 P + 1, k) if they are the values


def sampled_parts(form: LinearForm, design: Design, team: Team, owners: Ints) -> Parts:
    """With input i counted as the input or group numbered `owners[i]`."""
    sampler = _Sampler(form, design, owners)
    total, effects, pairs = sampler.start(), [], []
    for sums in in_order(team, design.replicates, sampler.replicate):
        total.products += sums.products
        effects.append(sums.effects / design.n)
        pairs.append(sums.pairs / design.n)
    by_replicate = np.array(effects)
    variances, maps = by_replicate[:, -1], _pointwise(total.products, form.basis) / design.n
    return Parts(
        variances.sum(),
        by_replicate[:, :-1].sum(axis=0).reshape(3, -1),
        np.sum(pairs, axis=0),
        maps[-1],
        maps[:-1].reshape(3, -1, maps.shape[1]),
        _margins(by_replicate[:, :-1], variances).reshape(3, -1),
        _margins(np.array(pairs), variances),
    )


def _margins(parts: Floats, variances: Floats) -> Floats:
    """Half the 95% intervals of the ratios of sums over the replicates, by the delta method."""
    count, variance = len(variances), variances.sum() or 1.0
    residuals = parts - np.multiply.outer(variances, parts.sum(axis=0) / variance)
    return student(count - 1) * np.sqrt(count) * np.std(residuals / variance, axis=0, ddof=1)


class _Sampler:
    def __init__(self, form: LinearForm, design: Design, owners: Ints) -> None:
        self.form, self.design, self.owners = form, design, owners
        self.players = int(owners.max()) + 1
        self.metric = metric(form.basis, form.mass)
        # The variance of a skewed output lies in its tails, which a slightly wider law samples far better.
        unbounded = np.isinf([law.upper - law.lower for law in design.inputs.laws])
        kept = _EFFECTIVE_SHARE ** (1 / max(unbounded.sum(), 1))
        self.widths = np.where(unbounded, np.sqrt((1 + np.sqrt(1 - kept)) / kept), 1)

    def start(self) -> _Sums:
        count, k = 3 * self.players + 1, self.form.width
        products = np.zeros((count, k) if self.form.basis is None else (count, k, k))
        return _Sums(np.zeros(count), np.zeros((self.players, self.players)), products)

    def replicate(self, number: int) -> _Sums:
        sums, rng = self.start(), np.random.default_rng([self.design.seed, number, 1])
        rows = block_rows(self.players * max(self.form.width, len(self.owners)))
        for pairs in self.design.points(number, rows):
            self._add(sums, *self._changes(pairs, rng))
        return sums

    def _widen(self, points: Floats) -> tuple[Floats, Floats]:
        """Points of the wider law, and the square roots of the weights that undo it, (n, 1)."""
        scores = self.design.inputs.to_normal(points)
        logarithms = np.sum(np.log(self.widths) - scores**2 * (self.widths**2 - 1) / 2, axis=1)
        return self.design.inputs.from_normal(scores * self.widths), np.exp(logarithms / 2)[:, None]

    def _changes(self, pairs: Floats, rng: np.random.Generator) -> tuple[Floats, ...]:
        """D, E and C, each (P, n, k), and the change from B to A, (1, n, k), all weighted."""
        (a, root_a), (b, root_b) = self._widen(pairs[:, ::2]), self._widen(pairs[:, 1::2])
        at_a, at_b = self.form.features(a)[None], self.form.features(b)[None]
        own = self.owners == np.arange(self.players)[:, None, None]
        with_a = at_a - self._evaluate(np.where(own, b, a))
        with_b = self._evaluate(np.where(own, a, b)) - at_b
        turns = rng.random((self.players, len(a))).argsort(axis=0)
        traded = np.arange(1, self.players)[:, None, None] > turns[self.owners].T
        chain = np.concatenate([at_a, self._evaluate(np.where(traded, b, a)), at_b])
        mixed = (chain[:-1] - chain[1:])[turns, np.arange(len(a))]
        return tuple(change * (root_a * root_b) for change in (with_a, with_b, mixed, at_a - at_b))

    def _add(self, sums: _Sums, with_a: Floats, with_b: Floats, mixed: Floats, whole: Floats) -> None:
        first, total, shapley = (slice(i * self.players, (i + 1) * self.players) for i in range(3))
        weighed = self._include(sums, first, with_a / 2, with_b).reshape(self.players, -1)
        crossed = weighed @ with_b.reshape(self.players, -1).T
        sums.pairs -= crossed + crossed.T
        self._include(sums, total, with_a / 4, with_a)
        self._include(sums, total, with_b / 4, with_b)
        self._include(sums, shapley, mixed / 4, with_a + with_b)
        self._include(sums, slice(-1, None), whole / 2, whole)

    def _evaluate(self, points: Floats) -> Floats:
        flat = points.reshape(-1, points.shape[-1])
        values = self.form.features(flat) if len(flat) else np.empty(0)
        return values.reshape(*points.shape[:2], self.form.width)

    def _include(self, sums: _Sums, effects: slice, left: Floats, right: Floats) -> Floats:
        """Add the products of two stacks of changes, and return the left one times the metric."""
        weighed = weigh(left, self.metric)
        sums.effects[effects] += np.einsum("pnk,pnk->p", weighed, right)
        if self.form.basis is None:
            sums.products[effects] += np.einsum("pnk,pnk->pk", left, right)
        else:
            sums.products[effects] += left.transpose(0, 2, 1) @ right
        return weighed


def _pointwise(products: Floats, basis: Floats | None) -> Floats:
    """Products of features as those of each value."""
    if basis is None:
        return products
    maps = np.empty((len(products), basis.shape[1]))
    for block in blocks(basis.shape[1], BLOCK_VALUES // 8 // len(basis)):
        for row, product in zip(maps, products, strict=True):
            row[block] = np.einsum("km,km->m", product @ basis[:, block], basis[:, block])
    return maps
