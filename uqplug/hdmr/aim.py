"""Solves aimed at where the kernel fits are least sure, such as past the ends of a ridge."""

from itertools import chain, zip_longest

from uqplug.arrays import Floats
from uqplug.hdmr.refinement import FAILED, Request


class Aim:
    """Proposes the fits' doubtful points in turn. They are fitted, and never used to judge."""

    def __init__(self) -> None:
        self.places: list[int] = []  # of those that succeeded
        self.at([])

    def at(self, doubtful: list[Floats]) -> None:
        self._points = (point for point in chain(*zip_longest(*doubtful)) if point is not None)

    def propose(self) -> Request | None:
        point = next(self._points, None)
        return None if point is None else Request(point, self._record)

    def _record(self, place: int) -> None:
        if place != FAILED:
            self.places.append(place)
