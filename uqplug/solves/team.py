"""The ranks of one collective call, or a single process, behind one small interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from uqplug.arrays import Seed


class Team:
    """Wraps a communicator, or None. Every method is collective."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size

    def broadcast(self, value: Any, root: int = 0) -> Any:
        return value if self.size == 1 else self.comm.bcast(value, root=root)

    def allgather(self, value: Any) -> list[Any]:
        return [value] if self.size == 1 else self.comm.allgather(value)

    def seed(self, rng: Seed) -> int:
        """One seed for all ranks, drawn from rank 0's `rng`."""
        return self.broadcast(int(np.random.default_rng(rng).integers(2**63)))

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error on any rank inside the block is raised on all. The block must hold no collective."""
        mine = None
        try:
            yield
        except Exception as error:
            mine = error
        for error_of_rank in self.allgather(mine):
            if error_of_rank is not None:
                raise mine or error_of_rank
