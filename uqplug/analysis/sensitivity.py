"""`sobol`: which inputs an output's variance comes from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from uqplug.analysis.accuracy import Accuracy, notes_of
from uqplug.analysis.derived import Function, derive
from uqplug.analysis.exact import Orthonormal, has_exact_parts
from uqplug.analysis.indices import Parts, SobolIndices, SobolMaps, shares
from uqplug.analysis.linear import LinearForm
from uqplug.analysis.outputs import ComplexIndices, gathered
from uqplug.analysis.pickfreeze import default_rows, sampled_parts
from uqplug.analysis.sampling import Design, sample_count
from uqplug.arrays import Floats, Ints, Seed
from uqplug.errors import InputError
from uqplug.inputs import Inputs
from uqplug.output import Output
from uqplug.scatter import FARTHEST_SCORE
from uqplug.solves import Team, share_cores
from uqplug.surrogate import Surrogate

_REPLICATES = 16
_TRUNCATED = (
    f"The surrogate of {{name}} grows wildly in tails that no solve has seen, so these indices leave out "
    f"inputs beyond {FARTHEST_SCORE} normal scores."
)


def sobol(
    surrogate: Surrogate,
    *,
    n: int | None = None,
    function: Function | None = None,
    vectorized: bool = False,
    rng: Seed = None,
    comm: Any = None,
) -> Any:
    """The `SobolIndices` of an output, or a mapping of them by name if there are several.

    They are exact for one expansion of plain values, and else sampled.

    n: pairs of quasi-random points, where sampled. Each takes 3 p + 1 evaluations of the surrogate, and the
        default makes that about a million in all.
    function, vectorized, comm: as for `monte_carlo`.
    """
    if not isinstance(surrogate, Surrogate):
        raise InputError(
            f"sobol takes a Surrogate, not a {type(surrogate).__name__}. Make one with uqplug.fit(model, "
            "inputs), or use uqplug.anova(X, y) on runs that you have."
        )
    team, rows = Team(comm), None if n is None else sample_count(n)
    seed = team.seed(rng)
    with share_cores(comm):
        with team.together():
            surrogate = surrogate if function is None else derive(surrogate, function, vectorized)
        results = {name: _indices(surrogate, name, rows, seed, team) for name in surrogate.outputs}
    return gathered(results, ComplexIndices)


def _indices(surrogate: Surrogate, name: str, rows: int | None, seed: int, team: Team) -> SobolIndices:
    output, inputs = surrogate.outputs[name], surrogate.inputs
    with team.together():
        typical = output(inputs.ppf(np.full((1, len(inputs)), 0.5)))[0]
        form = Orthonormal(output) if has_exact_parts(output) else LinearForm.of(output, inputs, seed)
    parts_of: Callable[[Ints], Parts]
    if isinstance(form, Orthonormal):
        parts_of, rows, loss = form.parts, None, np.zeros(output.size)
        notes = [_TRUNCATED.format(name=name)] * form.truncated
    else:
        rows, loss, notes = rows or default_rows(len(inputs)), form.loss, []
        parts_of = partial(sampled_parts, form, Design(inputs, rows, seed, _REPLICATES, copies=2), team)

    def indices(names: tuple[str, ...], owners: Ints) -> SobolIndices:
        found = _assemble(output, names, parts_of(owners), typical, loss, rows)
        return replace(found, notes=(*notes, *notes_of(surrogate, name, found.constant)))

    single = indices(inputs.names, np.arange(len(inputs)))
    return replace(single, _grouped=indices(*_groups(inputs))) if inputs.groups else single


def _assemble(
    output: Output,
    names: tuple[str, ...],
    parts: Parts,
    typical: Floats,
    loss: Floats,
    rows: int | None,
) -> SobolIndices:
    accuracy, std = Accuracy(output.held_out), np.sqrt(parts.variance_map.clip(0))
    std[accuracy.constant(typical, std)] = 0
    variance = float(parts.variance) if std.any() else 0.0
    indices = shares(parts.effects, variance)
    margins = parts.effect_margins * bool(variance)
    interactions = indices[1] - indices[0]
    pairs = (parts.pairs / (variance or np.inf)).clip(0, np.minimum.outer(interactions, interactions))
    np.fill_diagonal(pairs, 0)
    errors = np.divide(accuracy.rms + loss, std, out=np.zeros(len(std)), where=std > 0)
    maps = SobolMaps(
        names,
        (std**2).reshape(output.shape),
        shares(parts.effect_maps, std**2).reshape(3, len(names), *output.shape),
        margins.reshape(3, -1, *[1] * len(output.shape)),
        errors.reshape(output.shape),
    )
    error = np.nan_to_num(output.error) + np.linalg.norm(loss) / np.linalg.norm(std) if variance else 0.0
    pair_margins = parts.pair_margins * bool(variance)
    return SobolIndices(
        names, variance, indices, margins, error, output.name, pairs, pair_margins, maps, rows
    )


def _groups(inputs: Inputs) -> tuple[tuple[str, ...], Ints]:
    """The names of the groups and the lone inputs, and the position of each input's among them."""
    group_of = {column: name for name, columns in inputs.groups.items() for column in columns}
    owners = [group_of.get(column, name) for column, name in enumerate(inputs.names)]
    positions = {name: position for position, name in enumerate(dict.fromkeys(owners))}
    return tuple(positions), np.array([positions[name] for name in owners])
