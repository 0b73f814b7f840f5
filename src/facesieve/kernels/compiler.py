"""The decorators that make kernels. A kernel releases the GIL, is cached on disk, and logs when it must compile."""

import contextlib
import functools
import logging
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from facesieve.kernels import cpu

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("facesieve")

_PACKAGE = Path(__file__).parents[1]


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where possible."""
    # The machine code includes constants and kernels from imported files, but Numba only notices edits to the kernel's
    # own file. It names cache files after __qualname__, so a checksum in that name makes it notice the others too.
    function.__qualname__ += f"_{_checksum_with_imports(function.__module__):08x}"
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in every process.
        dispatcher._cache = _FaultTolerantCache(function)
    return dispatcher


def inlined(function: Function) -> Function:
    """Compile `function` as part of each kernel that calls it. Unlike a kernel, it can take and return vectors."""
    return numba.njit(function, inline="always")


@functools.cache
def _checksum_with_imports(module: str) -> int:
    """A checksum of the module and of every module of this package that it imports, directly or not."""
    found, unread = {module}, [module]
    while unread:
        new = _read_module(unread.pop()).imports - found
        found |= new
        unread += new
    return zlib.crc32(repr([_read_module(name).checksum for name in sorted(found)]).encode())


class _Module(NamedTuple):
    checksum: int
    imports: set[str]


@functools.cache
def _read_module(module: str) -> _Module:
    """A name that is not a module, such as an imported function's, reads as an empty file."""
    path = _PACKAGE.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    source = file.read_text(encoding="utf-8") if file.is_file() else ""
    imports = re.findall(r"^from (facesieve\.[\w.]+) import ([a-z_]*)", source, re.MULTILINE)
    # In "from a import b", b may be a module too.
    names = {name for base, first in imports for name in (base, f"{base}.{first}".strip("."))}
    return _Module(zlib.crc32(source.encode()), names)


class _FaultTolerantCache(caching.FunctionCache):
    """The cache only saves time, so a damaged file or a full disk must not stop a run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first imports all that compiling needs, which is a fifth of a short command's time.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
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
    """Logs a message at the first compilation, to explain the wait."""

    has_logged = False

    def on_start(self, started: Any) -> None:
        if not self.has_logged and started.data["dispatcher"].py_func.__module__.startswith("facesieve."):
            self.has_logged = True
            log.warning("facesieve is compiling its kernels for this CPU; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
