"""Every choice of the adaptive plan: the coding, expansion or kernel, the anchors, and who gets the solves.

docs/methods.md explains the rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from uqplug.arrays import Floats
from uqplug.coding import PLAIN
from uqplug.hdmr.aim import Aim
from uqplug.hdmr.anchored import Anchored
from uqplug.hdmr.candidates import (
    Candidate,
    Evidence,
    ExpansionCandidate,
    KernelCandidate,
    expansion_candidates,
    kernel_candidate,
)
from uqplug.hdmr.sketch import Sketch
from uqplug.inputs import Inputs

EXACT = 1e-11  # an error that only round-off is left in
_SIMPLER = 1.1  # a plain one-anchor expansion, which has exact Sobol indices, may be this much worse
_STALLED = 0.3  # an expansion with more than this of the error it had with half its terms
_LOST = 0.3  # above this error, a stalled expansion has little claim to the solves
_KERNEL_RATE = 0.5  # what to expect to be left of a kernel fit's error when the solves double
_ADDITIVE_RATE, _FASTEST_RATE = 0.15, 0.05  # the same for an expansion, at worst if additive, and at best
_CLEARLY = 3  # a kernel fit costs far more time, so it must promise to be this much better...
_FAIR = 0.2  # ...unless the error is still above this
_RUNNER_UP = 0.15  # share of a batch for the best expansion, when a kernel leads
_AIMED = 0.15  # share of a batch for where a leading kernel is least sure
_TRIAL = 0.3  # share of a batch for an expansion on trial
_SPLIT_DEGREE = 20  # polynomials that stall even at this degree may do better on smaller cells
_HATS_TRIAL = 24  # terms
_BEFORE_KERNELS = 48  # solves, beyond 3 for each input
_MOST_ANCHORS = 16

Source = Anchored | Aim | None  # of points; None for scattered ones
Some = TypeVar("Some", bound=Candidate)


class Selection:
    """Weighs the candidates after each batch, and shares out the next."""

    def __init__(self, inputs: Inputs, anchors: int | None, rng: np.random.Generator) -> None:
        self._inputs, self._anchors, self._rng = inputs, anchors, rng
        self.tracks = [Anchored(inputs, 1, np.ones(len(inputs)), rng)]
        self.aim = Aim()
        self.shares: dict[Source, float] = {self.tracks[0]: 1}
        self.best: dict[str, Candidate] = {}
        self._trials: dict[Anchored, int] = {}  # the number of terms that each is given to prove itself
        self._kernels: dict[str, _Kernels] = defaultdict(_Kernels)

    def weigh(self, sketches: list[Sketch], evidence: Evidence, last: bool) -> None:
        """Set `best` and `shares`. The `last` time, kernels that might win get a final search."""
        expansions: dict[str, list[ExpansionCandidate]] = {sketch.name: [] for sketch in sketches}
        for track in [track for track in self.tracks if track.has_started]:
            candidates = expansion_candidates(track, sketches, evidence)
            bests = [_most_promising(own) for own in candidates.values()]
            surpluses = _joint_surpluses(bests)
            track.rank(surpluses)
            if any(_has_stalled(each) or _is_additive(each) for each in bests):
                self._try_hats(track, surpluses)
            for name, own in candidates.items():
                expansions[name] += own
        entrants: dict[str, list[Candidate]] = {}
        for sketch in sketches:
            kernels = self._kernels[sketch.name]
            if not self._anchors and (last or len(evidence.rows) >= 3 * len(self._inputs) + _BEFORE_KERNELS):
                kernels.race(sketch, evidence, min(expansions[sketch.name], key=_outlook), last)
            entrants[sketch.name] = [*expansions[sketch.name], *filter(None, [kernels.best])]
        self.best = {name: _best(own) for name, own in entrants.items()}
        self._share_out(expansions, entrants)

    def _share_out(
        self, expansions: dict[str, list[ExpansionCandidate]], entrants: dict[str, list[Candidate]]
    ) -> None:
        first = self.tracks[0]
        if self._anchors and first.count != self._anchors:  # it only measures the inputs' importance
            if len(first) > 2 * len(self._inputs) + 4:
                self.tracks = [Anchored(self._inputs, self._anchors, first.importance, self._rng)]
            self.shares = {self.tracks[0]: 1}
            return
        self.shares, doubtful = defaultdict(float), []
        errors = {name: each.error for name, each in self.best.items() if each.error > EXACT}
        for name, error in (errors or {next(iter(self.best)): 1.0}).items():
            # Half of the say goes by the output's error, and half is the same for all.
            say = 0.5 / (len(errors) or 1) + 0.5 * error / (sum(errors.values()) or 1)
            leader, expansion = min(entrants[name], key=_outlook), min(expansions[name], key=_outlook)
            if isinstance(leader, KernelCandidate):
                split = {None: 1 - _AIMED - _RUNNER_UP, self.aim: _AIMED, expansion.anchored: _RUNNER_UP}
                doubtful.append(leader.fit.doubtful)
            elif leader.anchored.follows_kinks:  # polynomials may yet resolve what looked like a kink
                split = {leader.anchored: 1 - _RUNNER_UP, first: _RUNNER_UP}
            else:
                split = {leader.anchored: 1}
            for source, share in split.items():
                self.shares[source] += say * share
            if _has_stalled(expansion) and error > _LOST and not _is_additive(expansion):
                behind = None if leader is expansion else first  # it has had less of a chance
                self.shares[behind] += say
            self._try_more_anchors(expansions[name], error)
        self.aim.at(doubtful)
        for track, size in self._trials.items():
            if len(track) < size:
                self.shares[track] += _TRIAL / (1 - _TRIAL)

    def _try_hats(self, track: Anchored, surpluses: list[Floats]) -> None:
        """Polynomials that stall along a cut may have met a kink there."""
        untried = not any(other.follows_kinks and other.count == track.count for other in self.tracks)
        if untried and track.count == (self._anchors or 1) and track.has_kinks(surpluses):
            twin = track.with_hats()
            twin.rank(surpluses)
            self._start_trial(twin, len(twin) + _HATS_TRIAL)

    def _try_more_anchors(self, expansions: list[ExpansionCandidate], least_error: float) -> None:
        """Smaller cells help where high degrees stall, but only polynomials near the lead can win by that."""
        most = max(track.count for track in self.tracks)
        finest = [
            each for each in expansions if each.anchored.count == most and not each.anchored.follows_kinks
        ]
        if self._anchors or not finest or 2 * most > _MOST_ANCHORS:
            return
        best = _best(finest)
        track = best.anchored
        spent = track.is_at_highest_degree or (track.highest_degree >= _SPLIT_DEGREE and _has_stalled(best))
        if spent and best.error < 2 * least_error:
            self._start_trial(Anchored(self._inputs, 2 * most, track.importance, self._rng), len(track))

    def _start_trial(self, track: Anchored, size: int) -> None:
        self.tracks.append(track)
        self._trials[track] = size


class _Kernels:
    """One output's best kernel fit. Fits cost time, so they are made only while they might win."""

    def __init__(self) -> None:
        self.best: KernelCandidate | None = None
        self._searched_at = 0

    def race(self, sketch: Sketch, evidence: Evidence, rival: ExpansionCandidate, last: bool) -> None:
        best = self.best = self.best if self.best and self.best.kind in sketch.coded else None
        growth = len(evidence.training) / max(self._searched_at, 1)
        leads = best is not None and (_outlook(best) < _outlook(rival) or best.error < rival.error)
        hopeful = best is None or best.error * _KERNEL_RATE ** np.log2(growth) < rival.error / _CLEARLY
        wanted = _has_stalled(rival) and (hopeful or rival.error > _LOST)
        if len(evidence.scattered) < 8 or not (leads or wanted):
            return
        fits = [kernel_candidate(sketch, best.kind, evidence, best, tune=False)] if best and leads else []
        if best is None or growth >= (1.2 if last and leads else 2):
            self._searched_at = len(evidence.training)
            # A field's kernel is too dear to try in a coding that has already lost among the expansions.
            kinds = {rival.kind, best.kind if best else PLAIN} if sketch.full.size == 1 else {rival.kind}
            for kind in sorted(kinds):
                start = best if best and best.kind == kind else None
                fits.append(kernel_candidate(sketch, kind, evidence, start, tune=True))
        self.best = _best(fits) if fits else best


def _best(candidates: Sequence[Some]) -> Some:
    def handicapped(each: Candidate) -> float:
        simple = isinstance(each, ExpansionCandidate) and each.kind == PLAIN and each.anchored.count == 1
        return max(each.error, EXACT) / (_SIMPLER if simple else 1)

    return min(candidates, key=handicapped)


def _most_promising(candidates: list[ExpansionCandidate]) -> ExpansionCandidate:
    """The best coding, unless another one makes the output far more nearly a sum over the inputs."""
    best, flattest = _best(candidates), min(candidates, key=lambda each: each.coupling)
    return flattest if _is_additive(flattest) and not _is_additive(best) else best


def _is_additive(candidate: ExpansionCandidate) -> bool:
    """Whether the error lies along the cuts, where few solves remove it, and not between them."""
    return candidate.coupling < 0.1 * candidate.error and candidate.error < 3 * candidate.late_gain


def _has_stalled(candidate: ExpansionCandidate) -> bool:
    return candidate.error > EXACT and candidate.rate > _STALLED


def _outlook(candidate: Candidate) -> float:
    """The error to expect once the solves have doubled twice."""
    if isinstance(candidate, KernelCandidate):
        return (_CLEARLY if candidate.error < _FAIR else 1) * candidate.error * _KERNEL_RATE**2
    rate = min(candidate.rate, _ADDITIVE_RATE) if _is_additive(candidate) else candidate.rate
    return candidate.error * max(rate, _FASTEST_RATE) ** 2


def _joint_surpluses(candidates: list[ExpansionCandidate]) -> list[Floats]:
    """Each cell's surpluses of all outputs, side by side.

    Dividing by the root of the error favours the worst output, without letting a noisy one starve the rest.
    """
    errors = np.clip([each.error for each in candidates], 1e-8, 1)
    weights = np.sqrt(errors.max() / errors)
    by_cell = zip(*(each.surpluses for each in candidates), strict=True)
    return [np.hstack([weight * own for weight, own in zip(weights, cell, strict=True)]) for cell in by_cell]
