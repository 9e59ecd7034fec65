"""Indices with their intervals, whichever method found them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqplug.arrays import Floats
from uqplug.records import stored


@stored("anova_indices")
@dataclass(frozen=True, eq=False)
class Estimates:
    """Shares of the variance, and the ends of their 95% intervals."""

    values: Floats
    low: Floats
    high: Floats

    @classmethod
    def within(cls, values: Floats, low: Floats, high: Floats) -> "Estimates":
        values = np.clip(values, 0, 1)
        return cls(values, np.clip(low, 0, values), np.clip(high, values, 1))

    @classmethod
    def zeros(cls, *shape: int) -> "Estimates":
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape))

    def __getitem__(self, index: Any) -> "Estimates":
        return Estimates(*(each[index] for each in (self.values, self.low, self.high)))
