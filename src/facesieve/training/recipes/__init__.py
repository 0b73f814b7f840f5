"""Recipes: each trains one kind of detector from the shared parts."""

import importlib
from pathlib import Path

from facesieve.detector import Detector
from facesieve.errors import OptionError

_SHIPPED = {"face": "face", "face-svm": "face_svm", "face-components": "face_components", "face-snow": "face_snow"}


def rebuild(name: str, data: Path, seed: int = 0, checkpoints: Path | None = None) -> Detector:
    """Train a shipped model again from the folder `data`, which holds `train/` and `val/`."""
    if name not in _SHIPPED:
        raise OptionError(f"the model must be one of {', '.join(_SHIPPED)}, not {name!r}")
    return importlib.import_module(f"{__name__}.{_SHIPPED[name]}").build(data, seed, checkpoints)
