"""Karhunen-Loeve modes by Nystrom's method, at a cost that the mesh's size hardly changes.

The eigenproblem is solved on a few thousand nodes at most, and the covariance extends its solutions to any
position. Where the covariance has a kink, the nodes' eigenvalues are too large by some share, and the
extended functions too small by the same share. So the singular values of those functions, on a finer rule,
are right to second order, and the share itself tells whether there were enough nodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats, blocks
from uqplug.errors import InputError
from uqplug.fields.canonical import canonical_rotation
from uqplug.fields.covariances import Covariance
from uqplug.fields.quadrature import Rule, as_points

MAX_MODES = 1000

_NODES = (1024, 2048, 4096)
_FINER = 6  # points of the finer rule for each node
_ROUND_OFF = 1e-13  # of the largest eigenvalue
_GOOD_EXCESS, _WORST_EXCESS = 0.01, 0.25  # the share by which the nodes overstate the variance kept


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

    def to_arrays(self) -> dict[str, Floats]:
        return {name: np.asarray(value) for name, value in vars(self).items() if name != "covariance"}

    @classmethod
    def from_arrays(cls, covariance: Covariance, arrays: Mapping[str, Any]) -> "Modes":
        nodes, coefficients, eigenvalues = arrays["nodes"], arrays["coefficients"], arrays["eigenvalues"]
        return cls(covariance, nodes, coefficients, eigenvalues, np.asarray(arrays["share"]).item())


def expand(covariance: Covariance, domain: Rule, count: int | None, share: float) -> Modes:
    """The first `count` modes or, if that is None, the fewest that keep `share` of the variance."""
    lengths = covariance.lengths(domain.points.shape[1])
    for size in _NODES:
        last = size == _NODES[-1] or size >= len(domain.weights)
        if count and count > size // 8 and not last:
            continue
        coarse, fine = domain.condensed(size, lengths), domain.condensed(_FINER * size, lengths)
        total = _total_variance(covariance, fine)
        rough, coefficients = _on_nodes(covariance, coarse, count, share * total)
        eigenvalues, coefficients = _refine(covariance, coarse, coefficients, fine)
        shares = np.cumsum(eigenvalues) / total
        kept = count or int(np.searchsorted(shares, share - 1e-9)) + 1
        excess = rough[:kept].sum() / eigenvalues[:kept].sum() - 1
        if last or (abs(excess) < _GOOD_EXCESS and kept <= size // 8):
            break
    _check_resolved(covariance, domain, excess)
    _check_enough(covariance, shares[:MAX_MODES], kept, count, share)

    # Turning the modes scaled by their deviations leaves their covariance exactly as it is.
    values = _extend(covariance, coarse.points, coefficients, coarse.points)
    scaled = (
        np.sqrt(eigenvalues)[:, None] * canonical_rotation(eigenvalues, values, coarse, lengths)[:, :kept]
    )
    variances = (scaled**2).sum(axis=0)
    coefficients = coefficients @ scaled / np.sqrt(variances)
    return Modes(covariance, coarse.points, coefficients, variances, min(variances.sum() / total, 1.0))


def _on_nodes(
    covariance: Covariance, rule: Rule, count: int | None, variance: float
) -> tuple[Floats, Floats]:
    """Eigenvalues, and coefficients of eigenvalue times eigenfunction, for more modes than will be kept."""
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
    needed = count or int(np.searchsorted(np.cumsum(eigenvalues), variance))
    # Spare modes complete a set of equal eigenvalues, and make up for the share that the nodes overstate.
    wanted = min(len(eigenvalues), min(2 * needed, MAX_MODES) + 32)
    return eigenvalues[:wanted], roots[:, None] * vectors[:, :wanted]


def _refine(covariance: Covariance, coarse: Rule, coefficients: Floats, fine: Rule) -> tuple[Floats, Floats]:
    """Better eigenvalues, and coefficients of modes that are orthonormal on the fine rule."""
    values = _extend(covariance, coarse.points, coefficients, fine.points)
    values *= np.sqrt(fine.weights)[:, None]
    _, eigenvalues, turn = np.linalg.svd(np.linalg.qr(values, mode="r"), full_matrices=False)
    return eigenvalues, coefficients @ turn.T / eigenvalues


def _extend(covariance: Covariance, nodes: Floats, coefficients: Floats, points: Floats) -> Floats:
    values = np.empty((len(points), coefficients.shape[1]))
    for rows in blocks(len(points), 64):  # so few that their covariances stay in the cache
        values[rows] = covariance(points[rows], nodes) @ coefficients
    return values


def _total_variance(covariance: Covariance, rule: Rule) -> float:
    chunks = (rule.points[rows] for rows in blocks(len(rule.points), 64))
    return float(rule.weights @ np.concatenate([covariance(x, x).diagonal() for x in chunks]))


def _check_resolved(covariance: Covariance, domain: Rule, excess: float) -> None:
    if abs(excess) > _WORST_EXCESS:
        extent = " x ".join(f"{side:.3g}" for side in np.ptp(domain.points, axis=0))
        raise InputError(
            f"{covariance!r} decays too fast for a domain of {extent}: its modes cannot be resolved, and "
            "would keep little of the variance. Give a longer length, in the units of the mesh."
        )


def _check_enough(covariance: Covariance, shares: Floats, kept: int, count: int | None, share: float) -> None:
    if kept > len(shares):
        asked = f"modes={count}" if count else f"share={share}"
        raise InputError(
            f"{covariance!r} gives only {len(shares)} modes on this domain, too few for {asked}. They keep "
            f"{shares[-1]:.4%} of the variance. Ask for no more than that."
        )
