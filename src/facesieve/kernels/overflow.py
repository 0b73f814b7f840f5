"""Finding the weights for which AVX2 can save a quarter of its multiplications.

AVX2 takes two multiplications for a quad of inputs: one adds products in pairs as int16, and one widens the pairs.
Two quads can be merged, so that they share the widening, if no inputs can make their int16 sums overflow.
That depends only on the weights, and it is true of nearly all trained ones.
"""

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.kernels.compiler import inlined, kernel
from facesieve.kernels.tile import BLOCK_CHANNELS

_MAX_WEIGHT_SUM = 32767 // 127  # Inputs are at most 127.
_MAX_RUN = 254  # The largest even number in a byte.


@kernel
def mergeable_runs(weights: Array) -> Bytes:
    """For each quad and block of channels, how many quads from there on can be merged two by two.

    `weights` is (rows, quads, channels, 4), and the result is (rows, quads, blocks). A run stays within its row.
    """
    rows, quads, channels, _ = weights.shape
    runs = np.zeros((rows, quads, channels // BLOCK_CHANNELS), np.uint8)
    for row in range(rows):
        for quad in range(quads - 2, -1, -1):
            for block in range(runs.shape[2]):
                if _can_merge(weights[row, quad], weights[row, quad + 1], block):
                    following = runs[row, quad + 2, block] if quad + 2 < quads else 0
                    runs[row, quad, block] = min(2 + following, _MAX_RUN)
    return runs


@inlined
def _can_merge(first: Array, second: Array, block: int) -> bool:
    largest = 0
    for channel in range(block * BLOCK_CHANNELS, (block + 1) * BLOCK_CHANNELS):
        for i in (0, 2):
            a, b, c, d = first[channel, i], first[channel, i + 1], second[channel, i], second[channel, i + 1]
            # A sum is furthest from zero when only the positive weights, or only the negative ones, have inputs.
            positive = max(a, 0) + max(b, 0) + max(c, 0) + max(d, 0)
            negative = positive - (a + b + c + d)
            largest = max(largest, positive, negative)
    return largest <= _MAX_WEIGHT_SUM
