"""Loading a detector by its name or its path."""

import functools
from pathlib import Path

import facesieve.model.kinds  # noqa: F401
from facesieve.detector import Detector
from facesieve.errors import ModelError
from facesieve.files import PathLike
from facesieve.model.file import read_part
from facesieve.model.shipped import DEFAULT_MODEL, shipped_models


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
