"""One sample of a script: put the values in, run it, read the outputs."""

import sys
from collections import ChainMap, Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from uqplug.errors import InputError, ModelError
from uqplug.fenicsx.outputs import OutputReader
from uqplug.fenicsx.requests import compiled
from uqplug.fenicsx.script import values
from uqplug.fenicsx.script.injection import FieldInput, Injector
from uqplug.fenicsx.script.interpreter import Interpreter
from uqplug.fenicsx.script.job import Job, Outcome
from uqplug.fenicsx.script.names import Target
from uqplug.fenicsx.script.source import Sources
from uqplug.fields import RandomField
from uqplug.model import Shared
from uqplug.spaces import OutputSpace


class Sampler:
    """It lives in the process that runs the script. Every method is collective over `comm`."""

    def __init__(
        self,
        comm: Any,
        job: Job,
        sources: Sources,
        varied: list[Target],
        outputs: Mapping[str, Target],
        fields: Mapping[Target, tuple[RandomField, Shared]],
    ) -> None:
        hooked = dict.fromkeys([*varied, *(target for target in outputs.values() if target.scope)])
        self._interpreter = Interpreter(job, sources, list(hooked), comm)
        self._comm, self._outputs, self._reader = comm, outputs, OutputReader(comm)
        self._fields = {target: FieldInput(*field) for target, field in fields.items()}

    def run(self, sample: Mapping[Target, Any], title: str) -> Outcome:
        injector = partial(Injector, self._interpreter.program.sites, sample, self._fields)
        return self._interpreter.run(title, injector, self._read)

    def _read(self, injector: Injector) -> Outcome:
        injector.check_complete(self._comm)
        found = {name: self._find(target, injector) for name, target in self._outputs.items()}
        results = self._reader.read(found)
        for name, result in results.items():
            if result is None:
                place, log = self._interpreter.exit, self._interpreter.job.log
                hint = f"It exits in {place}: see why in {log}." if place else "`uqplug check` lists what is."
                raise ModelError(f"{self._outputs[name].label} is not set when the script ends. {hint}")
        own = injector.overwritten, injector.flattened, injector.discarded, self._interpreter.exit
        overwritten, flattened, discarded, exits = zip(*self._comm.allgather(own), strict=True)
        sums: Any = sum(discarded, Counter())
        return Outcome(results, dict(ChainMap(*overwritten)), set().union(*flattened), sums, exits[0])

    def _find(self, target: Target, injector: Injector) -> Any:
        members = getattr(sys.modules.get(target.module), "__dict__", {})
        holder = injector.latest.get(target) if target.scope else members.get(target.variable)
        value = values.follow(holder, target.steps)
        if value is not None and not values.can_read(value):
            raise InputError(
                f"{target.label} cannot be an output: it is {values.kind_of(value)} when the script ends. "
                "Name a Function, an expression of one, a number, an array, or a form that is a number. "
                "`uqplug check` lists them."
            )
        return compiled(target.label, value)() if values.is_expression(value) else value

    def fields(self) -> dict[str, tuple[Shared, int, str]]:
        """For each random field that a run has used: its eigenpairs, their number, and a sentence on them."""
        return {
            target.label: (field.shared, field.bound.modes, field.bound.note())
            for target, field in self._fields.items()
            if field.bound
        }

    def spaces(self) -> dict[str, OutputSpace]:
        return self._reader.spaces()

    def is_worn(self) -> bool:
        """Whether this process should run no more. A group cannot be replaced, so it goes on while it can."""
        cleaner = self._interpreter.cleaner
        worn = cleaner.lacks_communicators() or (self._comm.size == 1 and cleaner.has_grown())
        return bool(self._comm.allreduce(worn))

    def close(self) -> None:
        self._interpreter.close()
