import json

import numpy as np
import pytest
from PIL import Image

from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import face_mask
from facesieve.model.shipped import shipped_models
from facesieve.studies import lab, runner
from facesieve.studies.claims import FAILED, HELD, INCONCLUSIVE, Estimate, all_of
from facesieve.studies.curves import Curve
from facesieve.studies.fasel import patches
from facesieve.studies.fasel.findings import gain
from facesieve.studies.fasel.trials import errors_of
from facesieve.studies.heisele.recipe import symmetric
from facesieve.studies.lab import Experiment, Lab
from facesieve.training import conditions
from facesieve.training.learners import SVM
from facesieve.training.window_learner import fit_patches
from tests.builders import texture


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(6, 9, HELD), (4, 9, INCONCLUSIVE), (1, 30, INCONCLUSIVE), (1, 4, FAILED), (21, 22, FAILED)],
)
def test_a_verdict_follows_the_interval(low, high, verdict):
    assert Estimate((low + high) / 2, low, high).verdict(5, 20) == verdict
    assert all_of([HELD, verdict]) == verdict


def test_intervals_cover_the_truth_95_times_in_100(rng):
    estimates = [Estimate.mean_of(rng.normal(3, 2, 100)) for _ in range(1000)]
    assert np.mean([e.low < 3 < e.high for e in estimates]) == pytest.approx(0.95, abs=0.02)


def test_a_curve_reads_both_ways():
    curve = Curve.of(np.array([999.5, 950.5, 500.5, 0.5]), np.arange(1000.0), (0.01, 0.1))
    assert curve.found(np.array([0.01, 0.1, 0.6])).mean(0).tolist() == [25, 50, 75]
    assert curve.rate_at(1, curve.faces[:2]) == pytest.approx(0.05, abs=0.002)


def test_errors_at_the_own_threshold_and_at_the_matched_hit_rate():
    face_scores, other_scores = np.arange(200) - 9.5, np.arange(1000) - 980.25
    errors = errors_of(face_scores, np.arange(200), other_scores)
    assert (errors.hits[0], errors.false_alarms) == pytest.approx((95, 1.9))
    assert errors.total[0] == pytest.approx(0.37 * 5 + 0.63 * 1.9)
    assert errors.matched_false_alarms[0] == pytest.approx(2.7)  # Two faces are missed, and -7.5 passes.
    shifted = errors_of(face_scores - 50, np.arange(200), other_scores - 50)
    np.testing.assert_allclose(shifted.matched_total, errors.matched_total)


def test_copies_of_a_face_do_not_narrow_an_interval(rng):
    scores, people = rng.normal(1, 1, 100), np.arange(100)
    once, copied = (errors_of(scores.repeat(n), people.repeat(n), -scores) for n in (1, 8))
    np.testing.assert_allclose(once.hits, copied.hits)
    assert gain({1: once.total, 2: 2 * once.total, 3: 8 * once.total}.get, [(1, 2), (1, 3)]).value == pytest.approx(4)


def test_a_symmetric_svm_is_the_mean_over_both_ways_round(rng):
    objects, background, unseen = rng.integers(256, size=(3, 40, 19, 19), dtype=np.uint8)
    svm = fit_patches(EqualisedGray(face_mask(), plane=False), SVM(), objects, background)
    expected = (svm.decision_function(unseen) + svm.decision_function(unseen[:, :, ::-1].copy())) / 2
    np.testing.assert_allclose(symmetric(svm).decision_function(unseen), expected, atol=1e-3)


def test_another_sampler_or_release_gets_another_cache(tmp_path, monkeypatch):
    folders = {Lab(tmp_path, tmp_path, quick=False).cache for _ in range(2)}
    for name, value in (("_sample_patches", lambda: b"other"), ("__version__", "99")):
        monkeypatch.setattr(lab, name, value)
        folders.add(Lab(tmp_path, tmp_path, quick=False).cache)
    assert len(folders) == 3


def test_missing_data_and_unknown_names(cli, tmp_path):
    status, _, err = cli("study", "heisele", "--data", tmp_path, "-o", tmp_path / "out")
    assert status == 1
    assert all(text in err for text in ("cbcl must hold CBCL", "cmu must hold CMU+MIT", "docs/data.md"))
    status, _, err = cli("study", "kernels", "--data", tmp_path, "-o", tmp_path / "out")
    assert (status, "heisele:kernels" in err) == (2, True)


def test_experiments_run_singly_on_the_public_layout_and_resume(cli, rng, tmp_path, monkeypatch):
    for split in ("train", "test"):
        for kind in ("face", "non-face"):
            (tmp_path / "cbcl" / split / kind).mkdir(parents=True)
            for number in range(80):
                patch = texture(rng, 19, 19)
                patch[4:7] //= 3 if kind == "face" else 1
                Image.fromarray(patch).save(tmp_path / f"cbcl/{split}/{kind}/{number}.pgm")
    options = "--data", tmp_path, "-o", tmp_path / "out"
    assert cli("study", "heisele:kernels", *options)[0] == 0
    monkeypatch.setitem(runner.STUDIES["heisele"].experiments, "kernels", Experiment(pytest.fail, ()))
    assert cli("study", "heisele:kernels", "heisele:reduction", "heisele:selection", *options)[0] == 0
    experiments = json.loads((tmp_path / "out/heisele.json").read_text())["experiments"]
    assert list(experiments) == ["reduction", "selection", "kernels"]
    assert {c.get("text"): c.get("verdict") for c in experiments["kernels"]}["Nothing changes from C = 1 on"] == HELD
    assert (tmp_path / "out/heisele.html").read_text().count("data:image/png") == 7
    figure = tmp_path / "out/figures/heisele-kernels-figure-8.png"
    assert "](figures/heisele-kernels-figure-8.png)" in (tmp_path / "out/heisele.md").read_text()
    Image.new("L", (9, 9)).save(figure)
    status, _, err = cli("study", "heisele:kernels", *options)
    assert (status, "--overwrite" in err, figure.stat().st_size < 200) == (2, True, True)


def test_fasels_table_on_the_research_data(cli, data, tmp_path, monkeypatch):
    for name in ("GLOBAL_MEMBERS", "LOCAL_MEMBERS", "BOOTSTRAP_ROUNDS"):
        monkeypatch.setattr(conditions, name, 3)
    portraits = patches.read_portraits
    monkeypatch.setattr(patches, "read_portraits", lambda folder: portraits(folder)[::4])
    assert (
        cli("study", "fasel:table", "fasel:weights", "fasel:findings", "--quick", "--data", data, "-o", tmp_path)[0]
        == 0
    )
    experiments = json.loads((tmp_path / "fasel.json").read_text())["experiments"]
    errors = [float(row[2].split()[0]) for row in experiments["table"][1]["rows"]]
    assert len(errors) == 18
    assert max(errors) < 20


@pytest.mark.parametrize("name", shipped_models())
def test_every_shipped_model_finds_the_astronaut_and_has_pictures(cli, name, photo, tmp_path):
    (face,) = json.loads(cli("detect", photo, "--model", name, "--format", "jsonl")[1])["detections"]
    assert face["box"] == pytest.approx([178, 62, 271, 179], abs=22)
    assert cli("models", name, "--report", tmp_path / "model.html")[0] == 0
    page = (tmp_path / "model.html").read_text()
    assert page.count("data:image/png") > 7
    assert "no picture" not in page
