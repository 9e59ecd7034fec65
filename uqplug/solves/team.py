"""The ranks of one collective call, or a single process, behind one small interface."""

import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from uqplug.arrays import Seed
from uqplug.errors import InputError, SolveError
from uqplug.solves.faults import FAULTS, portable, report

_LONGEST_NAP = 0.004


def wait_until(ready: Callable[[], Any], patience: float | None = None) -> bool:
    """Sleep until `ready()`, or for `patience` seconds and return False. MPI's own waits burn a core.

    Naps are a small share of the time waited so far, so a short wait stays short.
    """
    start = time.monotonic()
    while not (ready() or ready()):  # MPI may need one call to make progress and one to tell of it
        waited = time.monotonic() - start
        if patience is not None and waited > patience:
            return False
        time.sleep(min(waited / 32, _LONGEST_NAP))
    return True


class Team:
    """Wraps a communicator, or None. Every method but `abort` is collective, and waits asleep."""

    def __init__(self, comm: Any = None) -> None:
        if comm is not None and not (hasattr(comm, "Ibarrier") and comm):
            raise InputError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}.")
        self.comm: Any = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size

    def broadcast(self, value: Any, root: int = 0) -> Any:
        """`root`'s value, of any size. Its arrays travel without a copy."""
        if self.size == 1:
            return value
        from mpi4py.util import pkl5

        with self.together():
            if self.rank == root:
                _check_picklable(value)
        received = pkl5.Intracomm(self.comm).bcast(value, root)
        return value if self.rank == root else received

    def allgather(self, value: Any) -> list[Any]:
        if self.size == 1:
            return [value]
        with self.together():
            _check_picklable(value)
        return self.comm.allgather(value)

    def seed(self, rng: Seed) -> int:
        """One seed for all ranks, drawn from rank 0's `rng`."""
        with self.together():
            try:
                seed = int(np.random.default_rng(rng).integers(2**63))
            except (TypeError, ValueError):
                raise InputError(
                    f"rng is {rng!r}. Give a whole number from 0 up, a Generator or None."
                ) from None
        return self.broadcast(seed)

    @contextmanager
    def together(self, patience: float | None = None) -> Iterator[None]:
        """An error on any rank inside the block is raised on all.

        If the block holds collectives, the others may be stuck in one. Give a `patience` then: a rank that
        has failed, and has waited that many seconds for the rest, prints its error and aborts the job.
        """
        if self.size == 1:
            yield
            return
        try:
            mine = None
            try:
                yield
            except FAULTS as error:
                mine = error
            agreed = self._agree(mine, patience)
        except KeyboardInterrupt as interrupt:
            self.abort(interrupt)
        if agreed is not None:
            raise agreed

    def abort(self, error: BaseException) -> NoReturn:
        """Print `error` and end the whole job, for when the ranks cannot be brought to agree."""
        interrupted = isinstance(error, KeyboardInterrupt)
        if not interrupted:
            print(
                f"{report(error)}\nThe other ranks cannot be told, so the job is aborted.",
                file=sys.stderr,
                flush=True,
            )
        # The launcher drops output that it has not passed on yet, and the others may be tidying up.
        time.sleep(0.5)
        self.comm.Abort(130 if interrupted else 1)
        raise SystemExit(1)

    def _agree(self, mine: BaseException | None, patience: float | None) -> BaseException | None:
        """The error of the lowest rank that has one. A mere failed solve gives way to any other."""
        from mpi4py import MPI

        none = 2 * self.size
        vote = np.array([none if mine is None else self.rank + self.size * isinstance(mine, SolveError)])
        request = self.comm.Iallreduce(MPI.IN_PLACE, vote, MPI.MIN)
        if mine is not None and not wait_until(request.Test, patience):
            self.abort(mine)
        wait_until(request.Test)
        if vote[0] == none:
            return None
        origin = int(vote[0]) % self.size
        if mine is not None and self.rank == origin:
            self.comm.bcast(portable(mine, f"rank {origin}"), origin)
            return mine
        return self.comm.bcast(None, origin)


def _check_picklable(value: Any) -> None:
    pickle.dumps(value, protocol=5, buffer_callback=lambda array: False)  # which leaves arrays uncopied
