"""`uqplug run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from uqplug.cli.commands.analyze import Quantiles, Samples, Thresholds, parse_thresholds
from uqplug.cli.options import ScriptArguments, SkipAsserts


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


def command(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A ready model's name, a file with setup(comm), or a plain script."),
    ],
    arguments: ScriptArguments = None,
    out: Annotated[Path, _option("FOLDER", "For the results. The same command resumes from it.")] = Path(
        "study"
    ),
    vary: Annotated[
        list[str] | None,
        _option("NAME=LAW", 'A variable of a script, as in "E=uniform(1, 2)". Repeat for more.'),
    ] = None,
    output: Annotated[
        list[str] | None, _option("NAME", "A variable to read when a script ends. Repeat for more.")
    ] = None,
    skip_asserts: SkipAsserts = False,
    settings: Annotated[
        list[str] | None, _option("NAME=VALUE", "An option of a model's setup.", "--set")
    ] = None,
    budget: Annotated[int | None, _option("N", "The most solves to spend.")] = None,
    tol: Annotated[
        float | None, _option("ERROR", "Stop at this error, as a share of an output's deviation.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="Makes the study repeatable.")] = None,
    batch: Annotated[
        int | None, _option("N", "Solves that are proposed at once. With many ranks, 4 times their number.")
    ] = None,
    ranks_per_solve: Annotated[int, _option("K", "MPI ranks that share each solve.")] = 1,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Go on though many solves fail. Results then state their share.")
    ] = False,
    anchors: Annotated[int | None, _option("L", "The number of anchors, instead of choosing it.")] = None,
    order: Annotated[
        int | None, _option("R", "Use the paper's fixed plan, of this order (2 with --nodes).")
    ] = None,
    nodes: Annotated[
        int | None, _option("K", "Use the paper's fixed plan, with K nodes (7 with --order).")
    ] = None,
    samples: Samples = None,
    quantiles: Quantiles = None,
    thresholds: Thresholds = None,
) -> None:
    """Build a surrogate of a model, and report its statistics.

    Under mpirun the ranks solve side by side. Laws for --vary, with the mean and std of the variable itself:

    \b
      normal(mean, std)     lognormal(mean, std)   triangular(low, mode, high)
      uniform(low, high)    loguniform(low, high)  beta(a, b, low, high)
      gamma(mean=, std=)    gumbel(mean=, std=)    weibull(shape=, scale=)
      exponential(mean=)    truncated_normal(mean, std, low, high)
      lognormal_field(median=, sigma=, length=, modes=)
      gaussian_field(mean=, std=, length=, modes=)
    """
    from uqplug.solves import world

    comm = world()  # first: a task that fails before MPI has started would leave the others waiting for it

    from uqplug.cli.models import Request
    from uqplug.cli.study import plan_options, run_study

    request = Request(model, vary or [], output or [], settings or [], arguments or [], skip_asserts)
    plan = plan_options(budget, tol, batch, anchors, order, nodes, keep_going)
    report = {"samples": samples, "quantiles": quantiles or None, "thresholds": parse_thresholds(thresholds)}
    run_study(comm, request, out, ranks_per_solve, seed, plan, report)
