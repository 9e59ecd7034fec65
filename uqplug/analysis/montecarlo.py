"""`monte_carlo`: the statistics of a surrogate's outputs, or of a model's."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from uqplug.analysis.accuracy import Accuracy, notes_of
from uqplug.analysis.derived import Function, derive
from uqplug.analysis.direct import DirectPlan
from uqplug.analysis.outputs import ComplexStatistics, gathered
from uqplug.analysis.readout import feature_count, features, within_single_precision
from uqplug.analysis.request import Request
from uqplug.analysis.sampling import Design, block_rows, in_order, sample_count
from uqplug.analysis.statistics import Statistics
from uqplug.analysis.tally import Subject, Sums, Tally
from uqplug.arrays import Seed
from uqplug.errors import InputError
from uqplug.inputs import Inputs
from uqplug.output import Output
from uqplug.solves import Team, execute, share_cores
from uqplug.surrogate import Surrogate

DEFAULT_SAMPLES = 1_000_000
_REPLICATES = 32  # also the most ranks that a million samples keep busy
_DIRECT_REPLICATES = 16
_TRIAL = 256
_PILOT, _LARGEST_PILOT = 2**11, 2**15
_PILOT_VALUES = 2**24
_PILOT_TAIL = 8  # samples beyond the outermost quantile


def monte_carlo(
    model: Any,
    inputs: Any = None,
    *,
    n: int | None = None,
    quantiles: Any = (),
    thresholds: Any = (),
    function: Function | None = None,
    vectorized: bool = False,
    rng: Seed = None,
    comm: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Any:
    """The `Statistics` of an output, or a mapping of them by name if there are several.

    model: a `Surrogate`; or a model, which is then solved n times, with `inputs`, `executor` and `progress`
        as for `fit`.
    n: the number of quasi-random samples. A million by default; a model needs it given.
    quantiles, thresholds: those that an array or field will be asked for. A single number answers for any.
        `thresholds` may be a dict by output.
    function: takes one sample in the form that the model returns, and gives what to take statistics of.
        If `vectorized`, it takes and returns many samples, as rows.
    comm: makes the call collective. The result is the same on every rank and for any number of them.
    """
    if n is None and np.isscalar(inputs):  # monte_carlo(s, 1000)
        inputs, n = None, cast(int, inputs)
    request = Request(quantiles, thresholds)
    if n is None and callable(model) and not isinstance(model, Surrogate):
        raise InputError("Every sample of a model is a solve. Give their number, n, or pass a surrogate.")
    count = sample_count(DEFAULT_SAMPLES if n is None else n)
    if not isinstance(model, Surrogate):

        def plan(inputs: Inputs, seed: int) -> DirectPlan:
            return DirectPlan(Design(inputs, count, seed, _DIRECT_REPLICATES), request, function, vectorized)

        options: dict[str, Any] = {"rng": rng, "comm": comm, "executor": executor, "progress": progress}
        return gathered(execute(model, inputs, plan, stream=True, **options), ComplexStatistics)
    if inputs is not None:
        raise InputError("A surrogate is sampled from the inputs it was fitted for. Leave out `inputs`.")
    team = Team(comm)
    design = Design(model.inputs, count, team.seed(rng), _REPLICATES)
    with share_cores(comm):
        with team.together():
            surrogate = model if function is None else derive(model, function, vectorized)
            trial = next(design.pilot(_TRIAL, _TRIAL))
            outputs = {name: within_single_precision(each, trial) for name, each in surrogate.outputs.items()}
            surrogate = replace(surrogate, outputs=outputs)
            tallies = _tallies(surrogate, design, request)
        return gathered(_sample(surrogate, design, tallies, team), ComplexStatistics)


def _tallies(surrogate: Surrogate, design: Design, request: Request) -> dict[str, Tally]:
    thresholds, tallies = request.thresholds(surrogate.layout), {}
    for name, output in surrogate.outputs.items():
        pilot = design.pilot(_pilot_size(output, request), _rows(surrogate))
        subject = Subject(
            name, output.shape, request.levels, thresholds[name], Accuracy(output.held_out), output.coding
        )
        tallies[name] = Tally(subject, np.vstack([features(output, points) for points in pilot]), design)
    return tallies


def _sample(
    surrogate: Surrogate, design: Design, tallies: dict[str, Tally], team: Team
) -> dict[str, Statistics]:
    def sum_up(replicate: int) -> dict[str, Sums]:
        sums = {name: tally.start() for name, tally in tallies.items()}
        for points in design.points(replicate, _rows(surrogate)):
            for name, tally in tallies.items():
                tally.add(sums[name], features(surrogate.outputs[name], points))
        return {name: tally.close(sums[name], replicate) for name, tally in tallies.items()}

    for replicate, sums in enumerate(in_order(team, design.replicates, sum_up)):
        for name, tally in tallies.items():
            tally.merge(sums[name], replicate)
    return {name: tally.statistics(partial(notes_of, surrogate, name)) for name, tally in tallies.items()}


def _rows(surrogate: Surrogate) -> int:
    return block_rows(max(len(surrogate.inputs), *map(feature_count, surrogate.outputs.values())))


def _pilot_size(output: Output, request: Request) -> int:
    tail = min((min(level, 1 - level) for level in request.levels if output.size > 1), default=1)
    wanted = min(max(_PILOT, int(_PILOT_TAIL / tail)), _LARGEST_PILOT)
    return max(min(wanted, _PILOT_VALUES // feature_count(output)), 32)
