"""The accuracy benchmark's plot of error against solves."""

from collections import defaultdict

from problems import PROBLEMS

STYLES = {
    "uqplug": ("uqplug", "#0072B2", "o"),
    "paper": ("The paper's plan", "#777777", "s"),
    "tasmanian": ("Tasmanian", "#D55E00", "^"),
    "openturns": ("OpenTURNS", "#009E73", "v"),
    "process": ("Gaussian process", "#CC79A7", "D"),
}


def plot(table, path):
    """One panel for each of the problems with the most budgets, or at least three."""
    from matplotlib.figure import Figure

    rows = defaultdict(dict)
    for (name, budget), row in table.items():
        rows[name][budget] = row
    least = min(3, max(map(len, rows.values())))
    rows = {name: by_budget for name, by_budget in rows.items() if len(by_budget) >= least}
    columns = min(len(rows), 4)
    lines = -(-len(rows) // columns)
    figure = Figure(figsize=(max(2.8 * columns, 7), 2.8 * lines + 0.4), layout="constrained")
    handles = {}
    for place, (name, by_budget) in enumerate(rows.items(), start=1):
        axes = figure.add_subplot(
            lines, columns, place, title=name, xlabel="Solves", xscale="log", yscale="log"
        )
        for method, (label, colour, marker) in STYLES.items():
            if curve := sorted((budget, row[method]) for budget, row in by_budget.items() if method in row):
                width = 2.4 if method == "uqplug" else 1.2
                (handles[label],) = axes.plot(
                    *zip(*curve, strict=True), c=colour, marker=marker, ms=4, lw=width
                )
        axes.set_ylabel(
            "Mean squared relative error" if PROBLEMS[name].paper_measure else "RMS error / deviation"
        )
        axes.set_xticks(list(by_budget), map(str, by_budget))
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles), frameon=False)
    figure.savefig(path, dpi=90)
