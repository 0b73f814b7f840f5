"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Record = Any  # One row of a structured array. Inside a kernel, its fields are attributes.
Mask = NDArray[np.bool_]
