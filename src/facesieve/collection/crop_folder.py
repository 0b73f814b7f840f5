"""The output folder of `crop`: the crops, their manifest, and what earlier runs left there."""

import os
from collections.abc import Iterable
from pathlib import Path

from facesieve.collection.crop_job import crops_of
from facesieve.collection.inputs import Source
from facesieve.collection.jobs import Outcome
from facesieve.collection.manifest import Manifest
from facesieve.collection.outputs import OutputFolder
from facesieve.files import naming_os_errors


class CropFolder(OutputFolder):
    """A run may make fewer crops of a photo than an earlier run did. The rest of the earlier ones are *leftovers*."""

    def __init__(self, folder: Path, sources: Iterable[Source], stem_ending: str, *, overwrite: bool = False) -> None:
        super().__init__(folder, sources, stem_ending, overwrite=overwrite)
        self.manifest = Manifest(folder, overwrite=overwrite)
        self._proven: list[Path] = []  # Leftovers that the manifest lists for the same photo.
        self._possible: list[Path] = []  # Files that are named like a crop of a photo of this run.

    def record(self, outcome: Outcome) -> None:
        """Add the crops of a photo to the manifest, once they are written."""
        source = outcome.source
        if outcome.error or source is None:
            return
        crops = zip(outcome.written, crops_of(outcome.results), strict=True)
        self.manifest.add((path, page, crop) for path, (page, crop) in crops)
        folder = self.folder / source.name.parent
        if not self._holds_inputs(folder):  # There, not even `overwrite` replaces a file.
            listed = self.manifest.earlier_crops(source.path)
            self._proven += [path for path in listed if path.parent == folder and not self.is_known(path)]
            self._possible += self.earlier_outputs(source)

    def remove_leftovers(self) -> list[Path]:
        """With `overwrite`, delete the leftovers that nobody has changed since they were written, and return them."""
        if not self.overwrite:
            return []
        removed = [path for path in self._not_from_this_run(self._proven) if self.manifest.is_unchanged(path)]
        for path in removed:
            with naming_os_errors(path):
                path.unlink()
        return removed

    def kept_leftovers(self) -> list[Path]:
        """The files that a user could mistake for crops of this run."""
        return self._not_from_this_run(self._proven + self._possible)

    def _not_from_this_run(self, paths: Iterable[Path]) -> list[Path]:
        return sorted({path for path in paths if os.path.exists(path) and not self.is_known(path)})
