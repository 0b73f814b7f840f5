"""Writing the review page. Its pictures wait on disk, so a large batch needs little memory."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from facesieve.collection.jobs import Outcome
from facesieve.errors import OptionError
from facesieve.files import Draft, FileKind, check_output, naming_os_errors, write_file
from facesieve.text import printable

REVIEW_PAGE = FileKind("review page", rb'<!doctype html>\s+<html lang="en" data-facesieve="review">')


class ReviewPage:
    """It shows every face unhidden, so it is never written into the folder that is meant for publishing."""

    def __init__(self, path: Path, output_folder: Path | None, inputs: Iterable[Path], *, overwrite: bool) -> None:
        folders = Path(os.path.realpath(path.parent)), Path(os.path.realpath(path)).parent  # It may be a link.
        if output_folder and any(_is_within(folder, output_folder) for folder in folders):
            raise OptionError(f"{path}: the review page shows the faces unhidden, so put it outside {output_folder}")
        check_output(path, REVIEW_PAGE, inputs, overwrite=overwrite)
        self._path = path
        self._entries = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `write`

    def add(self, outcome: Outcome) -> None:
        name = str(outcome.results[0].path)
        entry = outcome.review or {"name": printable(name), "error": str(outcome.error).removeprefix(f"{name}: ")}
        # Without a "<", no file name can end the script element.
        text = json.dumps(entry, separators=(",", ":")).replace("<", "\\u003c")
        with naming_os_errors(tempfile.gettempdir()):
            self._entries.write(f'<script type="application/json" class="entry">{text}</script>\n'.encode())

    def write(self) -> None:
        files = resources.files(__package__)
        head, tail = (files / "page.html").read_bytes().split(b"<!-- entries -->")
        draft = Draft(self._path.parent)
        with self._entries, naming_os_errors(self._path), draft.path.open("wb") as page:
            page.write(head)
            self._entries.seek(0)
            shutil.copyfileobj(self._entries, page)
            page.write(tail.replace(b"/* page.js */", (files / "page.js").read_bytes()))
        write_file(self._path, draft)


def _is_within(folder: Path, outer: Path) -> bool:
    # Many file systems ignore case.
    return Path(str(folder).casefold()).is_relative_to(os.path.realpath(outer).casefold())
