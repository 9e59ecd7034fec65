"""`fit`: from a model and its inputs to a surrogate."""

import os
from concurrent.futures import Executor
from typing import Any, Literal

from uqplug.arrays import Seed
from uqplug.hdmr.paper import CVTHDMR, PaperPlan
from uqplug.solves import execute
from uqplug.surrogate import Surrogate


def fit(
    model: Any,
    inputs: Any = None,
    *,
    budget: int | None = None,
    tol: float | None = None,
    method: CVTHDMR | None = None,
    anchors: int | None = None,
    batch: int | None = None,
    on_failure: Literal["stop", "continue"] = "stop",
    rng: Seed = None,
    comm: Any = None,
    executor: Executor | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Surrogate:
    return execute(
        model,
        inputs,
        lambda inputs, seed: PaperPlan(method or CVTHDMR(), inputs, seed),
        rng=rng,
        comm=comm,
        executor=executor,
        store=store,
        progress=progress,
    )
