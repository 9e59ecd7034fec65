"""`uqplug predict`."""

import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from uqplug.cli.commands.anova import Decimal, Encoding, Sheet, print_notes, refuse_overwriting
from uqplug.errors import InputError, unknown_name

if TYPE_CHECKING:
    from uqplug.arrays import Floats
    from uqplug.tables import Table

Predictors = dict[str, Callable[["Floats"], "Floats"]]
_BLOCK_VALUES = 500_000


def command(
    fitted: Annotated[
        Path, typer.Argument(metavar="FIT", help="A study's folder, a surrogate's file, or a saved ANOVA.")
    ],
    points: Annotated[
        Path, typer.Argument(metavar="POINTS", help="A CSV, TSV or .xlsx file with a column for each input.")
    ],
    outputs: Annotated[
        list[str] | None,
        typer.Option("--output", metavar="NAME", help="An output to predict. Repeatable. [default: all]"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, instead of printing it.")
    ] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Predict the outputs at the points of a table, as CSV."""
    import numpy as np

    from uqplug.records import replacing
    from uqplug.tables import read_table

    fitted = fitted / "surrogate.h5" if fitted.is_dir() else fitted
    refuse_overwriting([out], [fitted, points])
    if out and out.suffix.lower() in (".xlsx", ".xlsm", ".h5"):
        raise InputError(f"The predictions are CSV text. Name the file {out.with_suffix('.csv').name}.")
    domain, predictors, caveats = _load(fitted)
    if unknown := [name for name in outputs or [] if name not in predictors]:
        raise unknown_name("output", unknown[0], predictors)
    predictors = {name: predictors[name] for name in outputs or predictors}
    table = read_table(points, domain.names, sheet=sheet, decimal=decimal, encoding=encoding)
    columns, notes = _input_columns(table, domain.names)
    x = domain.check_points(np.column_stack([table.numbers(i) for i in columns]))
    print_notes([*table.notes, *notes, *caveats])
    leading = _leading_columns(table, dict(zip(columns, domain.names, strict=True)), x)
    if out is None:
        _write(sys.stdout, leading, x, predictors)
    else:
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            _write(file, leading, x, predictors)


def _load(path: Path) -> tuple[Any, Predictors, list[str]]:
    """What names and checks the points, each output's predictor, and what must be said with the results."""
    from uqplug.surrogate import Surrogate, load

    fit = load(path)
    if isinstance(fit, Surrogate):
        return fit.inputs, {name: fit[name] for name in fit.outputs}, fit.caveats
    results = dict(fit) if hasattr(fit, "keys") else {fit.output: fit}
    return next(iter(results.values())), results, []


def _input_columns(table: "Table", names: tuple[str, ...]) -> tuple[list[int], list[str]]:
    if any(table.names):
        columns = [table.find(name) for name in names]
        if len(set(columns)) < len(columns):
            raise InputError(f"{table.source} needs one column for each of {', '.join(names)}.")
        return columns, []
    if len(table.names) != len(names):
        raise InputError(
            f"{table.source} has no header, and {len(table.names)} columns for {len(names)} inputs. "
            f"Add a header with the names {', '.join(names)}."
        )
    return list(range(len(names))), [f"There is no header, so the columns were taken as {', '.join(names)}."]


def _leading_columns(table: "Table", inputs: dict[int, str], x: "Floats") -> list[tuple[str, Any]]:
    """The table's other columns, such as labels, and then the inputs as they were understood."""
    from uqplug.cells import as_text

    others = [
        (name, [as_text(cell) for cell in cells])
        for i, (name, cells) in enumerate(zip(table.names, table.columns, strict=True))
        if i not in inputs and any(cells)
    ]
    return [*others, *zip(inputs.values(), x.T.tolist(), strict=True)]


def _write(file: TextIO, leading: list[tuple[str, Any]], x: "Floats", predictors: Predictors) -> None:
    import numpy as np

    from uqplug.arrays import blocks
    from uqplug.cells import as_text

    predicted = [
        name + "".join(f"[{i}]" for i in index)
        for name, predictor in predictors.items()
        for index in np.ndindex(predictor(x[:1]).shape[1:])
    ]
    taken = set(predicted)
    given = [f"{name} (given)" if name in taken else name for name, _ in leading]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, given + predicted))
    for rows in blocks(len(x), _BLOCK_VALUES // len(predicted)):
        values = np.hstack(
            [predictor(x[rows]).reshape(len(x[rows]), -1) for predictor in predictors.values()]
        )
        starts = zip(*(cells[rows] for _, cells in leading), strict=True)
        writer.writerows([*start, *row] for start, row in zip(starts, values.tolist(), strict=True))
