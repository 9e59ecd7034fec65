"""Regression by radial kernels, whose ridges, lengths and smoothness are chosen by evidence."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from uqplug.arrays import Floats, Ints, blocks
from uqplug.kernel.evidence import Evidence, Prior
from uqplug.kernel.radial import PROFILES, Radial, RadialSum, covariance
from uqplug.kernel.regression import Regression

_MOST_RIDGES = 4
_MOST_CENTRES = 4000
_CLEARLY_BETTER = 3.0  # in log evidence
_STRETCH = {"matern32": 0.5, "matern52": 1.0, "gaussian": 0.8}  # scales that suit one function, roughly


def search_prior(
    z: Floats, y: Floats, start: Prior | None = None, most_rows: int = 1000
) -> tuple[Prior, Floats]:
    """The best prior for centred values `y`, and the optimism of each leave-one-out residual under it.

    Structures are compared on a few hundred points, and the winner is tuned on up to `most_rows`.
    """
    n, p = z.shape
    rows = spread(n, int(np.clip(12 * p, 400, 600)))
    best = _search_structure(z[rows], y[rows], start)
    if len(rows) < min(n, most_rows):
        rows = spread(n, most_rows)
        best = _resumed(best.prior, z[rows], y[rows]).maximized(6)
    optimism = np.ones(n)
    optimism[rows] = best.optimism()
    return best.prior, optimism


def spread(n: int, most: int) -> Ints:
    """At most this many of n rows, at random: a regular stride would thin a Sobol design to a slab."""
    return np.sort(np.random.default_rng(0).permutation(n)[:most])


def _search_structure(z: Floats, y: Floats, start: Prior | None) -> Evidence:
    p = z.shape[1]
    plain = Prior((Radial("matern52", 1.0, np.full(p, 1 / np.sqrt(p)), np.empty((0, p))),), 1e-2)
    best = Evidence.of(plain, z, y).maximized(14)
    if start is not None:
        best = min(best, _resumed(start, z, y).maximized(8), key=lambda evidence: evidence.cost)
    best = _best_profile(best)
    while len(best.prior.terms[0].ridges) < min(p - 1, _MOST_RIDGES, 300 // p) and not best.is_exact:
        trial = Evidence.of(_with_ridge(best), z, y).maximized(20)
        if trial.cost > best.cost - _CLEARLY_BETTER:
            break
        best = _best_profile(trial)
    if len(best.prior.terms) == 1 and not best.is_exact:
        trial = Evidence.of(_with_background(best.prior), z, y).maximized(14)
        if trial.cost < best.cost - _CLEARLY_BETTER:
            best = trial
    return best


def _resumed(prior: Prior, z: Floats, y: Floats) -> Evidence:
    """The evidence of a prior that was tuned on fewer points, which may have hidden some roughness."""
    best = Evidence.of(prior, z, y)
    while (
        trial := Evidence(replace(prior, nugget=100 * best.prior.noise(len(z))), z, y)
    ).loss < best.loss - 3:
        best = trial
    return best


def _with_ridge(evidence: Evidence) -> Prior:
    """The prior with one more ridge, along which the fitted function varies most apart from the others."""
    term, *rest = evidence.prior.terms
    free = np.eye(term.scales.size) - np.linalg.pinv(term.ridges) @ term.ridges
    direction = np.linalg.eigh(free @ evidence.gradients() @ free)[1][:, -1]
    ridge = direction * np.linalg.norm(term.scales * direction)
    grown = replace(term, scales=term.scales / 2, ridges=np.vstack([term.ridges, ridge]))
    return Prior((grown, *rest), evidence.prior.nugget)


def _with_background(prior: Prior) -> Prior:
    """The prior plus a smooth kernel, which frees the first one for the sharp features."""
    (term,) = prior.terms
    p = term.scales.size
    scales = np.full(p, 0.3 / np.sqrt(p))
    smooth = Radial("gaussian", 0.1, scales, np.empty((0, p)))
    return Prior(
        (replace(term, weight=0.9, scales=term.scales / (3 if len(term.ridges) else 1)), smooth), prior.nugget
    )


def _best_profile(best: Evidence) -> Evidence:
    """Try the next smoother profile and, unless that wins, the next rougher one."""
    term, *rest = best.prior.terms
    place = PROFILES.index(term.profile)
    for profile in PROFILES[place + 1 : place + 2] + PROFILES[max(place - 1, 0) : place]:
        stretch = _STRETCH[profile] / _STRETCH[term.profile]
        other = replace(term, profile=profile, scales=stretch * term.scales, ridges=stretch * term.ridges)
        trial = Evidence.of(Prior((other, *rest), best.prior.nugget), best.z, best.y).maximized(9)
        if trial.loss < best.loss:
            return trial
    return best


def regress(prior: Prior, z: Floats, y: Floats, probes: Floats) -> Regression:
    """The posterior mean for centred values `y`."""
    if len(z) > _MOST_CENTRES:
        return _regress_on_centres(prior, z, y, probes)
    evidence = Evidence.of(prior, z, y)
    noise, weights = evidence.prior.noise(len(z)), evidence.weights
    known = _squares(_whiten(evidence.factor, covariance(prior.terms, probes, z).T))
    precisions = _squares(dtrtri(evidence.factor, lower=True, overwrite_c=True)[0])
    function = RadialSum(prior.terms, z, weights, weights.sum(axis=0))
    loo, at_probes = weights / precisions[:, None], noise + np.abs(2 - known)
    return Regression(function, loo, 1 / precisions, at_probes, function.jump_squares(probes))


def _regress_on_centres(prior: Prior, z: Floats, y: Floats, probes: Floats) -> Regression:
    """Least squares on all points, with kernels at a subset: linear time and constant memory."""
    chosen = spread(len(z), _MOST_CENTRES * 3 // 4)
    centres = z[chosen]
    root = Evidence.of(replace(prior, nugget=0.0), centres, y[chosen]).factor
    parts = list(blocks(len(z), 2000))

    def features(points: Floats) -> Floats:
        return _whiten(root, covariance(prior.terms, points, centres).T)

    gram, moments = np.zeros_like(root), np.zeros((len(centres), y.shape[1]))
    for rows in parts:
        block = features(z[rows])
        gram += block @ block.T
        moments += block @ y[rows]
    missed = 2 - np.trace(gram) / len(z)  # of the prior's variance, which is one plus the constant's
    gram.flat[:: len(gram) + 1] += prior.noise(10 * len(z)) + max(missed, 0)
    factor = cholesky(gram, lower=True, overwrite_a=True)
    solution = cho_solve((factor, True), moments)
    residuals, variances = np.empty_like(y), np.empty(len(y))
    for rows in parts:
        block = features(z[rows])
        residuals[rows] = y[rows] - block.T @ solution
        variances[rows] = 1 / np.maximum(1 - _squares(_whiten(factor, block)), 1e-6)
    weights = solve_triangular(root, solution, lower=True, trans="T")
    function = RadialSum(prior.terms, centres, weights, weights.sum(axis=0))
    at_probes = 1 + _squares(_whiten(factor, features(probes)))
    return Regression(
        function, residuals * variances[:, None], variances, at_probes, function.jump_squares(probes)
    )


def _whiten(factor: Floats, columns: Floats) -> Floats:
    return solve_triangular(factor, columns, lower=True, overwrite_b=True, check_finite=False)


def _squares(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)
