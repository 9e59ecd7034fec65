"""Components and indices from conditional means, one input or one pair at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from uqplug.arrays import Floats
from uqplug.kernel.components import Curve
from uqplug.kernel.estimates import Estimates
from uqplug.kernel.smoothing import Bins, KernelSmoother, group_sums

_MAIN_BINS, _PAIR_BINS = 256, 48


@dataclass(frozen=True, eq=False)
class Effect:
    """One component: its curve, its values at the rows, and its index with a margin of error."""

    curve: Curve
    fitted: Floats
    index: float
    margin: float


def main_effects(smoother: KernelSmoother, x: Floats, y: Floats) -> list[Effect]:
    """The mean of `y`, (n, r), given each input. `y` has mean zero and total variance one."""
    return [_main_effect(smoother, Bins.of(column, _MAIN_BINS), y) for column in x.T]


def first_order(effects: list[Effect]) -> Estimates:
    values, margins = np.transpose([(effect.index, effect.margin) for effect in effects])
    return Estimates.within(values, values - margins, np.maximum(values, 0) + margins)


def pair_effects(
    smoother: KernelSmoother, x: Floats, y: Floats, mains: list[Effect]
) -> tuple[Estimates, dict[tuple[int, ...], Curve]]:
    """The second-order indices of independent inputs, and the curves of the pairs that have any."""
    residuals = y - sum(effect.fitted for effect in mains)
    bins = [Bins.of(column, _PAIR_BINS) for column in x.T]
    smoothers = [
        [_centred(weights, each) for weights in _candidates(smoother, each, 0.1, 8)] for each in bins
    ]
    values, margins = np.zeros((2, len(bins), len(bins)))
    curves: dict[tuple[int, ...], Curve] = {}
    for i, j in combinations(range(len(bins)), 2):
        effect = _pair_effect(
            bins[i], bins[j], list(zip(smoothers[i], smoothers[j], strict=True)), residuals, y
        )
        values[i, j], margins[i, j] = effect.index, effect.margin
        if effect.index > effect.margin / 2:
            curves[i, j] = effect.curve
    values, margins = values + values.T, margins + margins.T
    return Estimates.within(values, values - margins, np.maximum(values, 0) + margins), curves


def _candidates(smoother: KernelSmoother, bins: Bins, narrowest: float, count: int) -> Iterator[Floats]:
    """The weights for each bandwidth to try. Windows widen with the power and the order, to reach as far."""
    stretch = np.sqrt((2 * smoother.power + 3) / 7) * smoother.order / 2
    bandwidths = [smoother.bandwidth] if smoother.bandwidth else stretch * np.geomspace(narrowest, 1.5, count)
    return (smoother.weights(bins.places, bins.counts, bandwidth) for bandwidth in bandwidths)


def _main_effect(smoother: KernelSmoother, bins: Bins, y: Floats) -> Effect:
    n, counts = len(y), bins.counts
    sums = group_sums(bins.index, y, len(counts))
    squares = np.bincount(bins.index, np.sum(y**2, axis=1))

    def misfits(weights: Floats) -> Floats:
        means = weights @ sums
        return np.maximum(squares + np.sum(means * (counts[:, None] * means - 2 * sums), axis=1), 0)

    def left_out_error(weights: Floats) -> float:
        """Up to a constant, this estimates the mean integrated squared error."""
        spare = 1 - weights.diagonal()
        alone = spare < 1e-3  # a row that only predicts itself is no better than the overall mean
        return np.sum(np.where(alone, 2 * squares, misfits(weights) / np.maximum(spare, 1e-3) ** 2))

    weights = min(_candidates(smoother, bins, max(6 / n, 0.01), 16), key=left_out_error)
    means = weights @ sums
    fitted = means[bins.index]
    used = float(2 * counts @ weights.diagonal() - counts @ weights**2 @ counts)  # degrees of freedom
    index = 1 - misfits(weights).sum() / max(n - used, 1) * (n - 1) / n
    margin = _margin(np.sum(fitted * (2 * y - fitted) - index * y**2, axis=1), (1 - index) ** 2 * (used - 1))
    return Effect(
        Curve((bins.values,), means - fitted.mean(axis=0)), fitted - fitted.mean(axis=0), index, margin
    )


def _centred(weights: Floats, bins: Bins) -> Floats:
    """Weights for an interaction, whose mean over either input is zero. They are of order one."""
    n = bins.counts.sum()
    return n * weights - bins.counts @ weights


def _pair_effect(
    a: Bins, b: Bins, candidates: list[tuple[Floats, Floats]], rest: Floats, y: Floats
) -> Effect:
    """The product kernel applied to what the main effects leave."""
    n, shape = len(y), (len(a.counts), len(b.counts))
    cells = np.ravel_multi_index((a.index, b.index), shape)
    sums = group_sums(cells, rest, shape[0] * shape[1]).T.reshape(-1, *shape) / n
    squares = np.bincount(cells, np.sum(rest**2, axis=1), sums[0].size).reshape(shape) / n**2
    trials = []
    for left, right in candidates:
        means = left @ sums @ right.T
        with_themselves = left.diagonal() @ squares @ right.diagonal()  # of the rows
        agreement = np.vdot(means, sums) - with_themselves
        size = a.counts @ np.sum(means**2, axis=0) @ b.counts / n**2
        noise = (a.counts @ left**2) @ squares @ (b.counts @ right**2) / n**2
        trials.append((float(2 * agreement - size), float(noise), means))
    gain, excess, means = max(trials, key=lambda trial: trial[0])
    means = np.moveaxis(means, 0, -1)
    fitted, index = means[a.index, b.index], gain + excess
    margin = _margin(
        np.sum(2 * fitted * rest - max(index, 0) * y**2, axis=1), excess * float(np.vdot(rest, rest))
    )
    return Effect(Curve((a.values, b.values), means), fitted, index, margin)


def _margin(influences: Floats, freedom: float) -> float:
    """Half a 95% interval, from each row's influence and the chi-squared part that is left at zero."""
    n = len(influences)
    return 1.96 * np.sqrt(influences.var() / n + 2 * max(freedom, 0) / n**2)
