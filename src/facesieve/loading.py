"""Finding models by name or path, and the shortcuts that use the default one."""

import functools
from pathlib import Path
from typing import Any, Unpack

import numpy as np

import facesieve.classifiers.components  # Importing a part lets model files name it.
import facesieve.classifiers.dense
import facesieve.classifiers.ensembles
import facesieve.classifiers.sieve
import facesieve.classifiers.svm
import facesieve.classifiers.tables
import facesieve.classifiers.template
import facesieve.classifiers.verifier
import facesieve.classifiers.window_stage
import facesieve.features.census
import facesieve.features.edges
import facesieve.features.hog
import facesieve.features.projection
import facesieve.scan.clustering  # noqa: F401
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import ModelError
from facesieve.files import PathLike
from facesieve.images import ImageLike
from facesieve.modelfile import read_part
from facesieve.options import SearchOptions
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.stage import Candidates

DEFAULT_MODEL = "face"

_SHIPPED = Path(__file__).with_name("models")


def shipped_models() -> dict[str, Path]:
    """The file of each model that comes with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.model"), key=lambda path: path.stem)}


def load(model: PathLike = DEFAULT_MODEL) -> Detector:
    """A shipped model by its name, or else the model in a file.

    Raises:
        ModelError: The file is missing, damaged, foreign or from a newer version.
    """
    if isinstance(model, str) and (detector := _load_shipped(model)):
        return detector
    if not Path(model).exists():
        raise ModelError(f"{model}: no such file, nor a shipped model ({', '.join(shipped_models())})")
    detector = read_part(model)
    if not isinstance(detector, Detector):
        raise ModelError(f"{model}: the file does not hold a detector")
    return detector


@functools.lru_cache(maxsize=16)
def _load_shipped(name: str) -> Detector | None:
    path = shipped_models().get(name)
    return load(path) if path else None


def detect(image: ImageLike, **options: Unpack[SearchOptions]) -> Detections:
    """Find faces with the default model. The arguments are those of `Detector.detect`."""
    return load().detect(image, **options)


def warmup(model: PathLike = DEFAULT_MODEL) -> None:
    """Compile the model's kernels now, and cache them on disk, so that the first detection is quick."""
    detector = load(model)
    side = int(4 * detector.min_size)
    detector.detect(np.zeros((side, side, 3), np.uint8))
    OverlapMerge().merge(Candidates.of(np.array([[0, 0, 1, 1]] * 2), 0))  # A blank image has nothing to merge.


def train(data: Any, boxes: Any = None, **options: Any) -> Detector:
    """Train a detector for one kind of object.

    Args:
        data: An annotation file or folder, or several; or, with `boxes`, a list of images.
        boxes: For each image, an (n, 4) array of x0, y0, x1, y1.
        label: The class to learn, if there are several.
        recipe: The system to train; see docs/training.md.
        negatives: Images without the object: a folder, a background list, or a list of those or of images.
        partly_labelled: Some objects have no box, so take background only from images without any.
        mirror: Whether to learn mirror images too; by default, if they look like the originals.
        seed: The same seed and data give the same model.

    Returns:
        The detector. Its `description` has its precision and recall on held-back images.
    """
    from facesieve.training import trainer  # Detecting must not pay for importing this.

    return trainer.train(data, boxes, **options)[0]
