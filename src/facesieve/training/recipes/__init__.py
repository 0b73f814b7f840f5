"""Recipes: each trains one kind of detector from the shared parts."""

import importlib
from pathlib import Path

from facesieve.detector import Detector
from facesieve.errors import OptionError

_SHIPPED = {"face": "face", "face-svm": "face_svm", "face-components": "face_components", "face-snow": "face_snow"}


def rebuild(
    name: str, data: Path, seed: int, checkpoints: Path, *, length: float = 1, start_from: Path | None = None
) -> Detector:
    """Train a shipped model again from the folder `data`; see docs/data.md."""
    if name not in _SHIPPED:
        raise OptionError(f"the model must be one of {', '.join(_SHIPPED)}, not {name!r}")
    recipe = importlib.import_module(f"{__name__}.{_SHIPPED[name]}")
    if name == "face":
        return recipe.build(data, seed, checkpoints, length, start_from)
    if length != 1 or start_from:
        raise OptionError("only face can be trained for another length, or from earlier weights")
    return recipe.build(data, seed, checkpoints)
