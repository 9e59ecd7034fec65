"""Runs a script unchanged, and notes what could be varied and read."""

import dataclasses
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from uqplug.errors import UQPlugError
from uqplug.fenicsx.convergence import Watch
from uqplug.fenicsx.script import values
from uqplug.fenicsx.script.instrument import Site
from uqplug.fenicsx.script.interpreter import Interpreter
from uqplug.fenicsx.script.job import Entry, Findings, Job
from uqplug.fenicsx.script.names import Step, Target
from uqplug.fenicsx.script.source import Sources

_PARTS = 30  # of a dict or the like: a longer one is data, not parameters


class Survey:
    """The hooks of a run that changes nothing."""

    def __init__(self, comm: Any, job: Job, sources: Sources) -> None:
        self._sources = sources
        variables = [target for target in sources.variables if target.variable not in ("_", "self")]
        self._interpreter = Interpreter(job, sources, [*variables, *sources.attributes.values()], comm)
        self._variable: dict[str, tuple[str, Site, int]] = {}  # as first assigned, after so many solves
        self._latest: dict[Target, Any] = {}
        self._seen: set[int] = set()
        self._counts: set[str] = set()  # the names of whole numbers

    def run(self) -> Findings:
        findings = self._interpreter.run("The script as it is", self._begin, self._conclude)
        return dataclasses.replace(findings, written=self._interpreter.written, exit=self._interpreter.exit)

    def _begin(self, watch: Watch) -> "Survey":
        self._variable, self._seen, self._watch, self._start = {}, set(), watch, time.perf_counter()
        return self

    def _conclude(self, _: "Survey") -> Findings:
        seconds, readable = time.perf_counter() - self._start, dict(self._readable())
        self._latest.clear()
        return Findings(dict(self._parameters()), readable, seconds, self._watch.solves, self._watch.loosest)

    def assigned(self, site: int, value: Any) -> Any:
        here = self._interpreter.program.sites[site]
        if here.target.steps or not here.is_argument:  # an argument is a result under another name, or none
            self._latest[here.target] = value
        if site not in self._seen:
            self._seen.add(site)
            for label, part in _parts(self._name(here.target), values.follow(value, here.target.steps)):
                if values.can_vary(part):
                    self._variable.setdefault(label, (_describe(part), here, self._watch.solves))
                    self._counts.update([label] * _is_whole(part))
        return value

    def passed(self, place: str) -> None:
        pass

    def _parameters(self) -> Iterator[tuple[str, Entry]]:
        """What is written out, and what is computed unless it is a result, a count or a working value."""
        for label, (description, site, solves) in self._variable.items():
            if description.startswith(("Function", "Constant")):
                is_parameter = not solves or solves < self._watch.solves
            else:
                is_parameter = not (solves or site.target.scope or label in self._counts)
            namesake = self._variable.get(label.removeprefix(f"{site.target.scope}."), (description, site))
            is_passed_on = site.is_argument and namesake[1] is not site and namesake[0] == description
            if (is_parameter or not site.follows) and not is_passed_on:
                yield label, Entry(description, site.place, site.follows)

    def _readable(self) -> Iterator[tuple[str, Entry]]:
        for target, value in self._latest.items():
            if not target.scope:
                value = getattr(sys.modules.get(target.module), target.variable, None)
            name, value = self._name(target), values.follow(value, target.steps)
            for label, part in [(name, value)] if values.can_read(value) else _parts(name, value):
                if values.can_read(part) and not (isinstance(part, fem.Constant) or _is_whole(part)):
                    yield label, Entry(_describe(part), size=_size(part))

    def _name(self, target: Target) -> str:
        """The shortest name that means this variable."""
        if target.steps:
            return target.label
        try:
            meant = self._sources.resolve(target.variable)
        except UQPlugError:
            return target.label
        return (
            target.variable if (meant.module, meant.scope) == (target.module, target.scope) else target.label
        )


def _parts(label: str, value: Any, depth: int = 3) -> list[tuple[str, Any]]:
    """A value itself, or the entries of one that holds parameters."""
    if isinstance(value, dict):
        steps = [Step("item", key) for key in value]
    elif isinstance(value, Namespace | SimpleNamespace) or dataclasses.is_dataclass(value):
        steps = [Step("attribute", key) for key in getattr(value, "__dict__", ())]
    elif isinstance(value, fem.Constant) and len(value.ufl_shape) == 1:
        steps = [Step("item", index) for index in range(value.ufl_shape[0])]
    elif isinstance(value, list | tuple) and 0 < len(value) <= 3 and all(map(values.is_number, value)):
        steps = [Step("item", index) for index in range(len(value))]
    else:
        return [(label, value)]
    if len(steps) > _PARTS or not depth:
        return []
    return [
        part for step in steps for part in _parts(f"{label}{step}", values.follow(value, (step,)), depth - 1)
    ]


def _is_whole(value: Any) -> bool:
    """Counts, indices and flags, which are seldom what a study is about."""
    if isinstance(value, list | tuple):
        return all(map(_is_whole, value))
    return isinstance(value, int | np.ndarray | np.generic) and np.asarray(value).dtype.kind in "biu"


def _describe(value: Any) -> str:
    if isinstance(value, fem.Function):
        element = value.ufl_element()
        family = "mixed" if element.is_mixed else f"{element.family_name}{element.degree}"
        return f"Function, {family}" + (f", shape {value.ufl_shape}" if value.ufl_shape else "")
    if isinstance(value, ufl.Form | fem.Form):
        return "form"
    if values.is_expression(value):
        return "expression" + (f", shape {value.ufl_shape}" if value.ufl_shape else "")
    numbers = np.asarray(values.numbers_of(value), dtype=object if isinstance(value, list | tuple) else None)
    text = f"array, shape {numbers.shape}" if numbers.ndim else f"{numbers.item():.6g}"
    return f"Constant, {text}" if isinstance(value, fem.Constant) else text


def _size(value: Any) -> float | None:
    """A number that tells whether two runs gave the same."""
    if values.is_expression(value):
        return None
    try:
        return float(np.linalg.norm(np.ravel(values.numbers_of(value)) * 1.0))
    except (TypeError, ValueError):
        return None
