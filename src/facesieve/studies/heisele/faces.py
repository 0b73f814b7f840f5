"""The faces of chapter 6. Only CBCL's 2,429 are public, so frontal portraits make up the rest."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Bytes
from facesieve.datasets.faces import MIRROR
from facesieve.studies.heisele.setting import WINDOW, cbcl, read_training_set
from facesieve.studies.lab import Lab, cached
from facesieve.training.data.degradation import Degradation, degrade
from facesieve.training.patches import Jitter, Patches, PatchFormat, cut_windows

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


def blurred_faces(lab: Lab, crop: Jitter = LOOSE_CROP) -> Bytes:
    """The same, with a quarter of the portraits blurred. They are all sharp, but the faces in a scene are not."""
    faces = chapter_six_faces(lab, crop).copy()
    portraits = faces[len(cbcl(lab)[0]) :]
    count = len(portraits)
    patches = Patches(portraits, np.zeros((count, 4)), np.zeros((count, 0, 2)), detail=np.full(count, 2))
    patch_format = PatchFormat(WINDOW.width, WINDOW.height, WINDOW.box_height)
    degrade(patches, patch_format, Degradation(blur=0.25), portraits[:1], np.random.default_rng(0))
    return faces
