"""Everything that is computed for a study's table, files and report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqplug.analysis import SobolIndices, Statistics, monte_carlo, sobol
from uqplug.analysis.accuracy import ROUGH_ERROR
from uqplug.analysis.derived import derive
from uqplug.analysis.montecarlo import DEFAULT_SAMPLES
from uqplug.analysis.request import Request
from uqplug.analysis.sampling import sample_count
from uqplug.arrays import Floats
from uqplug.output import Output
from uqplug.surrogate import Surrogate

TRUSTED_ERROR = 0.03
_SERIOUS_FAILURES = 0.05  # of the inputs' probability
_FIELD_VALUES = 6 * 10**9  # samples times values, by default: some ten seconds on one core
_PEAK_VALUES = 3 * 10**8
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
        for name, output in surrogate.outputs.items():
            single, n = (
                surrogate[name],
                _affordable(_FIELD_VALUES, output) if samples is None else sample_count(samples),
            )
            options = {"quantiles": request.levels, "thresholds": thresholds[name], "rng": seed, "comm": comm}
            number, number_statistics = single, (statistics := monte_carlo(single, n=n, **options))
            if output.size > 1:
                number = derive(
                    single, lambda rows, name=name: {f"max |{name}|": _peak(rows)}, vectorized=True
                )
                number_statistics = monte_carlo(
                    number, n=min(n, _affordable(_PEAK_VALUES, output)), **options
                )
            indices = sobol(single, rng=seed, comm=comm)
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
    return (
        f"{100 * error:.0f}%" if error >= 0.1 else f"{100 * error:.2g}%" if error >= 1e-6 else "under 0.0001%"
    )


def _peak(rows: Floats) -> Floats:
    rows = rows.reshape(len(rows), -1)
    return np.maximum(rows.max(axis=1), -rows.min(axis=1))


def _affordable(values: int, output: Output) -> int:
    """The default number of samples, or the round number that comes to this many values."""
    return min(DEFAULT_SAMPLES, max(int(float(f"{values / output.size:.1g}")), _FEWEST_SAMPLES))
