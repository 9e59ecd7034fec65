"""Low-rank compression of a field's solves, by a randomised range finder that reads them in blocks."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from uqplug.arrays import Floats, blocks
from uqplug.samples import BLOCK_VALUES, Samples

_FIRST_WIDTH = 64
_SPARE = 12  # probes beyond the rank, without which the tail would be underrated
_FINEST = 1e-13


def compress(
    read: Callable[[slice], Floats], count: int, samples: Samples, tolerance: float
) -> tuple[Floats, Floats]:
    """Factors (n, r) and (r, m) of the n rows that `read` gives, the second orthonormal in the inner product.

    What is dropped is `tolerance` times the median row's norm, in the mean square over rows. The median,
    because solves far in the tails can be larger than all the others together.
    """
    row_blocks = list(blocks(count, 4 * BLOCK_VALUES // samples.size))
    left = _left_vectors(read, row_blocks, samples, max(tolerance, _FINEST))
    right = np.zeros((left.shape[1], samples.size))
    for block in row_blocks:
        right += left[block].T @ read(block)
    norms = np.sqrt(samples.squared_norms(right))
    if not norms.all():
        return np.zeros((count, 1)), np.zeros((1, samples.size))
    right /= norms[:, None]
    # The rows are now nearly orthonormal, so their Gram matrix loses no digits.
    factor = linalg.cholesky(right @ (right if samples.mass is None else right @ samples.mass).T, lower=True)
    latent = (left * norms) @ factor
    rotation = linalg.svd(latent, full_matrices=False)[2]
    return latent @ rotation.T, linalg.solve_triangular(factor, rotation.T, trans="T", lower=True).T @ right


def _left_vectors(
    read: Callable[[slice], Floats], row_blocks: list[slice], samples: Samples, tolerance: float
) -> Floats:
    count, rng = row_blocks[-1].stop, np.random.default_rng(0)
    scales = np.sqrt(samples.weights)
    sketch = np.empty((count, 0))
    while True:
        # Signs, not normal numbers: one byte each, where a mesh has millions of values.
        probes = (
            2 * rng.integers(2, size=(samples.size, max(sketch.shape[1], _FIRST_WIDTH)), dtype=np.int8) - 1
        )
        more = [_product(read(block) * scales, probes) for block in row_blocks]
        sketch = np.hstack([sketch, np.vstack(more)])
        left, singular, _ = linalg.svd(sketch, full_matrices=False)
        typical = np.median(np.linalg.norm(sketch, axis=1))
        dropped = np.sqrt(np.cumsum(singular[::-1] ** 2)[::-1] / count)
        needed = (dropped > tolerance * typical) & (singular > _FINEST * singular[0])
        rank = max(int(needed.sum()), 1)
        if rank + _SPARE + rank // 4 <= sketch.shape[1]:
            return left[:, :rank]


def _product(values: Floats, probes: np.ndarray) -> Floats:
    parts = blocks(len(probes), BLOCK_VALUES // probes.shape[1])
    return np.sum([values[:, part] @ probes[part].astype(float) for part in parts], axis=0)
