"""Labelled images, read lazily."""

from facesieve.datasets.classes import class_names
from facesieve.datasets.example import Example
from facesieve.datasets.reading import read_dataset

__all__ = ["Example", "class_names", "read_dataset"]
