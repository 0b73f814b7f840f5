"""Labelled images, read lazily."""

from facesieve.datasets.example import Example
from facesieve.datasets.reading import read_dataset

__all__ = ["Example", "read_dataset"]
