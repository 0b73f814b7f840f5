"""Model files of format 1 must keep loading, and keep giving the same detections.

`format_1/` holds a small model for each kind of stage, with random weights, and its best detections on the example
photo. Version 0.1.0 wrote both. Never write them again with newer code.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import facesieve

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "detections.json").read_text())


@pytest.mark.parametrize("rotation", ["upright", "any"])
@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_model_gives_its_old_detections(name, rotation, photo):
    expected = EXPECTED[name][rotation]
    found = facesieve.load(FOLDER / f"{name}.model").detect(photo, threshold=0, rotation=rotation)
    best = found[: len(expected["confidence"])]
    np.testing.assert_allclose(best.confidence, expected["confidence"], atol=1e-4)
    np.testing.assert_allclose(best.xyxy, expected["xyxy"], atol=0.05)
    if expected["landmarks"] is None:
        assert best.landmarks is None
    else:
        np.testing.assert_allclose(best.landmarks, expected["landmarks"], atol=0.05)


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_model_is_saved_in_the_new_format_without_loss(name, photo, tmp_path):
    old = facesieve.load(FOLDER / f"{name}.model")
    old.save(tmp_path / "new.model")
    before, after = (model.detect(photo, threshold=0) for model in (old, facesieve.load(tmp_path / "new.model")))
    np.testing.assert_array_equal(after.xyxy, before.xyxy)
    np.testing.assert_array_equal(after.confidence, before.confidence)


def test_no_kind_of_part_imports_a_package_from_an_extra(photo):
    code = (
        "import sys, facesieve\n"
        "for model in sys.argv[2:]: facesieve.load(model).detect(sys.argv[1], rotation='any')\n"
        "print(*{'jinja2', 'joblib', 'matplotlib', 'sklearn', 'torch', 'yaml'} & set(sys.modules), end='')\n"
        "print(*(name for name in sys.modules if name.startswith('facesieve.training')), end='')"
    )
    blocked = "import sys; sys.modules['scipy'] = None\n"  # Numba imports SciPy if it can.
    command = [sys.executable, "-c", blocked + code, photo, *FOLDER.glob("*.model")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""
