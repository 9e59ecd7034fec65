"""Everything that is computed for a study's table, files and report."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from uqplug.analysis import SobolIndices, Statistics, monte_carlo, sobol
from uqplug.analysis.accuracy import ROUGH_ERROR
from uqplug.analysis.derived import derive
from uqplug.analysis.montecarlo import DEFAULT_SAMPLES
from uqplug.analysis.pickfreeze import default_rows
from uqplug.analysis.request import Request
from uqplug.analysis.sampling import sample_count
from uqplug.arrays import Floats
from uqplug.output import Output
from uqplug.surrogate import Surrogate

TRUSTED_ERROR = 0.03
_SERIOUS_FAILURES = 0.05  # of the inputs' probability
# The default effort, which all outputs share.
_ARRAY_VALUES = 10**9  # samples times values
_FULL_OUTPUTS = 10  # more outputs get fewer samples, and fewer rows for their Sobol indices
_PEAK_VALUES = 10**8
_PEAK_COST = 5  # a sample of the largest value needs the whole field, in double precision
_LARGE_ARRAY = 256  # values
_ARRAY_COST = 4  # of a row for the Sobol indices of a large array, against a number's
_FEWEST_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Finding:
    """The results for one real output."""

    surrogate: Surrogate  # of this output alone
    statistics: Statistics
    indices: SobolIndices
    number: Surrogate  # the one number that stands for it: itself, or an array's largest absolute value
    number_statistics: Statistics

    @property
    def output(self) -> Output:
        return self.surrogate.output

    @property
    def leading(self) -> SobolIndices:
        """The indices to show first: by groups, unless one group holds all the inputs."""
        return self.indices.grouped if self.indices.notable_groups() else self.indices

    @property
    def error(self) -> float:
        """The round-off in a constant is not an error."""
        return 0.0 if self.statistics.constant else self.output.error


@dataclass(frozen=True)
class Verdict:
    """Whether the results can be trusted."""

    grade: str  # "trusted", "approximate", "untrusted" or "unchecked"
    headline: str
    reasons: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Findings:
    surrogate: Surrogate
    outputs: dict[str, Finding]

    @classmethod
    def of(
        cls, surrogate: Surrogate, samples: int | None, request: Request, seed: int, comm: Any
    ) -> "Findings":
        """Collective over `comm`."""
        thresholds, outputs = request.thresholds(surrogate.layout), {}
        portion, values = min(_FULL_OUTPUTS / len(surrogate.outputs), 1), surrogate.layout.size
        for name, output in surrogate.outputs.items():
            n = min(portion * DEFAULT_SAMPLES, _ARRAY_VALUES / values if output.size > 1 else np.inf)
            n = _round_count(n) if samples is None else sample_count(samples)
            options = {"quantiles": request.levels, "thresholds": thresholds[name], "rng": seed, "comm": comm}
            single = number = surrogate[name]
            statistics = number_statistics = monte_carlo(single, n=n, **options)
            if output.size > 1:
                number = derive(single, partial(_peak, output), vectorized=True)
                fewer = _round_count(max(n / _PEAK_COST, _PEAK_VALUES / values))
                number_statistics = monte_carlo(number, n=min(n, fewer), **options)
            effort = portion / _ARRAY_COST if output.size > _LARGE_ARRAY else portion
            rows = default_rows(len(surrogate.inputs), effort)
            indices = sobol(single, n=rows, rng=seed, comm=comm)
            outputs[name] = Finding(single, statistics, indices, number, number_statistics)
        return cls(surrogate, outputs)

    @property
    def verdict(self) -> Verdict:
        surrogate = self.surrogate
        caveats = tuple(surrogate.caveats)
        name, worst = max(self.outputs.items(), key=lambda item: np.nan_to_num(item[1].error, nan=np.inf))
        if np.isnan(worst.error):
            reason = (
                "No solves were held out, so the surrogate's error is unknown and the intervals leave it out."
            )
            return Verdict("unchecked", "These results have not been checked.", (reason, *caveats))
        where = f"in {name}, its worst output," if len(self.outputs) > 1 else f"in {name}"
        reason = (
            f"At solves it was not fitted to, the surrogate's error {where} is "
            f"{share(worst.error)} of the deviation."
        )
        if all(finding.statistics.constant for finding in self.outputs.values()):
            reason = "No output varies with the inputs. Check that they reach the model."
            return Verdict("approximate", "There is no uncertainty to report.", (reason, *caveats))
        if worst.error > 3 * ROUGH_ERROR or surrogate.failed_share > _SERIOUS_FAILURES:
            advice = ("Run the study with a larger budget.",) * (worst.error > ROUGH_ERROR)
            return Verdict("untrusted", "Do not rely on these results.", (reason, *advice, *caveats))
        if worst.error > TRUSTED_ERROR or surrogate.failed_share > 0:
            return Verdict(
                "approximate", "These results are approximate: go by the intervals.", (reason, *caveats)
            )
        return Verdict("trusted", "These results can be trusted.", (reason, *caveats))

    @property
    def notes(self) -> list[str]:
        """Every result's sentences, once, but for those that the verdict gives."""
        notes = [
            note for each in self.outputs.values() for note in (*each.statistics.notes, *each.indices.notes)
        ]
        return [note for note in dict.fromkeys(notes) if note not in self.surrogate.caveats]


def share(error: float) -> str:
    if np.isnan(error):
        return "unknown"
    if error < 1e-6:
        return "under 0.0001%"
    return f"{100 * error:.0f}%" if error >= 0.1 else f"{100 * error:.2g}%"


def _peak(output: Output, samples: Floats) -> dict[str, Floats]:
    """Each sample's largest absolute value, or the largest norm of its vectors or tensors."""
    samples, peaks, start = samples.reshape(len(samples), -1), [], 0
    parts = [(part.size, part.components) for part in output.space.parts] if output.space else []
    for size, components in parts or [(output.size, 1)]:
        values, start = samples[:, start : start + size], start + size
        if components > 1:
            values = values.reshape(len(samples), -1, components)
            peaks.append(np.sqrt(np.einsum("npc,npc->np", values, values).max(axis=1)))
        else:
            peaks += [values.max(axis=1), -values.min(axis=1)]
    return {f"max |{output.name}|": np.max(peaks, axis=0)}


def _round_count(samples: float) -> int:
    return max(int(float(f"{samples:.1g}")), _FEWEST_SAMPLES)
