"""Reading labelled images in any supported format, checked against the images."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from facesieve.collection.inputs import IMAGE_SUFFIXES, find_images
from facesieve.datasets.classes import choose_classes, with_classes
from facesieve.datasets.example import Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.datasets.folders import read_folder
from facesieve.datasets.formats import read_file
from facesieve.datasets.paths import Reference, locate_images
from facesieve.errors import DataError, FacesieveError, OptionError
from facesieve.files import PathLike

log = logging.getLogger("facesieve.datasets")

_MAX_SKIPPED_PER_USABLE = 0.2


@dataclass(frozen=True)
class _Listing:
    """An example, and the file that lists it."""

    file: Path
    example: Example
    missing: str = ""  # Why its image was not found.


def read_dataset(
    paths: PathLike | Iterable[PathLike],
    label: str | Iterable[str] | None = None,
    *,
    for_testing: bool = False,
    likely_label: str | Iterable[str] | None = None,
) -> list[Example]:
    """Read the images that annotation files or folders describe, with the class of each box in `Example.labels`.

    `label` is the class or classes to keep; the boxes of others become background. Without it, the classes of
    `likely_label` are kept if the data has any of them, and otherwise all.

    Unusable boxes are skipped with a warning. A few unusable images are skipped too, except with `for_testing`, where
    leaving one out would change the figures. The examples are evaluated by COCO's matching rule; see
    `facesieve.evaluation.match`.

    Raises:
        DataError: A file cannot be understood, or many of its images are unusable.
        OptionError: A `label` is not one of the classes.
    """
    named = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    listings = [listing for path in named for listing in _read_path(path, for_testing)]
    if wanted := _as_names(label):
        _check_class_columns(listings, wanted[0])
    try:
        classes, others = choose_classes([listing.example for listing in listings], wanted, _as_names(likely_label))
    except OptionError as error:
        raise OptionError(f"{', '.join(map(str, named))}: {error}") from None
    usable, problems = [], []
    for listing in listings:
        if listing.missing:
            problems.append(f"{listing.file}: {listing.missing}")
            continue
        try:
            example = fit_to_image(with_classes(listing.example, classes, others))
            usable.append(replace(example, matching="coco"))
        except FacesieveError as error:
            problems.append(f"{listing.file}: {error}")
    if len(problems) > _MAX_SKIPPED_PER_USABLE * len(usable) * (not for_testing):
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


def _as_names(labels: str | Iterable[str] | None) -> list[str]:
    return [labels] if isinstance(labels, str) else [] if labels is None else [str(label) for label in labels]


def _read_path(path: Path, for_testing: bool) -> list[_Listing]:
    if path.is_dir():
        by_file = read_folder(path, for_testing=for_testing)
    else:
        by_file = {path: read_file(path, for_testing=for_testing)}
    listings = [_Listing(file, example) for file, examples in by_file.items() for example in examples]
    references = {
        index: Reference(listing.file, written, listing.example.file_info.is_per_image)
        for index, listing in enumerate(listings)
        if (written := listing.example.file_info.written_path)
    }
    images = locate_images(list(references.values()))
    for index, reference in references.items():
        listing, image = listings[index], images[reference]
        if isinstance(image, Path):
            listings[index] = replace(listing, example=replace(listing.example, image=image))
        else:
            listings[index] = replace(listing, missing=str(image))
    return listings


def _check_class_columns(listings: Sequence[_Listing], label: str) -> None:
    """Refuse a label for a table whose classes may be under an unknown heading, since it would select every box."""
    for listing in listings:
        if columns := listing.example.file_info.possible_class_columns:
            raise OptionError(
                f"{listing.file}: there is no class {label!r}, since there is no class column; "
                f"if it is one of {', '.join(map(repr, columns))}, rename that to 'class'"
            )


def _joined(examples: Sequence[Example]) -> list[Example]:
    """Join the listings of each image. Otherwise one listing's objects would be background in the other."""
    by_image: dict[Path, Example] = {}
    for example in examples:
        first = by_image.setdefault(key := Path(str(example.image)).resolve(), example)
        is_same = (example.boxes[:, None] == first.boxes).all(2) & (example.labels[:, None] == first.labels)
        is_new = ~is_same.any(1)
        if is_new.any():
            by_image[key] = first.plus(example.only(is_new))
    return list(by_image.values())
