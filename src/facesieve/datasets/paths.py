"""Finding the image that an annotation file means, however its tool wrote the path."""

import functools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from facesieve.collection.inputs import IMAGE_SUFFIXES, find_images
from facesieve.errors import DataError

_USUAL_FOLDERS = "JPEGImages", "images", "Images", "img"


def endings(path: Path) -> Iterator[Path]:
    """The path less ever more of its leading folders, down to its name."""
    return (Path(*path.parts[start:]) for start in range(len(path.parts)))


class ImageFinder:
    """Looks from the annotation file's `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, path: Path, twin: str | None = None) -> Path:
        """`twin` is the stem of an annotation file for one image, which keeps up with renaming."""
        if os.path.isfile(path) and twin in (None, path.stem):
            return path
        if twin and len(twins := self._by_stem.get(_key(twin), [])) == 1:
            return twins[0]
        if os.path.isfile(path):
            return path
        has_suffix = path.suffix.lower() in IMAGE_SUFFIXES
        options = self._by_stem.get(_key(path.stem if has_suffix else path.name), [])
        for ending in endings(path):
            agreeing = [o for o in options if [*map(_key, o.parts[-len(ending.parts) :])] == [*map(_key, ending.parts)]]
            if agreeing:
                options = agreeing
                break
        if len(options) > 1:
            raise DataError(f"the image {path.name} may be {options[0]} or {options[1]}")
        if not options:
            raise DataError(f"the image {path.name} is not in {path.parent}, nor under {self._folder}")
        return options[0]

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        """The images under the folder, and in those beside it that usually hold them."""
        here = self._folder.absolute()
        # COCO's annotations/instances_val2017.json goes with val2017/.
        splits = [near for word in ("train", "val", "test") for near in here.parent.glob(f"{word}*")]
        beside = [here.parent / name for name in _USUAL_FOLDERS] + splits * (here.name.lower() == "annotations")
        images = {
            source.path.resolve(): source.path for source in find_images(f for f in [here, *beside] if f.is_dir())
        }
        index = defaultdict(list)
        for image in images.values():
            index[_key(image.stem)].append(image)
        return index


def _key(name: str) -> str:
    """Windows ignores case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold()
