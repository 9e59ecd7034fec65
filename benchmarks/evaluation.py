"""The time to evaluate a surrogate through the public `s(X)`, checks of the points included, on one thread.

Scalars stand beside Tasmanian's `evaluateBatch` on a sequence grid, its quickest kind. Fields stand beside
the dense terms-by-values product that a sparse grid needs, with the terms' values given for free.
"""

import os
import time
from itertools import combinations_with_replacement

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads

import numpy as np
from peers import use_peers
from problems import poisson
from scipy import stats

import uqplug
from uqplug import CVTHDMR
from uqplug.coding import PLAIN, Coding
from uqplug.hdmr.expansion import Expansion
from uqplug.hdmr.terms import Terms, grid_points
from uqplug.layout import Layout
from uqplug.output import Output

SCALAR_POINTS, FIELD_POINTS = 100_000, 2000


def microseconds(function, points):
    """For each point: the best of seven calls."""
    times = []
    for _ in range(7):
        start = time.process_time()
        function(points)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(points)


def smooth(x):
    return 1 / (3 + x @ (1 / np.arange(1, x.shape[-1] + 1) ** 1.5))


def same_polynomial(grid, inputs, degree):
    """A surrogate with the very terms and nodes of a Tasmanian grid of total degree `degree`."""
    import Tasmanian

    p = len(inputs)
    chosen = [each for total in range(degree + 1) for each in combinations_with_replacement(range(p), total)]
    degrees = np.array([[each.count(i) for i in range(p)] for each in chosen], dtype=np.uint8)
    line = Tasmanian.makeSequenceGrid(1, 0, degree, "level", "leja").getPoints()[:, 0]
    terms = Terms(tuple(law.standardize(line) for law in inputs.laws), degrees)
    values = smooth(grid_points([line] * p, degrees))[:, None]
    expansion = Expansion(inputs, True, terms, terms.surpluses(values))
    output = Output("y", (), expansion, Coding(PLAIN, np.zeros(1)), "")
    s = uqplug.Surrogate(inputs, Layout.of(0.0), {"y": output}, len(terms))
    points = inputs.sample(100, 0)
    np.testing.assert_allclose(s(points), grid.evaluateBatch(points)[:, 0], rtol=1e-10)
    return s


def scalar_rows(p, degree, method):
    import Tasmanian

    grid = Tasmanian.makeSequenceGrid(p, 1, degree, "level", "leja")
    grid.loadNeededValues(smooth(grid.getNeededPoints())[:, None])
    inputs, size = uqplug.Inputs.of([stats.uniform(-1, 2)] * p), grid.getNumPoints()
    points = inputs.sample(SCALAR_POINTS, 0)
    surrogates = {
        f"the same {size} terms": same_polynomial(grid, inputs, degree),
        "the paper's plan": uqplug.fit(smooth, inputs, method=method, rng=0, progress=False),
        "the default fit": uqplug.fit(smooth, inputs, budget=size, rng=0, progress=False),
        "the default fit, 1 anchor": uqplug.fit(
            smooth, inputs, budget=size, anchors=1, rng=0, progress=False
        ),
    }
    theirs = microseconds(grid.evaluateBatch, points[:20_000])
    for label, s in surrogates.items():
        yield f"Scalar, {p} inputs, {label}", s, microseconds(s, points), theirs, "Tasmanian", 5


def field_rows():
    problem, rng = poisson("fine", 64), np.random.default_rng(0)
    points = problem.inputs.sample(FIELD_POINTS, 0)
    coefficients = rng.normal(size=(391, 4225))
    theirs = microseconds(lambda terms: terms @ coefficients, rng.normal(size=(FIELD_POINTS, 391)))
    for label, options in [("the paper's plan", {"method": CVTHDMR()}), ("the default fit", {"budget": 391})]:
        s = uqplug.fit(problem.model, rng=0, progress=False, **options)["u"]
        yield f"Field of 4225 values, {label}", s, microseconds(s, points), theirs, "dense product", 3


def main():
    use_peers()
    rows = [
        *scalar_rows(5, 6, CVTHDMR(order=2, nodes=7, validation=0)),
        *scalar_rows(20, 2, CVTHDMR(order=2, nodes=2, validation=0)),
        *field_rows(),
    ]
    print(f"{'us a point':<45}{'solves':>7}{'ours':>8}{'beside':>8}{'':15}{'faster':>7}{'target':>7}")
    for label, s, ours, theirs, peer, target in rows:
        figures = f"{s.n_solves:>7}{ours:>8.3g}{theirs:>8.3g} {peer:<14}{theirs / ours:>7.1f}{target:>7}"
        verdict = "met" if theirs / ours >= target else "MISSED"
        print(f"{label:<45}{figures}  {verdict:<7}{s.output.method}")


if __name__ == "__main__":
    main()
