"""Every choice of the adaptive plan: the coding, expansion or kernel, the anchors, and who gets the solves.

docs/methods.md explains the rules.
"""

import os
from collections import Counter

import numpy as np

from uqplug.arrays import Floats
from uqplug.coding import PLAIN
from uqplug.hdmr.anchored import Anchored
from uqplug.hdmr.candidates import Candidate, Evidence, expansion_candidates, kernel_candidate
from uqplug.hdmr.sketch import Sketch
from uqplug.inputs import Inputs


def _e(name, default):
    return float(os.environ.get(name, default))


EXACT = 1e-11  # an error that only round-off is left in
_SIMPLER = 1.1  # a plain one-anchor expansion, which has exact Sobol indices, may be this much worse
_STALLED = _e("STALLED", 0.3)  # an expansion whose error fell less than this since it had half its terms
_KERNEL_RATE = _e("KRATE", 0.5)  # the fall to expect of a kernel fit's error when the solves double
_RETUNE = 1.5  # growth of the solves between searches for a kernel
_RUNNER_UP = _e("RUNNER", 0.15)  # share of a batch that keeps a beaten expansion in the race
_TRIAL = 0.25  # share of a batch for a trial of more anchors
_SPLIT_DEGREE = _e("SPLIT", 12)
_MOST_ANCHORS = 16


class Selection:
    """Weighs the candidates after each batch, and shares out the next."""

    def __init__(self, inputs: Inputs, anchors: int | None, rng: np.random.Generator) -> None:
        self._inputs, self._anchors, self._rng = inputs, anchors, rng
        self.tracks = [Anchored(inputs, 1, np.ones(len(inputs)), rng)]
        self.shares: Counter[Anchored | None] = Counter({self.tracks[0]: 1})  # None: scattered points
        self.best: dict[str, Candidate] = {}
        self._kernels: dict[str, list[Candidate]] = {}
        self._tuned_at: dict[str, int] = {}
        self._candidates: dict[str, list[Candidate]] = {}

    def weigh(self, sketches: list[Sketch], evidence: Evidence) -> None:
        """Judge all candidates, rank every expansion's next terms, and set `best` and `shares`."""
        self._candidates = {sketch.name: [] for sketch in sketches}
        for track in self.tracks:
            candidates, gains = expansion_candidates(track, sketches, evidence)
            track.rank(_joint_gains(candidates, gains))
            for sketch, own in zip(sketches, candidates, strict=True):
                self._candidates[sketch.name] += own
        for sketch in sketches:
            self._race_kernel(sketch, evidence)
        self._choose()
        self._share_out(len(evidence.rows))

    def settle(self, sketches: list[Sketch], evidence: Evidence) -> None:
        """Give each kernel that might win its last search, once no more solves will come."""
        for sketch in sketches:
            self._race_kernel(sketch, evidence, last=True)
        self._choose()

    def _race_kernel(self, sketch: Sketch, evidence: Evidence, last: bool = False) -> None:
        name, count = sketch.name, len(evidence.rows)
        expansion = min(self._candidates[name], key=lambda each: each.error)
        kernels = [each for each in self._kernels.get(name, []) if each.kind in sketch.coded]
        error = min((each.error for each in kernels), default=0.0)
        tuned_at = self._tuned_at.get(name, 0)
        hopeless = error * _KERNEL_RATE ** (2 * np.log2(count / max(tuned_at, 1))) > expansion.error
        leading = bool(kernels) and error < 1.5 * expansion.error
        stalled = expansion.error > max(_STALLED * expansion.earlier_error, EXACT)
        ready = len(evidence.scattered) >= 8 and (last or count >= 3 * len(self._inputs) + _e("FIRST", 40))
        if self._anchors or not ready or not (leading or (stalled and not hopeless)):
            self._kernels[name] = kernels
            self._stale = True
            return
        tune = count > (tuned_at * 1.1 if last else tuned_at * _RETUNE) or not kernels
        if tune:
            self._tuned_at[name] = count
            earlier = {each.kind: each for each in kernels}
            # A coding that was well behind is not tried again.
            kinds = [
                kind for kind in sketch.coded if kind not in earlier or earlier[kind].error <= 1.5 * error
            ]
            kernels = [each for each in kernels if each.kind not in kinds and False]
            self._dropped = getattr(self, "_dropped", {})
            self._dropped.setdefault(name, set()).update(set(earlier) - set(kinds))
            kinds = [kind for kind in kinds if kind not in self._dropped[name]] or kinds
            kernels = [kernel_candidate(sketch, kind, evidence, earlier.get(kind), True) for kind in kinds]
        elif leading:
            kernels = [
                kernel_candidate(sketch, each.kind, evidence, each, False) if each.error == error else each
                for each in kernels
            ]
        self._kernels[name] = kernels

    def _choose(self) -> None:
        self.best = {name: min(self._entrants(name), key=_handicapped) for name in self._candidates}

    def _entrants(self, name: str) -> list[Candidate]:
        return self._candidates[name] + self._kernels.get(name, [])

    def _share_out(self, count: int) -> None:
        newest = self.tracks[-1]
        if self._anchors:
            if newest.count < self._anchors and len(newest) > 2 * len(self._inputs):
                self.tracks = [Anchored(self._inputs, self._anchors, newest.importance, self._rng)]
            self.shares = Counter({self.tracks[0]: 1})
            return
        shares: Counter = Counter()
        errors = {name: each.error for name, each in self.best.items()}
        open_names = [name for name in errors if errors[name] > EXACT] or list(errors)
        for name in open_names:
            need = 1 / len(open_names) + errors[name] / (sum(errors.values()) or 1)
            leader = min(self._entrants(name), key=_outlook)
            expansion = min(self._candidates[name], key=_outlook)
            shares[leader.anchored] += need * (1 - _RUNNER_UP)
            shares[expansion.anchored] += need * _RUNNER_UP
            if self._should_split(expansion, leader):
                self.tracks.append(Anchored(self._inputs, 2 * newest.count, newest.importance, self._rng))
        if len(self.tracks) > 1 and len(self.tracks[-1]) < 0.5 * len(self.tracks[-2]):
            shares[self.tracks[-1]] += _TRIAL * shares.total()
        self.shares = shares

    def _should_split(self, expansion: Candidate, leader: Candidate) -> bool:
        track = self.tracks[-1]
        return (
            expansion.anchored is track
            and track.count < _MOST_ANCHORS
            and track.highest_degree >= _SPLIT_DEGREE
            and expansion.error > _STALLED * expansion.earlier_error
            and EXACT < expansion.error < 2 * leader.error
        )


def _handicapped(candidate: Candidate) -> float:
    simple = candidate.kind == PLAIN and candidate.anchored is not None and candidate.anchored.count == 1
    return max(candidate.error, EXACT) / (_SIMPLER if simple else 1)


def _outlook(candidate: Candidate) -> float:
    """The error to expect after the solves have doubled twice."""
    if candidate.anchored is None:
        return candidate.error * _KERNEL_RATE**2
    return (
        candidate.error * np.clip(candidate.error / (candidate.earlier_error or 1), _e("CLIP", 0.05), 1) ** 2
    )


def _joint_gains(candidates: list[list[Candidate]], gains: list[dict[str, list[Floats]]]) -> list[Floats]:
    """Each cell's terms' gains over all outputs, each in its best coding.

    Dividing by the root of the error favours the worst output, without letting a noisy one starve the rest.
    """
    bests = [min(own, key=_handicapped) for own in candidates]
    errors = np.clip([each.error for each in bests], 1e-8, 1)
    weights = errors.max() / errors
    by_cell = zip(*(own[each.kind] for own, each in zip(gains, bests, strict=True)), strict=True)
    return [np.sqrt(weights @ np.square(cell)) for cell in by_cell]
