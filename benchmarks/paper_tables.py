"""Tables 1 to 7 of the CVT-HDMR paper by Xiong, Chen and Ming, with ours beside theirs, as Markdown.

    ./run python benchmarks/paper_tables.py                    # amplitude 0.72, which matches the tables
    ./run python benchmarks/paper_tables.py --amplitude 1.2    # as printed in equation (47)

Ours are medians over the seeds. docs/papers.md discusses them.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads: the runs go side by side

import numpy as np
from problems import equation_43, poisson, relative_squares
from scipy import special, stats
from scipy.stats import qmc

import uqplug
from uqplug import CVTHDMR
from uqplug.arrays import blocks
from uqplug.hdmr.cvt import Tessellation

COUNTS = (1, 2, 3, 4)
UNIFORM, BETA = stats.uniform(), stats.beta(0.9, 1.3)
ANCHOR_CHOICES = {"Random point": "random", "Mean point": "mean"} | {f"CVT, L = {n}": n for n in COUNTS}

TABLE_1 = {"Uniform": (9984.5, 8722.4, 7974.5, 7355.3), "Beta": (9972.2, 8730.7, 7948.9, 7363.4)}
TABLE_2_UNIFORM = [
    (1.6773, 0.1725, 0.0048, 0.0027, 0.0026),
    (0.2367, 0.0174, 0.0033, 0.0026, 0.0026),
    (0.2542, 0.0158, 0.0022, 0.0026, 0.0026),
    (0.1835, 0.0143, 0.0022, 0.0026, 0.0026),
    (0.2539, 0.0108, 0.0019, 0.0026, 0.0026),
    (0.1935, 0.0079, 0.0025, 0.0026, 0.0026),
]
TABLE_2_BETA = [
    (2.3651, 0.2526, 0.0115, 0.0037, 0.0032),
    (1.3908, 0.2899, 0.0186, 0.0039, 0.0032),
    (1.4592, 0.1606, 0.0131, 0.0030, 0.0033),
    (1.1248, 0.1273, 0.0093, 0.0032, 0.0032),
    (1.0249, 0.0932, 0.0079, 0.0032, 0.0032),
    (0.8343, 0.0677, 0.0031, 0.0033, 0.0032),
]
TABLE_3 = (24713, 21361, 19083, 17370)
TABLE_4 = (391, 782, 1173, 1564)
# E times 1e3 and V times 1e4. The anchors of Table 5 have no order of their own: here it is that of E.
TABLE_5 = {
    (1, 1): (0.4870, 0.1000),
    (2, 1): (0.3636, 0.0645),
    (2, 2): (1.6299, 0.9609),
    (3, 1): (0.3002, 0.0198),
    (3, 2): (1.6136, 1.2544),
    (3, 3): (1.9776, 1.5619),
    (4, 1): (0.3129, 0.0218),
    (4, 2): (0.6407, 0.1750),
    (4, 3): (1.9376, 1.3267),
    (4, 4): (2.6331, 3.0557),
}
TABLE_6 = {
    (2, "nearest"): (0.3760, 0.0766),
    (3, "nearest"): (0.2212, 0.0197),
    (4, "nearest"): (0.2426, 0.0424),
    (2, "average"): (0.6631, 0.1715),
    (3, "average"): (0.6427, 0.1574),
    (4, "average"): (0.6041, 0.1374),
    (1, "mean point"): (0.9913, 0.3704),
}
TABLE_7 = {(2, "cell"): (0.2627, 0.0272), (3, "cell"): (0.1747, 0.0095), (4, "cell"): (0.2022, 0.0322)}


def fit(model, inputs, seed, **options):
    return uqplug.fit(model, inputs, method=CVTHDMR(validation=0, **options), rng=seed, progress=False)


def integral_errors(anchors, points, exact):
    """Equation (44) for the orders 1 to 5, with exact cuts, times 10.

    The function is a product, so its terms of order s sum to f(anchor) times the elementary symmetric
    polynomial of degree s in the numbers (x_i / anchor_i)^(1/6) - 1.
    """
    cells = Tessellation(anchors, np.ones(6)).nearest(points)
    symmetric = np.zeros((7, len(points)))
    symmetric[0] = equation_43(anchors)[cells]
    for column in ((points / anchors[cells]) ** (1 / 6) - 1).T:
        symmetric[1:] += column * symmetric[:-1]
    terms = symmetric.mean(axis=1)
    return [10 * abs(terms[order + 1 :].sum()) / exact for order in range(1, 6)]


def integral_study(seed):
    """Section 4.1: energies in the inputs' own units by law, and errors by law and law of the anchors."""
    u, results = qmc.Sobol(6, rng=seed).random_base2(17), {}
    laws = {
        "Uniform": (UNIFORM, 1.0),
        "Beta": (BETA, (7 / 6 * special.beta(0.9 + 1 / 6, 1.3) / special.beta(0.9, 1.3)) ** 6),
    }
    points = {name: uqplug.Inputs.of([law] * 6).ppf(u) for name, (law, _) in laws.items()}
    for sampled, (law, _) in laws.items():
        for label, choice in ANCHOR_CHOICES.items():
            s = fit(equation_43, [law] * 6, seed, anchors=choice, order=0, samples=20_000)
            results["energy", sampled, choice] = s.energies.sum() * law.var()
            for name in {sampled, "Beta"}:
                results[name, sampled, label] = integral_errors(s.anchors, points[name], laws[name][1])
    return results


class Remembered(uqplug.Model):
    """The field of a model, solved once for each point: several tables share their nodes."""

    def __init__(self, model):
        self.model, self.solved = model, {}

    def __call__(self, point):
        if point.tobytes() not in self.solved:
            self.solved[point.tobytes()] = self.model(point)["u"]
        return self.solved[point.tobytes()]


def elliptic_reference(options):
    problem = poisson(
        f"paper {options.cells} {options.amplitude}", options.cells, amplitude=options.amplitude
    )
    return problem, *problem.reference(options.points)


def solve_reference(options):
    elliptic_reference(options)


def elliptic_study(options, seed):
    """Section 4.2: energies and solves by L, and (E, V) by L and the way of building."""
    problem, points, true = elliptic_reference(options)
    build, results = partial(fit, Remembered(problem.model), problem.inputs, seed), {}

    def errors(s):
        ratios = np.concatenate(
            [relative_squares(true[rows], s(points[rows])) for rows in blocks(len(true), 50)]
        )
        return 1e3 * ratios.mean(), 1e4 * ratios.var()

    for count in COUNTS:
        s = build(anchors=count, span="global")
        results["energy", count], results["solves", count] = s.energies.sum(), s.n_solves
        alone = sorted(errors(build(anchors=anchor, span="global")) for anchor in s.anchors)
        results |= {(count, place): pair for place, pair in enumerate(alone, start=1)}
        if count > 1:
            results[count, "nearest"] = errors(s)
            results[count, "average"] = errors(build(anchors=count, span="global", combine="average"))
            results[count, "cell"] = errors(build(anchors=count, span="cell"))
    # A fifth of the reference points for each seed stands in for the 5000 solves of anchors="mean".
    rows = np.arange(seed % 5, len(true), 5)
    nearest_mean = rows[np.argmin(np.linalg.norm(true[rows] - true.mean(axis=0), axis=1))]
    results[1, "mean point"] = errors(build(anchors=points[nearest_mean], span="global"))
    return results


def median(studies):
    studies = list(studies)
    return {key: np.median([study[key] for study in studies], axis=0) for key in studies[0]}


def print_table(title, heads, rows):
    print(f"\n{title}\n")
    for row in [heads, ["---"] * len(heads), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def beside(ours, theirs, form):
    return [f"{one:{form}} ({other:{form}})" for one, other in zip(ours, theirs, strict=True)]


def print_integral(ours):
    rows = [[law, *beside([ours["energy", law, n] for n in COUNTS], TABLE_1[law], ".0f")] for law in TABLE_1]
    print_table("Table 1: CVT energy, ours (the paper's)", ["Law", *(f"L = {n}" for n in COUNTS)], rows)
    cases = [
        ("Uniform", "Uniform", TABLE_2_UNIFORM),
        ("Beta", "Uniform", TABLE_2_BETA),
        ("Beta", "Beta", TABLE_2_BETA),
    ]
    for law, sampled, table in cases:
        rows = [
            [label, *beside(ours[law, sampled, label], theirs, ".4f")]
            for label, theirs in zip(ANCHOR_CHOICES, table, strict=True)
        ]
        title = (
            f"Table 2: relative error times 10, {law} law, anchors from {sampled} samples, ours (the paper's)"
        )
        print_table(title, ["Anchor", *(f"r = {order}" for order in range(1, 6))], rows)


def print_elliptic(ours, amplitude):
    rows = [
        ["Energy", *beside([ours["energy", n] for n in COUNTS], TABLE_3, ".0f")],
        ["Solves", *beside([ours["solves", n] for n in COUNTS], TABLE_4, ".0f")],
    ]
    print_table("Tables 3 and 4, ours (the paper's)", ["", *(f"L = {n}" for n in COUNTS)], rows)
    tables = {5: ("Anchor", TABLE_5), 6: ("Method", TABLE_6), 7: ("Nodes", TABLE_7)}
    ratios = {key: ours[key][0] / theirs[0] for _, table in tables.values() for key, theirs in table.items()}
    for number, (head, table) in tables.items():
        rows = [
            [*key, *beside(ours[key], theirs, ".3f"), f"{ratios[key]:.2f}"] for key, theirs in table.items()
        ]
        heads = ["L", head, "E times 1e3", "V times 1e4", "E, ours / the paper's"]
        print_table(f"Table {number}: amplitude {amplitude}, ours (the paper's)", heads, rows)
    close = [
        f"{sum(0.5 <= ratios[key] <= 2 for key in table)} of {len(table)}" for _, table in tables.values()
    ]
    better = sum(ours[n, "nearest"][0] < ours[n, "average"][0] for n in COUNTS[1:])
    print(f"\nE is within a factor of 2 of the paper's in {', '.join(close)} entries of Tables 5, 6, 7.")
    print(f"Nearest beats average for {better} of 3 numbers of anchors. Target at 0.72: all, in both lines.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--amplitude", type=float, default=0.72)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cells", type=int, default=64, help="along each side of the mesh")
    parser.add_argument("--points", type=int, default=5000, help="for E and V")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds = range(options.seeds)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        reference = pool.submit(solve_reference, options)
        print_integral(median(pool.map(integral_study, seeds)))
        reference.result()
        print_elliptic(median(pool.map(partial(elliptic_study, options), seeds)), options.amplitude)


if __name__ == "__main__":
    main()
