"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from facesieve.datasets.coco import read_coco
from facesieve.datasets.example import Example
from facesieve.datasets.faces import is_drawn
from facesieve.images import read_pages


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder; see docs/data.md")
    return parser


def decoded(examples: list[Example]) -> list[Example]:
    """With RGB arrays, or gray ones where the file is gray."""
    pages = [next(read_pages(example.image, colour=True)) for example in examples]
    return [replace(e, image=np.ascontiguousarray(page.pixels)) for e, page in zip(examples, pages, strict=True)]


def read(folder: Path) -> list[Example]:
    """Decoded in advance, and without the images of drawn faces."""
    return decoded([example for example in read_coco(folder) if not is_drawn(example)])


def mosaic(examples: list[Example], size: tuple[int, int], number: int = 0) -> Image.Image:
    """A photo of any size, tiled from others at their own scale, so that it holds as much detail."""
    picture = Image.new("RGB", size)
    for tile, corner in enumerate((x, y) for x in range(0, size[0], 1024) for y in range(0, size[1], 680)):
        picture.paste(Image.fromarray(examples[(number * 7 + tile) % len(examples)].image), corner)
    return picture


def rescaled(example: Example, scale: float) -> Example:
    picture = Image.fromarray(example.image)
    picture = picture.resize([round(side * scale) for side in picture.size], Image.Resampling.BICUBIC)
    return replace(example, image=np.asarray(picture), boxes=example.boxes * scale, keypoints=example.keypoints * scale)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


_REPORT_PEAK = """
import atexit, pathlib, runpy, sys
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
runpy.run_module("facesieve", run_name="__main__")
"""


def command(*arguments: object, **environment: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `facesieve` command, on Linux."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _REPORT_PEAK, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024
