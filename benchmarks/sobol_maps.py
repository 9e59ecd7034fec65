"""All Sobol maps of the paper's problem, beside SALib on the same surrogate at equal accuracy.

./run python benchmarks/sobol_maps.py

The reference is tensor Gauss-Hermite quadrature of the surrogate. SALib analyses one value at a time, so it
is timed on some of the field's values and scaled to all. It computes first-order and total indices only,
with its bootstrap cut to the minimum; ours include Shapley maps, second-order indices and intervals.
Its rows rise until it is as accurate, up to 131,072: where it still is not, the ratio is a lower bound.
"""

import time

import numpy as np
from peers import use_peers

use_peers()

from SALib.analyze import sobol as salib_analysis  # noqa: E402
from SALib.sample import sobol as salib_sample  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402
from uqplug.models.poisson import Poisson  # noqa: E402

import uqplug  # noqa: E402

VALUES, SEEDS, NODES, TARGET = 16, 3, 12, 5
MOST_ROWS = 2**17


def reference(output, columns, p):
    """First-order and total maps, (2, p, columns)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
    weights /= weights.sum()
    points = np.stack(np.meshgrid(*[nodes] * p, indexing="ij"), axis=-1).reshape(-1, p)
    values = output(points, columns).reshape(*[NODES] * p, -1)

    def mean(array, axes):
        for axis in sorted(axes, reverse=True):
            array = np.tensordot(weights, array, (0, axis))
        return array

    values -= mean(values, range(p))
    variance = mean(values**2, range(p))
    first = [mean(mean(values, set(range(p)) - {i}) ** 2, [0]) for i in range(p)]
    total = [variance - mean(mean(values, [i]) ** 2, range(p - 1)) for i in range(p)]
    return np.array([first, total]) / variance


def ours(surrogate, columns, seed):
    start = time.process_time()
    maps = uqplug.sobol(surrogate, rng=seed).maps
    return np.array([maps.first_order, maps.total_order])[..., columns], time.process_time() - start


def salib(output, columns, p, rows, seed):
    problem = {
        "num_vars": p,
        "names": list(map(str, range(p))),
        "bounds": [[0, 1]] * p,
        "dists": ["norm"] * p,
    }
    start = time.process_time()
    latent = output.predictor(salib_sample.sample(problem, rows, calc_second_order=False, seed=seed))
    shared = time.process_time() - start
    values = np.ascontiguousarray(output.coding.decode(latent, columns).T)
    found = [salib_analysis.analyze(problem, y, calc_second_order=False, num_resamples=2) for y in values]
    each = (time.process_time() - start - shared) / len(columns)
    varying = np.count_nonzero(output.held_out.rms)
    return np.array([[result[key] for result in found] for key in ("S1", "ST")]).swapaxes(
        1, 2
    ), shared + each * varying


def score(run, true):
    maps, seconds = zip(*map(run, range(1, SEEDS + 1)), strict=True)
    return np.sqrt(np.mean((np.array(maps) - true) ** 2)), min(seconds)


def compare(name, surrogate):
    output, p = surrogate.output, len(surrogate.inputs)
    columns = np.random.default_rng(0).permutation(output.held_out.columns)[:VALUES]
    true = reference(output, columns, p)
    error, seconds = score(lambda seed: ours(surrogate, columns, seed), true)
    rows, their_error = 2**11, np.inf
    while their_error > error and rows < MOST_ROWS:
        rows *= 4
        their_error, their_seconds = score(
            lambda seed, rows=rows: salib(output, columns, p, rows, seed), true
        )
    theirs = [f"{their_error:.1e}", f"{their_seconds:.0f}", rows, f"{their_seconds / seconds:.0f}", TARGET]
    row(name, f"{error:.1e}", f"{seconds:.2f}", *theirs)


def row(label, *cells):
    print(f"{label:18}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        row("", "uqplug", "", "SALib")
        row("surrogate", "RMS error", "seconds", "RMS error", "seconds", "rows", "ratio", "target")
        for name, options in {
            "default fit": {"budget": 400},
            "the paper's plan": {"method": uqplug.CVTHDMR()},
        }.items():
            compare(name, uqplug.fit(Poisson(), rng=0, progress=False, **options)["u"])
