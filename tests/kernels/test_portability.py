"""The kernels on CPUs with fewer instructions, and where nothing can be cached."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding
import numba
import pytest

from facesieve.kernels import cpu, instructions

# The features that select each instruction set which is not the fastest of its architecture.
OLDER_SETS = {
    "portable": ["sse2"],
    "ssse3": ["sse2", "ssse3"],
    "avx2": ["avx2", "fma"],
    "avxvnni": ["avx2", "fma", "avxvnni"],
    "avx512bw": ["avx2", "fma", "avx512f", "avx512bw", "avx512vl"],
    "neon": ["neon"],
}
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
INNER_LOOPS = Path(__file__).parents[2] / "scripts/inner_loops.py"
DETECT = ["-m", "facesieve", "detect", "--format", "jsonl", "--threshold", "0"]


def run(arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("name", OLDER_SETS)
def test_an_older_cpu_gets_the_same_results_from_loops_that_do_not_spill(name, photo, tmp_path):
    host = {"neon": True} if IS_ARM else llvmlite.binding.get_host_cpu_features()
    if not all(host.get(feature) for feature in OLDER_SETS[name]):
        pytest.skip(f"this CPU cannot run the {name} forms")
    older = {
        "NUMBA_CPU_NAME": "generic" if IS_ARM else "x86-64",
        "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in OLDER_SETS[name]),
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert f"Instruction set: {name}\n" in run([INNER_LOOPS], **older).stdout
    assert run([*DETECT, photo], **older).stdout == run([*DETECT, photo]).stdout
    assert not run([*DETECT, photo], **older).stderr


@pytest.mark.parametrize(
    ("triple", "listed", "is_set_by_user", "system_has_it", "expected"),
    [
        ("aarch64-unknown-linux-gnu", "+aes,-sve", False, True, "dotprod"),
        ("aarch64-unknown-linux-gnu", "+aes,-sve", False, False, "neon"),
        ("arm64-apple-darwin24.0.0", "", False, True, "dotprod"),
        ("aarch64-pc-windows-msvc", "", True, True, "neon"),
        ("aarch64-unknown-linux-gnu", "+dotprod", True, False, "dotprod"),
        ("x86_64-unknown-linux-gnu", "+ssse3,+avx2,-avx512bw", False, True, "avx2"),
        ("riscv64-unknown-linux-gnu", "", False, True, "portable"),
    ],
)
def test_the_choice_of_instruction_set(monkeypatch, triple, listed, is_set_by_user, system_has_it, expected):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", listed if is_set_by_user else None)
    monkeypatch.setattr(cpu, "has_arm_dot_product", lambda: system_has_it)
    codegen = SimpleNamespace(magic_tuple=lambda: (triple, "generic", listed))
    assert instructions.choose(codegen).feature == expected


def test_warmup_compiles_all_that_detecting_needs(photo, tmp_path):
    run(["-c", "import facesieve; facesieve.warmup()"], NUMBA_CACHE_DIR=str(tmp_path))
    assert not run([*DETECT, "--min-size", "8", "--rotation", "any", photo], NUMBA_CACHE_DIR=str(tmp_path)).stderr


def test_detecting_works_where_no_cache_can_be_written(photo):
    done = run([*DETECT, photo], NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")
    assert done.stderr.count("compiling") == 1
    assert done.stdout == run([*DETECT, photo]).stdout


def test_detecting_imports_nothing_that_only_training_needs(photo):
    script = f"import sys, facesieve.cli; facesieve.detect({str(photo)!r}); print(*sys.modules)"
    modules = set(run(["-c", script]).stdout.split())
    assert "facesieve.detector" in modules
    assert not modules & {"torch", "sklearn", "matplotlib", "facesieve.training", "facesieve.evaluation"}
