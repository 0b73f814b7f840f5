"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from facesieve.datasets.coco import read_coco
from facesieve.datasets.example import Example


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder; see docs/data.md")
    return parser


def decoded(examples: list[Example]) -> list[Example]:
    return [replace(example, image=example.gray()) for example in examples]


def read(folder: Path) -> list[Example]:
    """Decoded in advance, and without the images of drawn faces."""
    return decoded([example for example in read_coco(folder) if not example.tags.get("drawn")])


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
