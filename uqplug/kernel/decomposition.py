"""`anova`: the decomposition of a table of runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.kernel import conditional
from uqplug.kernel.basis import members
from uqplug.kernel.data import read_outputs, read_points
from uqplug.kernel.dependence import find_dependence
from uqplug.kernel.estimates import Estimates
from uqplug.kernel.indices import joint_indices
from uqplug.kernel.integrable import JointFit, fit_jointly
from uqplug.kernel.marginals import Marginal, standardized
from uqplug.kernel.metric import spread
from uqplug.kernel.modes import Modes
from uqplug.kernel.result import Anova, Anovas, Maps
from uqplug.kernel.smoothing import KernelSmoother

_MUCH_UNEXPLAINED = 0.05
_SHOWN_ROWS = 2000


def anova(X: Any, y: Any, inputs: Any = None, *, method: KernelSmoother | None = None) -> Any:
    """The ANOVA components and Sobol indices of runs that already exist, from any design.

    `X` is (n, p), or a dict or data frame of columns. `y` is (n,), or (n, ...) for a field, and gives an
    `Anova`; a dict or data frame of outputs gives `Anovas`, with one for each. `inputs` holds the laws that
    are known: a list with None for the others, or a dict by name. The rest come from the data.

    All components are fitted jointly, unless `method` is a `KernelSmoother`. The result is deterministic.
    """
    if method is not None and not isinstance(method, KernelSmoother):
        raise InputError(f"method is {method!r}. Leave it out, or give uqplug.KernelSmoother().")
    names, x, laws = read_points(X, inputs)
    outputs = read_outputs(y, len(x))
    if not np.ptp(x, axis=0).any():
        raise InputError("No input varies from row to row. Give runs at different points.")
    marginals = tuple(Marginal.of(*each) for each in zip(names, x.T, laws, strict=True))
    runs = _Runs(x, marginals, find_dependence(x[_distinct(x, x)], names))
    results = {name: runs.decompose(name, values, method) for name, values in outputs.items()}
    return Anovas(results) if isinstance(y, Mapping) or hasattr(y, "columns") else results.popitem()[1]


def _distinct(x: Floats, rows: Floats) -> Any:
    """The rows in a fixed order, without copies: a copy would vouch for its twin when that is left out.

    Where every input has few levels, rows repeat by chance and their counts matter, so all are kept.
    """
    _, first, group = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if len(first) >= 10 and any(len(np.unique(column)) > len(first) / 2 for column in x.T):
        return first
    return np.argsort(group, kind="stable")


@dataclass(frozen=True, eq=False)
class _Runs:
    x: Floats
    marginals: tuple[Marginal, ...]
    dependence: str | None

    def decompose(self, name: str, values: Floats, method: KernelSmoother | None) -> Anova:
        modes, scores = Modes.of(values)
        n, p = self.x.shape
        label = "a joint kernel fit" if method is None else f"kernel smoothing of order {method.order}"
        result = Anova(
            name, label, n, self.marginals, modes, modes.mean[()], modes.variance, Estimates.zeros(p)
        )
        if not scores.size:
            notes = ("The output is constant, so there is no variance to share and all indices are 0.",)
            total, second = Estimates.zeros(p), Estimates.zeros(p, p)
            return replace(result, _total=total, _second=second, unexplained=0.0, notes=notes)
        rows = _distinct(self.x, np.column_stack([self.x, scores[:, :3]]))
        x, scores = self.x[rows], scores[rows]
        if method is None or self.dependence:
            fit = fit_jointly(self.marginals, standardized(self.marginals, x), scores, modes.offset)
            result = _with_predictions(result, fit, scores)
        if self.dependence:
            smoother = method or KernelSmoother(order=4)
            result = replace(result, method=f"kernel smoothing of order {smoother.order}", dependent=True)
            result = _with_smoothed(result, smoother, x, scores)
        else:
            result = _with_joint(result, fit) if method is None else _with_smoothed(result, method, x, scores)
        return replace(result, notes=tuple(self._notes(result, scores)))

    def _notes(self, result: Anova, scores: Floats) -> Iterator[str]:
        if self.dependence:
            yield (
                f"The inputs are dependent: {self.dependence}. Each first-order index includes what the "
                "input shares with others, so they can sum to more than 1. There are no second-order or "
                "total indices."
            )
        elif result.total_order is None:
            yield "Smoothing by inputs and pairs gives no total indices. The default method does."
        elif (result.unexplained or 0) > _MUCH_UNEXPLAINED:
            yield (
                "What is unexplained is noise, or detail that these rows cannot resolve. It is given to no "
                "input; if it is not noise, total indices may be higher by up to that share."
            )
        squares = np.sort(np.sum(scores**2, axis=1))
        if (
            len(squares) >= 100
            and (result.unexplained or 1) > 1e-4
            and (top := squares[-3:].sum() / squares.sum()) > 0.4
        ):
            yield (
                f"The output has heavy tails: 3 rows hold {top:.0%} of the sample's variance. The indices "
                "depend on extremes that are barely sampled; those of its logarithm would be steadier."
            )
        if strays := [each.name for each in self.marginals if each.strays() and len(scores) >= 100]:
            yield (
                f"The rows do not follow the law given for {', '.join(strays)}. The indices are for "
                + ("the rows as they are." if result.total_order is None else "that law, not for the rows.")
            )
        if result.total_order is not None and any(each.rows == result.n_rows for each in self.marginals):
            yield "The intervals allow for laws estimated from the data. Giving the laws narrows them."


def _with_predictions(result: Anova, fit: JointFit, scores: Floats) -> Anova:
    result = replace(result, _blend=fit.blend, unexplained=min(np.sum(fit.loo**2) / len(scores), 1.0))
    if result.modes.mean.size > 1:
        return result
    rows = spread(len(scores), _SHOWN_ROWS)
    observed, predicted = (
        (result.mean + result.modes.expand(y[rows])).ravel() for y in (scores, scores - fit.loo)
    )
    return replace(result, observed=observed, predicted=predicted)


def _with_joint(result: Anova, fit: JointFit) -> Anova:
    modes, posterior = result.modes, fit.posterior
    indices = joint_indices(fit, result.marginals, modes.lost)
    return replace(
        result,
        mean=(modes.mean + modes.expand(posterior.weights[:1])[0])[()],
        variance=modes.variance * indices.variance,
        unexplained=indices.unexplained,
        maps=_joint_maps(modes, fit) if modes.mean.ndim else None,
        _first=indices.first,
        _total=indices.total,
        _second=indices.second,
        _expansion=posterior.function,
    )


def _joint_maps(modes: Modes, fit: JointFit) -> Maps:
    p, weights = fit.z.shape[1], fit.posterior.weights
    inputs = members(fit.posterior.prior.terms, p)
    involved = [(inputs == i).any(axis=1) for i in range(p)]
    variance = modes.squares(weights[1:]) + modes.squares(fit.loo) / len(fit.loo)
    first = [modes.squares(weights[terms & (inputs[:, 1] < 0)]) for terms in involved]
    total = [modes.squares(weights[terms]) for terms in involved]
    return Maps(variance, _shares(first, variance), _shares(total, variance))


def _with_smoothed(result: Anova, smoother: KernelSmoother, x: Floats, scores: Floats) -> Anova:
    modes, mains = result.modes, conditional.main_effects(smoother, x, scores)
    curves = {(i,): effect.curve for i, effect in enumerate(mains)}
    second, pairs = (None, {}) if result.dependent else conditional.pair_effects(smoother, x, scores, mains)
    maps = None
    if modes.mean.ndim:
        squares = modes.squares(scores)
        maps = Maps(squares / len(x), _shares([modes.squares(each.fitted) for each in mains], squares), None)
    first = conditional.first_order(mains)
    return replace(result, maps=maps, _first=first, _second=second, _curves=curves | pairs)


def _shares(parts: list[Floats], variance: Floats) -> Floats:
    return np.clip(np.array(parts) / np.where(variance > 0, variance, np.inf), 0, 1)
