"""Plots of results. Each draws on the matplotlib axes `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uqplug.analysis import Statistics, main_effects
from uqplug.analysis.display import percent, printable
from uqplug.analysis.effects import LEVELS
from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.surrogate import Surrogate

BLUE, PALE, RED, GREY = "#1f5fa8", "#a9c7e8", "#c2452d", "#5b6470"
_LONGEST_LABEL = 32
_BARS = 12
_CURVES = 6
_DOTS = 1500
_SMALLEST_ERROR = 1e-16
_ABOVE = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "frameon": False,
    "borderaxespad": 0,
    "handlelength": 1.2,
    "columnspacing": 1,
}


def plot_convergence(surrogate: Surrogate, ax: Any = None) -> Any:
    """Each output's estimated error against the solves made."""
    ax, solves = axes(ax), [step.n_solves for step in surrogate.history]
    names = sorted(surrogate.outputs, key=lambda name: -surrogate.outputs[name].error)[:_CURVES]
    errors = [
        np.maximum([step.errors[name] for step in surrogate.history], _SMALLEST_ERROR) for name in names
    ]
    lines = [ax.plot(solves, each, marker="o", markersize=3)[0] for each in errors]
    if surrogate.tol is not None:
        lines.append(ax.axhline(surrogate.tol, color=GREY, linestyle="--", linewidth=1))
        names.append("tolerance")
    ax.set(xlabel="solves", ylabel="RMS error / deviation", yscale="log", xlim=(0, 1.05 * surrogate.n_solves))
    ax.legend(lines, map(literal, names), frameon=False)
    return ax


def plot_validation(surrogate: Surrogate, ax: Any = None) -> Any:
    """Predicted against solved, at the held-out solves.

    Some of an array's values are shown, each in its own deviations: their different sizes would hide errors.
    """
    output, held = surrogate.output, surrogate.output.held_out
    if held is None:
        raise InputError("This surrogate has no held-out solves to plot. Fit it with validation.")
    if output.size == 1:
        return plot_agreement(held.solved, held.predicted, f"solved {literal(output.name)}", ax)
    mean = held.weights @ held.solved
    std = np.sqrt(held.weights @ (held.solved - mean) ** 2)
    std[std <= 1e-12 * abs(held.solved).max(axis=0)] = np.inf  # a fixed value is drawn at 0
    solved, predicted = ((each - mean) / std for each in (held.solved, held.predicted))
    return plot_agreement(solved, predicted, "solved, in deviations from the mean", ax)


def plot_agreement(true: Floats, predicted: Floats, label: str, ax: Any = None) -> Any:
    ax, shown = axes(ax), np.random.default_rng(0).permutation(true.size)[:_DOTS]
    true, predicted = true.ravel()[shown], predicted.ravel()[shown]
    low, high = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    ax.plot([low, high], [low, high], color=GREY, linewidth=1)
    ax.plot(
        true,
        predicted,
        "o",
        color=BLUE,
        markersize=4 if len(true) < 300 else 2.5,
        alpha=0.6,
        markeredgewidth=0,
    )
    if low > 0 and high > 100 * low:
        ax.set(xscale="log", yscale="log")
    ax.set(xlabel=label, ylabel="predicted")
    return ax


def plot_distribution(statistics: Statistics, ax: Any = None) -> Any:
    """The density of a scalar output, with its mean, outer quantiles and thresholds."""
    ax, (density, edges) = axes(ax), statistics.histogram()
    ax.stairs(density, edges, fill=True, color=PALE)
    ax.stairs(density, edges, color=BLUE, linewidth=0.8)
    marks = [("mean", [statistics.mean], BLUE, "-")]
    if levels := statistics.outer_levels:
        marks.append((", ".join(map(percent, levels)), statistics.quantile(levels), GREY, "--"))
    marks.append(("threshold", [t for t in statistics.thresholds if edges[0] <= t <= edges[-1]], RED, "-"))
    for label, values, colour, style in marks:
        for i, value in enumerate(values):
            ax.axvline(value, color=colour, linestyle=style, linewidth=1.1, label=None if i else label)
    ax.set(xlabel=literal(statistics.name), ylabel="density", yticks=[])
    ax.legend(ncols=3, **_ABOVE)
    return ax


def plot_sobol(indices: Any, ax: Any = None) -> Any:
    """Bars with intervals for the inputs that matter most, from the result of `sobol` or of `anova`."""
    ax = axes(ax)
    kinds = [("first order", indices.first_order, indices.first_order_interval, BLUE)]
    if indices.total_order is not None:
        kinds.append(("total", indices.total_order, indices.total_order_interval, PALE))
    shown, height = np.argsort(-kinds[-1][1], kind="stable")[:_BARS], 0.8 / len(kinds)
    for k, (label, values, interval, colour) in enumerate(kinds):
        places = np.arange(len(shown)) + (k + 0.5) * height - 0.4
        ax.barh(places, values[shown], height, color=colour, label=label)
        ax.hlines(places, interval[0][shown], interval[1][shown], color="black", linewidth=1)
    ax.set_yticks(range(len(shown)), [literal(indices.names[i]) for i in shown])
    ax.set(xlabel="share of the variance", xlim=(0, 1), ylim=(max(len(shown), 3) - 0.4, -0.6))
    ax.legend(ncols=2, **_ABOVE)
    return ax


def plot_main_effects(
    surrogate: Surrogate, names: Sequence[str] | None = None, ax: Any = None, *, n: int = 1024
) -> Any:
    """A scalar output's mean against each of these inputs' percentiles. See `main_effects`."""
    ax, curves = axes(ax), main_effects(surrogate, names, n=n, rng=0)
    lines = [ax.plot(100 * LEVELS, means)[0] for _, means in curves.values()]
    label = f"mean of {literal(surrogate.output.name)}"
    ax.set(xlabel="percentile of the input", ylabel=label, xlim=(0, 100))
    columns = 3 if max(map(len, curves)) < 9 else 2 if max(map(len, curves)) < 17 else 1
    ax.legend(lines, map(literal, curves), ncols=columns, **_ABOVE)
    return ax


def axes(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def literal(text: str) -> str:
    """Users' text as a label of bounded length, which matplotlib will not read as a formula."""
    text = printable(text)
    return (text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")
