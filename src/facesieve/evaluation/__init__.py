"""Measuring a detector against labelled images."""

from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.summary import evaluate, summarise

__all__ = ["Matches", "evaluate", "match", "summarise"]
