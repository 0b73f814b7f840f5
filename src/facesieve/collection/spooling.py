"""Results that wait on disk, so that memory does not grow with a video's length."""

import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from facesieve.collection.results import Result
from facesieve.files import naming_os_errors

_BYTES_IN_MEMORY = 1 << 18


class SpooledResults(Sequence[Result]):
    """The results for the frames of one file. Each is read back with the final count as its `frames`.

    Iterating is quick; indexing reads from the start.
    """

    def __init__(self, results: Iterable[Result] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        self._count = 0
        for result in results:
            self.append(result)

    def append(self, result: Result) -> None:
        with naming_os_errors(tempfile.gettempdir()):
            self._file.seek(0, os.SEEK_END)
            pickle.dump(result, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Result]:
        position = 0
        for _ in range(self._count):
            self._file.seek(position)
            result, position = pickle.load(self._file), self._file.tell()
            yield replace(result, frames=self._count)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return next(itertools.islice(self, range(self._count)[index], None))

    def __reduce__(self) -> tuple[type, tuple[list[Result]]]:
        return list, (list(self),)  # A cluster's worker sends its results, not its file.
