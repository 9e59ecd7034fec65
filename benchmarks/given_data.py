"""The error of first-order indices from given data, against the number of rows, beside SALib and OpenTURNS.

`--coverage` checks the 95% intervals over 100 seeds, and `--large` times 100,000 rows of 20 inputs.
"""

import argparse
import os
import resource
import time
import warnings

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads

import numpy as np
from peers import use_peers
from scipy import linalg, sparse, stats

import uqplug

TARGETS = {
    ("Ishigami", 300): 0.013,
    ("Ishigami", 1000): 0.003,
    ("Sobol g", 300): 0.008,
    ("Sobol g", 1000): 0.002,
}


class Ishigami:
    name, p = "Ishigami", 3
    alone, pair = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0]), 0.01 * np.pi**8 * 8 / 225
    variance = alone.sum() + pair
    first, total = alone / variance, (alone + pair * np.array([1, 0, 1])) / variance

    def __call__(self, u):
        a, b, c = np.pi * (2 * u.T - 1)
        return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


class SobolG:
    name = "Sobol g"

    def __init__(self, a=(0, 1, 4.5, 9, 99, 99, 99, 99)):
        self.a, self.p = np.array(a), len(a)
        parts = 1 / (3 * (1 + self.a) ** 2)
        self.variance = np.prod(1 + parts) - 1
        self.first = parts / self.variance
        self.total = self.first * (1 + self.variance) / (1 + parts)

    def __call__(self, u):
        return np.prod((np.abs(4 * u - 2) + self.a) / (1 + self.a), axis=1)


def known(u):
    return [stats.uniform()] * u.shape[1]


def sdp(u, y, sweeps=5):
    """State-dependent-parameter smoothing: sort by each input, penalise second differences, and backfit.

    Each penalty is the integrated random walk's maximum-likelihood one.
    """
    n, p = u.shape
    differences = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, n))
    roughness = differences.T @ differences
    bands = np.array([np.pad(roughness.diagonal(k), (k, 0)) for k in (2, 1, 0)])

    def smooth(values, penalty):
        factor = linalg.cholesky_banded(penalty * bands + np.array([[0], [0], [1]]))
        fitted = linalg.cho_solve_banded((factor, False), values)
        loss = (n - 2) * np.log(values @ (values - fitted) / penalty) + 2 * np.log(factor[-1]).sum()
        return loss, fitted

    effects, orders = np.zeros((p, n)), np.argsort(u, axis=0).T
    for _ in range(sweeps):
        for effect, order in zip(effects, orders, strict=True):
            rest = (y - y.mean() - effects.sum(axis=0) + effect)[order]
            trials = (smooth(rest, penalty) for penalty in np.geomspace(1e2, 1e12, 16))
            effect[order] = min(trials, key=lambda trial: trial[0])[1]
    return effects.var(axis=1) / y.var()


def salib(method, key, **options):
    def indices(u, y):
        from importlib import import_module

        p = u.shape[1]
        problem = {"num_vars": p, "names": [f"x{i}" for i in range(p)], "bounds": [[0, 1]] * p}
        with warnings.catch_warnings(action="ignore"):
            result = import_module(f"SALib.analyze.{method}").analyze(problem, u, y, seed=1, **options)
        return np.asarray(result[key])[:p]

    return indices


def openturns_ranks(u, y):
    import openturns

    algorithm = openturns.RankSobolSensitivityAlgorithm(openturns.Sample(u), openturns.Sample(y[:, None]))
    return np.array(algorithm.getFirstOrderIndices())


def smoother(order):
    return lambda u, y: uqplug.anova(u, y, method=uqplug.KernelSmoother(order=order)).first_order


METHODS = {
    "uqplug, laws given": lambda u, y: uqplug.anova(u, y, known(u)).first_order,
    "uqplug, laws from the data": lambda u, y: uqplug.anova(u, y).first_order,
    "paper's smoother, order 2": smoother(2),
    "paper's smoother, order 4": smoother(4),
    "SDP smoothing": sdp,
    "SALib rbd_fast": salib("rbd_fast", "S1", num_resamples=2),
    "SALib hdmr": salib("hdmr", "Sa", K=1),
    "OpenTURNS ranks": openturns_ranks,
}


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def errors_against_rows(rows, seeds):
    cases = [(function, n) for function in (Ishigami(), SobolG()) for n in rows]

    def line(label, cells):
        print(f"{label:<30}" + "".join(f"{cell:>15}" for cell in cells), flush=True)

    print(f"RMS error of the first-order indices, over {seeds} random designs")
    line("", [f"{function.name} {n}" for function, n in cases])
    errors = {}
    for label, method in METHODS.items():
        errors[label] = []
        for function, n in cases:
            designs = [np.random.default_rng(seed).random((n, function.p)) for seed in range(seeds)]
            errors[label].append(rms([method(u, function(u)) - function.first for u in designs]))
        line(label, [f"{error:.1e}" for error in errors[label]])
    best = np.minimum(errors["SALib rbd_fast"], errors["SALib hdmr"])
    line("target, laws given", [TARGETS.get((function.name, n), "") for function, n in cases])
    line(
        "SALib's best / from the data",
        [f"{gain:.1f}" for gain in best / errors["uqplug, laws from the data"]],
    )


def coverage(seeds):
    print(f"95% intervals at 300 rows, over {seeds} seeds. Target: each index covered in 88% of them")
    print(f"{'':<38}{'least covered':>15}{'mean':>8}{'half-width / RMS error':>25}")
    for function in (Ishigami(), SobolG()):
        for noise, given in ((0, True), (0.5, True), (0, False)):
            truth = np.r_[function.first, function.total] / (1 + noise**2)
            found = []
            for rng in map(np.random.default_rng, range(seeds)):
                u = rng.random((300, function.p))
                y = function(u) + noise * np.sqrt(function.variance) * rng.standard_normal(len(u))
                a = uqplug.anova(u, y, known(u) if given else None)
                found.append(
                    np.hstack(
                        [[a.first_order, *a.first_order_interval], [a.total_order, *a.total_order_interval]]
                    )
                )
            values, low, high = np.swapaxes(found, 0, 1)
            covered = np.mean((low <= truth) & (truth <= high), axis=0)
            label = f"{function.name}, noise {noise}, laws {'given' if given else 'from the data'}"
            width = rms(high - low) / 2 / rms(values - truth)
            print(f"{label:<38}{covered.min():>15.0%}{covered.mean():>8.0%}{width:>25.1f}", flush=True)


def large():
    function = SobolG(np.arange(20) / 2)
    print("Sobol g in 20 inputs, laws from the data. Targets: 1000 rows in 1 s; 100,000 in 60 s and 2 GB")
    print(f"{'rows':>8}{'seconds':>10}{'peak GB':>10}{'first-order error':>20}{'total error':>14}")
    for n in (1000, 10_000, 100_000):
        u, start = np.random.default_rng(0).random((n, 20)), time.process_time()
        a = uqplug.anova(u, function(u))
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        first, total = rms(a.first_order - function.first), rms(a.total_order - function.total)
        print(f"{n:>8}{seconds:>10.1f}{peak:>10.2f}{first:>20.1e}{total:>14.1e}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 1000])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    if options.large:
        large()
    elif options.coverage:
        coverage(options.seeds or 100)
    else:
        use_peers()
        errors_against_rows(options.rows, options.seeds or 10)
