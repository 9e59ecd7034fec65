"""report.html for the ANOVA of given data."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from uqplug.report import plots
from uqplug.report.findings import Verdict, share
from uqplug.report.page import Picture, picture, write_page

_MAIN_EFFECTS = 6
_PAIRS = 3
_NOTABLE = 0.001  # of the variance
_NARROW, _WIDE = 0.1, 0.4  # of the widest first-order interval


def write_anova_report(result: Any, path: str | os.PathLike[str]) -> None:
    """One self-contained page for what `uqplug.anova` returned, for one output or several."""
    results = list(result.values()) if isinstance(result, Mapping) else [result]
    sections = [
        {"result": each, "table": replace(each.table(), notes=()), "pictures": list(_pictures(each))}
        for each in results
    ]
    title = ", ".join(each.output for each in results)
    write_page(
        "anova.html", path, title=title, verdict=_verdict(results), first=results[0], sections=sections
    )


def _verdict(results: list[Any]) -> Verdict:
    widest = max(np.max(np.ptp(each.first_order_interval, axis=0)) for each in results)
    notes = dict.fromkeys(
        f"{each.output}: " * (len(results) > 1) + note for each in results for note in each.notes
    )
    reasons = [f"The widest 95% interval of a first-order index spans {widest:.2g} of the variance."]
    unexplained = max(each.unexplained or 0 for each in results)
    if unexplained:
        reasons.append(
            f"The fit leaves {'up to ' * (len(results) > 1)}{share(unexplained)} of the variance unexplained."
        )
    if widest > _WIDE:
        return Verdict("untrusted", "Do not rely on these indices: they need more rows.", (*reasons, *notes))
    if widest > _NARROW or unexplained > _NARROW or any(each.total_order is None for each in results):
        return Verdict(
            "approximate", "Read these indices with their intervals and notes.", (*reasons, *notes)
        )
    return Verdict("trusted", "These indices can be trusted.", (*reasons, *notes))


def _pictures(result: Any) -> Iterator[Picture]:
    if not result.first_order.any() and not np.any(result.total_order):
        return
    yield picture("Sobol indices", partial(plots.plot_sobol, result))
    if result.observed is not None:
        draw = partial(plots.plot_agreement, result.observed, result.predicted, "observed")
        yield picture("Each row, predicted from the others", draw)
    order = np.argsort(-result.first_order)[:_MAIN_EFFECTS]
    mains = [(i,) for i in order if result.first_order[i] >= _NOTABLE]
    for inputs in mains + result.notable_pairs()[:_PAIRS]:
        names = " with ".join(result.names[i] for i in inputs)
        caption = f"Main effect of {names}" if len(inputs) == 1 else f"Interaction of {names}"
        yield picture(caption, result.component(*inputs).plot)
