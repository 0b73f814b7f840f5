"""The faces of chapter 6. Only CBCL's 2,429 are public, so frontal portraits make up the rest."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Bytes
from facesieve.datasets.faces import MIRROR
from facesieve.studies.heisele.setting import WINDOW, cbcl, read_training_set
from facesieve.studies.lab import Lab, cached
from facesieve.training.patches import Jitter, cut_windows

LOOSE_CROP = Jitter(shift=0.012, scale=0.055, roll=5)
"""A scan meets faces tilted, and between its pixels and scales. Exactly aligned faces show none of that."""


@cached
def chapter_six_faces(lab: Lab, crop: Jitter = LOOSE_CROP) -> Bytes:
    """5,813 real faces, and 4,225 virtual ones that are also stretched by up to 10% and turned by up to 2 degrees."""
    divisor, rng = lab.size(1, 4), np.random.default_rng(0)
    more = read_training_set(lab, faces=(5813 - 2429) // divisor)
    real = cut_windows(more.examples, more.objects, WINDOW, crop, rng)
    changes = replace(crop, stretch=0.04, roll=float(np.hypot(crop.roll, 0.8)), mirror=MIRROR)
    virtual = cut_windows(more.examples, more.objects.draw(4225 // divisor, rng), WINDOW, changes, rng)
    return np.concatenate([cbcl(lab)[0], real, virtual])
