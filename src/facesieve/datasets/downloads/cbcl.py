"""CBCL Face Database #1: `faces.tar.gz` holds two archives of `{train,test}/{face,non-face}/*.pgm`."""

from pathlib import Path

import numpy as np

from facesieve.datasets.downloads.archives import Download
from facesieve.datasets.downloads.writing import as_gray
from facesieve.errors import DataError

ARCHIVES = "faces", "face.train", "face.test"
OUTPUTS = ("cbcl.npz",)

_FOLDERS = {
    "train_faces": "train/face",
    "train_nonfaces": "train/non-face",
    "test_faces": "test/face",
    "test_nonfaces": "test/non-face",
}


def convert(download: Download, data: Path) -> dict[str, str]:
    arrays = {}
    for key, folder in _FOLDERS.items():
        names = [f"{folder}/{name}" for name in download.names_in(folder, ".pgm")]
        patches = [np.asarray(as_gray(name, download.read(name))) for name in names]
        if {patch.shape for patch in patches} != {(19, 19)}:
            raise DataError(f"{download.place}: expected 19x19 PGM files in {folder}, as in CBCL's faces.tar.gz")
        arrays[key] = np.array(patches)
    np.savez_compressed(data / "cbcl.npz", **arrays)  # type: ignore[arg-type]
    return {"cbcl.npz": ", ".join(f"{len(patches):,} {_FOLDERS[key]}" for key, patches in arrays.items())}
