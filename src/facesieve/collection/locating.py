"""Working out which files the paths in a results file mean, when `detect` may have run in another folder."""

import os
from collections.abc import Collection
from pathlib import Path

from facesieve.errors import DataError

_PATHS_TRIED = 200  # This many paths are enough to compare the folders that they might start from.


def locate(paths: Collection[Path], results_file: Path, inputs: Collection[Path]) -> dict[Path, str]:
    """The real path of the file that each of `paths` means.

    All the relative paths start from one folder: the one in which most of them exist. That may be the working folder,
    the results file's, or one above the inputs. Absolute paths of which none exists have moved, and are found likewise.
    """
    has_backslashes = any("\\" in path.as_posix() for path in inputs)  # If not, one in `paths` is from Windows.
    names = {path: path if has_backslashes else Path(str(path).replace("\\", "/")) for path in paths}
    absolute = [name for name in names.values() if name.is_absolute()]
    if absolute and len(absolute) == len(names) and not any(map(os.path.exists, absolute)):
        root = Path(os.path.commonpath([name.parent for name in absolute])).parent  # Its folder must keep its name.
        names = {path: name.relative_to(root) for path, name in names.items()}
    relative = [name for name in names.values() if not name.is_absolute()]
    start = _starting_folder(relative, results_file, inputs) if relative else Path()
    return {path: os.path.realpath(start / name) for path, name in names.items()}


def _starting_folder(names: list[Path], results_file: Path, inputs: Collection[Path]) -> Path:
    usual = {Path(os.path.realpath(folder)) for folder in (Path(), results_file.parent)}
    matching = _folders_that_lead_to(inputs, names)
    sample = names[:: len(names) // _PATHS_TRIED + 1]
    counts = {folder: sum(os.path.exists(_joined(folder, name)) for name in sample) for folder in usual | matching}
    best = {folder for folder, count in counts.items() if count == max(counts.values())}
    best = (best & usual) or best
    real_inputs = set(map(os.path.realpath, inputs))
    meanings = {frozenset(real_inputs.intersection(os.path.realpath(f / name) for name in names)): f for f in best}
    choices = sorted(folder for files, folder in meanings.items() if files)
    if len(choices) > 1:
        raise DataError(
            f"{results_file}: its paths, such as {names[0]}, could start from {choices[0]} or from {choices[1]}; "
            "put it in the folder that they start from, and run blur there"
        )
    return choices[0] if choices else min(best)


def _folders_that_lead_to(inputs: Collection[Path], names: list[Path]) -> set[Path]:
    """The folders from which one of the names leads to one of the inputs."""
    depths = {}  # For the part of each name after any "..", how many of those there are.
    for name in names:
        parts = Path(os.path.normpath(name)).parts
        depths[parts[parts.count("..") :]] = parts.count("..")
    folders = set()
    for file in (Path(os.path.abspath(path)) for path in inputs):
        for length in range(1, len(file.parts)):
            if (depth := depths.get(file.parts[-length:])) is not None:
                # Any subfolder at that depth will do, even one that does not exist.
                folders.add(Path(os.path.realpath(file.parents[length - 1]), *["_"] * depth))
    return folders


def _joined(folder: Path, name: Path) -> str:
    return os.path.normpath(folder / name)
