"""Frozen dataclasses in one versioned HDF5 file: a JSON manifest of their fields, and their arrays.

The names given to `@stored` and the fields' names are the file format. To change one, raise `VERSION` and
migrate older manifests in `load`. A new field with a default needs neither.
"""

import dataclasses
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from scipy import sparse

from uqplug.errors import StoreError

FORMAT = "uqplug"
VERSION = 1

Class = TypeVar("Class", bound=type)
_classes: dict[str, type] = {}
_names: dict[type, str] = {}


def stored(name: str) -> Callable[[Class], Class]:
    """Let a dataclass be stored, as `name`. It may hold numbers, text, arrays, tuples and dicts."""

    def register(cls: Class) -> Class:
        _classes[name], _names[cls] = cls, name
        return cls

    return register


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file to write, which then takes the place of `path` whole, or not at all."""
    path = Path(path)
    draft = path.parent / f".{uuid4().hex[:8]}.{path.name}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StoreError(
            f"Could not write {path}: {cause}. Free some space or choose another path."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def save(record: Any, path: str | os.PathLike[str]) -> None:
    import h5py

    image = io.BytesIO()  # HDF5 can crash when a write fails, so it never meets a full disk, or a lock
    with h5py.File(image, "w", libver="v110") as file:
        # Text of fixed length: HDF5 keeps other text without a checksum, and can hang where it is damaged.
        file.attrs["format"], file.attrs["version"] = np.bytes_(FORMAT), VERSION
        manifest = json.dumps(_Writer(file).write(record, "arrays")).encode()
        file.create_dataset("manifest", data=np.frombuffer(manifest, np.uint8), fletcher32=True)
    with replacing(path) as draft:
        draft.write_bytes(image.getbuffer())


def load(path: str | os.PathLike[str]) -> Any:
    import h5py

    if not Path(path).is_file():
        raise StoreError(
            f"There is no file {path}. Give the path of a saved file, such as study/surrogate.h5."
        )
    try:
        with h5py.File(path, "r", locking=False) as file:
            if not np.array_equal(file.attrs.get("format", b""), FORMAT.encode()):
                raise StoreError(f"{path} is an HDF5 file, but not one that uqplug saved.")
            if (version := file.attrs["version"]) > VERSION:
                raise StoreError(
                    f"{path} has format version {version}, newer than the version {VERSION} that this "
                    "uqplug reads. Upgrade uqplug."
                )
            return _Reader(file).read(json.loads(file["manifest"][()].tobytes()))
    except (OSError, KeyError, RuntimeError) as error:
        raise StoreError(
            f"{path} is truncated, damaged or not a uqplug file. Copy it again, or run the study again "
            f"to rebuild it from its journal. ({error})"
        ) from error


class _Writer:
    def __init__(self, file: Any) -> None:
        self.file = file
        self.places: dict[int, str] = {}  # of records by identity: one that is shared is stored once

    def write(self, value: Any, place: str) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            self.file.create_dataset(place, data=value, fletcher32=bool(value.ndim and value.size))
            return {"array": place}
        if isinstance(value, tuple | list):
            return [self.write(item, f"{place}/{i}") for i, item in enumerate(value)]
        if isinstance(value, Mapping) and not dataclasses.is_dataclass(
            value
        ):  # keys may be users' text, so they stay out of HDF5's names
            return {"keys": self.write(list(value), place), "values": self.write(list(value.values()), place)}
        if sparse.issparse(value):
            csr = sparse.csr_array(value)
            return {"csr": self.write([csr.data, csr.indices, csr.indptr], place), "shape": csr.shape}
        if id(value) in self.places:
            return {"same": self.places[id(value)]}
        self.places[id(value)] = place
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: self.write(getattr(value, name), f"{place}/{name}") for name in names}
        return {"record": _names[type(value)], "place": place, "fields": fields}


class _Reader:
    def __init__(self, file: Any) -> None:
        self.file = file
        self.records: dict[str, Any] = {}

    def read(self, entry: Any) -> Any:
        match entry:
            case list():
                return tuple(map(self.read, entry))
            case {"array": place}:
                return self.file[place][...]
            case {"keys": keys, "values": values}:
                return dict(zip(self.read(keys), self.read(values), strict=True))
            case {"csr": parts, "shape": shape}:
                return sparse.csr_array(self.read(parts), shape=tuple(shape))
            case {"same": place}:
                return self.records[place]
            case {"record": name, "place": place, "fields": fields}:
                cls = _class(name, fields)
                self.records[place] = cls(**{key: self.read(item) for key, item in fields.items()})
                return self.records[place]
        return entry


def _class(name: str, fields: Iterable[str]) -> type:
    for home in ("uqplug.surrogate", "uqplug.hdmr.expansion", "uqplug.kernel"):
        if name not in _classes:
            import_module(home)
    unknown = (
        set(fields) - {f.name for f in dataclasses.fields(_classes[name])} if name in _classes else {name}
    )
    if unknown:
        raise StoreError(f"The file holds {min(unknown)!r}, which this uqplug does not know. Upgrade uqplug.")
    return _classes[name]
