"""The cache of compiled kernels never gives a wrong result, and never stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import facesieve

PROBE = """
from facesieve.kernels.compiler import kernel
from facesieve.middle import DOUBLE

@kernel
def probe():
    return DOUBLE
"""


@pytest.fixture
def package(tmp_path):
    """The compiler, and a kernel whose constant comes through two imports."""
    folder = tmp_path / "facesieve"
    shutil.copytree(Path(facesieve.__file__).parent / "kernels", folder / "kernels")
    files = {"probe": PROBE, "middle": "from facesieve.base import BASE\nDOUBLE = 2 * BASE", "base": "BASE = 1"}
    for name, text in (files | {"__init__": ""}).items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run_probe(package, prelude=""):
    """The kernel's result, and whether it was compiled."""
    script = f"{prelude}\nfrom facesieve.probe import probe; print(probe())"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=package.parent, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), b"compiling" in done.stderr


def test_a_change_to_an_imported_constant_is_noticed(package):
    assert [run_probe(package), run_probe(package)] == [(2, True), (2, False)]
    (package / "base.py").write_text("BASE = 4")
    assert run_probe(package) == (8, True)


def test_a_cpu_feature_that_numba_does_not_see_gets_its_own_machine_code(package):
    other_cpu = "from facesieve.kernels import cpu; cpu.features = lambda codegen: ['+dotprod']"
    assert [run_probe(package), run_probe(package, other_cpu), run_probe(package)] == [(2, True), (2, True), (2, False)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_an_emptied_file_is_made_again(package, pattern):
    run_probe(package)
    (file,) = package.parent.glob(f"cache/**/{pattern}")
    file.write_bytes(b"")
    assert [run_probe(package), run_probe(package)] == [(2, True), (2, False)]


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files, as only Unix can")
def test_a_full_disk_costs_only_time(package):
    assert run_probe(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))") == (2, True)
    assert run_probe(package) == (2, True)
