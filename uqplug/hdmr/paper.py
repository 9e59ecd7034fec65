"""The fixed plan of the CVT-HDMR paper by Xiong, Chen and Ming."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.coding import PLAIN, encode
from uqplug.errors import InputError, check_count
from uqplug.hdmr.cvt import Tessellation, tessellate
from uqplug.hdmr.expansion import Expansion, join
from uqplug.hdmr.terms import Terms, cut_degrees, cut_size, grid_points
from uqplug.heldout import assess
from uqplug.inputs import Inputs
from uqplug.output import Output
from uqplug.plan import MAX_SOLVES, Solves
from uqplug.samples import Samples, space_of
from uqplug.scatter import Scatter
from uqplug.surrogate import Step, Surrogate

MAX_NODES = 64
_MAX_SAMPLE_VALUES = 10**8
_COARSE, _FINE = 1e-4, 1e-10  # compression: the first pass, and without an error estimate
_MARGIN = 100  # compression stays this far below the error


@dataclass(frozen=True, eq=False)
class CVTHDMR:
    """The paper's method: a cut-HDMR expansion of fixed order about each of a few anchors.

    It clusters in (x - mean) / std and interpolates in x itself.

    anchors: a count of CVT anchors; an (L, p) array of points; "random", one point of the law; or "mean",
        the sample whose response is nearest the mean response, which costs `samples` more solves.
    order: the most inputs that vary together in one term.
    nodes: interpolation nodes for each input, the anchor's included.
    span: whether an anchor's nodes cover its own "cell" of the sample, or the "global" range, as they
        always do under "average".
    combine: whether a point takes the "nearest" anchor's expansion, or the "average" of all.
    samples: the size of the sample that is clustered.
    validation: solves at fresh random points, for the error estimate.
    """

    anchors: Any = 1
    order: int = 2
    nodes: int = 7
    span: Literal["cell", "global"] = "cell"
    combine: Literal["nearest", "average"] = "nearest"
    samples: int = 5000
    validation: int = 64

    def __post_init__(self) -> None:
        check_count("order", self.order, 0)
        check_count("nodes", self.nodes, 2, MAX_NODES)
        check_count("samples", self.samples, 2, 10**7)
        check_count("validation", self.validation, 0)
        if self.validation == 1:
            raise InputError("One point cannot estimate an error. Give validation=0, or 20 or more.")
        for option, allowed in (("span", ("cell", "global")), ("combine", ("nearest", "average"))):
            if getattr(self, option) not in allowed:
                raise InputError(
                    f"{option} is {getattr(self, option)!r}. Give {allowed[0]!r} or {allowed[1]!r}."
                )
        if isinstance(self.anchors, str):
            if self.anchors not in ("random", "mean"):
                raise InputError(f"anchors is {self.anchors!r}. Give a count, points, 'random' or 'mean'.")
        elif not np.iterable(self.anchors):
            check_count("anchors", self.anchors, 1, max(self.samples // 10, 1))


class PaperPlan:
    """Runs a `CVTHDMR`."""

    tolerates_failures = False
    status = ""

    def __init__(self, method: CVTHDMR, inputs: Inputs, seed: int, budget: int | None = None) -> None:
        self.method, self.inputs = method, inputs
        named_or_counted = isinstance(method.anchors, str) or not np.iterable(method.anchors)
        self._anchors = method.anchors if named_or_counted else _given_anchors(method.anchors, inputs)
        self.limit = self._count_solves()
        if self.limit > (budget or MAX_SOLVES):
            raise InputError(
                f"This plan takes {self.limit} solves for {len(inputs)} inputs, {method.validation} of them "
                f"for validation, and the {'budget' if budget else 'limit'} is {budget or MAX_SOLVES}. Lower "
                "the order, the nodes or the anchors, or leave out `method` so that fit chooses the terms."
            )
        if method.samples * len(inputs) > _MAX_SAMPLE_VALUES:
            raise InputError(
                f"{method.samples} samples of {len(inputs)} inputs are too many to cluster. "
                f"Give samples={_MAX_SAMPLE_VALUES // len(inputs)} or fewer."
            )
        self._rng, scatter_rng = np.random.default_rng(seed).spawn(2)
        self._scatter = Scatter(inputs, scatter_rng)
        self._sample = inputs.sample(method.samples, self._rng)

    def run(self, solves: Solves) -> Generator[Floats, Ints, Surrogate]:
        cells = yield from self._choose_anchors(solves)
        degrees = cut_degrees(len(self.inputs), self.method.order, self.method.nodes)
        terms = [Terms(nodes, degrees) for nodes in self._nodes(cells)]
        grids = [grid_points(each.nodes, degrees) for each in terms]
        rows = yield np.vstack([*grids, self._scatter.draw(self.method.validation)])
        fitted, held = np.split(rows, [len(terms) * len(degrees)])
        outputs = {
            name: self._output(solves, name, cells, terms, fitted, held) for name in solves.layout.shapes
        }
        history = (Step(len(solves), {name: output.error for name, output in outputs.items()}),)
        return Surrogate(
            self.inputs,
            solves.layout,
            outputs,
            len(solves),
            history,
            notes=tuple(solves.notes),
            anchors=cells.anchors,
            energies=cells.energies(self._sample),
        )

    def _count_solves(self) -> int:
        method, choice = self.method, self._anchors
        if isinstance(choice, str):
            anchors, search = 1, method.samples - 1 if choice == "mean" else 0
        else:
            anchors, search = len(choice) if isinstance(choice, np.ndarray) else int(choice), 0
        each = cut_size(len(self.inputs), method.order, int(method.nodes))  # NumPy's integers would overflow
        return anchors * each + int(search + method.validation)

    def _choose_anchors(self, solves: Solves) -> Generator[Floats, Ints, Tessellation]:
        choice, scales = self._anchors, self.inputs.std
        if isinstance(choice, np.ndarray):
            return Tessellation(choice, scales)
        if not isinstance(choice, str):
            return tessellate(self._sample, int(choice), scales, self._rng)
        if choice == "random":
            return Tessellation(self.inputs.sample(1, self._rng), scales)
        rows = yield self._sample
        distances = sum(_distances_to_mean(Samples.of(solves, name), rows) for name in solves.layout.shapes)
        return Tessellation(self._sample[[np.argmin(distances)]], scales)

    def _nodes(self, cells: Tessellation) -> list[tuple[Floats, ...]]:
        nearest = cells.nearest(self._sample)
        # An average uses each expansion everywhere, so its nodes must cover the whole range.
        by_cell = self.method.span == "cell" and self.method.combine == "nearest"
        nodes = []
        for cell, anchor in enumerate(cells.anchors):
            members = self._sample[nearest == cell]
            covered = members if by_cell and len(members) > 1 else self._sample
            ranges = zip(anchor, covered.min(axis=0), covered.max(axis=0), strict=True)
            nodes.append(tuple(bisection_nodes(*ends, self.method.nodes) for ends in ranges))
        return nodes

    def _output(
        self, solves: Solves, name: str, cells: Tessellation, terms: list[Terms], fitted: Ints, held: Ints
    ) -> Output:
        samples, method, points = Samples.of(solves, name), self.method, solves.points[held]
        samples.include(np.r_[fitted, held])
        tolerance = _COARSE if len(held) else _FINE
        while True:
            coding, latent = encode(samples, fitted, PLAIN, tolerance)
            expansions = [
                Expansion(self.inputs, False, each, each.surpluses(values))
                for each, values in zip(terms, np.split(latent, len(terms)), strict=True)
            ]
            predictor = join(cells, expansions, method.combine == "average")
            if not len(held):
                held_out = None
                break
            held_out = assess(samples, held, points, self._scatter.weights(points), coding, predictor(points))
            if coding.basis is None or held_out.error >= _MARGIN * tolerance or tolerance < _FINE:
                break
            tolerance = held_out.error / _MARGIN / 10
        words = f"CVT-HDMR of order {method.order} with {method.nodes} nodes, {anchor_words(len(terms))}"
        return Output(
            name, solves.layout.shapes[name], predictor, coding, words, space_of(solves, name), held_out
        )


def anchor_words(count: int) -> str:
    return "1 anchor" if count == 1 else f"{count} anchors"


def bisection_nodes(anchor: float, lowest: float, highest: float, count: int) -> Floats:
    """The paper's rule: the anchor, the ends of the range, then the middle of the widest gap, repeatedly."""
    nodes = [anchor]
    for end in sorted((lowest, highest), key=lambda end: -abs(end - anchor)):
        if abs(end - anchor) > 1e-3 * (highest - lowest):  # nodes that nearly meet would amplify round-off
            nodes.append(end)
    while len(nodes) < count:
        ordered = np.sort(nodes)
        gaps = np.diff(ordered)
        widest = np.argmax(gaps > (1 - 1e-6) * gaps.max())  # the first of equal gaps, on any scale
        nodes.append(ordered[widest] + gaps[widest] / 2)
    return np.array(nodes[:count])


def _given_anchors(points: Any, inputs: Inputs) -> Floats:
    one_point = not hasattr(points, "keys") and any(map(np.isscalar, points))
    try:
        anchors = inputs.check_points([points] if one_point else points).copy()
    except InputError as error:
        raise InputError(f"The anchors cannot be used. {error}") from None
    if not len(anchors) or len(np.unique(anchors, axis=0)) < len(anchors):
        raise InputError("The anchors must be one or more points, all different.")
    return anchors


def _distances_to_mean(samples: Samples, rows: Ints) -> Floats:
    """Each solve's share of the output's variance."""
    mean = sum(values.sum(axis=0) for _, values in samples.row_blocks(rows)) / len(rows)
    squares = np.concatenate([samples.squared_norms(values - mean) for _, values in samples.row_blocks(rows)])
    return squares / (squares.sum() or 1.0)
