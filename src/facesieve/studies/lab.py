"""What an experiment is given: the data, the size of the run, and a cache on disk."""

import functools
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import joblib  # type: ignore[import-untyped]
import numpy as np

from facesieve import __version__
from facesieve.datasets.example import Example
from facesieve.errors import blaming
from facesieve.evaluation.report import Section
from facesieve.scan.pyramid import Window
from facesieve.training.data.sampling import objects_of
from facesieve.training.patches import Jitter, cut_windows, random_background

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Lab:
    """Where an experiment reads and writes, and whether it is a quick run on less data."""

    data: Path
    output: Path
    quick: bool

    def size(self, full: Value, quick: Value) -> Value:
        """Choose between a value for the full run and one for the quick run."""
        return quick if self.quick else full

    @property
    def cache(self) -> Path:
        """There is a folder for each size of run, data folder, release and sampler, so that results never mix."""
        key = zlib.crc32(bytes(self.data.resolve()) + __version__.encode() + _sample_patches())
        return self.output / "cache" / f"{self.size('full', 'quick')}-{key:08x}"

    def has_result(self, function: Callable[..., object], *arguments: object) -> bool:
        """Whether the cache holds the result of a `cached` function for these arguments."""
        return _in_cache(self, inspect.unwrap(function)).check_call_in_cache(self, *arguments)


@functools.cache
def _sample_patches() -> bytes:
    """Patches of a fixed image. They change with the pyramid and the sampler, on which every result depends."""
    rng, window = np.random.default_rng(0), Window(19, 19, 19, 19)
    examples = [Example.of(rng.integers(256, size=(90, 90), dtype=np.uint8), [(10, 10, 50, 50)])]
    objects = cut_windows(examples, objects_of(examples).draw(8, rng), window, Jitter(0.1, 0.1, 0.1, 10), rng)
    return objects.tobytes() + random_background(examples, window, 8, rng).tobytes()


def cached(function: Callable[Concatenate[Lab, Arguments], Value]) -> Callable[Concatenate[Lab, Arguments], Value]:
    """Keep the function's results in the lab's cache. Its first parameter must be named `lab`."""

    @functools.wraps(function)
    def call(lab: Lab, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        return _in_cache(lab, function)(lab, *arguments, **options)

    return call


def _in_cache(lab: Lab, function: Callable[..., object]) -> Any:
    with blaming(lab.cache):
        return joblib.Memory(lab.cache, verbose=0).cache(function, ignore=["lab"])


@dataclass(frozen=True)
class Experiment:
    run: Callable[[Lab], Section]
    needs: tuple[str, ...]  # The data sets that it reads.


@dataclass(frozen=True)
class Study:
    title: str
    introduction: str
    experiments: dict[str, Experiment]
