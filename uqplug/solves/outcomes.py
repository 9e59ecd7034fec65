"""What comes of one solve, in a form that is cheap to send and to store."""

import json
from collections.abc import Iterable
from dataclasses import astuple
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from uqplug.arrays import Floats
from uqplug.errors import StoreError
from uqplug.layout import Layout

NUMBER = np.dtype("<f8")
NARROW = 256  # the most values of a row that is kept in memory although the journal has it


class Place(NamedTuple):
    """Where a row of values lies in the journal."""

    path: str
    offset: int


class Outcome(NamedTuple):
    """Values and their form, or the cause of a failed solve, or an error that ends the build."""

    form: str = ""
    values: bytes | Place = b""
    cause: str = ""
    error: BaseException | None = None

    def row(self) -> Floats:
        return read_rows([self.values], 0, layout_of(self.form).size)[0]


def form_of(layout: Layout) -> str:
    return json.dumps(astuple(layout))


@lru_cache(maxsize=16)
def layout_of(form: str) -> Layout:
    entries, named, complex_entries = json.loads(form)
    return Layout({name: tuple(shape) for name, shape in entries.items()}, named, tuple(complex_entries))


def conform(outcome: Outcome, layout: Layout) -> Floats:
    """An outcome's values in another layout, say with its entries in another order, or `ModelError`."""
    own, row = layout_of(outcome.form), outcome.row()
    outputs = {name: row[own.columns[name]].reshape(shape) for name, shape in own.shapes.items()}
    return layout.flatten(own.assemble(outputs))


def key_of(point: Floats) -> bytes:
    return point.astype(NUMBER, copy=False).tobytes()


def points_of(keys: Iterable[bytes]) -> Floats:
    return np.array([np.frombuffer(key, NUMBER) for key in keys])


def read_rows(sources: list[bytes | Place], start: int, stop: int) -> Floats:
    """Columns `start` to `stop` of rows in memory or in the journal, (len(sources), stop - start)."""
    rows = np.empty((len(sources), stop - start), NUMBER)
    on_disk: dict[str, list[tuple[int, int]]] = {}
    for i, source in enumerate(sources):
        if isinstance(source, Place):
            on_disk.setdefault(source.path, []).append((source.offset + start * NUMBER.itemsize, i))
        else:
            rows[i] = np.frombuffer(source, NUMBER)[start:stop]
    for path, places in on_disk.items():
        try:
            # Opened anew each time: only then does NFS show what another node has added.
            with open(path, "rb", buffering=0) as file:
                for offset, i in places:
                    file.seek(offset)
                    if file.readinto(rows[i].data) != rows[i].nbytes:
                        raise OSError("the file is shorter than it was")
        except OSError as error:
            raise StoreError(
                f"Could not read solves back from {path}: {error}. Run the study again."
            ) from error
    return rows
