"""What an experiment is given: the data, its scale, and a memory that outlives the process."""

import functools
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from facesieve.evaluation.report import Section
from facesieve.files import write_file

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Lab:
    data: Path
    output: Path
    quick: bool

    def size(self, full: Value, quick: Value) -> Value:
        return quick if self.quick else full

    @property
    def cache(self) -> Path:
        """Apart for each data folder and scale, so that their results never mix."""
        return self.output / "cache" / f"{self.size('full', 'quick')}-{zlib.crc32(bytes(self.data.resolve())):08x}"

    def file_for(self, function: Callable[..., object], *arguments: object) -> Path:
        parts = (function.__module__.removeprefix("facesieve.studies."), function.__name__, *map(str, arguments))
        return self.cache / f"{'-'.join(parts)}.pickle"


def cached(function: Callable[Concatenate[Lab, Arguments], Value]) -> Callable[Concatenate[Lab, Arguments], Value]:
    """Keep the result on disk, under the function's name and its plain, positional arguments."""

    @functools.wraps(function)
    def recall(lab: Lab, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        file = lab.file_for(function, *arguments)
        if not file.exists():
            write_file(file, pickle.dumps(function(lab, *arguments, **options)))
        return pickle.loads(file.read_bytes())

    return recall


@dataclass(frozen=True)
class Experiment:
    run: Callable[[Lab], Section]
    needs: tuple[str, ...]  # Data sets.


@dataclass(frozen=True)
class Study:
    title: str
    introduction: str
    experiments: dict[str, Experiment]
