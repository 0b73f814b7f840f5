"""Top-level functions that do a whole task in one call. They sit above the rest of the library."""

from typing import Any, Unpack

import numpy as np

from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import needing_extra
from facesieve.files import PathLike
from facesieve.images import ImageLike
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.stage import Candidates


def detect(image: ImageLike, **options: Unpack[SearchOptions]) -> Detections:
    """Find faces with the default model. The arguments are those of `Detector.detect`."""
    return load().detect(image, **options)


def warmup(model: PathLike = DEFAULT_MODEL) -> None:
    """Compile the model's kernels now, and cache them on disk, so that the first detection is quick."""
    detector = load(model)
    side = int(4 * detector.min_size)
    for rotation in ("upright", "any"):
        detector.detect(np.zeros((side, side, 3), np.uint8), rotation=rotation)
    OverlapMerge().merge(Candidates.of(np.array([[0, 0, 1, 1]] * 2), 0))  # A blank image has nothing to merge.


def train(data: Any, boxes: Any = None, classes: Any = None, **options: Any) -> Detector:
    """Train a detector for your own objects. This needs the `train` extra.

    Args:
        data: One or more annotation files or folders. With `boxes`, a list of images instead.
        boxes: For each image, an (n, 4) array of x0, y0, x1, y1.
        classes: For each image, the names of its boxes' classes.
        label: The class or classes to learn; by default all. If the boxes have no classes, it names the objects.
        recipe: The kind of detector to train; see docs/training.md.
        negatives: Images without the object. Give a folder or a text file of paths, or a list of folders, such
            files and images.
        partly_labelled: Some objects have no box, so take background only from images without any.
        mirror: Whether to train on mirrored images too; by default, if the objects look symmetric.
        seed: The same seed and data give the same model.

    Returns:
        The detector. Its `description` has its mAP50, precision and recall on held-out images.
    """
    with needing_extra("train"):
        from facesieve.training import trainer

        return trainer.train(data, boxes, classes, **options)[0]
