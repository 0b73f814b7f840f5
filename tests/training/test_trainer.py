import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import facesieve
from facesieve.datasets import Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.evaluation import evaluate
from facesieve.features.hog import OrientedGradients
from facesieve.training import growth
from facesieve.training.data.sampling import Pyramids, objects_of
from facesieve.training.patches import Jitter, PatchFormat, cut_patches
from facesieve.training.recipes.planning import plan, symmetry_of
from facesieve.training.stages import cell_network_learner
from tests.builders import smileys, texture


def scenes(rng, count, paint, shapes=((40, 40),)):
    examples = []
    for index in range(count):
        extent = np.array(shapes[index % len(shapes)]) * rng.uniform(0.8, 1.2)
        corner = rng.uniform(10, 150 - extent)
        picture = Image.fromarray(texture(rng, 160, 160))
        paint(ImageDraw.Draw(picture), *corner, *(corner + extent))
        examples.append(Example.of(np.asarray(picture), [*corner, *(corner + extent)]))
    return examples


def arrow(pen, x0, y0, x1, y1):
    pen.polygon([x0, y0, x1, (y0 + y1) / 2, x0, y1], fill=250, outline=0, width=3)


def frame(pen, *box):
    pen.rectangle(box, fill=250, outline=0, width=4)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(cell_network_learner, "_MIN_CROPS", 640)
    monkeypatch.setattr(cell_network_learner, "_CROPS_PER_OBJECT", 0)


@pytest.fixture(scope="module")
def faces():
    return smileys(np.random.default_rng(2), 16)


def test_from_arrays_to_a_file_that_finds_unseen_sizes(faces, rng, tmp_path):
    def train(seed):
        return facesieve.train([f.image for f in faces], [f.boxes for f in faces], label="smiley", seed=seed)

    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train(seed).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()
    detector = facesieve.load(tmp_path / "a")
    assert (detector.label, "recall 100%" in detector.description) == ("smiley", True)
    for zoom in (0.7, 1, 4):
        unseen = [
            Example.of(np.asarray(Image.fromarray(e.image).resize((round(160 * zoom),) * 2)), e.boxes * zoom)
            for e in smileys(rng, 10)
        ]
        assert evaluate(detector, unseen).ap50 > 0.89


@pytest.mark.parametrize("recipe", ["default", "svm", "svm-gaussian", "components", "snow", "fasel-16"])
def test_each_recipe_trains_saves_and_detects(faces, recipe, rng, tmp_path):
    facesieve.train(faces[:8], recipe=recipe).save(tmp_path / "model")
    detector = facesieve.load(tmp_path / "model")
    summary = evaluate(detector, smileys(rng, 15))
    assert summary.ap35 > 0.85
    assert len(detector.landmark_names) == {"default": 5, "components": 6}.get(recipe, 0)
    assert (summary.median_landmark_error or 0) < 0.06


def test_wide_and_tall_objects_of_one_class(rng):
    shapes = (90, 22), (22, 90)
    detector = facesieve.train(scenes(rng, 16, frame, shapes))
    assert [shape.window.aspect > 1 for shape in (detector, *detector.other_shapes)] == [False, True]
    assert evaluate(detector, scenes(rng, 16, frame, shapes)).ap50 > 0.9


def test_mirroring_is_chosen_from_the_data(faces, rng):
    def mirror(examples, switch=None):
        examples = [fit_to_image(example) for example in examples]
        return plan(examples, objects_of(examples), 20, switch, rng).jitter.mirror

    assert mirror(faces) == (1, 0, 2, 4, 3)
    assert mirror(faces, False) is None
    assert mirror(scenes(rng, 12, arrow)) is None
    assert mirror(scenes(rng, 12, arrow), True) == ()


def test_crops_are_cut_without_a_seam(rng):
    crops = [
        fit_to_image(Example.of(rng.integers(256, size=(40, 40), dtype=np.uint8), [0, 0, 40, 40])) for _ in range(9)
    ]
    chosen = plan(crops, objects_of(crops), 20, None, rng)
    assert chosen.window.width <= chosen.window.box_width + 1

    def edges_outside(jitter):
        patches = cut_patches(
            Pyramids.plain(crops, chosen.window), objects_of(crops), PatchFormat(56, 56, 40), jitter, rng
        )
        return np.abs(np.diff(patches.pixels[:, 8:48, :8].astype(int))).mean()

    assert edges_outside(Jitter()) == 0
    assert edges_outside(chosen.jitter) == pytest.approx(256 / 3, rel=0.1)


def test_crops_and_negatives_make_a_detector_for_scenes(rng):
    crops = [e.image[np.s_[y0:y1, x0:x1]] for e in smileys(rng, 30) for x0, y0, x1, y1 in e.boxes.astype(int)]
    boxes = [[0, 0, *crop.shape[::-1]] for crop in crops]
    detector = facesieve.train(crops, boxes, negatives=[texture(rng, 160, 160) for _ in range(8)])
    assert evaluate(detector, smileys(rng, 15)).ap50 > 0.9


def test_partly_labelled_images_are_not_mined(faces, rng):
    halves = [replace(e, image=np.hstack([e.image, e.image])) for e in faces[:8]]
    with pytest.raises(facesieve.DataError, match="no background"):
        facesieve.train(halves, partly_labelled=True)
    detector = facesieve.train(halves, partly_labelled=True, negatives=[texture(rng, 200, 200) for _ in range(8)])
    assert evaluate(detector, smileys(rng, 15), threshold=None).recall > 0.85


def test_one_image_trains_and_shows_the_time_left(faces, caplog):
    with caplog.at_level(logging.INFO, "facesieve"):
        detector = facesieve.train(faces[:1])
    assert len(detector.detect(faces[0].image)) == 1
    assert "precision" not in detector.description
    assert "left" in caplog.text


def test_a_component_grows_while_the_bound_falls():
    grown = growth.grow(lambda extent: float(np.abs(np.subtract(extent, (4, 1, 9, 2))).sum()), (10, 40), 1)
    assert (grown.extent, grown.size, grown.offset) == ((4, 1, 5, 2), (10, 4), (0.5, 0.5))
    assert (np.diff(grown.bounds) < 0).all()


def test_oriented_gradients_match_their_formula(rng):
    patch = texture(rng, 18, 24)
    padded = np.pad(patch.astype(float), 1, mode="edge")
    across, down = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    apart = (np.arctan2(down, across)[..., None] / (2 * np.pi) * 16 - np.arange(16) + 8) % 16 - 8
    votes = np.hypot(across, down)[..., None] * np.maximum(1 - np.abs(apart) / 1.5, 0)
    rows, columns = (
        np.maximum(1 - np.abs((np.arange(6 * n) + 0.5) / 6 - 0.5 - np.arange(n)[:, None]), 0) for n in (3, 4)
    )
    cells = np.einsum("ry,cx,yxb->rcb", rows, columns, votes)
    totals = np.pad(cells.sum(2), 1, mode="edge")
    around = sum(totals[y : y + 3, x : x + 4] for y in range(3) for x in range(3))
    normalised = np.dstack([cells, cells[..., :8] + cells[..., 8:]]) * 27 / (around[..., None] + 27 * 36)
    extras = (
        (np.sqrt(cells.sum(2)) / 30).clip(max=1),
        ((patch.reshape(3, 6, 4, 6).mean((1, 3)) - patch.mean()) / 64).clip(-0.8, 0.8),
    )
    expected = np.dstack([np.sqrt(normalised.clip(max=0.6)), *extras])
    np.testing.assert_allclose(OrientedGradients(4, 3, 6).transform(patch[None])[0], expected.ravel(), atol=0.02)


def test_evaluate_scores_models_and_results_and_keeps_names_as_text(cli, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, label = "<img src=x onerror=alert(1)>.jpg", "<script>$x$"
    Path(name).write_bytes(photo.read_bytes())
    Path("a.csv").write_text(f"file,label,x,y,w,h\n{name},{label},178,62,93,117\n{name},{label},20,400,60,60\n")
    assert cli("detect", name, "--format", "coco", "-o", "$x_.json")[0] == 0
    Path("list.json").write_text(json.dumps([{"image_id": name[:-4], "bbox": [20, 400, 60, 60], "score": 7}]))
    others = "--results", "$x_.json", "--results", "list.json"
    status, out, _ = cli("evaluate", "a.csv", "--model", "face", *others, "--report", "r.html")
    assert status == 0
    assert [line.split()[:3] for line in out.splitlines()[2:5]] == [
        [n, "50.0", "50.0"] for n in ("face", *others[1::2])
    ]
    page = Path("r.html").read_text()
    assert "&lt;img src=x" in page
    assert "<script" not in page
    assert "<img src=x" not in page


def test_training_checks_its_output_first(cli, tmp_path):
    (tmp_path / "a.csv").write_text("precious")
    assert cli("train", tmp_path / "a.csv", "-o", tmp_path / "a.csv")[0] == 2
    assert (tmp_path / "a.csv").read_text() == "precious"


def test_classes_that_differ_only_in_colour(cli, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inks, rows = {"red": (200, 80, 40), "blue": (40, 80, 200), "green": (40, 160, 40)}, ["file,class,x1,y1,x2,y2"]
    for number, name in enumerate(list(inks) * 8):
        picture, (x, y) = Image.fromarray(texture(rng, 120, 120)).convert("RGB"), rng.integers(10, 70, 2)
        ImageDraw.Draw(picture).ellipse([x, y, x + 40, y + 40], inks[name], "black", 2)
        picture.save(f"{number}.png")
        rows += [f"{number}.png,{name},{x},{y},{x + 41},{y + 41}"] * (number < 18)
    Path("discs.csv").write_text("\n".join(rows))
    status, out, _ = cli("train", "discs.csv", "--label", "red", "--label", "blue", "-o", "discs.model")
    assert (status, "mAP50 100.0" in out) == (0, True)
    detector = facesieve.load("discs.model")
    assert (detector.labels, detector.input) == (("red", "blue"), "rgb")
    assert [detector.detect(f"{number}.png").labels.tolist() for number in range(18, 24)] == [["red"], ["blue"], []] * 2
    assert Path("discs.model").stat().st_size < 1_000_000  # The passes of the network share their weights.


def test_a_class_is_not_mirrored_into_another(rng):
    def sign(side):
        def paint(pen, x0, y0, x1, y1):
            frame(pen, x0, y0, x1, y1)
            pen.circle([(x0 + x1) / 2 + 5 * side, (y0 + y1) / 2], 2, fill=0)

        return scenes(rng, 30, paint)

    examples = [fit_to_image(example) for side in (-1, 1) for example in sign(side)]
    objects = replace(objects_of(examples), classes=np.repeat([0, 1], 30))
    assert symmetry_of(examples, objects, 2, None, rng).may_mirror.tolist() == [False, False]


def test_a_very_wide_box_keeps_its_width(rng):
    def banner():
        picture, (x, y) = Image.fromarray(texture(rng, 80, 420)), rng.integers(10, 45, 2)
        frame(ImageDraw.Draw(picture), x, y, x + 330, y + 26)
        return Example.of(np.asarray(picture), [x, y, x + 330, y + 26])

    found = facesieve.train([banner() for _ in range(4)]).detect(banner().image)
    assert found.xywh[:, 2].tolist() == [pytest.approx(330, rel=0.1)]


def frames_and_arrows(rng, count):
    pairs = (("frame", scenes(rng, count, frame)), ("arrow", scenes(rng, count, arrow)))
    return [Example.of(e.image, e.boxes, [name]) for name, examples in pairs for e in examples]


@pytest.mark.parametrize("recipe", ["default", "svm-linear"])
def test_every_class_is_learned_in_one_model(recipe, rng):
    examples = frames_and_arrows(rng, 5)
    detector = facesieve.train(*zip(*((e.image, e.boxes, e.labels) for e in examples), strict=True), recipe=recipe)
    assert (detector.labels, detector.input) == (("arrow", "frame"), "gray")
    unseen = frames_and_arrows(rng, 6)
    assert [detector.detect(e.image, threshold=0).labels[0] for e in unseen] == ["frame"] * 6 + ["arrow"] * 6
