"""A fast CPU face detector.

>>> faces = facesieve.detect("team.jpg")
>>> faces.xyxy, faces.confidence, faces.landmarks
"""

from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.drawing import draw
from facesieve.errors import DataError, FacesieveError, ImageError, ModelError, OptionError
from facesieve.loading import detect, load, warmup

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Detections",
    "Detector",
    "FacesieveError",
    "ImageError",
    "ModelError",
    "OptionError",
    "detect",
    "draw",
    "load",
    "warmup",
]
