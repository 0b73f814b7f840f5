"""What an experiment is given: the data, the size of the run, and a cache on disk."""

import functools
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import joblib  # type: ignore[import-untyped]

from facesieve.errors import blaming
from facesieve.evaluation.report import Section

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
        """There is a folder for each data folder and size of run, so that their results never mix."""
        return self.output / "cache" / f"{self.size('full', 'quick')}-{zlib.crc32(bytes(self.data.resolve())):08x}"

    def has_result(self, function: Callable[..., object], *arguments: object) -> bool:
        """Whether the cache holds the result of a `cached` function for these arguments."""
        return _in_cache(self, inspect.unwrap(function)).check_call_in_cache(self, *arguments)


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
