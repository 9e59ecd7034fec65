"""The peers of the accuracy benchmark, each at its best.

A peer takes a problem, a budget and a seed, and yields (variant, predictor) for each of its set-ups. The
benchmark keeps the variant with the least true error, a choice that costs the peer no solves.
"""

import warnings
from itertools import count, product
from math import comb

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist
from scipy.stats import qmc

import uqplug
from uqplug.hdmr.terms import cut_size

POD_MODES = 15
TUNING_POINTS = 512  # a Gaussian process's lengths are searched for on at most so many


class Coordinates:
    """[-1, 1] for each input if all are bounded, and else normal scores."""

    def __init__(self, inputs):
        self.inputs = inputs
        self.lower, self.upper = np.array([(law.lower, law.upper) for law in inputs.laws]).T
        self.bounded = np.isfinite([self.lower, self.upper]).all()

    def of(self, x):
        return (
            2 * (x - self.lower) / (self.upper - self.lower) - 1 if self.bounded else self.inputs.to_normal(x)
        )

    def points(self, t):
        return (
            self.lower + (t + 1) / 2 * (self.upper - self.lower)
            if self.bounded
            else self.inputs.from_normal(t)
        )


def sobol_solves(problem, budget, seed):
    with warnings.catch_warnings(action="ignore"):  # that the budget is no power of 2
        points = problem.inputs.ppf(qmc.Sobol(len(problem.inputs), rng=seed).random(budget))
    return points, problem.solve(points)


def pod(values):
    """The mean, the leading modes, and the coefficients in them."""
    mean = values.mean(axis=0)
    modes = linalg.svd(values - mean, full_matrices=False)[2][:POD_MODES]
    return mean, modes, (values - mean) @ modes.T


def paper_plan(problem, budget, seed):
    """Order 2 if it fits, with up to 7 nodes, and then as many anchors as fit. It holds no solves out."""
    p = len(problem.inputs)
    plans = [
        (order, nodes)
        for order, nodes in product((2, 1), range(7, 2, -1))
        if cut_size(p, order, nodes) <= budget
    ]
    if plans:
        order, nodes = plans[0]
        method = uqplug.CVTHDMR(budget // cut_size(p, order, nodes), order, nodes, validation=0)
        s = uqplug.fit(problem.model, problem.inputs, method=method, rng=seed, progress=False)
        yield f"order {order}, {nodes} nodes", (s[problem.output] if problem.output else s).output


def tasmanian(problem, budget, seed):
    coordinates = Coordinates(problem.inputs)
    grids = _adaptive_grids if coordinates.bounded else _hermite_grids
    for variant, predict in grids(
        len(problem.inputs), budget, lambda t: problem.solve(coordinates.points(t))
    ):
        yield variant, lambda x, predict=predict: predict(coordinates.of(x))


def _hermite_grids(p, budget, solve):
    """The largest grid within the budget for twelve set-ups. The slopes that weight the inputs are free."""
    import Tasmanian

    slopes = linalg.norm(solve(np.eye(p)) - solve(-np.eye(p)), axis=1)
    decay = np.log(slopes.max() / np.maximum(slopes, 1e-6 * slopes.max()))
    for rule, shape, strength in product(
        ("gauss-hermite", "gauss-hermite-odd"), ("level", "hyperbolic"), (0.15, 0.5, 1.5)
    ):
        weights, grid = np.round(10 * (1 + strength * decay)).astype(int).tolist(), None
        for depth in range(1, 60):
            larger = Tasmanian.makeGlobalGrid(p, 0, depth, shape, rule, weights)
            if larger.getNumPoints() > budget:
                break
            grid = larger
        if grid is not None:
            values = solve(np.sqrt(2) * grid.getPoints())  # its weight is exp(-t^2)
            yield (
                f"{rule}, {shape}",
                (
                    lambda t, grid=grid, values=values: (
                        grid.getInterpolationWeightsBatch(t / np.sqrt(2)) @ values
                    )
                ),
            )


def _adaptive_grids(p, budget, solve):
    """Leja and local polynomial grids, which take the ten candidates of highest priority at a time."""
    import Tasmanian

    outputs = solve(np.zeros((1, p))).shape[1]
    set_ups = [("Leja", kind) for kind in ("iptotal", "ipcurved")] + [("local", order) for order in (1, 2, 3)]
    depths = [depth for depth in (1, 2, 3) if comb(p + depth, depth) <= budget]  # of the grid it starts from
    for (family, setting), depth in product(set_ups, depths):
        if family == "Leja":
            grid = Tasmanian.makeSequenceGrid(p, outputs, depth, "level", "leja")
        else:
            grid = Tasmanian.makeLocalPolynomialGrid(p, outputs, depth, setting, "localp")
        if grid.getNumPoints() > budget:
            continue
        grid.loadNeededValues(solve(grid.getNeededPoints()))
        spent = grid.getNumPoints()
        grid.beginConstruction()
        while spent < budget:
            if family == "Leja":
                points = grid.getCandidateConstructionPoints(setting, -1)
            else:
                points = grid.getCandidateConstructionPointsSurplus(0.0, "classic", -1)
            points = points[: min(10, budget - spent)]
            grid.loadConstructedPoint(points, solve(points))
            spent += len(points)
        grid.finishConstruction()
        yield family, grid.evaluateBatch


def openturns(problem, budget, seed):
    """Sparse chaos by LARS, on the leading POD modes of a field, with three sizes of basis."""
    import openturns as ot

    if budget > 400 and problem.paper_measure:  # minutes for each fit
        return
    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    coordinates, p = Coordinates(problem.inputs), len(problem.inputs)
    law = ot.Uniform() if coordinates.bounded else ot.Normal()
    polynomials = ot.LegendreFactory() if coordinates.bounded else ot.HermiteFactory()
    terms = ot.LinearEnumerateFunction(p)
    basis = ot.OrthogonalProductPolynomialFactory([polynomials] * p, terms)
    points, values = sobol_solves(problem, budget, seed)
    mean, modes, coefficients = pod(values)
    degrees = {
        next(degree for degree in count(1) if terms.getBasisSizeFromTotalDegree(degree + 1) > share * budget)
        for share in (0.1, 1, 3.5)
    }
    for degree in sorted(degrees):
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        algorithm = ot.FunctionalChaosAlgorithm(
            coordinates.of(points),
            coefficients,
            ot.JointDistribution([law] * p),
            ot.FixedStrategy(basis, terms.getBasisSizeFromTotalDegree(degree)),
            ot.LeastSquaresStrategy(selection),
        )
        algorithm.run()
        chaos = algorithm.getResult().getMetaModel()
        yield f"degree {degree}", lambda x, chaos=chaos: mean + np.array(chaos(coordinates.of(x))) @ modes


def gaussian_process(problem, budget, seed):
    """scikit-learn's, on Sobol points, with a length for each input and a nugget by maximum likelihood."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    coordinates = Coordinates(problem.inputs)
    points, values = sobol_solves(problem, budget, seed)
    t, mean, scale = coordinates.of(points), values.mean(axis=0), np.sqrt(values.var(axis=0).sum())
    for variant, nu in (("Matern 5/2", 2.5), ("Gaussian", np.inf)):
        lengths, nugget = _likeliest(t[:TUNING_POINTS], pod(values[:TUNING_POINTS])[2] / scale, nu)
        kernel = kernels.Matern(lengths, nu=nu)
        process = GaussianProcessRegressor(kernel, alpha=max(nugget, budget * 1e-15), optimizer=None).fit(
            t, values - mean
        )
        yield (
            variant,
            lambda x, process=process: mean + process.predict(coordinates.of(x)).reshape(len(x), -1),
        )


def _likeliest(t, y, nu):
    """Lengths and nugget. scikit-learn's own search needs an (n, n, p) array, too slow for many inputs."""
    n, p = t.shape

    def objective(logarithms):
        z, nugget = t / np.exp(logarithms[:p]), np.exp(logarithms[p])
        squares = cdist(z, z, "sqeuclidean")
        if nu == np.inf:
            slope = correlation = np.exp(-squares / 2)
        else:
            r = np.sqrt(5 * squares)
            decay = np.exp(-r)
            correlation, slope = (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay
        factor = linalg.cho_factor(correlation + nugget * np.eye(n))
        inverse = np.triu(linalg.lapack.dpotri(factor[0])[0])
        inverse += np.triu(inverse, 1).T
        weights = linalg.cho_solve(factor, y)
        fit = np.sum(y * weights)  # the variance is profiled out
        sensitivity = inverse / n - weights @ weights.T / fit
        pairs = sensitivity * slope
        gradient = 2 * (pairs.sum(axis=1) @ z**2 - np.sum(z * (pairs @ z), axis=0))
        value = np.log(fit) + 2 * np.log(np.diag(factor[0])).sum() / n
        return value, np.r_[gradient, nugget * np.trace(sensitivity)]

    start = np.r_[np.log(np.sqrt(p) * t.std(axis=0)), np.log(1e-4)]
    bounds = [(-4, 9)] * p + [(np.log(n * 1e-15), 0)]
    best = optimize.minimize(
        objective, start, jac=True, bounds=bounds, options={"maxfun": 60, "ftol": 1e-6}
    ).x
    return np.exp(best[:p]), np.exp(best[p])


PEERS = {"paper": paper_plan, "tasmanian": tasmanian, "openturns": openturns, "process": gaussian_process}
