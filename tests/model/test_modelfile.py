import contextlib
import copy
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import facesieve
from facesieve.model import file as modelfile
from facesieve.model.shipped import shipped_models


def unpack(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["facesieve"]), safetensors.numpy.load_file(path)


def pack(path, header, arrays):
    """With a correct checksum, so that the parts' own checks are what is tested."""
    header = header | {"sha256": modelfile._digest(header["model"], arrays)}
    safetensors.numpy.save_file(arrays, path, {"facesieve": json.dumps(header)})
    return path


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_is_small_and_saves_to_the_same_bytes(name, tmp_path):
    facesieve.load(name).save(tmp_path / "copy")
    facesieve.load(tmp_path / "copy").save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "copy").read_bytes()
    assert (tmp_path / "copy").stat().st_size <= 2_000_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a facesieve model"),
        (b"<opencv_storage/>", "not a facesieve model"),
        (pickle.dumps(print), "not a facesieve model"),
        (safetensors.numpy.save({"weight": np.zeros(3)}), "safetensors file, but not a facesieve model"),
    ],
    ids=["empty", "xml", "pickle", "safetensors"],
)
def test_a_foreign_file(tmp_path, content, message):
    (tmp_path / "other.model").write_bytes(content)
    with pytest.raises(facesieve.ModelError, match=f"other.model: .*{message}"):
        facesieve.load(tmp_path / "other.model")


def test_a_missing_file_lists_the_shipped_models(tmp_path):
    with pytest.raises(facesieve.ModelError, match=r"^faces: no such file.*\(face"):
        facesieve.load("faces")
    with pytest.raises(facesieve.ModelError, match=tmp_path.name):
        facesieve.load(tmp_path)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    header, arrays = unpack(shipped_models()["face"])
    newer = header | {"format": modelfile.FORMAT_VERSION + 1}, header | {"model": {"kind": "tracker"}}
    for changed in newer:
        with pytest.raises(facesieve.ModelError, match="upgrade facesieve"):
            facesieve.load(pack(tmp_path / "new.model", changed, arrays))


def test_any_damage_is_noticed(tmp_path, rng):
    whole = shipped_models()["face"].read_bytes()
    for position in [*rng.integers(4000, size=60), *rng.integers(len(whole), size=20)]:
        flipped = whole[:position] + bytes([whole[position] ^ 0x14]) + whole[position + 1 :]
        for content in (flipped, whole[:position]):
            (tmp_path / "bad.model").write_bytes(content)
            with pytest.raises(facesieve.ModelError, match=r"bad\.model"):
                facesieve.load(tmp_path / "bad.model")


@pytest.mark.parametrize("name", shipped_models())
def test_odd_values_are_refused_or_harmless(name, tmp_path, gray, rng):
    header, arrays = unpack(shipped_models()[name])
    odd_values = [None, -1, 0, 1, 3, 255, 1e30, float("nan"), "x", [], {}]
    refused = 0
    for _ in range(250):
        changed, changed_arrays = copy.deepcopy(header), dict(arrays)
        if rng.random() < 0.6:
            places = list(leaves(changed["model"]))
            node, key = places[rng.integers(len(places))]
            node[key] = odd_values[rng.integers(len(odd_values))]
        else:
            key = rng.choice(list(arrays))
            array = arrays[key]
            odd = (
                array[1:],
                array[..., :1],
                array[None],
                array.astype(np.int16),
                np.full_like(array, 127),
                array[::-1],
            )
            changed_arrays[key] = np.ascontiguousarray(odd[rng.integers(len(odd))])
        refused += 1
        with contextlib.suppress(facesieve.ModelError):
            loaded = facesieve.load(pack(tmp_path / "odd.model", changed, changed_arrays))
            refused -= 1
            assert np.isfinite(loaded.detect(gray[::4, ::4]).xyxy).all()
    assert 150 < refused < 250


def test_cells_must_lie_in_the_window():
    detector = facesieve.load("face-svm")
    cells = detector.stages[0].cells.copy()
    cells[5, 1, 0, 2] = -(-detector.window.width // 2) + 2 * detector.stages[0].context  # The first column outside.
    with pytest.raises(facesieve.ModelError, match="outside the window"):
        replace(detector, stages=(replace(detector.stages[0], cells=cells), *detector.stages[1:]))


def test_a_full_disk_leaves_the_old_file(detector, tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    detector.save(tmp_path / "my.model")
    old = (tmp_path / "my.model").read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(facesieve.ModelError, match=r"my\.model: No space left"):
        detector.save(tmp_path / "my.model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
