import numpy as np
from scipy import ndimage


def detail_left(before, after):
    """The fraction of a picture's fine detail that an edited copy still has. Noise from compression does not count."""
    first, second = (p - ndimage.uniform_filter(p, 7, axes=(0, 1)) for p in (np.float64(before), np.float64(after)))
    return abs((first * second).sum() / (first * first).sum())
