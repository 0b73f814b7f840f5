"""What the names of a data set's folders and files say about their contents."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from facesieve.collection.inputs import find_images
from facesieve.errors import DataError

IMAGE_FOLDERS = frozenset({"images", "jpegimages", "img", "imgs"})
ANNOTATION_FOLDERS = frozenset({"annotations", "annotation", "annots", "ann", "labels", "xmls", "xml"})

_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


def folded(name: str) -> str:
    """Normalise a file name for comparison, because Windows ignores case and macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold()


def splits_in(*names: str) -> frozenset[str]:
    """Which of "train", "val" and "test" the names mention, as `instances_val2017` and `valid` do."""
    return frozenset(_SPLIT.findall("/".join(names).lower()))


def subfolders(folder: Path, names: Iterable[str]) -> list[Path]:
    """The folders in `folder` that have one of these lower-case names, in any case."""
    return sorted(child for child in folder.glob("*/") if folded(child.name) in names)


def files_under(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the other files at any depth. Hidden ones, such as a notebook's checkpoints, are left out."""

    def is_visible(file: Path) -> bool:
        return not any(part.startswith(".") for part in file.relative_to(folder).parts)

    others: list[Path] = []
    images = [source.path for source in find_images([folder], passed_over=others.append)]
    return list(filter(is_visible, images)), [file for file in others if is_visible(file) and file.is_file()]


def check_one_split(folder: Path, files: Iterable[Path]) -> None:
    """Refuse files from several splits. Reading `train/` and `test/` as one set would train on the test images."""
    by_split = {splits_in(*file.parent.relative_to(folder).parts): file.parent for file in files}
    if len(by_split) > 1:
        first, second, *_ = by_split.values()
        raise DataError(f"{folder}: it holds several splits, such as {first} and {second}; name one")
