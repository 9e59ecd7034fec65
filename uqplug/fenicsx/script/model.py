"""An unmodified script behind the model contract."""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from uqplug.arrays import Floats
from uqplug.errors import InputError, ModelError, SolveError
from uqplug.fenicsx.script.child import Child
from uqplug.fenicsx.script.job import CrashError, Job, Outcome
from uqplug.fenicsx.script.names import Target
from uqplug.fenicsx.script.source import Sources
from uqplug.fenicsx.script.verification import Scores, verify
from uqplug.fields import RandomField
from uqplug.inputs import MAX_INPUTS
from uqplug.laws import Law
from uqplug.model import Model, Shared
from uqplug.spaces import OutputSpace

_SAMPLER = "uqplug.fenicsx.script.sampler:Sampler"


class ScriptModel(Model):
    """Runs a DOLFINx script once for each point, with some of its variables set.

    vary: a law or a random field for each name.
    outputs: the names to read when the script ends, or a dict that gives each another name.
    arguments: the script's own command line.
    comm: the ranks that share each run. One rank runs the script in a child process, and several run it
        themselves, which needs PETSc to be started on them alone: see `isolate`.
    folder: the study's folder. By default, a new temporary one.
    log: the file in that folder that gets all the script prints.
    """

    def __init__(
        self,
        script: str | os.PathLike[str],
        vary: Mapping[str, Any],
        outputs: Sequence[str] | Mapping[str, str],
        *,
        arguments: Sequence[str] = (),
        comm: Any = None,
        folder: str | os.PathLike[str] | None = None,
        log: str = "script.log",
        skip_asserts: bool = False,
    ) -> None:
        if not vary or not outputs or isinstance(outputs, str):
            raise InputError("Give at least one name to vary, and a list of at least one to read.")
        self.comm = comm if comm is not None and comm.size > 1 else None
        self._sources = Sources(Path(script).resolve())
        self._laws = _resolve_laws(self._sources, vary)
        self._fields = {target: law for target, law in self._laws.items() if isinstance(law, RandomField)}
        named = outputs if isinstance(outputs, Mapping) else {text.strip(): text for text in outputs}
        self._outputs = {name: self._sources.resolve(text) for name, text in named.items()}
        study = Path(folder or tempfile.mkdtemp(prefix="uqplug-")).resolve()
        self._job = Job(self._sources.script, tuple(arguments), Path.cwd(), study / log, study, skip_asserts)
        self._shared: Shared | None = None
        self._sampler: Any = None
        self._runs = 0  # of the present sampler

    @property
    def inputs(self) -> dict[str, Any]:
        normal = stats.norm()
        return {
            target.label: law if isinstance(law, Law) else [normal] * self._modes(target)
            for target, law in self._laws.items()
        }

    def __call__(self, point: Floats) -> dict[str, Any]:
        sizes = [1 if isinstance(law, Law) else self._modes(target) for target, law in self._laws.items()]
        if np.shape(point) != (sum(sizes),):
            raise InputError(f"The point has the shape {np.shape(point)}. Give {sum(sizes)} numbers.")
        pieces = np.split(np.asarray(point, dtype=float), np.cumsum(sizes)[:-1])
        pairs = zip(self._laws.items(), pieces, strict=True)
        usual = self._verified()["ending"]
        outcome = self._run({t: x.item() if isinstance(law, Law) else x for (t, law), x in pairs})
        if _ending(outcome) != usual:  # many a script gives up with a message, and a plain exit()
            how = f"by calling exit in {outcome.exit}" if outcome.exit else "without calling exit"
            raise SolveError(
                f"The script ends {how}, unlike near the centre of the inputs. If both endings give a "
                "result, let them meet, say with break."
            )
        return outcome.results

    def prepare(self, shared: Shared | None = None) -> Shared:
        """The first call verifies the script, which also compiles its forms and finds the fields' modes."""
        if shared and all(f"modes of {target.label}" in shared for target in self._fields):
            self._shared = shared
        elif self._shared is None:
            first, notes = verify(self._run_at_scores, [target.label for target in self._laws])
            found: dict[str, Any] = {}
            for label, (arrays, modes, note) in self._ask("fields").items():
                found |= {f"{label}:{key}": array for key, array in arrays.items()}
                found[f"modes of {label}"] = np.array(modes)
                notes.append(f"{label}: {note}")
            verified = json.dumps({"notes": notes, "ending": _ending(first)})
            self._shared = found | {"verified": np.frombuffer(verified.encode(), np.uint8)}
        return self._shared

    def spaces(self) -> Mapping[str, OutputSpace]:
        return self._ask("spaces")

    def fingerprint(self) -> Mapping[str, str]:
        digests = self._sources.digests()
        digests["script's arguments"] = shlex.join(self._job.arguments)
        digests["list of outputs"] = str(sorted((name, t.label) for name, t in self._outputs.items()))
        digests["varied lines"] = str([target.line for target in self._laws])
        return digests | {f"law of {target.label}": repr(field) for target, field in self._fields.items()}

    def notes(self) -> list[str]:
        return self._verified()["notes"]

    def close(self) -> None:
        if self._sampler is not None:
            self._sampler.close()
        self._sampler, self._runs = None, 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sampler": None, "_runs": 0}  # a copy starts a process of its own

    def _prepared(self) -> Shared:
        return self._shared or self.prepare()

    def _verified(self) -> dict[str, Any]:
        return json.loads(self._prepared()["verified"].tobytes())

    def _modes(self, target: Target) -> int:
        return int(self._prepared()[f"modes of {target.label}"])

    def _run_at_scores(self, scores: Scores) -> Outcome:
        pattern = np.cos(np.arange(MAX_INPUTS))  # a field takes as many as it has modes
        sample = {
            t: float(law.from_normal(scores[t.label])) if isinstance(law, Law) else scores[t.label] * pattern
            for t, law in self._laws.items()
        }
        try:
            outcome = self._run(sample)
            for name, result in outcome.results.items():
                if not np.isfinite(result).all():
                    raise SolveError(f"The output {name} is not finite.")
        except (ModelError, SolveError) as error:
            error.args = (f"The run with {_describe(sample)} failed. {error}{self._hint(str(error))}",)
            raise
        return outcome

    def _hint(self, message: str) -> str:
        """Why a script that runs by itself may not take what is put in."""
        if self._fields and re.search("(Type|Value|Attribute)Error", message):
            return (
                " A number or Constant that becomes a random field can stand only in forms. If the script "
                "fills a Function from it, make that Function the field."
            )
        return " A varied number is a float, never a count." if "TypeError" in message else ""

    def _run(self, sample: Mapping[Target, Any]) -> Outcome:
        try:
            if self._runs and self._is_worn():
                self._renew()
            self._runs += 1
            return self._ask("run", sample, _describe(sample))
        except CrashError:
            if self.comm is not None:
                raise
            was_new = self._runs <= 1
            self.close()
            if was_new:
                raise
        return self._run(sample)  # in a new process, since what earlier runs left behind may be the cause

    def _is_worn(self) -> bool:
        return (self.comm is None and self._sampler.has_ended()) or self._ask("is_worn")

    def _renew(self) -> None:
        if self.comm is not None:
            raise ModelError(
                f"The script leaks MPI communicators, and after {self._runs} runs they are nearly used up. "
                "Every finished solve is kept: run the same command again to go on."
            )
        self.close()

    def _ask(self, method: str, *arguments: Any) -> Any:
        if self._sampler is None:
            self._sampler = self._start()
        if self.comm is not None:
            return getattr(self._sampler, method)(*arguments)
        try:
            return self._sampler.call(method, *arguments)
        except KeyboardInterrupt:  # its answer would be taken for that to the next question
            self.close()
            raise

    def _start(self) -> Any:
        fields = {t: (law, self._eigenpairs(t)) for t, law in self._fields.items()}
        arguments = (self._job, self._sources, list(self._laws), self._outputs, fields)
        self._job.log.parent.mkdir(parents=True, exist_ok=True)
        if self.comm is None:
            return Child(_SAMPLER, arguments, self._job.log)
        isolate(self.comm)
        from uqplug.fenicsx.script.sampler import Sampler

        return Sampler(self.comm, *arguments)

    def _eigenpairs(self, target: Target) -> Shared:
        prefix = f"{target.label}:"
        return {
            key.removeprefix(prefix): a for key, a in (self._shared or {}).items() if key.startswith(prefix)
        }


def isolate(comm: Any) -> None:
    """Start PETSc with `comm` for its world. This works only before DOLFINx is imported."""
    import petsc4py

    petsc4py.init(comm=comm)
    from petsc4py import PETSc

    if PETSc.COMM_WORLD.size != comm.size:
        raise ModelError(
            "PETSc has already started on all ranks. Call isolate(group) before importing DOLFINx."
        )


def _resolve_laws(sources: Sources, vary: Mapping[str, Any]) -> dict[Target, Any]:
    laws: dict[Target, Any] = {}
    for text, law in vary.items():
        target = sources.resolve(text)
        if any(step.kind == "call" for step in target.steps):
            raise InputError(f"{target.label} is a call, and cannot be varied. Name a variable.")
        if any(_is_same(target, other) for other in laws):
            raise InputError(f"{target.label} is varied twice. Give it one law.")
        laws[target] = law if isinstance(law, RandomField) else Law.of(law, target.label)
    return laws


def _is_same(first: Target, second: Target) -> bool:
    return all(
        getattr(first, key) == getattr(second, key) for key in ("module", "scope", "variable", "steps")
    )


def _ending(outcome: Outcome) -> str:
    return f"{outcome.exit.file}:{outcome.exit.statement}" if outcome.exit else ""


def _describe(sample: Mapping[Target, Any]) -> str:
    return ", ".join(
        f"{target.label}=(a field)" if np.ndim(value) else f"{target.label}={value:.10g}"
        for target, value in sample.items()
    )
