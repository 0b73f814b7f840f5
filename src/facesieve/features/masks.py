"""Masks that leave out a window's corners, where the background shows."""

import numpy as np

from facesieve.arrays import Mask


def face_mask() -> Mask:
    """283 of the 19x19 pixels, as in Heisele et al. The paper gives only that count; this mask narrows to the chin."""
    cuts = np.array([5, 3, 2, 1, 1, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6])
    return np.abs(np.arange(19) - 9) <= 9 - cuts[:, None]


def oval_mask(width: int, height: int) -> Mask:
    y, x = np.indices((height, width)) + 0.5
    return np.hypot(2 * x / width - 1, 2 * y / height - 1) <= 1.05


def full_mask(width: int, height: int) -> Mask:
    return np.ones((height, width), bool)
