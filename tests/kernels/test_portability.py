"""The kernels on CPUs with fewer instructions, and where nothing can be cached."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

X86_FORMS = {"sse2": [], "avx2": ["ssse3", "avx", "avx2"], "avx512": ["avx2", "avx512f", "avx512bw", "avx512vl"]}
KERNEL_TESTS = [Path(__file__).parents[1] / name for name in ("kernels/test_kernels.py", "nn", "scan/test_colour.py")]
DETECT = ["-m", "facesieve", "detect", "--format", "jsonl", "--threshold", "0"]


def run(arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="the forms are x86's")
@pytest.mark.parametrize("form", X86_FORMS)
def test_an_older_cpu_gets_the_same_results(form, photo, tmp_path):
    host = llvmlite.binding.get_host_cpu_features()
    if not all(host.get(feature) for feature in X86_FORMS[form]):
        pytest.skip(f"this CPU lacks {form}")
    features = ",".join(f"+{feature}" for feature in ["sse2", *X86_FORMS[form]])
    older = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    first = run([*DETECT, photo], **older)
    assert first.stdout == run([*DETECT, photo]).stdout
    assert first.stderr.count("compiling") == 1
    assert not run([*DETECT, photo], **older).stderr
    run(["-m", "pytest", "-q", *KERNEL_TESTS], **older)


def test_warmup_compiles_all_that_detecting_needs(photo, tmp_path):
    run(["-c", "import facesieve; facesieve.warmup()"], NUMBA_CACHE_DIR=str(tmp_path))
    assert not run([*DETECT, "--min-size", "8", "--rotation", "any", photo], NUMBA_CACHE_DIR=str(tmp_path)).stderr


def test_detecting_works_where_no_cache_can_be_written(photo):
    done = run([*DETECT, photo], NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")
    assert "compiling" in done.stderr
    assert done.stdout == run([*DETECT, photo]).stdout


def test_detecting_imports_nothing_that_only_training_needs(photo):
    script = f"import sys, facesieve.cli; facesieve.detect({str(photo)!r}); print(*sys.modules)"
    modules = set(run(["-c", script]).stdout.split())
    assert "facesieve.detector" in modules
    assert not modules & {"torch", "sklearn", "matplotlib", "facesieve.training", "facesieve.evaluation"}
