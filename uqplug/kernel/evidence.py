"""The marginal likelihood of a sum of radial kernels, and its maximisation.

The search is a damped Newton method on the average information matrix (Gilmour, Thompson and Cullis),
which needs only products of the kernel's derivatives with a vector. It settles in ten to twenty steps,
where a quasi-Newton method needs hundreds to aim a ridge.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, cho_solve
from scipy.linalg.lapack import dpotrf, dpotri

from uqplug.arrays import Bools, Floats
from uqplug.kernel.radial import Radial, covariance

_LONGEST_STEP = 2.0  # in the logarithm of a scale or a variance
_NOISE_PULL = 0.3  # keeps the nugget near where it matters, so that it can grow when more points ask for it
_EXACT = 3e-5  # of the values' deviation
_SETTLED = 0.5  # a gain in log likelihood that is not worth another step


@dataclass(frozen=True, eq=False)
class Prior:
    """The kernels and the noise variance, both relative to an overall variance that the data set."""

    terms: tuple[Radial, ...]
    nugget: float

    def noise(self, n: int) -> float:
        """The nugget, above the round-off of a matrix of n points."""
        return self.nugget + 8e-16 * n

    def turns(self) -> Bools:
        """Which parameters of `Evidence` turn a ridge."""
        parts = [[False]]
        for term in self.terms:
            k, p = term.ridges.shape
            parts += [[False] * (1 + p), [False, *[True] * (p - 1)] * k]
        return np.concatenate(parts).astype(bool)

    def moved(self, step: Floats) -> "Prior":
        """The prior after a step in the parameters of `Evidence`. The kernels' weights sum to one."""
        factors = np.exp(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP))
        terms, start = [], 1
        for term in self.terms:
            k, p = term.ridges.shape
            middle, end = start + 1 + p, start + 1 + p + k * p
            scales = np.clip(term.scales * factors[start + 1 : middle], 1e-9, 1e3)
            turns = np.einsum(
                "kij,kj->ki", _frames(term.ridges)[..., 1:], step[middle:end].reshape(k, p)[:, 1:]
            )
            ridges = (term.ridges + turns) * factors[middle:end:p, None]
            terms.append(replace(term, weight=term.weight * factors[start], scales=scales, ridges=ridges))
            start = end
        total = sum(term.weight for term in terms)
        nugget = self.nugget * np.exp(2 * np.clip(step[0], -_LONGEST_STEP, _LONGEST_STEP)) / total
        return Prior(tuple(replace(term, weight=term.weight / total) for term in terms), min(nugget, 1e3))


def _frames(ridges: Floats) -> Floats:
    """For each ridge, orthogonal columns of its length, of which it is the first, (k, p, p)."""
    axes, lengths = np.linalg.qr(ridges[..., None], mode="complete")
    return axes * lengths[:, :1]


class Evidence:
    """A prior confronted with points `z`, (n, p), and centred values `y`, (n, r).

    Its parameters are the log of the noise's deviation and then, for each kernel, the logs of the weight
    and the scales, and for each ridge the log of its length and p - 1 angles.
    """

    def __init__(self, prior: Prior, z: Floats, y: Floats) -> None:
        self.prior, self.z, self.y = prior, z, y
        matrix = covariance(prior.terms, z, z)
        matrix.flat[:: len(z) + 1] += prior.noise(len(z))
        self.factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
        self.loss = np.inf  # the negative log likelihood
        if not failed:
            self.weights = cho_solve((self.factor, True), y, check_finite=False)
            self.misfit = np.vdot(y, self.weights)
            self.loss = len(z) / 2 * np.log(self.misfit) + np.log(self.factor.diagonal()).sum()
            self.loss -= _NOISE_PULL * np.log(prior.nugget + 1e-300) / 2

    @classmethod
    def of(cls, prior: Prior, z: Floats, y: Floats) -> "Evidence":
        """The evidence, with the nugget raised if round-off demands it."""
        while not np.isfinite((evidence := cls(prior, z, y)).loss):
            prior = replace(prior, nugget=10 * prior.noise(len(z)))
        return evidence

    def maximized(self, steps: int) -> "Evidence":
        """The evidence of the best prior within this many trial steps."""
        best, damping = self, 1.0
        turns = self.prior.turns()
        for _ in range(steps):
            gradient, information = best.derivatives
            # Turning a ridge is a least-squares problem, with twice the average information as curvature.
            # It must not count on changes of the scales, which are far from linear.
            curvature = information * np.equal.outer(turns, turns) * (1 + turns)
            step = -np.linalg.solve(curvature + damping * np.eye(len(turns)), gradient)
            trial, length = best._along(step, turns)
            gain = best.loss - trial.loss
            best, damping = trial, max(damping / 3, 0.03) if length >= 1 else 8 * damping
            if gain < _SETTLED and (length > 0.1 or damping > 50):
                break
        return best

    def _along(self, step: Floats, turns: Bools) -> tuple["Evidence", float]:
        """A crude line search: the best evidence found, and the share of the step that gave it."""
        for length in (1, 0.3, 0.08):
            trial = Evidence(self.prior.moved(length * step), self.z, self.y)
            if trial.loss < self.loss:
                break
        else:
            return self, 0
        if length == 1 and trial.loss < self.loss - 10:
            further = Evidence(trial.prior.moved(step * ~turns), self.z, self.y)
            trial = min(trial, further, key=lambda evidence: evidence.loss)
        return trial, length

    @cached_property
    def cost(self) -> float:
        """The loss plus Occam's penalty for the tuned parameters, by Laplace's approximation."""
        curvatures = np.linalg.eigvalsh(self.derivatives[1])
        # The penalty is capped, as noiseless data pin a ridge sharply only where it is real.
        return self.loss + np.log1p(np.clip(curvatures, 0, 1e6)).sum() / 2

    @property
    def is_exact(self) -> bool:
        """Whether nearly all leave-one-out residuals are too small for a richer prior to pay."""
        residuals = np.linalg.norm(self.weights, axis=1) / self.inverse.diagonal()
        return bool(np.quantile(residuals, 0.95) < _EXACT)

    @cached_property
    def inverse(self) -> Floats:
        lower = dpotri(self.factor, lower=True)[0]
        full = lower + lower.T
        full.flat[:: len(full) + 1] /= 2
        return full

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient of the loss, and its average information matrix."""
        traces, pushes, pulls = self._responses
        n, count = len(self.z), len(traces)
        along = np.einsum("nr,nrj->j", self.weights, pushes)
        information = pushes.reshape(-1, count).T @ pulls.reshape(-1, count)
        information -= np.outer(along, along) / self.misfit
        scale = n / (2 * self.misfit)
        gradient = traces / 2 - scale * along
        gradient[0] -= _NOISE_PULL
        return gradient, scale * (information + information.T) / 2

    def optimism(self) -> Floats:
        """The factors, (n,), by which leave-one-out residuals grow if the prior is tuned again each time.

        To first order the parameters are further regressors, and each point has leverage on them.
        """
        _, pushes, pulls = self._responses
        pulls = pulls - self.weights[..., None] * np.einsum("nr,nrj->j", self.weights, pushes) / self.misfit
        bearings = self.weights / (np.linalg.norm(self.weights, axis=1, keepdims=True) + 1e-300)
        rows = np.einsum("nr,nrj->nj", bearings, pulls)
        curvatures, axes = np.linalg.eigh(self.derivatives[1])
        leverage = (rows @ axes) ** 2 @ (1 / (np.abs(curvatures) + 0.25)) * len(self.z) / (2 * self.misfit)
        return 1 / np.maximum(1 - leverage / self.inverse.diagonal(), 0.1)

    def gradients(self) -> Floats:
        """The mean outer product of the fitted function's gradient, (p, p)."""
        z, total = self.z, np.zeros((*self.y.shape, self.z.shape[1]))
        for term in self.prior.terms:
            sums = _smear(term.slopes(z), self.weights, np.column_stack([np.ones(len(z)), z]))
            metric = np.diag(term.scales**2) + term.ridges.T @ term.ridges
            total += 2 * (sums[..., :1] * z[:, None] - sums[..., 1:]) @ metric
        return np.einsum("nri,nrj->ij", total, total, optimize=True) / len(z)

    @cached_property
    def _responses(self) -> tuple[Floats, Floats, Floats]:
        """For the derivative D of the matrix K by each parameter: tr(K^-1 D), D weights, K^-1 D weights."""
        noise = 2 * self.prior.nugget
        traces: list[ArrayLike] = [[noise * np.trace(self.inverse)]]
        pushes = [noise * self.weights[..., None]]
        for term in self.prior.terms:
            matrix = term(self.z, self.z)
            metric_traces, metric_pushes = self._metric_responses(term)
            traces += [[np.vdot(self.inverse.T, matrix)], metric_traces]
            pushes += [(matrix @ self.weights)[..., None], metric_pushes]
        stacked = np.concatenate(pushes, axis=2)
        pulls = self.inverse @ stacked.reshape(len(self.z), -1)
        return np.concatenate(traces), stacked, pulls.reshape(stacked.shape)

    def _metric_responses(self, term: Radial) -> tuple[Floats, Floats]:
        """Each parameter of the metric changes r^2 by a product of differences in two coordinates."""
        z, (k, p) = self.z, term.ridges.shape
        coordinates = np.column_stack([z, z @ term.ridges.T])
        left = np.r_[np.arange(p), p + np.repeat(np.arange(k), p)]
        right = np.tile(np.arange(p), k + 1)
        chain = 2 * block_diag(np.diag(term.scales**2), *_frames(term.ridges))
        a, b = coordinates[:, left], coordinates[:, right]
        slopes = term.slopes(z)
        sums = _smear(slopes, self.weights, np.column_stack([coordinates, a * b, np.ones(len(z))]))
        pushes = sums[..., p + k : -1] + (a * b)[:, None] * sums[..., -1:]
        pushes -= a[:, None] * sums[..., right] + b[:, None] * sums[..., left]
        slopes *= self.inverse
        traces = 2 * (slopes.sum(axis=1) @ (a * b) - np.einsum("nj,nj->j", a, (slopes @ z)[:, right]))
        return traces @ chain, np.tensordot(pushes, chain, 1)


def _smear(matrix: Floats, weights: Floats, columns: Floats) -> Floats:
    """The matrix times the product of each column of weights with each of the columns, (n, r, q)."""
    products = weights[:, :, None] * columns[:, None, :]
    return (matrix @ products.reshape(len(matrix), -1)).reshape(products.shape)
