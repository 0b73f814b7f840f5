"""test_portability.py runs this file again for other CPUs, which take fewer rows at a time."""

import numpy as np
import pytest

from facesieve.kernels.matrix import Multiplier


@pytest.mark.parametrize("count", [*range(10), 133])
def test_every_row_is_multiplied_however_the_tiles_fall(rng, count):
    x, matrix, offsets = (rng.integers(-99, 99, shape) for shape in ((count, 21), (21, 35), 35))
    np.testing.assert_array_equal(Multiplier(matrix, offsets)(x.astype(np.float32)), x @ matrix + offsets)
