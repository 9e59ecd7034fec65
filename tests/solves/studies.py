"""A plan and models for testing the runner, in this process and in others."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import stats

from uqplug import Model, SolveError
from uqplug.inputs import Inputs
from uqplug.solves import execute

APART = {"MPIR_CVAR_NOLOCAL": "1"}  # MPICH then treats each rank as a node of its own
INPUTS = Inputs.of({"a": stats.norm(), "b": stats.norm(), "c": stats.norm(1, 2)})


class Walk:
    """Random batches, each moved by the values so far, so that one wrong value changes all that follows."""

    status = "walking"

    def __init__(self, inputs, seed, limit=24, batch=8, tolerant=False):
        self.inputs, self.seed, self.limit, self.batch = inputs, seed, limit, batch
        self.tolerates_failures = tolerant

    def run(self, solves):
        rng, shift, values = np.random.default_rng(self.seed), 0.0, {}
        while len(solves) < self.limit:
            yield (self.inputs.sample(self.batch, rng) + shift)[: self.limit - len(solves)]
            if len(rows := np.flatnonzero(~solves.failed)):
                values = {name: solves.values(rows, name) for name in solves.layout.shapes}
                shift = 0.1 * np.tanh(sum(each.mean() for each in values.values()))
        return SimpleNamespace(
            points=solves.points,
            values=values,
            failures=solves.failures,
            spaces=solves.spaces,
            notes=solves.notes,
        )


def walk(model, inputs=INPUTS, limit=24, batch=8, tolerant=False, rng=0, **options):
    return execute(model, inputs, lambda *given: Walk(*given, limit, batch, tolerant), rng=rng, **options)


def smooth(x):
    return {"sum": x.sum(), "field": np.sin(x[0] + x[1] * np.linspace(0, 1, 300))}


def same(one, other):
    return (
        np.array_equal(one.points, other.points)
        and list(one.values) == list(other.values)
        and all(np.array_equal(one.values[name], other.values[name]) for name in one.values)
    )


class Counted:
    """Keeps the points that it was called with."""

    def __init__(self, function=smooth):
        self.function, self.points = function, []

    def __call__(self, x):
        self.points.append(x.copy())
        return self.function(x)


class Stateful(Model):
    """Like a solver, it holds its point in itself while it works."""

    def prepare(self, shared=None):
        self.scale = (shared or {"scale": np.random.default_rng().random(1)})["scale"]
        return {"scale": self.scale}

    def __call__(self, x):
        self.x = x
        time.sleep(0.002)
        if self.x[0] > 1:
            raise SolveError("Too far.")
        return {"b": self.x[1], "scale": self.scale}

    def notes(self):
        return [f"It has solved {len(self.x)} inputs."]

    def __reduce__(self):
        return Stateful, ()


def missing_key(x):
    return {}["missing"]


def log(path, line):
    """Append a line that no kill can lose or tear."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []
