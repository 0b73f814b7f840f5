"""Reading a folder: finding its annotation files, or recognising that it holds cropped objects."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from facesieve.collection.inputs import IMAGE_SUFFIXES
from facesieve.collection.manifest import is_manifest
from facesieve.datasets.entries import Box, located_entry
from facesieve.datasets.example import Example, FileInfo
from facesieve.datasets.formats import read_file
from facesieve.datasets.layout import (
    ANNOTATION_FOLDERS,
    IMAGE_FOLDERS,
    check_one_split,
    files_under,
    folded,
    subfolders,
)
from facesieve.datasets.tables import has_csv_header
from facesieve.datasets.yolo import data_yamls, read_yolo_folder
from facesieve.errors import DataError, blaming

_POSITIVES = {"pos", "positive", "positives", "p", "face", "faces"}
_NEGATIVES = {"neg", "negative", "negatives", "n", "bg", "background", "non-face", "non-faces"}

_DOCUMENT_SUFFIXES = {".json", ".xml"}
_LIST_SUFFIXES = {".csv", ".tsv", ".txt", ".info", ".dat", ".lst", ""}
_UNREAD_SUFFIXES = {".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".mat", ".parquet"}

_IMAGE_NAME = re.compile("(" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))) + r")\b", re.IGNORECASE)
_FOUR_NUMBERS = re.compile(r"""(?<![\w.])(?:-?[\d.]+[ \t,;|"]+){3}-?\d""")


def read_folder(folder: Path, *, for_testing: bool) -> dict[Path, list[Example]]:
    """The folder's annotation files, each with its examples."""
    if yamls := data_yamls(folder):
        _check_one_set(folder, yamls)
        return {yamls[0]: read_file(yamls[0], for_testing=for_testing)}
    images, others = files_under(folder)
    others = [file for file in others if not is_manifest(file)]  # Its boxes are in the photos that were cropped.
    near = {folder, *subfolders(folder, ANNOTATION_FOLDERS)}
    documents = {file: read_file(file) for file in others if file.parent in near and _is_document(file)}
    per_image = {file: examples for file, examples in documents.items() if _is_per_image(examples)}
    whole_sets = {file: examples for file, examples in documents.items() if file not in per_image}
    texts = [file for file in others if file.parent in near and file.suffix.lower() in _LIST_SUFFIXES]

    if not per_image and (sets := [*whole_sets, *filter(_is_box_list, texts)]):
        _check_one_set(folder, sets)
        return whole_sets or {file: read_file(file) for file in [*sets, *filter(_is_background_list, texts)]}

    per_image |= {file: read_file(file) for file in others if file.parent not in near and _describes_one_image(file)}
    if per_image:
        check_one_split(folder, per_image)
        # A file for the whole set is usually a conversion of these files. If it lists other images, it is another set.
        stems = {_stem(examples[0]) for examples in per_image.values()} | {file.stem for file in per_image}
        other_sets = [file for file, examples in whole_sets.items() if not stems.issuperset(map(_stem, examples))]
        _check_one_set(folder, [next(iter(per_image)), *other_sets])
        return per_image
    return {folder: read_yolo_folder(folder) or _read_crops(folder, images, others)}


def _read_crops(folder: Path, images: Sequence[Path], others: Sequence[Path]) -> list[Example]:
    """Read each image as one cropped object, except that those under a folder such as `neg` are background."""
    kinds = [image.relative_to(folder).parts[0].lower() if image.parent != folder else "pos" for image in images]
    # Refuse at any sign of annotations, because whole photos would otherwise silently be learned as crops.
    signs = [file for file in others if _may_hold_boxes(file)]
    if _NEGATIVES.isdisjoint(kinds):
        signs += filter(_is_background_list, others)
    here = Path(os.path.abspath(folder))
    if folded(here.name) in IMAGE_FOLDERS:
        signs += subfolders(here.parent, ANNOTATION_FOLDERS)
    if signs:
        raise DataError(
            f"{folder}: {signs[0]} may describe its images. Give that in place of this folder, "
            "or move it away if they are cropped objects"
        )
    if not images or set(kinds) - _POSITIVES - _NEGATIVES:
        raise DataError(
            f"{folder}: expected annotation files, a data.yaml, the folders images and labels, "
            "cropped objects, or the folders pos and neg"
        )
    cropped = FileInfo(units="whole_image")
    return [
        located_entry(image, [Box((0, 0, 1, 1))], cropped) if kind in _POSITIVES else located_entry(image, [])
        for image, kind in zip(images, kinds, strict=True)
    ]


def _check_one_set(folder: Path, files: Sequence[Path]) -> None:
    if len(files) > 1:
        raise DataError(f"{folder}: it holds several data sets, such as {files[0].name} and {files[1].name}; name one")


def _stem(example: Example) -> str:
    return Path(str(example.image)).stem


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in _DOCUMENT_SUFFIXES


def _is_per_image(examples: Sequence[Example]) -> bool:
    return bool(examples) and examples[0].file_info.is_per_image


def _describes_one_image(file: Path) -> bool:
    """Whether the file is VOC or LabelMe. This looks before parsing, since subfolders may hold any XML or JSON."""
    return _is_document(file) and bool(re.search(r'<annotation[\s>]|"shapes"', _skim(file)))


def _is_box_list(file: Path) -> bool:
    """Whether the file is a table or an OpenCV info file, and not a read-me, a class list or a background list."""
    text = _skim(file)
    with blaming(file):
        return has_csv_header(text) or bool(_IMAGE_NAME.search(text) and _FOUR_NUMBERS.search(text))


def _is_background_list(file: Path) -> bool:
    return file.stem.lower() in _NEGATIVES and file.suffix.lower() in _LIST_SUFFIXES


def _may_hold_boxes(file: Path) -> bool:
    if file.suffix.lower() in (".txt", ""):
        return bool(_FOUR_NUMBERS.search(_skim(file)))
    is_data = file.suffix.lower() in _DOCUMENT_SUFFIXES | _LIST_SUFFIXES | _UNREAD_SUFFIXES
    return is_data and not _is_background_list(file)


def _skim(file: Path) -> str:
    """The ASCII text at the start of any file. It is enough to tell the format; the parser reports a bad encoding."""
    with blaming(file), file.open("rb") as stream:
        return stream.read(1 << 16).decode("ascii", "ignore").replace("\0", "")
