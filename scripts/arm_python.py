"""An arm64 Python that runs on an x86 Debian machine under QEMU. It is unpacked in a folder, without root."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

QEMU = "qemu-aarch64-static"

_DEBIAN_PACKAGES = "python3", "libstdc++6"
_TEST_PACKAGES = "hypothesis", "pytest", "scipy"
_PLATFORMS = "manylinux2014_aarch64", "manylinux_2_27_aarch64", "manylinux_2_28_aarch64"


def install(folder: Path) -> None:
    """Download Python and the wheels, unless `folder` has them already."""
    finished = folder / "installed"
    wheels = _requirements()
    if finished.exists() and finished.read_text().split() == wheels:
        return
    _unpack_debian_packages(folder)
    _install_wheels(folder, wheels)
    finished.write_text("\n".join(wheels))


def command(folder: Path, cpu: str, *import_paths: Path) -> list[str]:
    """The command that starts the Python in `folder` on one of QEMU's CPU models."""
    python_path = ":".join(map(str, [*import_paths, folder / "wheels"]))
    root = folder / "root"
    return [QEMU, "-cpu", cpu, "-L", str(root), "-E", f"PYTHONPATH={python_path}", str(root / "usr/bin/python3")]


def _requirements() -> list[str]:
    """What detecting and the kernel tests need, at the versions that are installed here."""
    with (Path(__file__).parents[1] / "pyproject.toml").open("rb") as file:
        dependencies = tomllib.load(file)["project"]["dependencies"]
    names = {re.split(r"[^\w.-]", dependency)[0] for dependency in dependencies} | set(_TEST_PACKAGES)
    return [f"{name}=={importlib.metadata.version(name)}" for name in sorted(names)]


def _unpack_debian_packages(folder: Path) -> None:
    # apt gets a state of its own, in which nothing is installed, so it downloads every dependency.
    state = folder / "apt"
    for name in ("lists/partial", "archives/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *_DEBIAN_PACKAGES], check=True)
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder / "root"], check=True)
    if not (folder / "root/lib").exists():  # From Debian 13 on, the loader is only in /usr/lib.
        (folder / "root/lib").symlink_to("usr/lib")


def _install_wheels(folder: Path, wheels: list[str]) -> None:
    version = (folder / "root/usr/bin/python3").resolve().name.removeprefix("python")
    target = ["--python-version", version, *(f"--platform={platform}" for platform in _PLATFORMS)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    shutil.rmtree(folder / "wheels", ignore_errors=True)  # pip would leave parts of other versions behind.
    subprocess.run([*pip, *target, "--target", folder / "wheels", *wheels], check=True)
