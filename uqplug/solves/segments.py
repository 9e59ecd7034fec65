"""The journal's files of solves. Each has one writer, and is never touched again after its run."""

import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from uqplug.errors import StoreError
from uqplug.solves.outcomes import NARROW, NUMBER, Outcome, Place

SUFFIX = ".solves"
_MARK = b"UQS1"
_HEAD = struct.Struct("<4sIIQI")  # the mark; the bytes of the point, the text and the values; their CRC-32
_SYNC_SHARE = 0.01  # of the time


class Segment:
    """Appends the solves of one group to a new file."""

    def __init__(self, folder: Path) -> None:
        self.path = str(folder / f"{uuid4().hex[:12]}{SUFFIX}")
        self._next_sync = 0.0

    def append(self, key: bytes, outcome: Outcome) -> Outcome:
        """Write one solve. A wide row comes back as its place in the file."""
        text, values = (outcome.form or outcome.cause).encode(errors="replace"), outcome.values
        assert isinstance(values, bytes)
        checksum = zlib.crc32(values, zlib.crc32(key + text))
        try:
            # Closing hands the record to the kernel, or to the NFS server, so that no kill can lose it.
            with open(self.path, "ab") as file:
                file.write(_HEAD.pack(_MARK, len(key), len(text), len(values), checksum) + key + text)
                offset = file.tell()
                file.write(values)
                file.flush()
                self._sync(file.fileno())
        except OSError as error:
            raise write_error(self.path, error) from error
        return outcome._replace(values=_kept(values, Place(self.path, offset)))

    def _sync(self, descriptor: int) -> None:
        """Guard against a power cut too: after every slow solve, and after quick ones as time allows."""
        start = time.monotonic()
        if start >= self._next_sync:
            os.fsync(descriptor)
            self._next_sync = start + (time.monotonic() - start) / _SYNC_SHARE


def read_segment(path: Path) -> Iterator[tuple[bytes, Outcome]]:
    """The intact solves of a file. A torn or damaged record is left out, and so gets solved again."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            mark, *lengths, checksum = _HEAD.unpack(head)
            if mark != _MARK or file.tell() + sum(lengths) > size:
                return
            key, text, values = map(file.read, lengths)
            if zlib.crc32(values, zlib.crc32(key + text)) != checksum:
                continue
            kept = _kept(values, Place(str(path), file.tell() - len(values)))
            yield key, Outcome(text.decode(), kept) if values else Outcome(cause=text.decode())


def write_error(path: str | Path, error: OSError) -> StoreError:
    if isinstance(error, FileNotFoundError):
        remedy = "Put the store on a file system that every rank sees, and leave it there during the run."
    else:
        remedy = "The solves so far are kept: mend that, say by freeing some space, and run this again."
    return StoreError(f"Could not write the journal at {path}: {error.strerror}. {remedy}")


def _kept(values: bytes, place: Place) -> bytes | Place:
    return values if len(values) <= NARROW * NUMBER.itemsize else place
