"""The quantiles and thresholds that a user asks for, checked, for each output."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from uqplug.analysis.statistics import check_level, check_threshold
from uqplug.errors import InputError, unknown_name
from uqplug.layout import Layout

MAX_CUTS = 200  # levels, or thresholds: each costs a few numbers for every value of a field


class Request:
    """`thresholds` is a list for all outputs, or a dict of lists by output."""

    def __init__(self, quantiles: Any, thresholds: Any) -> None:
        self.levels = tuple(sorted(set(map(check_level, _listed("quantiles", quantiles)))))
        given = thresholds if isinstance(thresholds, Mapping) else {None: thresholds}
        self._thresholds = {
            name: set(map(check_threshold, _listed("thresholds", each))) for name, each in given.items()
        }

    def thresholds(self, layout: Layout) -> dict[str, tuple[float, ...]]:
        """By real output."""
        chosen: dict[str, set[float]] = {name: set() for name in layout.shapes}
        for key, values in self._thresholds.items():
            if key is not None and key not in layout.entries and key not in chosen:
                raise unknown_name("output", key, chosen)
            for name in chosen if key is None else layout.parts(key):
                chosen[name] |= values
        return {name: tuple(sorted(values)) for name, values in chosen.items()}


def _listed(option: str, given: Any) -> list[Any]:
    if given is None:
        return []
    listed = list(given) if isinstance(given, Iterable) and not np.isscalar(given) else [given]
    if len(listed) > MAX_CUTS:
        raise InputError(f"There are {len(listed)} {option}. Give at most {MAX_CUTS}.")
    return listed
