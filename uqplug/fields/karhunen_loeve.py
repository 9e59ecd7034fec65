"""Karhunen-Loeve modes by Nystrom's method, at a cost that the mesh's size hardly changes.

The eigenproblem is solved on a rule of a few thousand points at most, and the covariance extends its
solutions to any position. Where the covariance has a kink, the rule's eigenvalues are too large by some
share, and the extended functions too small by the same share. So the singular values of those functions, on
a finer rule, are right to second order, and the share itself tells whether the rule was large enough. A
second such step smooths the modes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats, blocks
from uqplug.errors import InputError
from uqplug.fields.canonical import canonical_rotation
from uqplug.fields.covariances import Covariance
from uqplug.fields.quadrature import Rule, as_points

MAX_MODES = 1000

_SIZES = (1024, 2048, 4096)
_ROUND_OFF = 1e-13  # of the largest eigenvalue
# The share of a rule's eigenvalues that is an artefact: small enough, too large, and beyond any rule's help.
_GOOD, _WORST, _HOPELESS = 0.02, 0.2, 0.7


@dataclass(frozen=True, eq=False)
class Modes:
    """The first k eigenpairs of a covariance on a domain. The modes are functions of position."""

    covariance: Covariance
    nodes: Floats  # (m, d)
    coefficients: Floats  # (m, k): each mode is a sum of the covariances with the nodes
    eigenvalues: Floats  # (k,)
    share: float  # of the variance, integrated over the domain, that these modes keep

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def __call__(self, points: ArrayLike) -> Floats:
        """The modes, of norm 1 over the domain, at n positions: (n, k)."""
        x = as_points(points)
        if x.shape[1] != self.nodes.shape[1]:
            raise InputError(f"The positions have shape {x.shape}. Give shape (n, {self.nodes.shape[1]}).")
        return _extend(self.covariance, self.nodes, self.coefficients, x)

    def turn_towards(self, other: "Modes") -> Floats:
        """The rotation of the inputs, (k, k), under which these modes give most nearly the field of `other`.

        That is on another domain, which is stretched over this one. A rotation leaves the law of the inputs
        as it is, and keeps the field continuous in the domain's shape where two eigenvalues cross.
        """
        unit = (self.nodes - self.nodes.min(axis=0)) / np.maximum(np.ptp(self.nodes, axis=0), 1e-300)
        stretched = other.nodes.min(axis=0) + unit * np.ptp(other.nodes, axis=0)
        overlaps = (self(self.nodes) * np.sqrt(self.eigenvalues)).T @ (
            other(stretched) * np.sqrt(other.eigenvalues)
        )
        left, _, right = np.linalg.svd(overlaps)
        return left @ right

    def to_arrays(self) -> dict[str, Floats]:
        return {name: np.asarray(value) for name, value in vars(self).items() if name != "covariance"}

    @classmethod
    def from_arrays(cls, covariance: Covariance, arrays: Mapping[str, Any]) -> "Modes":
        nodes, coefficients, eigenvalues = arrays["nodes"], arrays["coefficients"], arrays["eigenvalues"]
        return cls(covariance, nodes, coefficients, eigenvalues, np.asarray(arrays["share"]).item())


class _Estimate(NamedTuple):
    eigenvalues: Floats
    values: Floats  # the eigenfunctions at the rule's points, orthonormal in its weights
    rule: Rule


def expand(covariance: Covariance, domain: Rule, count: int | None, share: float) -> Modes:
    """The first `count` modes or, if that is None, the fewest that keep `share` of the variance."""
    lengths = covariance.lengths(domain.points.shape[1])
    for size in _SIZES[1:] if len(lengths) > 2 else _SIZES:
        last = size == _SIZES[-1] or size >= len(domain.weights)
        if count and count > size // 8 and not last:
            continue
        coarse, nodes, fine = (domain.condensed(round(factor * size), lengths) for factor in (1, 2.25, 6))
        total = _total_variance(covariance, fine)
        rough = _solve(covariance, coarse, count, share * total)
        better, _ = _iterate(covariance, rough, nodes)
        kept = count or _count(better.eigenvalues, share * total)
        excess = abs(1 - better.eigenvalues[:kept].sum() / rough.eigenvalues[:kept].sum())
        if size > 2 * MAX_MODES and excess < _WORST:  # no larger rule would give more modes
            _check_enough(covariance, better.eigenvalues[:MAX_MODES] / total, kept, count, share)
        if last or excess > _HOPELESS or (excess < _GOOD and kept <= size // 8):
            break
    _check_resolved(covariance, domain, excess)
    best, coefficients = _iterate(covariance, better, fine)
    kept = count or _count(best.eigenvalues, share * total)
    _check_enough(covariance, best.eigenvalues[:MAX_MODES] / total, kept, count, share)

    # Turning the modes scaled by their deviations leaves their covariance exactly as it is.
    values = _extend(covariance, nodes.points, coefficients, coarse.points) / best.eigenvalues
    turn = canonical_rotation(best.eigenvalues, values, coarse, lengths)[:, :kept]
    variances = best.eigenvalues @ turn**2
    coefficients = coefficients / np.sqrt(best.eigenvalues) @ turn / np.sqrt(variances)
    return Modes(covariance, nodes.points, coefficients, variances, min(variances.sum() / total, 1.0))


def _solve(covariance: Covariance, rule: Rule, count: int | None, variance: float) -> _Estimate:
    """The dense eigenproblem on a small rule, for more modes than will be kept."""
    roots = np.sqrt(rule.weights)
    matrix = covariance(rule.points, rule.points)
    if np.abs(matrix - matrix.T).max() > 1e-9 * np.abs(matrix).max():
        raise InputError(f"{covariance!r} is no covariance: it must not change when x and y are swapped.")
    matrix *= np.outer(roots, roots)
    eigenvalues, vectors = (array[..., ::-1] for array in np.linalg.eigh(matrix))
    if eigenvalues[0] <= 0 or eigenvalues[-1] < -1e-6 * eigenvalues[0]:
        raise InputError(
            f"{covariance!r} is no covariance on this domain: its eigenvalues run from {eigenvalues[-1]:.3g} "
            f"to {eigenvalues[0]:.3g}. Give a positive definite function."
        )
    eigenvalues = eigenvalues[eigenvalues > max(_ROUND_OFF * eigenvalues[0], -2 * eigenvalues[-1])]
    # Spare modes complete a set of equal eigenvalues, and make up for the share that the rule overstates.
    wanted = min(2 * count if count else 4 * _count(eigenvalues, variance), MAX_MODES) + 32
    eigenvalues = eigenvalues[:wanted]
    return _Estimate(eigenvalues, vectors[:, : len(eigenvalues)] / roots[:, None], rule)


def _iterate(covariance: Covariance, start: _Estimate, rule: Rule) -> tuple[_Estimate, Floats]:
    """A step of subspace iteration onto a finer rule.

    Also gives the coefficients of each new eigenfunction times its eigenvalue, at the points of `start`.
    """
    coefficients, roots = start.rule.weights[:, None] * start.values, np.sqrt(rule.weights)[:, None]
    images = roots * _extend(covariance, start.rule.points, coefficients, rule.points)
    vectors, eigenvalues, turn = np.linalg.svd(images, full_matrices=False)
    return _Estimate(eigenvalues, vectors / roots, rule), coefficients @ turn.T


def _count(eigenvalues: Floats, variance: float) -> int:
    """How many modes hold `variance`. One more than there are, if they do not."""
    return int(np.searchsorted(np.cumsum(eigenvalues), variance * (1 - 1e-9))) + 1


def _extend(covariance: Covariance, nodes: Floats, coefficients: Floats, points: Floats) -> Floats:
    values = np.empty((len(points), coefficients.shape[1]))
    for rows in blocks(len(points), 64):  # so few that their covariances stay in the cache
        values[rows] = covariance(points[rows], nodes) @ coefficients
    return values


def _total_variance(covariance: Covariance, rule: Rule) -> float:
    chunks = (rule.points[rows] for rows in blocks(len(rule.points), 64))
    return float(rule.weights @ np.concatenate([covariance(x, x).diagonal() for x in chunks]))


def _check_resolved(covariance: Covariance, domain: Rule, excess: float) -> None:
    if excess > _WORST:
        extent = " x ".join(f"{side:.3g}" for side in np.ptp(domain.points, axis=0))
        raise InputError(
            f"{covariance!r} decays too fast for a domain of {extent}: its modes cannot be resolved, and "
            "would keep little of the variance. Give a longer length, in the units of the mesh."
        )


def _check_enough(covariance: Covariance, shares: Floats, kept: int, count: int | None, share: float) -> None:
    if kept > len(shares):
        limit = ", which is the limit" if len(shares) == MAX_MODES else ""
        asked = f"modes={count}" if count else f"share={share}"
        raise InputError(
            f"{covariance!r} gives only {len(shares)} modes on this domain{limit}, too few for {asked}. "
            f"They keep {shares.sum():.1%} of the variance. Ask for fewer modes, or a smaller share."
        )
