"""The default plan. Its points depend on the seed and the values alone: a budget or tol only ends it."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from uqplug.arrays import Floats, Ints
from uqplug.errors import InputError, check_count
from uqplug.hdmr.candidates import Evidence, build_output
from uqplug.hdmr.failed_region import check_failures, failed_share
from uqplug.hdmr.refinement import FAILED, Request
from uqplug.hdmr.selection import EXACT, Selection, Source
from uqplug.hdmr.sketch import Sketch
from uqplug.inputs import Inputs
from uqplug.plan import MAX_SOLVES, Solves
from uqplug.scatter import Scatter
from uqplug.surrogate import Step, Surrogate

DEFAULT_TOL = 1e-3
_GROWTH = 0.2  # a batch's size beside the solves so far
_FEWEST_HELD_OUT = 4  # to give any estimate
_ENOUGH_HELD_OUT = 20  # to stop on it; half as many will do for an error well within the tolerance
_HELD_OUT = 2.5  # times the root of the solves
_SURE_HELD_OUT = 64  # to say that nothing is left to find, or how much fails
_TOL_MARGIN = 1.3  # stopping at the first low estimate would favour a lucky one


@dataclass(frozen=True)
class Options:
    """What a user may ask of the adaptive plan: see `fit`."""

    budget: int | None = None
    tol: float | None = None
    anchors: int | None = None
    batch: int = 16
    on_failure: str = "stop"

    def __post_init__(self) -> None:
        if self.budget is not None:
            check_count("budget", self.budget, 1, MAX_SOLVES)
        if self.anchors is not None:
            check_count("anchors", self.anchors, 1, 256)
        check_count("batch", self.batch, 1, MAX_SOLVES)
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < float(self.tol) < math.inf):
            raise InputError(
                f"tol is {self.tol!r}. Give a positive share of the output's deviation, such as 1e-3."
            )
        if self.on_failure not in ("stop", "continue"):
            raise InputError(f"on_failure is {self.on_failure!r}. Give 'stop' or 'continue'.")


class AdaptivePlan:
    """Grows expansions and a scattered design batch by batch, as `Selection` shares out the solves."""

    tolerates_failures = True

    def __init__(self, options: Options, inputs: Inputs, seed: int) -> None:
        self.options, self.inputs = options, inputs
        p = len(inputs)
        self.limit = options.budget or max(2000 if options.tol else 500, 10 * p * (options.anchors or 1))
        self._tol = options.tol or (None if options.budget else DEFAULT_TOL)
        least = p + 1 + _FEWEST_HELD_OUT
        if (anchors := options.anchors or 1) > 1:  # one anchor goes first, to see which inputs matter
            least = 3 * (p + options.batch) + anchors * (p + 1)
        if self.limit < least:
            raise InputError(
                f"A budget of {self.limit} solves is too small for {p} inputs. Give at least {least}; "
                f"{max(10 * p, 100, 2 * least)} or more is usual."
            )
        self.status = ""
        selection_rng, scatter_rng = np.random.default_rng(seed).spawn(2)
        self._selection = Selection(inputs, options.anchors, selection_rng)
        self._scatter = Scatter(inputs, scatter_rng)
        self._scattered: list[int] = []  # rows, failed ones included
        self._history: list[Step] = []

    def run(self, solves: Solves) -> Generator[Floats, Ints, Surrogate]:
        sketches: list[Sketch] = []
        evidence = None
        while True:
            yield from self._solve_batch(solves)
            spent = len(solves) >= self.limit
            strict = self.options.on_failure == "stop" and (spent or len(self._scattered) >= _SURE_HELD_OUT)
            check_failures(solves, self._scatter, self._scattered, strict, spent)
            evidence = Evidence.of(
                self.inputs, solves, self._scatter, self._scattered, self._selection.aim.places, evidence
            )
            if evidence is None:
                continue
            sketches = sketches or [Sketch(solves, name) for name in solves.layout.shapes]
            for sketch in sketches:
                sketch.update(evidence.rows)
            self._selection.weigh(sketches, evidence, spent)
            errors = {name: each.error for name, each in self._selection.best.items()}
            self.status = f"error {max(errors.values()):.1e}"
            decided = strict or self.options.on_failure == "continue" or not solves.failed.any()
            if spent or (decided and self._is_good(_TOL_MARGIN * max(errors.values()))):
                surrogate = self._finish(solves, sketches, evidence)
                if spent or self._is_good(surrogate.error):
                    return surrogate
            self._history.append(Step(len(solves), errors))

    def _is_good(self, error: float) -> bool:
        held_out = len(self._scattered)
        if error <= EXACT and held_out >= _SURE_HELD_OUT:
            return True
        # An error of 0 is that of a model that has not varied yet.
        doubt = 1 if held_out >= _ENOUGH_HELD_OUT else 3
        return held_out >= _ENOUGH_HELD_OUT / 2 and 0 < doubt * error <= (self._tol or 0)

    def _solve_batch(self, solves: Solves) -> Generator[Floats, Ints, None]:
        requests: list[Request] = []
        known = {point.tobytes() for point in solves.points}  # twins share solves
        for track in self._order_of_batch(solves):
            if len(known) < self.limit:
                request = None if track is None else track.propose()
                requests.append(request or Request(self._scatter.draw(1)[0], None))
                known.add(requests[-1].point.tobytes())
        rows = yield np.array([request.point for request in requests])
        places = np.where(solves.failed, FAILED, np.cumsum(~solves.failed) - 1)
        for request, row in zip(requests, rows, strict=True):
            if request.answer:
                request.answer(places[row])
            else:
                self._scattered.append(row)

    def _order_of_batch(self, solves: Solves) -> list[Source]:
        """Who gets each solve of the next batch. Any first part of it is a fair share."""
        shares, count, p = self._selection.shares, len(solves), len(self.inputs)
        size = max(self.options.batch, int(_GROWTH * count))
        # A new expansion first gets its anchors and a slope in each input.
        start: list[Source] = [
            track for track in self._selection.tracks if not len(track) for _ in range(track.count * (p + 1))
        ]
        wanted = _HELD_OUT * math.sqrt(count + max(size, len(start)))
        if solves.failed.any() or (self._history and max(self._history[-1].errors.values()) <= EXACT):
            wanted = max(2 * wanted, _SURE_HELD_OUT)
        held_out = int(np.clip(wanted - len(self._scattered), 0, max(size // 2, 8)))
        rest = max(size - len(start) - held_out, 0)
        counts = {track: round(rest * share / sum(shares.values())) for track, share in shares.items()}
        counts[None] = counts.get(None, 0) + held_out
        turns = [((k + 0.5) / n, track) for track, n in counts.items() for k in range(n)]
        order = [track for _, track in sorted(turns, key=lambda turn: turn[0])]
        if not count:
            order.sort(key=lambda track: track is not None)
        return start + order or [None]

    def _finish(self, solves: Solves, sketches: list[Sketch], evidence: Evidence) -> Surrogate:
        outputs = {
            sketch.name: build_output(solves, sketch, self._selection.best[sketch.name], evidence)
            for sketch in sketches
        }
        last = Step(len(solves), {name: output.error for name, output in outputs.items()})
        return Surrogate(
            self.inputs,
            solves.layout,
            outputs,
            len(solves),
            (*self._history, last),
            self.options.tol,
            tuple(solves.failures),
            failed_share(solves, self._scatter, self._scattered),
            tuple(solves.notes),
        )
