"""Finding a face again by how it looked, in a frame where the detector misses it: template matching."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes, Floats
from facesieve.geometry import centres, from_centres, sizes
from facesieve.kernels.compiler import kernel

_MOST_PIXELS = 300_000  # Of a frame's gray copy. Some seconds of these are kept.
_SIDE = 20  # Of a template, in samples.
_RANGE = 7  # The search goes this many samples in each direction.
_CONTEXT = 1.3  # A template shows this many times the box's width and height.
_ZOOMS = 1.0, 1.05, 1 / 1.05
_LEAST_ZOOMED = 10  # Pixels of the gray copy. In a smaller box no change of size can be seen, and crowds have many.
_ZOOM_PENALTY = 0.003  # Without a clear reason, the size stays.
_LEAST_SHOWN = 0.2  # The fraction of a template that must be inside the frame.
_FLAT_VARIANCE = 1.0


@dataclass(frozen=True)
class GrayFrame:
    picture: Image.Image
    reduction: int

    @classmethod
    def of(cls, pixels: Bytes) -> "GrayFrame":
        reduction = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / _MOST_PIXELS))
        green = np.atleast_3d(pixels)[..., pixels.ndim - 2]
        return cls(Image.fromarray(green).reduce(reduction), reduction)

    def sample(self, box: Array, border: int = 0) -> Floats:
        """A square of samples around the box, with `border` more on each side. Those outside the frame are NaN."""
        count = _SIDE + 2 * border
        step = np.maximum(sizes(box[None])[0], 1) * _CONTEXT / _SIDE / self.reduction
        corner = centres(box[None])[0] / self.reduction - step * count / 2
        first = np.ceil(-corner / step).clip(0, count).astype(int)
        stop = np.floor((self.picture.size - corner) / step).clip(0, count).astype(int)
        samples = np.full((count, count), np.nan, np.float32)
        if (stop > first).all():
            inside = np.r_[corner + first * step, corner + stop * step].clip(0, self.picture.size * 2)
            part = self.picture.resize((stop - first).tolist(), Image.Resampling.BILINEAR, tuple(inside.tolist()))
            samples[first[1] : stop[1], first[0] : stop[0]] = np.asarray(part)
        return samples

    def find(self, template: Floats, expected: Array, least_correlation: float) -> Array | None:
        """The box near `expected` whose `sample` is most like the template, or None if none is like it."""
        best_correlation, best_box = least_correlation, None
        centre, size = centres(expected[None]), sizes(expected[None])
        for zoom in _ZOOMS if size.max() >= _LEAST_ZOOMED * self.reduction else _ZOOMS[:1]:
            correlations = np.empty((2 * _RANGE + 1,) * 2, np.float32)
            _correlate(template, self.sample(from_centres(centre, zoom * size)[0], _RANGE), correlations)
            row, column = np.unravel_index(correlations.argmax(), correlations.shape)
            correlation = correlations[row, column] - _ZOOM_PENALTY * (zoom != 1)
            if correlation > best_correlation:
                peak = _peak(correlations[row], int(column)), _peak(correlations[:, column], int(row))
                shift = np.subtract(peak, _RANGE) * zoom * size * _CONTEXT / _SIDE
                best_correlation, best_box = correlation, from_centres(centre + shift, zoom * size)[0]
        return best_box


def _peak(values: Floats, index: int) -> float:
    """The place of the maximum between samples: the top of the parabola through it and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    before, at, after = values[index - 1 : index + 2].tolist()
    return index + (after - before) / (2 * (2 * at - before - after) + 1e-9)


@kernel
def _correlate(template: Floats, region: Floats, correlations: Floats) -> None:
    """The correlation of the template with each window of the region, over the samples that both have."""
    for top in range(correlations.shape[0]):
        for left in range(correlations.shape[1]):
            count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
            for y in range(_SIDE):
                for x in range(_SIDE):
                    a, b = template[y, x], region[top + y, left + x]
                    if not np.isnan(a + b):
                        count, sum_a, sum_b = count + 1, sum_a + a, sum_b + b
                        sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
            correlations[top, left] = 0
            if count >= _LEAST_SHOWN * _SIDE * _SIDE:
                spread_a = sum_aa - sum_a * sum_a / count + _FLAT_VARIANCE * count
                spread_b = sum_bb - sum_b * sum_b / count + _FLAT_VARIANCE * count
                correlations[top, left] = (sum_ab - sum_a * sum_b / count) / np.sqrt(spread_a * spread_b)
