"""Reading labelled images in any supported format, which is told from the file's structure."""

import json
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from facesieve.collection.inputs import IMAGE_SUFFIXES, find_images
from facesieve.datasets.coco import parse_coco
from facesieve.datasets.entries import Box, entry, read_text
from facesieve.datasets.example import Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.datasets.labelme import parse_labelme
from facesieve.datasets.paths import ImageFinder
from facesieve.datasets.tables import parse_csv, parse_opencv_list
from facesieve.datasets.xml_formats import parse_imglab, parse_voc
from facesieve.datasets.yolo import parse_yolo
from facesieve.errors import DataError, FacesieveError, OptionError, blaming
from facesieve.files import PathLike

log = logging.getLogger("facesieve.datasets")

_POSITIVES = {"pos", "positive", "positives", "p", "face", "faces"}
_NEGATIVES = {"neg", "negative", "negatives", "n", "bg", "background", "non-face", "non-faces"}
_ANNOTATION_SUFFIXES = {".json", ".xml", ".yaml", ".yml", ".csv", ".tsv", ".txt", ".info", ".dat", ".lst"}
_MOST_SKIPPED = 0.2


def read_dataset(
    paths: PathLike | Iterable[PathLike],
    label: str | None = None,
    *,
    for_testing: bool = False,
    likely_label: str | None = None,
) -> list[Example]:
    """The images that annotation files or folders describe, with the boxes of one class.

    Unusable boxes are skipped with a warning. So are a few unusable images, unless `for_testing`, where
    leaving one out would change the figures. `likely_label` stands in for `label` if it is a class.

    Raises:
        DataError: A file cannot be understood, or many of its images are unusable.
        OptionError: There are several classes, and `label` names none of them.
    """
    named = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    groups = [group for path in named for group in _read_path(path, for_testing)]
    label, is_only = _choose_label([example for _, examples in groups for example in examples], label, likely_label)
    finders = {file.parent: ImageFinder(file.parent) for file, _ in groups}
    usable, problems = [], []
    for file, examples in groups:
        for example in examples:
            try:
                image = finders[file.parent].find(Path(str(example.image)), example.tags.get("twin"))
                usable.append(fit_to_image(_with_label(replace(example, image=image), label, is_only)))
            except FacesieveError as error:
                problems.append(f"{file}: {error}")
    if len(problems) > _MOST_SKIPPED * len(usable) * (not for_testing):
        raise DataError(f"{problems[0]} ({len(problems)} of {len(problems) + len(usable)} images are unusable)")
    for problem in problems:
        log.warning("%s; skipped", problem)
    if not usable:
        raise DataError(f"{named[0] if named else 'the data set'}: it lists no images")
    return _joined(usable)


def read_background(path: PathLike) -> list[Example]:
    """Images without the object: a folder of them, one file, or an OpenCV background list."""
    path = Path(path)
    if not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES:
        return read_dataset(path)
    if not (images := list(find_images([path]))):
        raise DataError(f"{path}: it holds no images")
    return [fit_to_image(Example.of(image.path)) for image in images]


def _read_path(path: Path, for_testing: bool) -> list[tuple[Path, list[Example]]]:
    """Each annotation file that `path` stands for, with its examples."""
    if not path.is_dir():
        return [(path, _read_file(path, for_testing))]
    folders = [path, *(path / name for name in ("Annotations", "annotations", "xmls", "xml"))]
    files = {
        f.resolve(): f for d in folders for f in sorted(d.glob("[!.]*")) if f.suffix.lower() in _ANNOTATION_SUFFIXES
    }
    if configurations := [f for f in files.values() if f.suffix.lower() in (".yaml", ".yml")]:
        return [(configurations[0], _read_file(configurations[0], for_testing))]
    structured = [f for f in files.values() if f.suffix.lower() in (".json", ".xml")]
    lists = [f for f in files.values() if f.suffix.lower() in (".csv", ".tsv", ".info", ".dat", ".lst")]
    groups = [(file, _read_file(file, for_testing)) for file in structured or lists]
    if len(whole_sets := [file for file, examples in groups if not (examples and "twin" in examples[0].tags)]) > 1:
        raise DataError(
            f"{path}: it holds several data sets, such as {whole_sets[0].name} and {whole_sets[1].name}; name one"
        )
    if lists and not structured:
        groups += [
            (f, _read_file(f, for_testing)) for f in files.values() if f.stem.lower() in _NEGATIVES and f not in lists
        ]
    return groups or [(path / "*", _read_crops(path))]


def _read_file(path: Path, for_testing: bool) -> list[Example]:
    with blaming(path):
        content = path.read_bytes()
        # JSON and XML state their own encodings, and these are the bytes of a mark or of white space.
        first = content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
        if first == b"<":
            root = ElementTree.fromstring(content.lstrip())
            if root.tag not in ("annotation", "dataset"):
                raise ValueError(f"expected Pascal VOC or imglab XML, but the root is <{root.tag}>")
            return (parse_voc if root.tag == "annotation" else parse_imglab)(root, path)
        if first in (b"{", b"["):
            document = json.loads(content)
            if not isinstance(document, dict) or not {"shapes", "images"} & set(document):
                raise ValueError("expected COCO JSON, with 'images', or LabelMe JSON, with 'shapes'")
            return parse_labelme(document, path) if "shapes" in document else parse_coco(document, path.parent)
        text = read_text(path)
        if re.search(r"^['\"]?(names|train)['\"]?\s*:", text, re.MULTILINE):
            return parse_yolo(yaml.safe_load(text), path, for_testing=for_testing)
        rows = parse_csv(text, path)
        return parse_opencv_list(text, path) if rows is None else rows


def _read_crops(folder: Path) -> list[Example]:
    """Each image is one object, cropped; but those under a folder with a name like `neg` have none."""
    images = list(find_images([folder]))
    inner = {image.name.parts[0].lower() for image in images if len(image.name.parts) > 1}
    if not images or inner - _POSITIVES - _NEGATIVES or any(i.path.with_suffix(".txt").exists() for i in images):
        raise DataError(
            f"{folder}: expected annotation files, a data.yaml, cropped objects, or the folders pos and neg"
        )
    crops = [(image.path, image.name.parts[0].lower() not in _NEGATIVES) for image in images]
    return [entry(Path(), str(path), [Box((0, 0, 1, 1))] * is_object, whole=is_object) for path, is_object in crops]


def _spelling(label: str) -> str:
    """The same for "Sign", "sign" and "sign.". Single letters keep their case, which may be the very point."""
    label = unicodedata.normalize("NFKC", label).strip()
    return label.casefold().rstrip(".") if len(label) > 1 else label


def _choose_label(examples: Sequence[Example], label: str | None, likely: str | None) -> tuple[str, bool]:
    """The class, and whether it is the only one."""
    labels = [tags["label"] for example in examples for tags in example.box_tags if tags["label"]]
    counts, names = Counter(map(_spelling, labels)), {_spelling(name): name for name in reversed(labels)}
    if label is None and likely and _spelling(likely) in counts:
        label = likely
    if not counts or (len(counts) == 1 if label is None else _spelling(label) in counts):
        return label or next(iter(names.values()), ""), len(counts) < 2
    classes = ", ".join(f"{names[key]} ({count})" for key, count in counts.most_common())
    problem = "there are several classes" if label is None else f"there is no class {label!r}"
    raise OptionError(f"{problem}; pick one as the label: {classes}")


def _with_label(example: Example, label: str, is_only: bool) -> Example:
    """Boxes of other classes become background. One without a class is the only class, or else ignored."""
    labels = np.array([_spelling(tags["label"]) for tags in example.box_tags], str)
    marked = replace(
        example, ignored=example.ignored | ((labels == "") & (not is_only)), tags={**example.tags, "label": label}
    )
    return marked.only((labels == "") | (labels == _spelling(label)))


def _joined(examples: Sequence[Example]) -> list[Example]:
    """An image that is listed twice would have each listing's objects mined as the other's background."""
    by_image: dict[Path, Example] = {}
    for example in examples:
        first = by_image.setdefault(key := Path(str(example.image)).resolve(), example)
        is_new = ~(example.boxes[:, None] == first.boxes).all(2).any(1)
        if is_new.any():
            by_image[key] = first.plus(example.only(is_new))
    return list(by_image.values())
