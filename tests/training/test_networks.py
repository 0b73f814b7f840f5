"""The trainer of the dense network and its verifier, on drawn faces."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch", reason="it needs the network extra")

import facesieve  # noqa: E402
from facesieve.datasets.example import Example  # noqa: E402
from facesieve.detections import Detections  # noqa: E402
from facesieve.features.crops import crop_candidates, crop_stretched  # noqa: E402
from facesieve.geometry import centres, from_centres, sizes  # noqa: E402
from facesieve.nn.inputs import MIDDLE, SPREAD  # noqa: E402
from facesieve.scan.finishing import to_axis_aligned  # noqa: E402
from facesieve.scan.pyramid import Pyramid, Window  # noqa: E402
from facesieve.scan.stage import Candidates  # noqa: E402
from facesieve.training.networks import loop  # noqa: E402
from facesieve.training.networks.bank import PhotoBank  # noqa: E402
from facesieve.training.networks.dequantisation import design_of, load_hidden_layers  # noqa: E402
from facesieve.training.networks.module import Conv, Module, pointwise  # noqa: E402
from facesieve.training.networks.quantisation import quantise_network  # noqa: E402
from facesieve.training.networks.shards import Photo, read_shard, write_shard  # noqa: E402
from facesieve.training.networks.views import Views, render  # noqa: E402
from facesieve.training.recipes import face, face_networks, face_photos  # noqa: E402
from tests.builders import smileys  # noqa: E402
from tests.nn.reference import plain_outputs  # noqa: E402

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="they compare tensors on the CPU")

TINY = (
    Conv("fine", 16, side=8, stride=8, padding=0),
    Conv("middle", 16, stride=2),
    Conv("coarse", 16, stride=2),
    pointwise("grid32", 16, is_output=True),
    Conv("up", 16, source="middle", shortcut="coarse", upsample_shortcut=True),
    pointwise("grid16", 16, is_output=True),
    pointwise("grid8", 16, source="fine", is_output=True),
)
TASK = replace(face_networks._DENSE_TASK, batch_size=2)


@pytest.fixture(autouse=True)
def uncompiled():
    """Compiling takes a minute, and a C++ compiler."""
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture(scope="module")
def photos():
    made = []
    for example in smileys(np.random.default_rng(0), 6):
        Image.fromarray(np.dstack([example.image, example.image // 2, 255 - example.image])).save(
            jpeg := io.BytesIO(), "JPEG"
        )
        boxes = np.float32(np.hstack([centres(example.boxes), sizes(example.boxes)]))
        one = np.ones(1, np.float32)
        made.append(
            Photo(
                jpeg.getvalue(),
                "wider",
                boxes,
                example.ignored,
                0 * one,
                np.float32(example.keypoints),
                one,
                np.zeros(1, int),
            )
        )
    return made


def view_of(centre, step, roll, mirrored=False):
    steps = [[-step if mirrored else step, step]]
    values = [centre], steps, [roll], [[0.0, 0, 160, 160]], [0.0]
    return Views(torch.tensor([0]), *(torch.tensor(value, dtype=torch.float32) for value in values))


def test_a_shard_gives_back_its_photos(photos, tmp_path):
    write_shard(photos, tmp_path / "shard.npz")
    for before, after in zip(photos, read_shard(tmp_path / "shard.npz"), strict=True):
        np.testing.assert_equal(vars(after), vars(before))


@pytest.mark.parametrize("roll", [0, 0.6, -2.5])
def test_training_sees_the_crop_that_detecting_cuts(photos, roll):
    rgb, _ = render(PhotoBank(photos), view_of([140.3, 61.7], 0.9, roll), 48)
    image = np.asarray(Image.open(io.BytesIO(photos[0].jpeg)))
    pyramid = Pyramid(image, Window(48, 48, 15, 19, is_scanned=False), 24, is_colour=True)
    candidate = Candidates.of(from_centres(np.array([[140.3, 61.7]]), np.array([[18, 0.9 * 24]])), 0, rolls=roll)
    crop_candidates(pyramid.levels, candidate.table, 48, 48, 24.0, (crop := np.zeros((48, 48, 4), np.uint8)).ravel())
    assert np.abs(255 * rgb[0].permute(1, 2, 0).numpy() - crop[..., :3]).mean() < 0.5


@pytest.mark.parametrize("size", [(20, 44), (48, 18)])
def test_training_sees_the_stretched_crop_that_detecting_cuts(photos, size):
    centre = photos[0].boxes[:1, :2]
    views = view_of(centre[0].tolist(), 1, 0.0)._replace(steps=torch.tensor([size]) / 44)
    rgb, _ = render(PhotoBank(photos), views, 64)
    image = np.asarray(Image.open(io.BytesIO(photos[0].jpeg)))
    pyramid = Pyramid(image, Window(48, 48, 15, 19, is_scanned=False), 24, is_colour=True)
    candidate = Candidates.of(from_centres(centre, np.array([size])), 0)
    crop_stretched(pyramid.levels, candidate.table, 64, 64, 44.0, (crop := np.zeros((64, 64, 4), np.uint8)).ravel())
    assert np.abs(255 * rgb[0].permute(1, 2, 0).numpy() - crop[..., :3]).mean() < 1


@pytest.mark.parametrize("mirrored", [False, True])
def test_labels_move_with_the_pixels(photos, mirrored):
    (x, y, *_), eyes = photos[0].boxes[0], torch.from_numpy(photos[0].keypoints[:, :2])
    views = view_of([x + 5, y - 3], 0.8, 0.7, mirrored)
    red = render(PhotoBank(photos), views, 128)[0][0, 0]
    columns, rows = (views.points_in_view(eyes)[0] + 64).long().T
    assert (red[rows, columns] < 0.3).all()  # The eyes are dark on a bright face.
    boxes, rolls = torch.from_numpy(photos[0].boxes[None]), torch.tensor([[0.2]])
    np.testing.assert_allclose(views.boxes_in_photo(views.boxes_in_view(boxes)), boxes, atol=1e-3)
    np.testing.assert_allclose(views.rolls_in_view(rolls), [[0.5 if mirrored else -0.5]], atol=1e-5)
    np.testing.assert_allclose(views.rolls_in_photo(views.rolls_in_view(rolls)), rolls, atol=1e-5)


def test_a_frozen_network_gives_nearly_the_floats_outputs(rng):
    torch.manual_seed(0)
    module, images = Module(TINY, 4), rng.integers(128, size=(8, 64, 64, 4))
    inputs = (torch.from_numpy(images).permute(0, 3, 1, 2).float() - MIDDLE) / SPREAD
    with torch.no_grad():
        for norm in module.norms.values():
            norm.running_mean.normal_(0, 0.2), norm.running_var.uniform_(0.3, 2), norm.bias.normal_(0, 0.3)
        expected = module.eval()(inputs)
    for ours, floats in zip(plain_outputs(quantise_network(module, [inputs]), images), expected, strict=True):
        assert np.abs(ours - floats.permute(0, 2, 3, 1).numpy()).mean() < 0.03 * floats.std()


@pytest.mark.parametrize("stage", [0, 1])
def test_int8_layers_become_a_float_network_with_the_same_outputs(stage, photo):
    layers, side = facesieve.load().stages[stage].network.layers, (64, 48)[stage]
    pixels = np.asarray(Image.open(photo).convert("RGB").resize((side, 4 * side)))
    images = pixels.reshape(4, side, side, 3)[..., [0, 1, 2, 1]] // 2
    inputs = (torch.from_numpy(images).permute(0, 3, 1, 2).float() - MIDDLE) / SPREAD
    module = Module(design_of(layers), 4)
    load_hidden_layers(module, layers, inputs)
    last = max(index for index, layer in enumerate(layers) if not layer.is_output and not layer.shortcut)
    (*_, expected) = plain_outputs((*layers[:last], replace(layers[last], is_output=True)), images)
    ours = module.maps(inputs)[layers[last].name].detach().permute(0, 2, 3, 1).numpy()
    assert np.corrcoef(ours.ravel(), expected.clip(min=0).ravel())[0, 1] > 0.98


def test_a_stopped_run_goes_on_to_the_same_weights(photos, tmp_path, monkeypatch):
    def trained(name):
        torch.manual_seed(0)
        loop.train(Module(TINY, 4), TASK, loop.Banks(photos), 12, 0, tmp_path / name)
        return (tmp_path / name).read_bytes()

    def stop_in_round_2(stepper, rates):
        if (tmp_path / "stopped.checkpoint").exists():
            raise KeyboardInterrupt
        return run(stepper, rates)

    monkeypatch.setattr(loop, "_STEPS_PER_ROUND", 2)
    run, whole = loop._Stepper.run, trained("whole.safetensors")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop._Stepper, "run", stop_in_round_2)
        trained("stopped.safetensors")
    assert (tmp_path / "stopped.checkpoint").exists()
    assert trained("stopped.safetensors") == whole


def test_the_teacher_adds_only_what_the_publisher_left_out():
    boxes = np.array([[10.0, 10, 40, 50], [100, 10, 130, 50], [200, 10, 230, 50], [300, 10, 330, 50]])
    found = Detections(boxes + 1, np.array([0.9, 0.9, 0.3, 0.05]), np.ones((4, 5, 2)))
    example = Example.of(np.zeros((60, 400)), boxes[:1])
    kept, ignored, _, weights = face_photos._label(example, found, keep_boxes=True)
    assert (kept.tolist(), ignored.tolist()) == ([boxes[0].tolist(), (boxes[1] + 1).tolist()], [False, True])
    assert weights[0] > 0
    kept, ignored, _, _ = face_photos._label(replace(example, exhaustive=False), found, keep_boxes=False)
    assert (kept.tolist(), ignored.tolist()) == ((boxes[:3] + 1).tolist(), [False, False, True])


@pytest.mark.parametrize("degrees", [0, 10, 45, 90])
def test_an_upright_size_undoes_the_box_around_a_rolled_face(degrees):
    roll = np.radians([degrees])
    around = to_axis_aligned(Candidates.of(np.array([[0, 0, 78, 100]]), 0, rolls=roll), 0, 999).boxes
    np.testing.assert_allclose(face_photos._upright_sizes(sizes(around), roll), [[78, 100]], rtol=1e-3)


def test_the_face_recipe_runs_on_tiny_data(photos, tmp_path, monkeypatch):
    write_shard(photos, shard := tmp_path / "shard.npz")
    validation = smileys(np.random.default_rng(1), 2)
    monkeypatch.setattr(face, "write_shards", lambda data, folder: [shard])
    monkeypatch.setattr(face, "read_set", lambda data, name: validation)
    monkeypatch.setattr(face_networks, "_DENSE_TASK", TASK)
    lessons = face_networks.lessons

    def tiny_lessons(*arguments):
        return [
            lesson._replace(task=replace(lesson.task, batch_size=4), samples=8, range_samples=4)
            for lesson in lessons(*arguments)
        ]

    monkeypatch.setattr(face_networks, "lessons", tiny_lessons)
    first = face.build(tmp_path, 0, tmp_path / "first")
    assert first.detect(validation[0].image, threshold=0).landmarks.shape[1:] == (5, 2)

    # With no more training, earlier weights give the same model.
    again = face.build(
        tmp_path, 0, tmp_path / "again", length=0, start_from=tmp_path / "first/face-seed-0-length-1-from-0"
    )
    for before, after in zip(first.stages[:3], again.stages[:3], strict=True):
        np.testing.assert_array_equal(after.network.layers[0].weights, before.network.layers[0].weights)
