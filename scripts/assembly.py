"""Finding loops, and spills in them, in x86 and ARM assembly as LLVM prints it."""

import re

_VECTOR_REGISTER = re.compile(r"%[xyz]mm\d|\b[qdv]\d")
_STACK_ADDRESS = re.compile(r"\(%rsp\)|\[sp\b|\[x29, #-")


def inner_loops(assembly: str, instruction: str) -> list[list[str]]:
    """The lines of each loop that holds `instruction` and does not overlap a shorter such loop."""
    lines, labels, loops = [], {}, []
    for line in map(str.strip, assembly.splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(lines)
        elif line and not line.startswith("."):
            lines.append(line)
            target = line.split()[-1]
            if "LBB" in target and target in labels:  # A jump backwards.
                loops.append(range(labels[target], len(lines)))

    inner, taken = [], set()
    for loop in sorted(loops, key=len):
        body = lines[loop.start : loop.stop]
        if count(body, instruction) and taken.isdisjoint(loop):
            inner.append(body)
            taken.update(loop)
    return inner


def count(lines: list[str], instruction: str) -> int:
    """The instructions whose names start with `instruction`."""
    return sum(re.search(rf"\b{instruction}", line) is not None for line in lines)


def count_spills(lines: list[str]) -> int:
    """The instructions that write a vector to the stack or read one back."""
    return sum(bool(_VECTOR_REGISTER.search(line) and _STACK_ADDRESS.search(line)) for line in lines)
