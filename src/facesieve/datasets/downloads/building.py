"""Adding converted downloads to a data folder: all of them, or nothing."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from facesieve.datasets.downloads import cbcl as cbcl_format
from facesieve.datasets.downloads import cmu as cmu_format
from facesieve.datasets.downloads import wider as wider_format
from facesieve.datasets.downloads.archives import Download
from facesieve.errors import OptionError
from facesieve.files import check_folder


def build_data_folder(
    data: Path, *, cbcl: Sequence[Path] = (), cmu: Sequence[Path] = (), wider: Sequence[Path] = ()
) -> dict[str, str]:
    """Convert each set whose archives or folders are given. Return what each new part of `data` holds.

    Raises:
        DataError: A download is incomplete or damaged.
        OptionError: `data` has one of the parts already. Nothing is ever replaced.
    """
    given = [(form, paths) for form, paths in ((cbcl_format, cbcl), (cmu_format, cmu), (wider_format, wider)) if paths]
    if not given:
        raise OptionError("give the downloads of at least one set: --cbcl, --cmu or --wider")
    for form, paths in given:
        if missing := [path for path in paths if not path.exists()]:
            raise OptionError(f"{missing[0]}: there is no such file or folder")
        for part in (data / name for name in form.OUTPUTS):
            check_folder(part.parent)
            if os.path.lexists(part):
                raise OptionError(f"{part}: it exists; move it away to build it again")

    data.mkdir(parents=True, exist_ok=True)
    contents: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix=".facesieve-", dir=data) as staging:
        for form, paths in given:
            with Download(paths, form.ARCHIVES) as download:
                contents |= form.convert(download, Path(staging))
        for name in contents:
            (data / name).parent.mkdir(exist_ok=True)
            Path(staging, name).rename(data / name)
    return contents
