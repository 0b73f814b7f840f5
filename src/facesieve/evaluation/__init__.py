"""Measuring a detector against labelled images."""

from facesieve.evaluation.coco_metrics import ClassPrecisions, average_precisions
from facesieve.evaluation.diagnosis import Diagnosis, diagnose, diagnose_detections
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.misses import Cause, Miss
from facesieve.evaluation.summary import evaluate, summarise

__all__ = [
    "Cause",
    "ClassPrecisions",
    "Diagnosis",
    "Matches",
    "Miss",
    "average_precisions",
    "diagnose",
    "diagnose_detections",
    "evaluate",
    "match",
    "summarise",
]
