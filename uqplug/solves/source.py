"""Digests of a model's Python code and data, which tell how closely a resumed study must be checked.

They refuse nothing: a model that was mended, or that counts its calls, still gives the stored values.
"""

import zlib
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from uqplug import records
from uqplug.references import References


@records.stored("source")
@dataclass(frozen=True)
class Source:
    functions: tuple[tuple[str, int], ...] = ()  # the name and a checksum of each
    data: int = 0  # a checksum of the numbers and arrays that they reach

    @classmethod
    def of(cls, model: Any) -> "Source":
        found = References(model)
        data = zlib.crc32(repr(found.numbers).encode())
        for array in found.all(np.ndarray):
            if array.dtype.kind in "fc" and not isinstance(array, np.memmap):
                data = zlib.crc32(np.ascontiguousarray(array), data)
        return cls(tuple(sorted({(code.co_qualname, _checksum(code)) for code in found.own_code()})), data)

    def was_edited(self, old: "Source") -> bool:
        """Whether one of the `old` functions now has other code under its name."""
        gone, new = set(old.functions) - set(self.functions), set(self.functions) - set(old.functions)
        return bool(dict(gone).keys() & dict(new).keys())


def _checksum(code: CodeType) -> int:
    # Inner code prints its address, and a set prints in another order in each process.
    constants = [each for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
    return zlib.crc32(code.co_code + repr((code.co_names, constants)).encode())
