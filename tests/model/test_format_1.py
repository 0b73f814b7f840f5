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


def test_no_kind_of_stage_needs_an_extra(photo):
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['jinja2', 'joblib', 'matplotlib', 'scipy', 'sklearn', 'torch', 'yaml']))\n"
        "import facesieve\n"
        "for model in sys.argv[2:]: print(bool(facesieve.load(model).detect(sys.argv[1], threshold=0, rotation='any')))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, photo, *FOLDER.glob("*.model")], capture_output=True, text=True
    )
    assert result.stdout.split() == ["True"] * len(EXPECTED), result.stderr
