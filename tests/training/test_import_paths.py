"""The names in the table of docs/papers.md are public, and must stay where it says they are."""

import pkgutil
import re

from tests.conftest import ROOT


def test_every_documented_part_can_be_imported():
    page = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    paths = re.findall(r"`((?:classifiers|datasets|features|scan|training)\.[\w.]+)`", page)
    assert len(paths) >= 17
    for path in paths:
        pkgutil.resolve_name(f"facesieve.{path}")
