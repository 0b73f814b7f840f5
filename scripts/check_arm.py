"""Check the ARM kernels on an x86 Debian machine, under QEMU. See docs/processors.md."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import arm_python

ROOT = Path(__file__).resolve().parents[1]

CPUS = {"neoverse-n1": "dotprod", "cortex-a72": "neon"}
"""QEMU's models of a Graviton2 and a Raspberry Pi 4, and the instruction set that each must get."""

# A low threshold, so that weak detections are compared too.
DETECT = ["-m", "facesieve", "detect", "--format", "jsonl", "--threshold", "0", "examples/astronaut.jpg"]


def run(command: list[str], **environment: str) -> str:
    """The command's output. If it fails, so does this script."""
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}This command failed: {' '.join(command)}")
    return done.stdout


def detect(python: list[str], **environment: str) -> list[dict]:
    return json.loads(run([*python, *DETECT], **environment))["detections"]


def check(folder: Path, cpu: str, x86_detections: list[dict]) -> None:
    print(f"== {cpu}", flush=True)
    python = arm_python.command(folder, cpu, ROOT / "src")
    with tempfile.TemporaryDirectory() as cache:
        report = run([*python, "scripts/inner_loops.py"], NUMBA_CACHE_DIR=cache)
        print(report, end="", flush=True)
        detections = detect(python, NUMBA_CACHE_DIR=cache)
    if f"Instruction set: {CPUS[cpu]}\n" not in report:
        sys.exit(f"This CPU should get the {CPUS[cpu]} forms.")
    if detections != x86_detections:
        sys.exit(f"The detections differ.\nx86: {x86_detections}\nARM: {detections}")
    print(f"ok      all {len(detections)} detections are the same as on x86", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", choices=CPUS, help="check only this CPU")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/arm", help="where to keep the arm64 Python")
    options = parser.parse_args()
    if not shutil.which(arm_python.QEMU):
        sys.exit(f"{arm_python.QEMU} was not found. Install it with: sudo apt-get install qemu-user-static")

    folder = options.folder.resolve()
    arm_python.install(folder)
    x86_detections = detect([sys.executable], PYTHONPATH=str(ROOT / "src"))
    if not x86_detections:
        sys.exit("x86 detected nothing, so there is nothing to compare.")
    for cpu in [options.cpu] if options.cpu else CPUS:
        check(folder, cpu, x86_detections)


if __name__ == "__main__":
    main()
