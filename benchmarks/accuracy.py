"""Accuracy for a given number of solves: `fit` with a budget and no other option, beside its peers.

    ./run python benchmarks/accuracy.py                        # the targets, on all cores
    ./run python benchmarks/accuracy.py further --peers process  # Tasmanian takes very long on these
    ./run python benchmarks/accuracy.py P5 kink --seeds 1 --budgets 100 400 --peers process

Figures are medians over the seeds. The fields are scored by the paper's E on 5000 points, all else by RMS
error over deviation on 30,000. A peer's figure is that of its best set-up (see peer_fits.py). Tasmanian
draws nothing, so it runs once. OpenTURNS is slow: it gets three seeds, and on the fields at most 400 solves.
"""

import argparse
import json
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads: the runs go side by side

import numpy as np
from accuracy_plot import plot
from peer_fits import PEERS
from peers import use_peers
from problems import GROUPS, PROBLEMS, RESULTS, SCALARS, poisson, relative_squares
from scipy.stats import gmean

import uqplug
from uqplug.arrays import blocks
from uqplug.model import as_model

OURS = "uqplug"
MOST_SEEDS = {"tasmanian": 1, "openturns": 3}
E_POINTS = 5000
ROUND_OFF = 1e-12  # errors below it count as equal


class Timed(uqplug.Model):
    """A model that counts the processor time of its solves."""

    def __init__(self, model):
        self.model, self.seconds = as_model(model), 0.0

    def __call__(self, point):
        start = time.process_time()
        result = self.model(point)
        self.seconds += time.process_time() - start
        return result

    def spaces(self):
        return self.model.spaces()


def timed_fit(problem, budget, seed):
    """The surrogate, and the milliseconds a solve that `fit` itself took."""
    model = Timed(problem.model)
    start = time.process_time()
    s = uqplug.fit(model, problem.inputs, budget=budget, rng=seed, progress=False)
    return s, 1e3 * (time.process_time() - start - model.seconds) / s.n_solves


def rms_over_deviation(problem, predict, mass=None):
    points, true = problem.reference()
    mean, squares = true.mean(axis=0), np.zeros(2)
    for block in blocks(len(points), 2000):
        gaps = (true[block] - predict(points[block]), true[block] - mean)
        squares += [np.sum(gap * (gap if mass is None else gap @ mass)) for gap in gaps]
    return float(np.sqrt(squares[0] / squares[1]))


def score(problem, predict):
    if not problem.paper_measure:
        return rms_over_deviation(problem, predict)
    points, true = problem.reference()
    return float(relative_squares(true[:E_POINTS], predict(points[:E_POINTS])).mean())


def measure(run):
    """Fit one method to one problem, and return the run with its results."""
    problem, budget, seed = PROBLEMS[run["problem"]], run["budget"], run["seed"]
    if run["method"] != OURS:
        scores = defaultdict(list)
        for variant, predict in PEERS[run["method"]](problem, budget, seed):
            scores[variant].append(score(problem, predict))
        return run | {"scores": {variant: min(each) for variant, each in scores.items()}}
    s, own_time = timed_fit(problem, budget, seed)
    output = (s[problem.output] if problem.output else s).output
    true_error = rms_over_deviation(problem, output, output.space.mass if output.space else None)
    return run | {
        "scores": {OURS: score(problem, output)},
        "estimated": output.error,
        "true": true_error,
        "own_time": own_time,
        "chosen": output.method,
    }


def warm_up(peers):
    """Load what `fit` compiles or imports on first use, which is no cost of a solve."""
    if "openturns" in peers:
        import_module("openturns")  # after DOLFINx, its own HDF5 would clash with the one already loaded
    uqplug.fit(PROBLEMS["kink"].model, PROBLEMS["kink"].inputs, budget=150, rng=0, progress=False)


def solve_reference(name):
    PROBLEMS[name].reference()


def own_time_on_the_fine_mesh(budget):
    s, own_time = timed_fit(poisson("fine", 64), budget, 0)
    return s.n_solves, own_time


def medians(results):
    """By problem and budget, then by method: the median score of its best variant."""
    scores = defaultdict(list)
    for run in results:
        for variant, value in run["scores"].items():
            scores[run["problem"], run["budget"], run["method"], variant].append(value)
    table = defaultdict(dict)
    for (name, budget, method, _), values in scores.items():
        table[name, budget][method] = min(np.median(values), table[name, budget].get(method, np.inf))
    return table


def estimated_over_true(run):
    return max(run["estimated"], ROUND_OFF) / max(run["true"], ROUND_OFF)


def print_table(table, results, methods):
    heads = "".join(f"{head:>10}" for head in [*methods, "target"])
    print(f"{'problem':<15}{'solves':>6}{heads}{'':7}{'s.error / true':>15}{'ms':>6}  chosen with seed 0")
    for (name, budget), row in table.items():
        runs = [
            run for run in results if (run["problem"], run["budget"], run["method"]) == (name, budget, OURS)
        ]
        ratios = [estimated_over_true(run) for run in runs]
        target = PROBLEMS[name].targets.get(budget)
        figures = "".join(f"{'' if x is None else f'{x:.1e}':>10}" for x in [*map(row.get, methods), target])
        verdict = "" if target is None else "met" if row[OURS] <= target else "MISSED"
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        own_time = np.median([run["own_time"] for run in runs])
        print(f"{name:<15}{budget:>6}{figures} {verdict:<6}{spread:>15}{own_time:>6.1f}  {runs[0]['chosen']}")


def print_scalar_targets(table):
    rows = [table.get((problem.name, 400), {}) for problem in SCALARS]
    if not all({"tasmanian", "process"} <= row.keys() for row in rows):
        return

    def gain(peers):
        return gmean([min(min(row.get(peer, np.inf) for peer in peers) / row[OURS], 10) for row in rows])

    print("Seven scalar functions at 400 solves, in the geometric mean, with a gain counted as 10 at most:")
    print(f"  {gain(['tasmanian', 'process']):.2f} times better than Tasmanian and the process (target 2)")
    if all("openturns" in row for row in rows):
        print(f"  {gain(PEERS):.2f} times better than the best of all peers")
    worst = max(row[OURS] / row["process"] for row in rows)
    print(f"  at worst {worst:.2f} times the process's error (target 1.5 at most)")


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "problems", nargs="*", help=f"by default fields and scalars; of {[*GROUPS, *PROBLEMS]}"
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budgets", type=int, nargs="+", help="in place of each problem's own")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--large", action="store_true", help="also time `fit` at 15,640 solves")
    parser.add_argument("--plot", default=RESULTS / "accuracy.png", help="where to write the plot")
    options = parser.parse_args()
    if unknown := set(options.problems) - {*GROUPS, *PROBLEMS}:
        parser.error(f"unknown problems: {', '.join(unknown)}")
    return options


def main():
    options = parse()
    if {"tasmanian", "openturns"} & set(options.peers):
        use_peers()
    chosen = options.problems or ["fields", "scalars"]
    problems = [problem for name in chosen for problem in GROUPS.get(name) or [PROBLEMS[name]]]
    methods = [OURS, *options.peers]
    runs = [
        {"problem": problem.name, "budget": budget, "method": method, "seed": seed}
        for problem in problems
        for budget in options.budgets or problem.budgets
        for method in methods
        for seed in range(min(options.seeds, MOST_SEEDS.get(method, options.seeds)))
    ]
    fine_targets = ({} if options.problems else {1564: 5}) | ({15_640: 10} if options.large else {})
    start, results = time.perf_counter(), []
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), warm_up, [options.peers]) as pool:
        fine = {
            target: pool.submit(own_time_on_the_fine_mesh, budget) for budget, target in fine_targets.items()
        }
        list(pool.map(solve_reference, {problem.name for problem in problems}))
        for result in pool.map(measure, runs):
            results.append(result)
            if sys.stderr.isatty():
                print(f"{len(results)} of {len(runs)} runs", end="\r", file=sys.stderr)

    table = medians(results)
    print_table(table, results, methods)
    print_scalar_targets(table)
    honest = [1 / 3 <= estimated_over_true(run) <= 3 for run in results if run["method"] == OURS]
    print(f"s.error is within a factor of 3 in {np.mean(honest):.0%} of {len(honest)} runs (target 90%)")
    for target, future in fine.items():
        solves, own_time = future.result()
        print(f"fit's own time, {solves} solves of 4225 values: {own_time:.1f} ms a solve (target {target})")
    (RESULTS / "accuracy.json").write_text(json.dumps(results, indent=1))
    plot(table, options.plot)
    print(f"{time.perf_counter() - start:.0f} s. Wrote {RESULTS / 'accuracy.json'} and {options.plot}")


if __name__ == "__main__":
    main()
