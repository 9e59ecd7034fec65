"""`fit`: from a model and its inputs to a surrogate."""

import os
from concurrent.futures import Executor
from typing import Any, Literal

from uqplug.arrays import Seed
from uqplug.errors import InputError
from uqplug.hdmr.adaptive import AdaptivePlan, Options
from uqplug.hdmr.paper import CVTHDMR, PaperPlan
from uqplug.inputs import Inputs
from uqplug.plan import Plan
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
    """Build a surrogate of `model`. Collective over `comm`; every rank gets the same surrogate.

    model: a callable from a point, shape (p,), to a number, an array, or a dict of them by name.
    inputs: independent scipy.stats laws, in a list or a dict by name; by default `model.inputs`.
    budget: the most solves, held-out and failed ones included.
    tol: stop once the RMS error is this share of each output's deviation. Alone, it allows 2000 solves.
        With neither, the fit aims at 1e-3 within 500 solves. Both limits are at least 10 for each input.
    method: a `CVTHDMR` for the paper's fixed plan, in place of the adaptive one.
    anchors: fix the adaptive plan's number of anchors. That also rules out a kernel fit.
    batch: the fewest points proposed at a time, 16 by default. Raise it to 4 times the number of workers.
    on_failure: whether to "stop" or "continue" when over 2% of the inputs' probability fails to solve.
    rng: a seed or generator.
    comm: an MPI communicator over which to spread the solves.
    executor: a `concurrent.futures.Executor` to solve on, in place of `comm`.
    store: a folder for the journal. A later call goes on from the solves in it.
    progress: whether to show progress; by default on a terminal only.
    """
    options = Options(budget, tol, anchors, 16 if batch is None else batch, on_failure)
    if method is not None and not isinstance(method, CVTHDMR):
        raise InputError(
            f"method is {method!r}. Give uqplug.CVTHDMR(...), or leave it out for the adaptive plan."
        )
    if method is not None and (tol, anchors, on_failure) != (None, None, "stop"):
        raise InputError(
            "A fixed plan takes no tol, anchors or on_failure from fit. Leave those out, or leave out method "
            "for the adaptive plan."
        )

    def make_plan(inputs: Inputs, seed: int) -> Plan[Surrogate]:
        return (
            AdaptivePlan(options, inputs, seed) if method is None else PaperPlan(method, inputs, seed, budget)
        )

    return execute(
        model, inputs, make_plan, rng=rng, comm=comm, executor=executor, store=store, progress=progress
    )
