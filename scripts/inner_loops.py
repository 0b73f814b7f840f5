"""Run the kernel tests, then check the machine code of the inner loops that they compiled.

Each loop must hold the instruction that was written for this CPU, and must not spill vectors to the stack.
Numba shows no assembly for a kernel that it loaded from its cache, so NUMBA_CACHE_DIR must name an empty folder.
"""

import sys
from pathlib import Path

import assembly
import pytest
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from facesieve.kernels import instructions

TESTS = Path(__file__).parents[1] / "tests"
KERNEL_TESTS = "kernels/test_kernels.py", "kernels/test_matrix.py", "kernels/test_tile.py", "nn", "scan/test_colour.py"

# For each instruction set, the instruction that an operation must compile to.
# x86's shuffle loops are left out: LLVM uses pshufb for much else, so they cannot be told from other loops.
EXPECTED = {
    "avx512vnni": {"multiply_tile": "vpdpbusd", "multiply_add": "vfmadd"},
    "avx512bw": {"multiply_tile": "vpmaddubsw", "multiply_add": "vfmadd"},
    "avxvnni": {"multiply_tile": "vpdpbusd", "multiply_add": "vfmadd"},
    "avx2": {"multiply_tile": "vpmaddubsw", "multiply_add": "vfmadd"},
    "ssse3": {"multiply_tile": "pmaddubsw", "multiply_add": "mulps"},
    "portable": {"multiply_tile": "pmullw", "multiply_add": "mulps"},  # As they compile for SSE2.
    "dotprod": {"multiply_tile": "sdot", "multiply_add": "fmla", "shuffle": "tbl"},
    "neon": {"multiply_tile": "sadalp", "multiply_add": "fmla", "shuffle": "tbl"},
}


def compiled_kernels_that_call(operation: str) -> list[Dispatcher]:
    modules = [module for name, module in sys.modules.items() if name.startswith("facesieve.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    callers = [kernel for kernel in kernels if kernel.signatures and operation in kernel.py_func.__code__.co_names]
    return sorted(callers, key=lambda kernel: kernel.__name__)


def check(operation: str, instruction: str) -> bool:
    """Print a line for each kernel that calls `operation`, and return whether all of them pass."""
    passed = []
    for kernel in compiled_kernels_that_call(operation):
        loops = assembly.inner_loops(kernel.inspect_asm(kernel.signatures[0]), instruction)
        # The main loop is the one with the most: LLVM also uses a few shuffles of its own elsewhere.
        most = max((assembly.count(loop, instruction) for loop in loops), default=0)
        main_loops = [loop for loop in loops if assembly.count(loop, instruction) == most]
        worst = max(main_loops, key=assembly.count_spills, default=[])
        spills = assembly.count_spills(worst)
        passed.append(most > 0 and spills == 0)
        verdict = "ok" if passed[-1] else "FAILED"
        print(f"{verdict:8}{kernel.__name__}: {most} {instruction} in {len(worst)} instructions, {spills} spills")
    return bool(passed) and all(passed)


def main() -> int:
    name = instructions.choose(cpu_target.target_context.codegen()).feature
    print(f"Instruction set: {name}", flush=True)
    if pytest.main(["-q", *(str(TESTS / test) for test in KERNEL_TESTS)]):
        return 1
    passed = [check(operation, instruction) for operation, instruction in EXPECTED[name].items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
