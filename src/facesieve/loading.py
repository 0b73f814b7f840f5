"""Finding models by name or path, and the shortcuts that use the default one."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import facesieve.classifiers.sieve  # Importing a part lets model files name it.
import facesieve.classifiers.verifier  # noqa: F401
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import ModelError
from facesieve.files import PathLike
from facesieve.images import ImageLike
from facesieve.modelfile import read_part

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


def detect(image: ImageLike, *arguments: Any, **options: Any) -> Detections:
    """Find faces with the default model. The arguments are those of `Detector.detect`."""
    return load().detect(image, *arguments, **options)


def warmup(model: PathLike = DEFAULT_MODEL) -> None:
    """Compile the model's kernels now, and cache them on disk, so that the first detection is quick."""
    detector = load(model)
    side = int(4 * detector.min_size)
    detector.detect(np.zeros((side, side), np.uint8))
