from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import facesieve
from facesieve.cli import main

ROOT = Path(__file__).parents[1]

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the research data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def photo():
    return ROOT / "examples/astronaut.jpg"


@pytest.fixture(scope="session")
def portrait(photo):
    """The upper part of the photo: not square, so that a wrong orientation shows."""
    with Image.open(photo) as picture:
        return picture.crop((80, 0, 400, 256))


@pytest.fixture(scope="session")
def gray(portrait):
    return np.asarray(portrait.convert("L"))


@pytest.fixture(scope="session")
def detector():
    return facesieve.load("face")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line, and returns its exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["facesieve", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
