"""What the benchmarks of `blur` share: its peer, and the measures of coverage and damage."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import data_parser

from facesieve.editing.regions import pixel_regions

COVERED = 0.8  # A face counts as covered when this fraction of its box is.
NEAR_A_FACE = 0.3  # Damage is counted outside the faces' boxes, enlarged by this fraction on each side.

FACESIEVE = sys.executable, "-m", "facesieve"


class Times(NamedTuple):
    wall: float
    cpu: float


def parser_with_peer(description: str | None) -> argparse.ArgumentParser:
    parser = data_parser(description)
    # Its OpenCV wheel would overwrite the one in the `peers` extra.
    parser.add_argument("--deface", type=Path, help="the deface program, in an environment of its own")
    return parser


def timed(*command: object) -> Times:
    """The seconds that a whole process takes, with its children."""

    def cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = Times(time.perf_counter(), cpu_seconds())
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return Times(time.perf_counter() - start.wall, cpu_seconds() - start.cpu)


def covered_fractions(painted: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each box, the fraction of its part inside the picture that is painted."""
    regions = pixel_regions(boxes, painted.shape[::-1], margin=0)
    return np.array([painted[y0:y1, x0:x1].mean() if x1 > x0 and y1 > y0 else 1 for x0, y0, x1, y1 in regions])


def damage(painted: np.ndarray, boxes: np.ndarray) -> float:
    """The painted fraction of the area away from the boxes."""
    is_away = np.ones(painted.shape, bool)
    for left, top, right, bottom in pixel_regions(boxes, painted.shape[::-1], NEAR_A_FACE):
        is_away[top:bottom, left:right] = False
    return (painted & is_away).sum() / max(is_away.sum(), 1)
