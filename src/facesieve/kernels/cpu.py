"""Which instructions the CPU has. LLVM says so on x86, but on ARM it can miss the dot product."""

import ctypes
import functools
import sys
from typing import Any

import numba

_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # From Linux's auxvec.h and hwcap.h.
_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43  # From Windows's winnt.h.


def features(codegen: Any) -> list[str]:
    """The features that kernels are compiled for, as LLVM writes them: "+avx2", "-avx512f"."""
    triple, _cpu_name, listed = codegen.magic_tuple()
    found = listed.split(",") if listed else []
    if triple.startswith(("aarch64", "arm64")):
        found.append("+neon")  # Every 64-bit ARM CPU has it.
        # A user who sets the features may be compiling for another machine, so this one has no say.
        if numba.config.CPU_FEATURES is None and has_arm_dot_product():
            found.append("+dotprod")
    return found


@functools.cache
def has_arm_dot_product() -> bool:
    """Ask the operating system of a 64-bit ARM machine whether it can run `sdot`."""
    platform = sys.platform  # Through a variable, so that mypy checks every branch on every system.
    if platform == "darwin":
        return True  # Every Apple silicon Mac can.
    if platform == "win32":
        kernel32 = ctypes.CDLL("kernel32")
        return bool(kernel32.IsProcessorFeaturePresent(_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE))
    if platform == "linux":
        libc = ctypes.CDLL(None)
        return bool(libc.getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)
    return False
