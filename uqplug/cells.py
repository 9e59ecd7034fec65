"""Numbers as people and spreadsheets write them in the cells of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

_VOTES = 200  # cells that decide a column's decimal mark
_WHOLE = r"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+"
_NUMBER = r"[-+]?(?:(?:" + _WHOLE + r")(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+]?\d+)? ?%?"
_FORMS = {mark: re.compile(_NUMBER.format(mark=mark, group=group)) for mark, group in (".,", ",.")}
_PLAIN_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2019": "'", "\xa0": " ", "\u202f": " ", "\uff0e": ".", "\uff0d": "-"}
)


class Stored(str):
    """A workbook's number, as opposed to text that spells one. No decimal mark applies to it."""

    __slots__ = ()


def is_number(cell: str) -> bool:
    plain = cell.translate(_PLAIN_SIGNS)
    return any(form.fullmatch(plain) for form in _FORMS.values())


def as_text(cell: str) -> str:
    """A cell for a CSV file, which a spreadsheet will not take for a formula."""
    return "'" + cell if cell.lstrip().startswith(tuple("=+-@")) and not is_number(cell) else cell


def value_of(cell: str, mark: str | None) -> float:
    """The number in a cell, or NaN. Without a decimal mark, it must be the same under both."""
    if isinstance(cell, Stored):
        return float(cell)
    if mark is None:
        point, comma = value_of(cell, "."), value_of(cell, ",")
        return point if point == comma else np.nan
    if mark == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    plain = cell.translate(_PLAIN_SIGNS)
    if not _FORMS[mark].fullmatch(plain):
        return np.nan
    digits = re.sub(rf"[^-+\dedED{mark}]", "", plain).replace(",", ".").lower().replace("d", "e")
    return float(digits) / (100 if plain.endswith("%") else 1)


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most cells call for. 1,234 and 1.234 fit both."""
    votes: Counter[str] = Counter()
    typed = (cell for cell in cells if not isinstance(cell, Stored))
    for cell in islice((cell for cell in typed if "." in cell or "," in cell), _VOTES):
        fits = [mark for mark, form in _FORMS.items() if form.fullmatch(cell.translate(_PLAIN_SIGNS))]
        votes.update(fits if len(fits) == 1 else [])
    return max(votes, key=votes.__getitem__, default=None)
