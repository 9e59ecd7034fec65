"""The results of all outputs, in the form that the model returns them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uqplug.analysis.display import ByOutput
from uqplug.arrays import Floats

_PARTS = (".real", ".imag")


def gathered(results: Mapping[str, Any], complex_kind: type["Outputs"]) -> Any:
    """The only output's result, or a mapping of them. `complex_kind` joins the parts of a complex output."""
    first, outputs = next(iter(results)), Outputs(results, complex_kind)
    if len(results) == 1:
        return results[first]
    name = first.removesuffix(_PARTS[0])
    return outputs[name] if list(results) == _parts(name) else outputs


class Outputs(ByOutput[Any]):
    """The results by real output. A complex output's own name gives those of both its parts."""

    def __init__(self, results: Mapping[str, Any], complex_kind: type["Outputs"]) -> None:
        super().__init__(results)
        self._complex_kind = complex_kind

    def __getitem__(self, name: str) -> Any:
        if name in self._results or not set(_parts(name)) <= set(self._results):
            return super().__getitem__(name)
        return self._complex_kind({part: self._results[part] for part in _parts(name)}, self._complex_kind)


class ComplexStatistics(Outputs):
    """Of a complex output. Quantiles and probabilities are those of its parts, by name."""

    @property
    def mean(self) -> Any:
        real, imaginary = self.values()
        return real.mean + 1j * imaginary.mean

    @property
    def std(self) -> Any:
        """The RMS distance from the mean."""
        return np.hypot(*(part.std for part in self.values()))

    @property
    def mean_interval(self) -> tuple[Any, Any]:
        """Two corners of the rectangle that the parts' intervals span."""
        real, imaginary = (part.mean_interval for part in self.values())
        return real[0] + 1j * imaginary[0], real[1] + 1j * imaginary[1]


def _weighted(kind: str) -> Any:
    def indices(self: Outputs) -> Floats:
        variances = np.array([part.variance for part in self.values()])
        values = [getattr(part, kind) for part in self.values()]
        return np.average(values, axis=0, weights=variances if variances.any() else None)

    return property(indices)


class ComplexIndices(Outputs):
    """Shares of the variance of both parts together. Intervals and maps are those of each part, by name."""

    first_order = _weighted("first_order")
    second_order = _weighted("second_order")
    total_order = _weighted("total_order")
    shapley = _weighted("shapley")

    @property
    def names(self) -> tuple[str, ...]:
        return next(iter(self.values())).names


def _parts(name: str) -> list[str]:
    return [f"{name}{part}" for part in _PARTS]
