"""Searching at any roll: turned copies of an image, and which rolls to believe."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from facesieve.arrays import Bytes
from facesieve.errors import OptionError
from facesieve.geometry import centres, from_centres, sizes, turned_points
from facesieve.scan.stage import Candidates

_MAX_CANVAS = 1_000_000_000  # Pixels. A long, thin image needs a far larger canvas than its own.
_SECTORS, _NEAR_SECTORS = 36, np.arange(-5, 6)  # Rolls are alike within about 55 degrees.
_DOUBT = 2


def search_turned(search: Callable[[Bytes], Candidates], gray: Bytes, degrees: float) -> Candidates:
    """What `search` finds in the image turned anticlockwise, in the image's own coordinates."""
    if not degrees:
        return search(gray)
    if sum(gray.shape) ** 2 / 2 > _MAX_CANVAS:
        raise OptionError("the image is too long for this model to turn; use rotation='upright'")
    canvas = turn_image(gray, degrees)
    found, roll = search(canvas), math.radians(degrees)
    middles, keypoints = (
        turned_points(points, roll, canvas.shape, gray.shape) for points in (centres(found.boxes), found.keypoints)
    )
    found = Candidates.of(from_centres(middles, sizes(found.boxes)), found.scores, keypoints, found.rolls + roll)
    return found[np.flatnonzero(((middles >= 0) & (middles <= gray.shape[::-1])).all(1))]


def turn_image(gray: Bytes, degrees: float, fill: int = 128) -> Bytes:
    """Anticlockwise, on a canvas that holds all of it."""
    return np.asarray(Image.fromarray(gray).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=fill))


def doubt_odd_rolls(found: Candidates, even: float, sure: float) -> Candidates:
    """Lower the scores of candidates that are neither upright nor rolled like one that scores over `sure`.

    A picture's objects mostly stand the same way, and each further roll that is searched brings false ones.
    Where none is sure, the picture may lie any way up, and only scores under `even` fall.
    """
    sectors = np.rint(found.rolls / (2 * np.pi) * _SECTORS).astype(int)
    is_sure = found.scores > sure
    known = np.unique(np.append(sectors[is_sure], 0) % _SECTORS)
    is_odd = ~np.isin(sectors % _SECTORS, np.add.outer(known, _NEAR_SECTORS) % _SECTORS)
    doubts = _DOUBT * is_odd * np.maximum((sure if is_sure.any() else even) - found.scores, 0)
    return Candidates.of(found.boxes, found.scores - doubts, found.keypoints, found.rolls)
