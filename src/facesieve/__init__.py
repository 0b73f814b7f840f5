"""A fast CPU face detector.

>>> faces = facesieve.detect("team.jpg")
>>> faces.xyxy, faces.confidence, faces.landmarks
"""

from facesieve.collection.results import Result
from facesieve.collection.running import detect_many
from facesieve.collection.videos import VideoFrame, detect_video
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.covering import blur
from facesieve.editing.cropping import align, crop
from facesieve.editing.drawing import draw
from facesieve.errors import DataError, FacesieveError, ImageError, ModelError, OptionError
from facesieve.loading import load
from facesieve.options import SearchOptions
from facesieve.shortcuts import detect, train, warmup

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Detections",
    "Detector",
    "FacesieveError",
    "ImageError",
    "ModelError",
    "OptionError",
    "Result",
    "SearchOptions",
    "VideoFrame",
    "align",
    "blur",
    "crop",
    "detect",
    "detect_many",
    "detect_video",
    "draw",
    "load",
    "train",
    "warmup",
]
