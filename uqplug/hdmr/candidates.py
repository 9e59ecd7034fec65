"""The surrogates that the solves so far allow, each with its held-out error."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.coding import PLAIN
from uqplug.hdmr.anchored import Anchored
from uqplug.hdmr.sketch import Sketch
from uqplug.heldout import assess
from uqplug.inputs import Inputs

_NODES_FOR_EACH_SCATTERED = float(os.environ.get("NODES", 3))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The solves that succeeded, and which of them are at scattered points."""

    inputs: Inputs
    rows: Ints  # in the runner's table
    points: Floats
    scattered: Ints  # places among these
    weights: Floats  # of the scattered ones

    @property
    def training(self) -> Ints:
        """What a kernel is fitted to: the scattered solves, then the first nodes. Later ones crowd the cuts."""
        nodes = np.setdiff1d(np.arange(len(self.rows)), self.scattered)
        return np.r_[
            self.scattered, nodes[: int(len(self.inputs) + _NODES_FOR_EACH_SCATTERED * len(self.scattered))]
        ]

    def error(self, sketch: Sketch, kind: str, latent: Floats) -> float:
        """The error of the latent numbers predicted for the scattered solves."""
        points = self.points[self.scattered]
        error = assess(
            sketch.samples, self.scattered, points, self.weights, sketch.coded[kind][0], latent
        ).error
        return error if np.isfinite(error) else np.inf


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to fit one output."""

    kind: str  # of coding
    error: float
    anchored: Anchored | None = None  # None for a kernel fit
    earlier_error: float = np.inf  # an expansion's, with half its terms
    kernel: Any = None


def expansion_candidates(
    anchored: Anchored, sketches: list[Sketch], evidence: Evidence
) -> tuple[list[list[Candidate]], list[dict[str, list[Floats]]]]:
    """For each output, a candidate in each coding; and in each, the gain of every cell's terms.

    A term's gain is what it adds to the output, as a share of the output's deviation.
    """
    candidates: list[list[Candidate]] = [[] for _ in sketches]
    gains: list[dict[str, list[Floats]]] = [{} for _ in sketches]
    points = evidence.points[evidence.scattered]
    for tamed in (False, True):
        # All outputs and codings go through the expansion together.
        coded = [
            (number, kind, latent)
            for number, sketch in enumerate(sketches)
            for kind, (_, latent) in sketch.coded.items()
            if (kind != PLAIN) == tamed
        ]
        if not coded:
            continue
        expansions = anchored.interpolate(np.hstack([latent for *_, latent in coded]), tamed)
        now, earlier = (anchored.predictor(expansions, share)(points) for share in (1, 0.5))
        norms = [each.norms for each in anchored.refinements]
        stop = 0
        for number, kind, latent in coded:
            sketch, own = sketches[number], slice(stop, stop := stop + latent.shape[1])
            errors = [evidence.error(sketch, kind, predicted[:, own]) for predicted in (now, earlier)]
            candidates[number].append(Candidate(kind, errors[0], anchored, errors[1]))
            scales = sketch.scales(kind)
            spread = np.linalg.norm(latent[evidence.training].std(axis=0) * scales) or 1.0
            gains[number][kind] = [
                np.linalg.norm(each.coefficients[:, own] * (scales / spread), axis=1) * norm
                for each, norm in zip(expansions, norms, strict=True)
            ]
    return candidates, gains


def kernel_candidate(
    sketch: Sketch, kind: str, evidence: Evidence, earlier: Candidate | None, tune: bool
) -> Candidate:
    """A kernel fit, judged by its leave-one-out residuals. Without `tune` it keeps `earlier`'s kernel."""
    from uqplug.kernel import fit_kernel

    latent, scales = sketch.coded[kind][1], sketch.scales(kind)
    scales = np.maximum(scales, 1e-6 * scales.max())
    training = evidence.training
    fit = fit_kernel(
        evidence.inputs,
        evidence.points[training],
        latent[training] * scales,
        start=earlier and earlier.kernel,
        tune=tune,
    )
    predicted = latent[evidence.scattered] - fit.loo[: len(evidence.scattered)] / scales
    return Candidate(kind, evidence.error(sketch, kind, predicted), kernel=fit)
