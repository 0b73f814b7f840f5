"""Measuring a detector against labelled images."""

from facesieve.evaluation.coco_metrics import ClassPrecisions, average_precisions
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.summary import evaluate, summarise

__all__ = ["ClassPrecisions", "Matches", "average_precisions", "evaluate", "match", "summarise"]
