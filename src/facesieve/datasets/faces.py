"""The research data behind the shipped models and the studies. docs/data.md gives its layout."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facesieve.arrays import Bytes
from facesieve.datasets.coco import read_coco
from facesieve.datasets.example import Example
from facesieve.errors import DataError, blaming
from facesieve.images import read_gray

LANDMARKS = "left_eye", "right_eye", "nose", "left_mouth", "right_mouth"
MIRROR = 1, 0, 2, 4, 3

CONTENTS = {
    "train/scenes": "photos with every face boxed, such as WIDER FACE's training set, and annotations.json",
    "train/scenery": "photos without faces, and annotations.json",
    "train/portraits": "crops of one face with five landmarks, and annotations.json",
    "more/wider": "colour photos of WIDER FACE with every face boxed, and annotations.json",
    "more/fddb": "FDDB's photos",
    "more/voc-trainval": "Pascal VOC 2007's JPEGImages and Annotations, for training and validation",
    "more/voc-test": "Pascal VOC 2007's JPEGImages and Annotations, for testing",
    "more/coco-people": "COCO photos with people",
    "more/mafa": "MAFA's photos in JPEGImages, with VOC files in Annotations",
    "more/masks": "photos of masked faces in images, with VOC files in annotations",
    "more/fairface": "FairFace's training crops, less those in val/fairface",
    "peers": "scrfd_2.5g.onnx",
    "val/wider": "photos with every face boxed that are not in train/, and annotations.json",
    "test/cmu": "CMU+MIT test set 1, and annotations.json",
    "cbcl": "CBCL Face Database #1, as {train,test}/{face,non-face}/*.pgm; or cbcl.npz beside this folder",
    "orl": "the ORL Database of Faces, as s1/1.pgm to s40/10.pgm",
    "heads": "heads.npz, a morphable head",
}


def require(data: Path, *names: str) -> None:
    """Raise `DataError` if any of the named data sets is missing. The message says what each must hold."""
    missing = [n for n in names if not (data / n).is_dir() and not (data / f"{n}.npz").is_file()]
    if missing:
        needs = "; ".join(f"{data / name} must hold {CONTENTS[name]}" for name in missing)
        raise DataError(f"data is missing: {needs}. See docs/data.md, and `facesieve prepare`")


def read_set(data: Path, name: str) -> list[Example]:
    require(data, name)
    return read_coco(data / name)


def is_held_out(portrait: Example) -> bool:
    """A tenth of the AFLW photos is kept out of training, to measure landmarks on."""
    return portrait.attributes.get("source") == "aflw" and portrait.attributes["photo"] % 10 == 0


def is_drawn(example: Example) -> bool:
    """Whether an image of the CMU test set shows drawn faces, and not photographed ones."""
    return bool(example.attributes.get("drawn"))


def read_portraits(data: Path) -> list[Example]:
    """The training portraits. They may show other, unlabelled faces, so they are not used as background."""
    return [replace(p, exhaustive=False) for p in read_set(data, "train/portraits") if not is_held_out(p)]


def read_training(data: Path) -> list[Example]:
    require(data, "train/scenes", "train/scenery", "train/portraits")
    return [*read_set(data, "train/scenes"), *read_set(data, "train/scenery"), *read_portraits(data)]


def read_cbcl(data: Path, split: str) -> tuple[Bytes, Bytes]:
    """The 19x19 faces and non-faces of "train" or "test"."""
    require(data, "cbcl")
    archive = data / "cbcl.npz"
    if archive.is_file():
        with blaming(archive), np.load(archive) as arrays:
            return arrays[f"{split}_faces"], arrays[f"{split}_nonfaces"]
    return _read_patches(data / "cbcl" / split / "face"), _read_patches(data / "cbcl" / split / "non-face")


def _read_patches(folder: Path) -> Bytes:
    patches = [read_gray(file) for file in sorted(folder.glob("*.pgm"))]
    if {patch.shape for patch in patches} != {(19, 19)}:
        raise DataError(f"{folder} must hold 19x19 PGM files")
    return np.array(patches)
