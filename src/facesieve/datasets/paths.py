"""Finding the images that annotation files name, however their tools wrote the paths.

The folder in a path as written may not exist on this computer. Its real location is decided once, for all the images
written with that folder. So an image that is missing from it is reported as missing, and is never replaced by one of
the same name from another folder.
"""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from facesieve.collection.inputs import IMAGE_SUFFIXES
from facesieve.datasets.layout import ANNOTATION_FOLDERS, IMAGE_FOLDERS, files_under, folded, splits_in, subfolders
from facesieve.errors import DataError


@dataclass(frozen=True)
class Reference:
    """An image as an annotation file names it."""

    file: Path
    written: Path
    is_per_image: bool = False  # The file describes this image alone, and so is usually named after it.

    @property
    def stated(self) -> Path:
        return self.file.parent / self.written

    @property
    def suffix(self) -> str:
        suffix = self.written.suffix.lower()
        return suffix if suffix in IMAGE_SUFFIXES else ""

    @property
    def stem(self) -> str:
        return self.written.stem if self.suffix else self.written.name


def as_path(written: object) -> Path:
    """A path that may have been written on Windows."""
    return Path(str(written).replace("\\", "/"))


def locate_images(references: Sequence[Reference]) -> dict[Reference, Path | DataError]:
    """Each reference's image, or the error to report if it is missing.

    Raises:
        DataError: A reference fits two images, or references to two folders lead to one image.
    """
    groups = defaultdict(list)
    for reference in references:
        source = reference.file.parent if reference.is_per_image else reference.file
        groups[source, reference.written.parent].append(reference)
    surroundings = functools.cache(_Surroundings)
    located: dict[Reference, Path | DataError] = {}
    for group in groups.values():
        located |= _locate_group(group, surroundings(group[0].file.parent))
    _check_distinct(located)
    return located


def common_ending(a: Path, b: Path) -> int:
    """How many of their last parts two paths have in common."""
    return common_start([_names(a)[::-1], _names(b)[::-1]])


def common_start(paths: Sequence[Sequence[str]]) -> int:
    """How many of their first parts all the paths have in common."""
    levels = zip(*paths, strict=False)
    return len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, levels)))


def are_different_splits(a: Path, b: Path) -> bool:
    """Whether two folders end like `train/images` and `test/images`."""
    return _disagree(splits_in(*_distinctive_names(a)[-1:]), splits_in(*_distinctive_names(b)[-1:]))


def _locate_group(group: list[Reference], surroundings: "_Surroundings") -> dict[Reference, Path | DataError]:
    """Locate the images of references whose written paths have the same folder."""
    first = group[0]
    folder = first.stated.parent
    is_settled = bool(_names(first.written.parent)) and os.path.isdir(folder)
    if first.is_per_image and not is_settled:
        folder = first.file.parent
    matches = _match_names(group, _by_stem(_images_in(folder)))
    for reference in group:
        if not matches[reference] and not reference.suffix and os.path.isfile(reference.stated):
            matches[reference] = [reference.stated]  # An image without a usual extension.
    if not is_settled and not any(matches.values()):
        matches = surroundings.search(group)

    used = [image.parent for images in matches.values() for image in images]
    owners = {folded(r.file.stem): r.file.name for r in group if r.is_per_image and matches[r]}
    located: dict[Reference, Path | DataError] = {}
    for reference, images in matches.items():
        name = reference.written.name
        if len(images) > 1:
            raise DataError(f"{reference.file}: the image {name} may be {images[0]} or {images[1]}")
        if images:
            located[reference] = images[0]
        elif owner := owners.get(folded(reference.stem)):
            located[reference] = DataError(
                f"the image {name} is described by {owner}, and none is named after this file"
            )
        elif used or is_settled:
            located[reference] = DataError(f"the image {name} is not in {used[0] if used else folder}")
        else:
            located[reference] = DataError(f"the image {name} is not in {folder}{surroundings.hint(reference)}")
    return located


def _match_names(group: list[Reference], by_stem: dict[str, list[Path]]) -> dict[Reference, list[Path]]:
    """For each reference, the images with a matching name."""
    file_stems = {folded(reference.file.stem) for reference in group if reference.is_per_image}
    # Where names come in pairs, as 0.jpg and its mask 0.png do, the extension is what tells them apart.
    has_pairs = any(len({image.suffix for image in by_stem.get(stem, [])}) > 1 for stem in file_stems)
    matches = {}
    for reference in group:
        images = []
        # Prefer the annotation file's own name: the name inside goes stale when images are renamed.
        if reference.is_per_image:
            twins = by_stem.get(folded(reference.file.stem), [])
            images = _with_suffix(twins, reference.suffix) or ([] if has_pairs else twins)
        if not images and folded(reference.stem) not in file_stems:
            images = _with_suffix(by_stem.get(folded(reference.stem), []), reference.suffix)
        # Exact spelling decides within a folder, but never between folders.
        exact = {image.parent: image for image in images if image.name == reference.written.name}
        matches[reference] = [image for image in images if exact.get(image.parent, image) == image]
    return matches


class _Surroundings:
    """The images under a folder of annotation files, and in the nearby folders that usually hold images."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.abspath(folder))

    def search(self, group: list[Reference]) -> dict[Reference, list[Path]]:
        """Search for the images of references whose written folder does not exist, or that have none."""
        written = group[0].written.parent
        if _names(written) and os.path.isdir(beside := self._folder.parent / written):
            matches = _match_names(group, _by_stem(_images_in(beside)))
            if any(matches.values()):
                return matches
        options = {
            image
            for reference in group
            for stem in (reference.stem, reference.file.stem)
            for image in self._images_by_stem.get(folded(stem), [])
            if self._agrees(reference, image)
        }
        matches = _match_names(group, _by_stem(sorted(options)))
        found = [image for images in matches.values() for image in images]
        longest = max((common_ending(written, image.parent) for image in found), default=0)
        best = {image for image in found if common_ending(written, image.parent) == longest}
        if all(len(best.intersection(images)) < 2 for images in matches.values()):
            best = set(filter(self._is_in_image_folder, best)) or best
        return {reference: [image for image in images if image in best] for reference, images in matches.items()}

    def hint(self, reference: Reference) -> str:
        """The end of the message for an image that `search` did not find."""
        if namesakes := self._images_by_stem.get(folded(reference.stem)):
            return f"; if {namesakes[0]} is meant, write its path"
        return f", nor under {self._folder} or in a folder of images beside it"

    def _agrees(self, reference: Reference, image: Path) -> bool:
        """Whether nothing in the image's path contradicts what is written."""
        folder = reference.written.parent
        written, inner = _distinctive_names(folder), _distinctive_names(self._inner_folders[image])
        if not _with_suffix([image], reference.suffix) and not self._is_in_image_folder(image):
            return False
        if are_different_splits(folder, image.parent):
            return False
        if written and inner:
            shorter = min(len(written), len(inner))
            return written[-shorter:] == inner[-shorter:]
        ends_alike = common_ending(folder, image.parent) > 0
        if written:  # An absolute path from another computer can be ignored, but `day2/a.jpg` is not `a.jpg`.
            return ends_alike or reference.is_per_image or bool(PureWindowsPath(folder).anchor)
        if inner and _names(folder) and not ends_alike:  # Likewise, `images/a.jpg` is not `masks/a.jpg`.
            return False
        title = self._folder.name if reference.is_per_image else reference.file.stem
        return not _disagree(splits_in(title), splits_in(*inner))

    def _is_in_image_folder(self, image: Path) -> bool:
        return not IMAGE_FOLDERS.isdisjoint(_names(self._inner_folders[image]))

    @functools.cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        return _by_stem(self._inner_folders)

    @functools.cached_property
    def _inner_folders(self) -> dict[Path, Path]:
        """Each image, with its folder's path inside the data set."""
        here = self._folder
        beside = subfolders(here.parent, IMAGE_FOLDERS)
        if folded(here.name) in ANNOTATION_FOLDERS:  # COCO's annotations/instances_val2017.json goes with val2017/.
            beside += [folder for folder in sorted(here.parent.glob("*/")) if splits_in(folder.name)]
        inner_folders = {image: image.parent.relative_to(here) for image in files_under(here)[0]}
        for folder in beside:
            inner_folders |= {image: image.parent.relative_to(here.parent) for image in files_under(folder)[0]}
        top = next((folder for folder in here.parents if folded(folder.name) in ANNOTATION_FOLDERS), None)
        if top:  # Annotations/day1 goes with JPEGImages/day1, or else with JPEGImages itself.
            for folder in subfolders(top.parent, IMAGE_FOLDERS):
                mirror = folder / here.relative_to(top)
                inner_folders |= dict.fromkeys(_images_in(mirror if mirror.is_dir() else folder), Path(folder.name))
        # A link and its target are one image.
        return dict({os.path.realpath(image): (image, inner) for image, inner in inner_folders.items()}.values())


def _check_distinct(located: dict[Reference, Path | DataError]) -> None:
    owners: dict[Path, Reference] = {}
    for reference, image in located.items():
        if isinstance(image, Path):
            owner = owners.setdefault(Path(os.path.abspath(image)), reference)
            if folded(os.path.abspath(owner.stated.parent)) != folded(os.path.abspath(reference.stated.parent)):
                raise DataError(f"{reference.file}: the image {image} may be {owner.stated} or {reference.stated}")


def _images_in(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if os.path.isdir(folder) else []
    return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]


def _by_stem(images: Iterable[Path]) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for image in images:
        index[folded(image.stem)].append(image)
    return index


def _with_suffix(images: list[Path], suffix: str) -> list[Path]:
    """The images with this suffix, or all of them if the suffix is empty."""
    return [image for image in images if suffix in ("", image.suffix.lower())]


def _names(path: Path) -> list[str]:
    return [folded(part) for part in path.parts if part not in (path.anchor, "..")]


def _distinctive_names(folder: Path) -> list[str]:
    """The parts of the folder's path, without generic ones such as `images`."""
    return [name for name in _names(folder) if name not in IMAGE_FOLDERS]


def _disagree(splits: frozenset[str], others: frozenset[str]) -> bool:
    return bool(splits and others) and splits.isdisjoint(others)
