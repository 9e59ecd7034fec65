"""Runs a plan against a model."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np

from uqplug.arrays import ALL, Columns, Floats, Ints, Seed
from uqplug.errors import SolveError
from uqplug.inputs import Inputs
from uqplug.layout import Layout
from uqplug.model import as_model
from uqplug.plan import Failure, Plan
from uqplug.solves.team import Team

Result = TypeVar("Result")


class _Table:
    def __init__(self) -> None:
        self.rows: dict[bytes, int] = {}
        self.stored: list[Any] = []
        self.failures: list[Failure] = []
        self.layout: Any = None
        self.spaces: Any = {}
        self.notes: list[str] = []

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def points(self) -> Floats:
        return np.array([np.frombuffer(key) for key in self.rows])

    @property
    def failed(self) -> Any:
        return np.array([row is None for row in self.stored])

    def values(self, rows: Ints, name: str, columns: Columns = ALL) -> Floats:
        return np.array([self.stored[row][self.layout.columns[name]][columns] for row in rows])


def execute(
    model: Any,
    inputs: Any,
    make_plan: Callable[[Inputs, int], Plan[Result]],
    *,
    rng: Seed = None,
    comm: Any = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Result:
    """Solve what `make_plan(inputs, seed)` asks for, and return the plan's result on every rank."""
    model = as_model(model)
    model.prepare()
    inputs = Inputs.of(model.inputs if inputs is None else inputs)
    plan = make_plan(inputs, Team(comm).seed(rng))
    table = _Table()
    steps = plan.run(table)
    rows: Any = None
    while True:
        try:
            batch = steps.send(rows)
        except StopIteration as end:
            model.close()
            return end.value
        for point in batch:
            if point.tobytes() in table.rows:
                continue
            table.rows[point.tobytes()] = len(table)
            try:
                result = model(point.copy())
                if table.layout is None:
                    table.layout, table.spaces, table.notes = Layout.of(result), model.spaces(), model.notes()
                row = table.layout.flatten(result)
                if not np.isfinite(row).all():
                    raise SolveError("The model returned a value that is not finite.")
                table.stored.append(row)
            except SolveError as error:
                if not plan.tolerates_failures:
                    raise SolveError(f"The solve at {inputs.describe(point)} failed. {error}") from error
                table.stored.append(None)
                table.failures.append(Failure(point.copy(), str(error)))
                model.reset()
        rows = np.array([table.rows[point.tobytes()] for point in batch])
