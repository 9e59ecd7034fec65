"""How results print: as aligned text in a terminal, and as HTML in a notebook or the report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Generic, Self, TypeVar

from uqplug.errors import unknown_name


@dataclass(frozen=True)
class Table:
    """Rows of text, whose first column holds names, and the sentences that go with them."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        rows = [list(map(printable, row)) for row in (self.header, *self.rows) if self.rows and any(row)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([printable(self.title), *lines, *map(printable, self.notes)])

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = f"<thead>{line('th', self.header)}</thead>" if self.rows and any(self.header) else ""
        body = "".join(line("td", row) for row in self.rows)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<table><caption>{escape(self.title)}</caption>{head}<tbody>{body}</tbody></table>{notes}"


class Tabular:
    """A result that prints as its table."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().html()


class OfOutput(Tabular):
    """The result for one output. It answers to that name, so code for several outputs serves one too."""

    name: str

    def __getitem__(self, name: str) -> Self:
        if name != self.name:
            raise unknown_name("output", name, [self.name])
        return self


Result = TypeVar("Result", bound=Tabular)


class ByOutput(Mapping[str, Result], Generic[Result]):
    """One result for each of several outputs."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        if name not in self._results:
            raise unknown_name("output", name, self._results)
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        raise AttributeError(
            f"There is one result for each of {', '.join(self)}. Choose one first, as in "
            f"result[{next(iter(self))!r}].{attribute}."
        )

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())

    def _tables(self) -> Iterator[Table]:
        """Each with those of its notes that no later one repeats."""
        tables = [result.table() for result in self.values()]
        for i, table in enumerate(tables):
            later = {note for other in tables[i + 1 :] for note in other.notes}
            notes = [note for note in table.notes if note not in later]
            yield Table(table.title, table.header, table.rows, notes)


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plus_minus(value: float, interval: tuple[float, float], spread: float) -> str:
    """A value and its interval's longer half, to the digit they support or a ten-thousandth of the spread."""
    margin = max(value - interval[0], interval[1] - value)
    step = max(margin / 3, 1e-4 * spread)
    if not 0 < step < math.inf:
        return f"{value:.10g}" + (f" ± {margin:.2g}" if margin else "")
    last = math.floor(math.log10(step))
    first = math.floor(math.log10(max(abs(value), margin, step)))
    power = 0 if -4 < first < 6 and last < 2 else first
    margin = math.ceil(margin / 10.0**last) * 10.0**last
    pair = " ± ".join(f"{each / 10.0**power:z.{max(power - last, 0)}f}" for each in (value, margin))
    return f"({pair})e{power}" if power else pair


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"
