"""The runner's interface, and the runner that solves in a loop."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from uqplug.arrays import Floats
from uqplug.model import Shared
from uqplug.solves.outcomes import Outcome
from uqplug.solves.solver import Description, Solver


class Runner:
    """Turns points into outcomes, one after another. Subclasses spread them out."""

    solvers = 1  # at work side by side

    def __init__(self, solver: Solver) -> None:
        self.solver = solver  # this process's own, which is the first to be prepared

    def hint(self, batch: int, later: int) -> str:
        """Any advice on the job's layout, for a `batch` of points with up to `later` more to come."""
        return ""

    def share(self, shared: Shared) -> None:
        """Prepare the other solvers with what the first one found."""

    def record(self, folder: Path) -> None:
        """Have every later solve written to a file in `folder` as soon as it ends."""
        self.solver.record(folder)

    def solve(self, points: Floats) -> Iterator[tuple[int, Outcome]]:
        """Each point's index and outcome, as they come."""
        return enumerate(map(self.solver.solve, points))

    def describe(self) -> Description:
        """Ask a solver that has solved."""
        return self.solver.describe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.solver.close()


class Pace:
    """How long solves take, and so how many make a task: one if slow, else enough to hide the trip."""

    _SECONDS, _BYTES = 0.01, 2**22
    _LEAST_PATIENCE = 30.0

    def __init__(self) -> None:
        self._recent: deque[tuple[int, float]] = deque(maxlen=32)
        self._size = 1
        self._longest = 0.0

    @property
    def patience(self) -> float:
        """Seconds after an error within which the solves under way must end, or are taken to be stuck."""
        return self._LEAST_PATIENCE + 3 * self._longest

    def note(self, outcomes: list[Outcome], seconds: float) -> None:
        self._longest = max(self._longest, seconds)
        self._recent.append((len(outcomes), seconds))
        solves, total = map(sum, zip(*self._recent, strict=True))
        row_bytes = len(outcomes[0].values) or 1
        self._size = int(min(self._SECONDS * solves / max(total, 1e-9), self._BYTES / row_bytes))

    def size(self, left: int, solvers: int) -> int:
        """Tasks shrink towards the end of a batch, so that all solvers finish together."""
        return max(min(self._size, left // (8 * solvers)), 1)
