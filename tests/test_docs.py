"""The documentation's Python and shell blocks run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(photo, ".")


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, code) in enumerate(blocks(page))
        if language == "python" and page.stem != "tutorial"
    ],
)
def test_snippets(code):
    for peer in re.findall(r"^import (cv2|dlib|supervision)", code, re.MULTILINE):
        pytest.importorskip(peer, reason="needs the peers extra")
    exec(code, {})


def test_the_tutorial(cli):
    printed = {}
    for language, code in blocks(ROOT / "docs/tutorial.md"):
        program, *arguments = shlex.split(code) if language == "sh" else [None]
        if program == "facesieve":
            status, printed[arguments[0]], _ = cli(*arguments)
            assert status == 0
        elif program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            exec(code, {})
    assert "recall" in printed["train"]
    assert float(printed["evaluate"].splitlines()[2].split()[2]) > 90


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not os.path.exists(page.parent / target)] == []
