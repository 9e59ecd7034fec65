"""Tables of numbers, read as people save them: CSV, TSV or aligned text, and Excel workbooks."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from uqplug.arrays import Floats
from uqplug.cells import Stored, decimal_mark, is_number, value_of
from uqplug.errors import InputError, unknown_name

Row = tuple[int, list[str]]  # with its number in the file, from 1

_SAMPLE = 200  # rows that decide the separator and the header
_MISSING = re.compile(r"|[-?]|#.*|[-+]?inf|n/?a|nan|null|none", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_SUMMARY = re.compile(_TOTAL.pattern + r"|(mean|average|median|std|min|max):?", re.IGNORECASE)
_FEW_ROWS = 10
_CLOSING_ROWS = 6
_INDEX_NAME = re.compile(
    r"|#|unnamed: \d+|(.*[ _.])?(id|index)|(run|case|sample|row|trial|no|nr)\.?", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Table:
    """The cells below a header, as text."""

    source: str
    names: list[str]  # empty where the header's cell is, or where there is no header
    lines: list[int]  # each row's number in the file
    columns: list[Sequence[str]]
    notes: list[str]  # on the rows that were not taken as data
    decimal: str | None
    separator: str | None

    def find(self, name: str) -> int:
        """The column of this name, in any letter case if that leaves no doubt."""
        found = [i for i, other in enumerate(self.names) if other == name]
        found = found or [i for i, other in enumerate(self.names) if _key(other) == _key(name)]
        if not found:
            raise unknown_name(f"column in {self.source}", name, filter(None, self.names))
        if len(found) > 1:
            places = " and ".join(str(i + 1) for i in found)
            raise InputError(
                f"In {self.source}, columns {places} are all named {name!r}. Rename or remove one."
            )
        return found[0]

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, though some of its cells may be bad."""
        cells = self.columns[column]
        filled = [cell for cell in cells[:: len(cells) // 500 + 1] if not _MISSING.fullmatch(cell)]
        return 5 * sum(map(is_number, filled)) > len(filled)

    def is_index(self, column: int) -> bool:
        """Whether a column only numbers the rows."""
        if not all(re.fullmatch(r"\d+([.,]0+)?", cell) for cell in self.columns[column]):
            return False
        values = np.array([float(cell.replace(",", ".")) for cell in self.columns[column]])
        named = _INDEX_NAME.fullmatch(self.names[column]) and any(self.names)
        return bool((named and len(set(values)) == len(values)) or (np.diff(values) == 1).all())

    def numbers(self, column: int) -> Floats:
        """A column's values. A cell that is no finite number is an error."""
        cells = self.columns[column]
        mark = self.decimal or decimal_mark(cells) or self._usual_mark
        values = np.array([value_of(cell, mark) for cell in cells])
        bad = np.flatnonzero(~np.isfinite(values))
        if bad.size:
            cell, name = cells[bad[0]], repr(self.names[column]) if self.names[column] else column + 1
            place = f"In {self.source}, row {self.lines[bad[0]]}, column {name}"
            if is_number(cell) and not mark:
                raise InputError(
                    f"{place}: {cell!r} has decimals or thousands. Give --decimal , or --decimal ."
                )
            fault = f"{cell[:40]!r} is not a finite number" if cell else "the value is missing"
            others = f" The column has {bad.size - 1} more such cells." if bad.size > 1 else ""
            raise InputError(f"{place}: {fault}. Correct it or remove the row.{others}")
        return values

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark for a column whose own cells could have either."""
        marks = set(map(decimal_mark, self.columns)) - {None}
        if marks:
            return marks.pop() if len(marks) == 1 else None
        commas = self.separator == ";" or any(
            "," in cell and is_number(cell) for c in self.columns for cell in c
        )
        return None if commas else "."


def read_table(
    path: Path,
    expected: Iterable[str] = (),
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a file. Names `expected` in the header help to tell it from a title."""
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is {decimal!r}. Give . or ,")
    keys = set(map(_key, expected))
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _arrange(path.name, _workbook_rows(path, sheet, keys), keys, decimal, None)
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
        separator = max("\t;|, ", key=lambda candidate: _fitness(text, candidate))
        return _arrange(path.name, list(_text_rows(text, separator)), keys, decimal, separator)
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror or error}.") from None
    except InputError:
        raise
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8 or .xlsx, or give its --encoding, such as "
            f"cp1252 or utf-16. ({error})"
        ) from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Look for a quote that is not closed.") from None


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _text_rows(text: str, separator: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.replace("\t", " ").strip().removeprefix("# ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _fitness(text: str, separator: str) -> tuple[int, bool]:
    """How many digits a separator leaves in cells that are numbers, and whether it splits the header."""
    try:
        rows = [cells for _, cells in islice(_text_rows(text[:1_000_000], separator), _SAMPLE)]
    except csv.Error:
        return -1, False
    digits = sum(sum(map(str.isdigit, cell)) for cells in rows for cell in cells if is_number(cell))
    split = [cells for cells in rows if len(cells) > 1]
    # One column of decimal commas under its name also splits at commas, but its header does not.
    return digits, len(split) == len(rows) or not all(is_number(cell) for cells in split for cell in cells)


def _workbook_rows(path: Path, sheet: str | None, keys: set[str]) -> list[Row]:
    from zipfile import BadZipFile

    from openpyxl import load_workbook

    sheets = {}
    try:
        with path.open("rb") as file:
            for page in load_workbook(file, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # some programs write wrong ones
                rows = (list(map(_cell_text, row)) for row in page.iter_rows(values_only=True))
                sheets[page.title] = [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not an .xlsx workbook ({error}). Save it again, or as CSV.") from None
    if sheet is not None:
        if sheet not in sheets:
            raise unknown_name(f"sheet in {path.name}", sheet, sheets)
        return sheets[sheet]
    filled = [title for title, rows in sheets.items() if rows]
    likely = [
        title for title in filled if any(keys & set(map(_key, cells)) for _, cells in sheets[title][:_SAMPLE])
    ]
    if len(likely or filled) > 1:
        raise InputError(f"{path} has the sheets {', '.join(likely or filled)}. Choose one with --sheet.")
    return sheets[(likely or filled)[0]] if filled else []


def _cell_text(value: object) -> str:
    if type(value) in (int, float):
        return Stored(value)
    return "" if value is None else str(value).strip()


def _arrange(
    source: str, rows: list[Row], keys: set[str], decimal: str | None, separator: str | None
) -> Table:
    """Find the header, and set aside the rows that are plainly not data."""
    start = _header(rows[:_SAMPLE], keys)
    names = [] if start is None else [" ".join(cell.split()) for cell in rows[start][1]]
    body = rows if start is None else rows[start + 1 :]
    notes, kept = [], []
    if start and any(any(map(is_number, cells)) for _, cells in rows[:start]):
        notes.append(f"Row {rows[start][0]} is the header. The rows above it were not used.")
    # Among a few rows that all have labels, "min" and "max" are the names of cases.
    are_cases = len(body) < _FEW_ROWS and not any(is_number(cells[0]) for _, cells in body)
    summary = _TOTAL if are_cases else _SUMMARY
    for place, (line, cells) in enumerate(body):
        repeats_header = start is not None and cells == rows[start][1]
        kind = "the header again" if repeats_header else _other_kind(cells, place, len(body), summary)
        if kind:
            notes.append(f"Row {line} was not used: it is {kind}.")
        else:
            kept.append((line, cells))
    if not kept:
        raise InputError(f"{source} has no rows of numbers. Give a header, then one row for each point.")
    width = len(names) or Counter(len(cells) for _, cells in kept).most_common(1)[0][0]
    if names and all(len(cells) == width + 1 and cells[-1] for _, cells in kept) and separator != ",":
        names, width = ["", *names], width + 1  # R writes no name for its column of row names
    for line, cells in kept:
        if any(cells[width:]) or (separator == " " and len(cells) < width):
            raise InputError(
                f"In {source}, row {line} has {len(cells)} cells where {width} are expected. Check its "
                "separators; numbers with decimal commas need quotes, or semicolons between them."
            )
        cells[:] = cells[:width] + [""] * (width - len(cells))
    names = [names[0].removeprefix("# "), *names[1:]] if names else [""] * width
    columns: list[Sequence[str]] = list(zip(*(cells for _, cells in kept), strict=True))
    return Table(source, names, [line for line, _ in kept], columns, notes, decimal, separator)


def _header(rows: list[Row], keys: set[str]) -> int | None:
    """The place of the header among the first rows, or None if they start with data."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    numbers = [sum(map(is_number, cells)) for _, cells in rows]
    usual = Counter(filter(None, numbers)).most_common(1)[0][0] if any(numbers) else 1
    first = next((i for i, count in enumerate(numbers) if count >= usual), len(rows))
    above = range(min(first + 1, len(rows)))
    named = [i for i in above if keys & {_key(cell.removeprefix("# ")) for cell in rows[i][1]}]
    textual = [
        i for i in range(first) if 2 * numbers[i] < usual and not all(map(_MISSING.fullmatch, rows[i][1]))
    ]
    return max(named or textual, key=lambda i: (filled[i], i if named else -i), default=None)


def _other_kind(cells: list[str], place: int, count: int, summary: re.Pattern[str]) -> str | None:
    """What one of the `count` rows below the header is, if it is not data."""
    is_first, is_last = place == 0, place >= count - _CLOSING_ROWS
    if is_last and summary.fullmatch(next(filter(None, cells))):
        return "a summary of the others"
    if (is_first or is_last or cells[0].startswith("#")) and not any(map(is_number, cells)):
        if cells[0].startswith("# ") or (
            is_last and not is_first and not any(cells[1:]) and not cells[0].isalnum()
        ):
            return "a comment"
        if is_first and any(cell == "-" or not _MISSING.fullmatch(cell) for cell in cells[1:]):
            return "text under the header, such as units"
    return None
