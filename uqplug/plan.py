"""Where plans and runners meet. A plan proposes points; a runner solves them."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from uqplug.arrays import ALL, Bools, Columns, Floats, Ints
from uqplug.layout import Layout
from uqplug.records import stored
from uqplug.spaces import OutputSpace

MAX_SOLVES = 250_000  # of one surrogate

Result_co = TypeVar("Result_co", covariant=True)


@stored("failure")
@dataclass(frozen=True, eq=False)
class Failure:
    """A failed solve."""

    point: Floats  # (p,)
    cause: str


class Solves(Protocol):
    """The distinct points that the plan has asked for, one row each in the order asked, and their values."""

    def __len__(self) -> int: ...

    @property
    def layout(self) -> Layout:
        """Known once a solve has succeeded."""

    @property
    def spaces(self) -> Mapping[str, OutputSpace]:
        """By the model's own names. Known once a solve has succeeded."""

    @property
    def notes(self) -> Sequence[str]:
        """What `Model.notes` said."""

    @property
    def points(self) -> Floats:
        """(n, p)."""

    @property
    def failed(self) -> Bools:
        """(n,)."""

    @property
    def failures(self) -> Sequence[Failure]:
        """In the order of their rows."""

    def values(self, rows: Ints, name: str, columns: Columns = ALL) -> Floats:
        """A new array of some columns of one real output, flattened, for rows that did not fail.

        Values may lie on disk: read a large field in blocks of rows or of columns.
        """


class Plan(Protocol[Result_co]):
    """Pure NumPy: it never calls a model, and knows nothing of MPI or files.

    Its points depend on its seed and on the values alone, so a resumed run replays it from the journal.
    """

    @property
    def limit(self) -> int:
        """The most solves that it will ask for."""

    @property
    def tolerates_failures(self) -> bool:
        """If not, the runner raises `SolveError` at the first failed solve."""

    @property
    def status(self) -> str:
        """A few words for the progress line."""

    def run(self, solves: Solves) -> Generator[Floats, Ints, Result_co]:
        """Yield batches of points, (k, p). Each is answered by its k rows in `solves`."""
