"""The surrogates that the solves so far allow, each with its held-out error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.coding import PLAIN, encode
from uqplug.hdmr.anchored import Anchored
from uqplug.hdmr.paper import anchor_words
from uqplug.hdmr.sketch import Sketch
from uqplug.heldout import assess, centred_mean, relative_error
from uqplug.inputs import Inputs
from uqplug.kernel import KernelFit, fit_kernel
from uqplug.kernel.thinning import thinned
from uqplug.output import Output, Predictor
from uqplug.plan import Solves
from uqplug.samples import space_of
from uqplug.scatter import Scatter

_NODES_FOR_EACH_SCATTERED = 3
_COMPRESSION_MARGIN = 30  # compression stays this far below the error


@dataclass(frozen=True, eq=False)
class Evidence:
    """The solves that succeeded, and which of them are at scattered points."""

    inputs: Inputs
    rows: Ints  # in the runner's table
    points: Floats
    scattered: Ints  # places among these
    weights: Floats  # of the scattered ones
    training: Ints  # the places that a kernel is fitted to; a later list starts with an earlier one

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        solves: Solves,
        scatter: Scatter,
        scattered_rows: list[int],
        aimed: list[int],
        earlier: "Evidence | None",
    ) -> "Evidence | None":
        """None while too few scattered solves have succeeded to judge anything. `aimed` are places."""
        rows = np.flatnonzero(~solves.failed)
        is_scattered = np.isin(rows, scattered_rows)
        scattered, points = np.flatnonzero(is_scattered), solves.points[rows]
        if len(scattered) < 2:
            return None
        # Only the first nodes: later ones crowd the cuts.
        nodes = np.flatnonzero(~is_scattered)[: len(inputs) + _NODES_FOR_EACH_SCATTERED * len(scattered)]
        known = earlier.training if earlier else scattered[:0]
        training = np.r_[known, np.setdiff1d(np.r_[scattered, nodes, aimed].astype(int), known)]
        return cls(inputs, rows, points, scattered, scatter.weights(points[scattered]), training)

    def left_out(self, latent: Floats, residuals: Floats) -> Floats:
        """What a kernel fit predicts for each scattered solve without it, from the training residuals."""
        predicted = latent.copy()
        predicted[self.training] -= residuals
        return predicted[self.scattered]

    def calibration(self, fit: KernelFit) -> float:
        """The factor from a kernel fit's leave-one-out error to the best estimate of its true error.

        Left out, the one or two outermost points are extrapolated, and would decide the estimate alone.
        """
        squares = np.zeros(len(self.rows))
        squares[self.training] = np.sum(fit.loo**2, axis=1)
        left_out = centred_mean(squares[self.scattered], self.weights)
        return float(np.sqrt(fit.mean_square / left_out)) if left_out > 0 else 1.0

    def error(self, sketch: Sketch, kind: str, latent: Floats) -> float:
        """The error of the latent numbers predicted for the scattered solves."""
        return relative_error(sketch.samples, self.scattered, self.weights, sketch.coded[kind][0], latent)


@dataclass(frozen=True, eq=False)
class ExpansionCandidate:
    """One output by CVT-HDMR, in one coding."""

    kind: str
    error: float
    coded_error: float  # the same before decoding
    floor: float  # the error that it is known to have, whatever the scattered points show
    rate: float  # the share of the error that was left, lately, each time that its terms doubled
    anchored: Anchored
    surpluses: list[Floats]  # each cell's, in units of the output's deviation
    coupling: float  # the gain of all its terms in several inputs
    late_gain: float  # the gain of the later half of its terms in one input


@dataclass(frozen=True, eq=False)
class KernelCandidate:
    """One output by a kernel fit, in one coding."""

    kind: str
    error: float
    fit: KernelFit


Candidate = ExpansionCandidate | KernelCandidate


def expansion_candidates(
    anchored: Anchored, sketches: list[Sketch], evidence: Evidence
) -> dict[str, list[ExpansionCandidate]]:
    """For each output, a candidate in each coding."""
    candidates: dict[str, list[ExpansionCandidate]] = {sketch.name: [] for sketch in sketches}
    points = evidence.points[evidence.scattered]
    for tamed in (False, True):
        # All outputs and codings go through the expansion together.
        coded = [(sketch, kind) for sketch in sketches for kind in sketch.coded if (kind != PLAIN) == tamed]
        if not coded:
            continue
        latents = [sketch.coded[kind][1] for sketch, kind in coded]
        expansions = anchored.interpolate(np.hstack(latents), tamed)
        predictions = [anchored.predictor(expansions, share)(points) for share in (1, 0.5, 0.25)]
        stop = 0
        for (sketch, kind), latent in zip(coded, latents, strict=True):
            own = slice(stop, stop := stop + latent.shape[1])
            coefficients = [each.coefficients[:, own] for each in expansions]
            predicted = [each[:, own] for each in predictions]
            candidates[sketch.name].append(_judge(anchored, sketch, kind, evidence, coefficients, predicted))
    return candidates


def _judge(
    anchored: Anchored,
    sketch: Sketch,
    kind: str,
    evidence: Evidence,
    coefficients: list[Floats],
    predicted: list[Floats],
) -> ExpansionCandidate:
    """`predicted` holds the scattered points' latent numbers by all, half and a quarter of the terms."""
    latent, scales = sketch.coded[kind][1], sketch.scales(kind)
    scales /= np.linalg.norm(latent[evidence.training].std(axis=0) * scales) or 1.0
    surpluses = [each * scales for each in coefficients]
    # Taken before decoding, where one far point does not outweigh the rest.
    misfits = (((each - latent[evidence.scattered]) * scales) ** 2 for each in predicted)
    now, half, quarter = (math.sqrt(np.sum(evidence.weights @ each)) for each in misfits)
    floor = anchored.unresolved(surpluses)
    coupling, late_gain = anchored.parts(surpluses)
    return ExpansionCandidate(
        kind=kind,
        error=max(evidence.error(sketch, kind, predicted[0]), floor),
        coded_error=now,
        floor=floor,
        rate=min(now / (half or 1), math.sqrt(now / (quarter or 1)), 1.0),
        anchored=anchored,
        surpluses=surpluses,
        coupling=coupling,
        late_gain=late_gain,
    )


def kernel_candidate(
    sketch: Sketch, kind: str, evidence: Evidence, start: KernelCandidate | None, tune: bool
) -> KernelCandidate:
    """A kernel fit, judged by its leave-one-out residuals. Without `tune` it keeps the kernel of `start`."""
    latent, scales = sketch.coded[kind][1], sketch.scales(kind)
    scales = np.maximum(scales, 1e-6 * scales.max())
    x, y = evidence.points[evidence.training], latent[evidence.training] * scales
    if start is None or tune:
        fit = fit_kernel(evidence.inputs, x, y, start=start.fit if start else None)
    else:
        fit = start.fit.refit(x, y)
    error = evidence.error(sketch, kind, evidence.left_out(latent, fit.loo / scales))
    return KernelCandidate(kind, evidence.calibration(fit) * error, fit)


def build_output(solves: Solves, sketch: Sketch, choice: Candidate, evidence: Evidence) -> Output:
    """The chosen candidate, for all of the output's values in place of the sketch's."""
    error = min(choice.error, choice.coded_error if isinstance(choice, ExpansionCandidate) else 1, 0.3)
    coding, latent = encode(sketch.full, evidence.rows, choice.kind, error / _COMPRESSION_MARGIN)
    scattered, calibration, floor = evidence.scattered, 1.0, 0.0
    predictor: Predictor
    if isinstance(choice, ExpansionCandidate):
        anchored, floor = choice.anchored, choice.floor
        predictor = anchored.predictor(anchored.interpolate(latent, choice.kind != PLAIN))
        predicted = predictor(evidence.points[scattered])
        words = (
            f"CVT-HDMR, {anchor_words(anchored.count)}, {len(anchored)} terms up to order {anchored.order}"
        )
        words += ", piecewise linear at kinks" if anchored.follows_kinks else ""
    else:
        training = evidence.training
        fit = choice.fit.refit(evidence.points[training], latent[training])
        predictor, predicted = thinned(fit), evidence.left_out(latent, fit.loo)
        calibration = evidence.calibration(fit)
        words = f"kernel ANOVA of {len(training)} solves"
    words += "" if choice.kind == PLAIN else f", of the {choice.kind}"
    words += "" if coding.basis is None else f", rank {len(coding.basis)}"
    held_out = assess(
        sketch.full, evidence.rows[scattered], evidence.points[scattered], evidence.weights, coding, predicted
    )
    held_out = replace(held_out, error=max(calibration * held_out.error, floor))
    shape = solves.layout.shapes[sketch.name]
    return Output(sketch.name, shape, predictor, coding, words, space_of(solves, sketch.name), held_out)
