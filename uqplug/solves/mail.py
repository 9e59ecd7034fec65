"""Messages between ranks that are often busy in a solver, where they cannot answer."""

import pickle
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from uqplug.solves.team import wait_until

_BACKLOG = 2**25  # bytes that may wait for their receiver before the sender does


class Mail:
    """Neither side ever waits for the other, even over a large message. Each sender's order is kept."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self.comm = comm
        self.announced = np.zeros(comm.size, int)  # messages from each rank, those still on their way too
        self._status = MPI.Status()
        self._outgoing: deque[tuple[Any, bytes]] = deque()
        self._incoming: list[tuple[int, Any, bytearray]] = []
        self._arrived: list[tuple[int, Any]] = []

    def send(self, ranks: Iterable[int], message: Any) -> None:
        data = pickle.dumps(message, protocol=5)
        self._outgoing.extend((self.comm.Isend(data, rank), data) for rank in ranks)

    def receive(self, wait: bool) -> list[tuple[int, Any]]:
        """The messages that have arrived, with their senders. With `wait`, at least one."""
        if wait:
            wait_until(self._advance)
        else:
            self._advance()
        arrived, self._arrived = self._arrived, []
        return arrived

    def wait(self, patience: float) -> bool:
        """Whether a message arrives in time."""
        return wait_until(self._advance, patience)

    def limit_backlog(self) -> None:
        """Wait while too much lies unsent, so that memory stays bounded."""
        wait_until(lambda: self._unsent() <= 2 or sum(len(data) for _, data in self._outgoing) < _BACKLOG)

    def flush(self) -> None:
        wait_until(lambda: not self._unsent())

    def _unsent(self) -> int:
        while self._outgoing and self._outgoing[0][0].Test():
            self._outgoing.popleft()
        return len(self._outgoing)

    def _advance(self) -> bool:
        self._unsent()
        # A probe that finds nothing may bring in what the next one finds.
        while found := self.comm.Improbe(status=self._status) or self.comm.Improbe(status=self._status):
            sender, data = self._status.Get_source(), bytearray(self._status.Get_count())
            self._incoming.append((sender, found.Irecv(data), data))
            self.announced[sender] += 1
        unfinished, behind = [], set()
        for sender, request, data in self._incoming:
            if sender in behind or not request.Test():
                unfinished.append((sender, request, data))
                behind.add(sender)
            else:
                self._arrived.append((sender, pickle.loads(data)))
        self._incoming = unfinished
        return bool(self._arrived)
