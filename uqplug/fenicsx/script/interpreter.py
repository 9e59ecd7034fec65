"""Runs a script again and again in this process, each time as if the process were new."""

import ast
import builtins
import copy
import shlex
import shutil
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import petsc4py
from mpi4py import MPI
from petsc4py import PETSc

from uqplug.errors import ModelError, UQPlugError
from uqplug.fenicsx.convergence import Watch, watching
from uqplug.fenicsx.form_cache import safe_form_cache
from uqplug.fenicsx.script import headless, literals, neighbours, writers
from uqplug.fenicsx.script.instrument import HOOKS, Hooks, Program
from uqplug.fenicsx.script.job import CrashError, Job, Place
from uqplug.fenicsx.script.leaks import Cleaner
from uqplug.fenicsx.script.log import logging_to
from uqplug.fenicsx.script.names import Target
from uqplug.fenicsx.script.patches import Patches
from uqplug.fenicsx.script.sandbox import Sandbox
from uqplug.fenicsx.script.source import MAIN, Sources
from uqplug.solves.team import Team

Hooked = TypeVar("Hooked", bound=Hooks)
Result = TypeVar("Result")

_GIST = 160  # characters of an error's text. The log has all.
_PATIENCE = 10  # seconds that a rank whose script has failed waits for the rest of its group

# What a script raises when the numbers go wrong. Anything else is a fault in its code.
_NUMERICAL = (ArithmeticError, AssertionError, RuntimeError, SystemExit, np.linalg.LinAlgError)


class Interpreter:
    """Every method is collective over `comm`, which the script sees as `MPI.COMM_WORLD`."""

    def __init__(self, job: Job, sources: Sources, targets: Sequence[Target], comm: Any) -> None:
        self.job, self.sources, self.comm = job, sources, comm
        self.written: list[Path] = []  # by the latest run
        self.exit: Place | None = None  # where that run called exit()
        with Patches() as patches:
            self._sandbox = self._make_sandbox(patches)
            self.program = Program(sources, targets, self._sandbox.relocate, job.skip_asserts)
            patches.set(MPI, "COMM_WORLD", comm)
            patches.set(MPI, "Finalize", lambda: None)
            patches.set(petsc4py, "init", _take_options)
            patches.set(sys, "dont_write_bytecode", True)
            patches.enter_context(safe_form_cache())
            if not sources.mentions("ufcx_form"):  # a kernel that is called by hand is given no Constants
                literals.install(patches)
            headless.install(sources, patches)
            writers.install(sources, patches)
            self.cleaner = Cleaner(comm, patches)
            self._patches = patches.pop_all()

    def close(self) -> None:
        self._patches.close()

    def run(
        self, title: str, make_hooks: Callable[[Watch], Hooked], read: Callable[[Hooked], Result]
    ) -> Result:
        """Run the script once, and return what `read` copies out of its modules. Nothing else of it stays."""
        self.comm.barrier()  # the folder is clean again
        with self._surroundings():
            loaded = set(sys.modules)
            try:
                result: Result | UQPlugError = self._attempt(title, make_hooks, read)
            except UQPlugError as error:
                result = copy.copy(error)  # without the frames, which hold the script's objects
            with logging_to(self.job.log, ""):  # still in the sandbox: a file left open is written as it goes
                setattr(builtins, HOOKS, None)
                self.cleaner.namespaces += map(vars, neighbours.unload(loaded, self._sandbox.root))
                headless.tidy()
                self.cleaner.clean()
        self.comm.barrier()
        if self.comm.rank == 0:
            self.written = self._sandbox.restore()
        if isinstance(result, UQPlugError):
            raise result
        return result

    def _attempt(
        self, title: str, make_hooks: Callable[[Watch], Hooked], read: Callable[[Hooked], Result]
    ) -> Result:
        with self._stage(f"\n=== {title}\n"), watching() as watch:
            hooks = make_hooks(watch)
            self._execute(hooks)
        with self._stage(""):
            return read(hooks)

    @contextmanager
    def _stage(self, heading: str) -> Iterator[None]:
        """Logged work, whose error on any rank is raised on all."""
        with Team(self.comm).together(_PATIENCE), logging_to(self.job.log, heading):
            try:
                yield
            except (Exception, SystemExit) as error:
                raise self._explain(error) from None

    @contextmanager
    def _surroundings(self) -> Iterator[None]:
        """The folder, the arguments and the imports of one run."""
        sandbox, job = self._sandbox, self.job
        script = sandbox.inside(job.script)
        code = {
            str(sandbox.inside(path)): self.program.code[name] for name, path in self.sources.paths.items()
        }
        with Patches() as patches:
            patches.enter_context(chdir(sandbox.inside(job.directory)))
            patches.set(sys, "argv", [str(script), *map(sandbox.relocate, job.arguments)])
            patches.set(sys, "path", [str(script.parent), *sys.path])
            patches.set(sys, "meta_path", [neighbours.Finder(code), *sys.meta_path])
            patches.set(builtins, HOOKS, None)
            patches.callback(sys.modules.__setitem__, MAIN, sys.modules[MAIN])
            patches.enter_context(writers.guarded(sandbox))
            yield

    def _execute(self, hooks: Hooks) -> None:
        main = sys.modules[MAIN] = ModuleType(MAIN)
        main.__file__ = sys.argv[0]
        self.cleaner.namespaces.append(vars(main))
        setattr(builtins, HOOKS, hooks)
        self.exit = None
        try:
            exec(self.program.code[MAIN], vars(main))
        except SystemExit as end:
            if end.code:
                raise
            self.exit = self._place_of(end)

    def _place_of(self, error: BaseException) -> Place | None:
        trees = {str(path): self.sources.trees[module] for module, path in self.sources.paths.items()}
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if frame.filename in trees and frame.lineno:
                lines = (
                    node.lineno for node in ast.walk(trees[frame.filename]) if isinstance(node, ast.stmt)
                )
                return Place(Path(frame.filename).name, frame.lineno, sum(n <= frame.lineno for n in lines))
        return None

    def _explain(self, error: BaseException) -> UQPlugError:
        """What the script raised, as an error that names its line, and holds none of its objects."""
        where, report = self._place_of(error), "".join(traceback.format_exception(error))
        print(report, file=sys.stderr)
        if isinstance(error, UQPlugError):
            explained = type(error)(f"{error} ({where})" if where else str(error))
        else:
            gist = textwrap.shorten(str(error).strip().split("\n\n")[0], _GIST, placeholder=" [...]")
            message = f"{where or self.job.script.name}: {type(error).__name__}: {gist}".rstrip(":. ") + "."
            if isinstance(error, AssertionError):
                message += " If that line holds only for the script's own values, add --skip-asserts."
            kind = CrashError if isinstance(error, _NUMERICAL) or "math domain" in str(error) else ModelError
            explained = kind(f"{message} The script's output is in {self.job.log}.")
        explained.add_note(report)
        return explained

    def _make_sandbox(self, patches: Patches) -> Sandbox:
        job, folder = self.job, None
        if self.comm.rank == 0:
            # A group may span nodes, and only the study's folder is surely shared.
            shared = self.comm.size > 1
            folder = (job.log.parent if shared else Path(tempfile.gettempdir())) / f".{job.log.stem}"
            shutil.rmtree(folder, ignore_errors=True)  # of a job that was killed
            folder.mkdir()
            patches.callback(shutil.rmtree, folder, ignore_errors=True)
        sandbox = Sandbox(self.comm.bcast(folder), [job.directory, job.script.parent])
        if self.comm.rank == 0:
            sandbox.build(self.sources.paths.values(), job.study)
        return sandbox


def _take_options(args: Any = None, arch: Any = None, comm: Any = None) -> None:
    """What is left of `petsc4py.init(sys.argv)` once PETSc has started."""
    words = shlex.split(args) if isinstance(args, str) else list(args or ())
    PETSc.Options().insertString(shlex.join(words[1:]))
