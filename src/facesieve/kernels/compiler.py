"""The one way that a function becomes a kernel: GIL-free, cached, and announced while it compiles."""

import contextlib
import functools
import logging
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event

from facesieve.kernels import cpu

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("facesieve")

_PACKAGE = Path(__file__).parents[1]


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where possible."""
    # Numba notices edits only to the kernel's own file, though it bakes in the constants and kernels that the file
    # imports. Cache files are named by __qualname__, so a checksum there covers the imported files too.
    function.__qualname__ += f"_{_checksum_with_imports(function.__module__):08x}"
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in every process.
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def inlined(function: Function) -> Function:
    """A piece of a kernel, pasted into each caller. Unlike a kernel, it can take and return vectors."""
    return numba.njit(function, inline="always")


@functools.cache
def _checksum_with_imports(module: str) -> int:
    """Of the module's source, and that of each module of the package that it imports, directly or not."""
    reached, waiting = {module}, [module]
    while waiting:
        new = _read_module(waiting.pop())[1] - reached
        reached |= new
        waiting += new
    return zlib.crc32(repr([_read_module(name)[0] for name in sorted(reached)]).encode())


@functools.cache
def _read_module(module: str) -> tuple[int, set[str]]:
    """The checksum of a module's source and the names that it imports. A name that is no module has neither."""
    path = _PACKAGE.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    source = file.read_text(encoding="utf-8") if file.is_file() else ""
    imports = re.findall(r"^from (facesieve\.[\w.]+) import ([a-z_]*)", source, re.MULTILINE)
    return zlib.crc32(source.encode()), {
        name for base, first in imports for name in (base, f"{base}.{first}".strip("."))
    }


class _ForgivingCache(caching.FunctionCache):
    """The cache only saves time, so a damaged file or a full disk must not stop a run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Two ARM machines that share a cache can look alike to Numba when only one has the dot product.
        return *super()._index_key(sig, codegen), tuple(cpu.features(codegen))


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
