"""Array types, and the blocks that keep large arrays out of memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Columns = slice | Ints
Seed = int | np.random.Generator | np.random.SeedSequence | None

ALL = slice(None)


def blocks(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` items, and at least one, that cover `count` items."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
