"""`uqplug anova`, and the options for tables that `uqplug predict` shares."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uqplug.errors import InputError

if TYPE_CHECKING:
    from uqplug.kernel import Anova
    from uqplug.tables import Table

Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook that has several.")]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, . or , where the table leaves a doubt.")
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of a text file.")]


def _names(flag: str, text: str, metavar: str = "NAME") -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


def command(
    path: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or .xlsx file with a row for each run.")
    ],
    outputs: Annotated[list[str], _names("--output", "A column to explain.")],
    inputs: Annotated[
        list[str] | None, _names("--input", "An input. By default, every other numeric column.")
    ] = None,
    ignored: Annotated[list[str] | None, _names("--ignore", "A column that is not an input.")] = None,
    laws: Annotated[
        list[str] | None, _names("--law", 'An input\'s law, such as "load=uniform(0.8, 1.2)".', "NAME=LAW")
    ] = None,
    smoother: Annotated[
        int | None,
        typer.Option(metavar="ORDER", help="Use the paper's kernel smoother, of order 2, 4, 6 or 8."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the fit, for uqplug predict.")
    ] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Sobol indices and ANOVA components from a table of runs."""
    from uqplug.kernel import KernelSmoother, anova
    from uqplug.tables import read_table

    refuse_overwriting([report, save], [path])
    method = None if smoother is None else KernelSmoother(order=smoother)
    table = read_table(path, outputs, sheet=sheet, decimal=decimal, encoding=encoding)
    explained = list(dict.fromkeys(map(table.find, outputs)))
    columns, notes = _input_columns(table, explained, inputs or [], ignored or [])
    x, y = ({table.names[i]: table.numbers(i) for i in chosen} for chosen in (columns, explained))
    print_notes(table.notes + notes)
    results = anova(x, y, _laws(table, laws or []), method=method)
    result = results if len(results) > 1 else next(iter(results.values()))
    if as_json:
        described = {name: _described(each, table.notes + notes) for name, each in results.items()}
        content = {"outputs": described} if len(results) > 1 else described[result.output]
        print(json.dumps({"version": 1} | content, indent=2))
    else:
        print(result)
    if save:
        result.save(save)
    if report:
        from uqplug.report import write_anova_report

        write_anova_report(result, report)


def print_notes(notes: Iterable[str]) -> None:
    from uqplug.analysis.display import printable

    for note in notes:
        print(printable(note), file=sys.stderr)


def refuse_overwriting(written: list[Path | None], read: list[Path]) -> None:
    taken = {path.resolve() for path in read}
    for path in filter(None, written):
        if path.resolve() in taken:
            raise InputError(
                f"Writing {path} would overwrite another file of this command. Choose another name."
            )
        taken.add(path.resolve())


def _input_columns(
    table: "Table", outputs: list[int], chosen: list[str], ignored: list[str]
) -> tuple[list[int], list[str]]:
    """The columns that are inputs, and a note on each that was passed over."""
    left_out = {*outputs, *map(table.find, ignored)}
    columns, notes = list(dict.fromkeys(map(table.find, chosen))), []
    if both := left_out.intersection(columns):
        raise InputError(f"{table.names[both.pop()]!r} is given as an input, and as an output or to ignore.")
    for i, name in enumerate([] if chosen else table.names):
        if i in left_out or not (name or any(table.columns[i])):
            continue
        passed_over = f"Column {repr(name) if name else i + 1} is not an input: it"
        if table.is_index(i):
            notes.append(f"{passed_over} numbers the rows.")
        elif not table.is_numeric(i):
            notes.append(f"{passed_over} holds no numbers.")
        elif not name:
            raise InputError(
                f"Column {i + 1} of {table.source} has numbers but no name. Name it, or use --input."
            )
        else:
            columns.append(table.find(name))
    if not columns:
        raise InputError(f"{table.source} has no column of numbers to serve as an input.")
    return columns, notes


def _laws(table: "Table", texts: list[str]) -> dict[str, Any]:
    from uqplug.cli.laws import parse_law
    from uqplug.cli.literals import split_pair

    pairs = [split_pair(text, "NAME=LAW") for text in texts]
    return {table.names[table.find(name)]: parse_law(law, name) for name, law in pairs}


def _described(result: "Anova", notes: list[str]) -> dict[str, Any]:
    import numpy as np

    names = result.names

    def by_name(values: Any, depth: int) -> Any:
        return (
            {name: by_name(each, depth - 1) for name, each in zip(names, values, strict=True)}
            if depth
            else values.tolist()
        )

    described: dict[str, Any] = {"output": result.output, "method": result.method, "rows": result.n_rows}
    described |= {"mean": float(result.mean), "variance": result.variance, "unexplained": result.unexplained}
    described |= {"dependent": result.dependent, "laws": dict(zip(names, result.laws, strict=True))}
    for kind, depth in (("first_order", 1), ("total_order", 1), ("second_order", 2)):
        values, interval = getattr(result, kind), getattr(result, f"{kind}_interval")
        described[kind] = None if values is None else by_name(values, depth)
        described[f"{kind}_interval"] = interval and by_name(np.stack(interval, axis=-1), depth)
    return described | {"notes": [*notes, *result.notes]}
