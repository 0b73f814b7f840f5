"""The one way that a function becomes a kernel: GIL-free, cached, and announced while it compiles."""

import contextlib
import functools
import inspect
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("facesieve")


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where possible."""
    # Numba names cache files by __qualname__, and misses edits to callees in other files.
    function.__qualname__ += f"_{_digest_of_callees(function):08x}"
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in every process.
        dispatcher.enable_caching()
    return dispatcher


def _digest_of_callees(function: Callable[..., Any]) -> int:
    imported = [
        value.py_func
        for value in function.__globals__.values()
        if isinstance(value, Dispatcher) and value.py_func.__module__ != function.__module__
    ]
    files = [*sorted(Path(__file__).parent.glob("*.py")), *(Path(inspect.getfile(f)) for f in imported)]
    parts = [_digest_of_file(file) for file in files], [f.__qualname__ for f in imported]
    return zlib.crc32(repr(parts).encode())


@functools.cache
def _digest_of_file(file: Path) -> int:
    return zlib.crc32(file.read_bytes())


class _CompileNotice(event.Listener):
    """Says once why a call is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("facesieve."):
            self.said = True
            log.warning("facesieve is compiling its kernels for this CPU; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
