import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.collection.formats import WRITERS
from facesieve.geometry import ious


@pytest.fixture
def album(portrait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("album/z").mkdir(parents=True)
    portrait.save("album/z/one.jpg")
    portrait.save("album/pages.tif", save_all=True, append_images=[Image.new("L", (50, 40)), portrait])
    Path("album/bad.png").write_text("no image")
    for name in ("film.AVI", "b.avi", "notes"):
        Path("album", name).touch()


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_folder_with_pages_errors_and_other_files(cli, album):
    status, out, err = cli("detect", "album", "--format", "jsonl")
    found = [(Path(r["path"]).name, r.get("frame"), len(r.get("detections", "?"))) for r in records(out)]
    assert found == [
        ("bad.png", None, 1),
        ("pages.tif", 0, 1),
        ("pages.tif", 1, 0),
        ("pages.tif", 2, 1),
        ("one.jpg", None, 1),
    ]
    assert status == 1
    assert "images: 3, found: 3, failed: 1; passed over: 2 .avi, 1 without an extension" in err
    assert cli("detect", "album", "--format", "jsonl", "--jobs", "1")[1] == out


def test_a_list_on_standard_input(cli, album, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfalbum/z/one.jpg \r\n\ralbum/z\n")))
    assert [Path(r["path"]) for r in records(cli("detect", "-", "--format", "jsonl")[1])] == [
        Path("album/z/one.jpg")
    ] * 2


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_loops_pipes_and_names_that_are_not_text(cli, album):
    Path("album/z/up").symlink_to("..")
    os.mkfifo("album/z/pipe.jpg")
    Path("album/z/one.jpg").rename(os.fsdecode(b"album/z/caf\xe9.jpg"))
    for form in ("csv", "coco", "fddb", "table"):
        assert cli("detect", "album/z", "--format", form, "-o", "out")[0] == 1
    (record,) = (r for r in records(cli("detect", "album/z", "--format", "jsonl")[1]) if "caf" in r["path"])
    assert Path(record["path"]).exists()


def test_csv_never_holds_a_formula(cli, album):
    names = ["=1+1.jpg", "@x.jpg", '+a,"b".jpg']
    for name in names:
        shutil.copy("album/z/one.jpg", name)
    rows = list(csv.DictReader(io.StringIO(cli("detect", "--format", "csv", "--", *names, "-gone.jpg")[1])))
    assert [Path(row["path"]) for row in rows] == [*map(Path, names), Path("-gone.jpg")]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert float(rows[0]["left_eye_x"]) == pytest.approx(123, abs=6)
    assert "No such file" in rows[3]["error"]


def test_coco_and_fddb(cli, album):
    tools = pytest.importorskip("pycocotools.coco")
    x0, y0, x1, y1 = facesieve.detect("album/z/one.jpg").xyxy[0]
    name, count, row = cli("detect", "album/z", "--format", "fddb")[1].splitlines()
    assert (Path(name), count) == (Path("album/z/one"), "1")
    cli("detect", "album", "--format", "coco", "-o", "out.json")
    coco = tools.COCO("out.json")
    assert len(coco.imgs) == 4
    for box in (coco.imgToAnns[4][0]["bbox"], list(map(float, row.split()[:4]))):
        np.testing.assert_allclose(box, [x0, y0, x1 - x0, y1 - y0], atol=0.02)


def test_resuming_from_any_cut_loses_and_doubles_nothing(cli, album):
    command = "detect", "album", "album/z/one.jpg", "--format", "jsonl", "-o", "out.jsonl", "--resume"
    assert cli(*command)[0] == 1
    whole = Path("out.jsonl").read_bytes()
    ends = [index + step for index, byte in enumerate(whole) if byte == 10 for step in (-9, 0, 1, 4)]
    for cut in (0, *ends):
        Path("out.jsonl").write_bytes(whole[:cut])
        assert cli(*command)[0] == 1
        assert Path("out.jsonl").read_bytes() == whole
    Path("out.jsonl").write_text("my notes")
    assert "line 1: not a jsonl result" in cli(*command)[2]
    assert Path("out.jsonl").read_text() == "my notes"


def test_detect_many_is_lazy_and_ordered(album, gray):
    taken = []

    def images():
        yield "album/z"
        yield "album/bad.png"
        while True:
            taken.append(1)
            yield gray

    results = facesieve.detect_many(images(), jobs=2, effort="fast")
    first, second, third = next(results), next(results), next(results)
    assert first.detections == facesieve.detect("album/z/one.jpg", effort="fast")
    assert second.error.endswith("bad.png: not an image, or of an unknown format")
    assert (third.path, third.width, len(third.detections)) == (None, 320, 1)
    assert len(taken) < 20


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_jpeg_decoded_smaller_gives_full_size_results(portrait, orientation):
    large, stream, exif = portrait.resize((1603, 1283)), io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    large.rotate(90 * (orientation == 6), expand=True).save(stream, "JPEG", exif=exif)
    ((page, faces),) = facesieve.load().detect_pages(stream.getvalue(), min_size=200)
    assert (page.size, page.pixels.shape) == ((1603, 1283), (161, 201, 3))
    expected = facesieve.detect(large)
    assert ious(faces.xyxy, expected.xyxy[:1]) > 0.85
    assert np.abs(faces.landmarks - expected.landmarks[:1]).max() < 25


def test_a_cluster_that_loses_a_worker_gives_the_local_results(album, portrait):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    portrait.resize((1280, 1024)).save("album/large.jpg")
    Path("list").write_text("album\n" * 150)
    command = [sys.executable, "-m", "facesieve", "detect", "-", "--format", "jsonl", "-o"]
    subprocess.run([*command, "local"], input=Path("list").read_bytes(), capture_output=True)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        start += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(start, cwd="album/z", stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            with Path("list").open() as listing:
                arguments = [*command, "remote", "--cluster", cluster.scheduler_address]
                run = subprocess.Popen(arguments, stdin=listing, stderr=subprocess.DEVNULL)
            while run.poll() is None and not (Path("remote").exists() and Path("remote").stat().st_size):
                time.sleep(0.01)
            workers[0].kill()
            assert Path("remote").stat().st_size < Path("local").stat().st_size
            assert run.wait(120) == 1
        finally:
            for worker in workers:
                worker.kill()
    assert Path("remote").read_bytes() == Path("local").read_bytes()


def test_a_cluster_without_workers_says_so(cli, album, monkeypatch, caplog):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr("facesieve.collection.parallel._SECONDS_WITHOUT_WORKERS", 1)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        status, _, err = cli("detect", "album", "--cluster", cluster.scheduler_address, "-o", "out.csv")
    assert "has no workers; waiting" in caplog.text
    assert (status, Path("out.csv").exists()) == (1, False)
    assert "the cluster has no workers" in err


@pytest.mark.parametrize("change", ["--threshold 0.123", "--model face-svm", "--min-size 50", "--rotation any"])
def test_resuming_refuses_other_settings(cli, album, change):
    cli("detect", "album/z", "-o", "out.jsonl")
    before = Path("out.jsonl").read_bytes()
    status, _, err = cli("detect", "album", "-o", "out.jsonl", "--resume", *change.split())
    assert (status, Path("out.jsonl").read_bytes()) == (2, before)
    assert "line 1: it was not made with this model and these options" in err


def test_resuming_knows_files_and_models_however_they_are_spelled(cli, album, detector, monkeypatch):
    detector.save("first.model")
    shutil.copy("first.model", "copy.model")
    cli("detect", "album/z", "-o", "out.jsonl", "--model", "first.model")
    before = Path("out.jsonl").read_bytes()
    same = "--resume", "--model", Path("copy.model").absolute(), "--threshold", detector.threshold, "--jobs", 1
    for path in (Path("album/z").absolute(), "album/../album/z/one.jpg"):
        assert cli("detect", path, "-o", "out.jsonl", *same)[0] == 0
    monkeypatch.chdir("album")
    assert "resume where the run began" in cli("detect", "z", "-o", "../out.jsonl", *same)[2]
    assert Path("../out.jsonl").read_bytes() == before


def test_resuming_keeps_a_reviewed_file_without_a_final_newline(cli, album):
    Path("out.jsonl").write_text(text := '{"path": "album/z/one.jpg", "detections": []}')
    assert cli("detect", "album/z", "-o", "out.jsonl", "--resume")[0] == 2
    assert Path("out.jsonl").read_text() == text


def test_resuming_keeps_the_drawings_of_finished_files(cli, album):
    Image.new("L", (40, 30)).save("album/z/one.bmp")
    options = "-o", "out.jsonl", "--resume", "--draw", "drawn"
    assert cli("detect", "album/z/one.bmp", *options)[0] == cli("detect", "album/z", *options)[0] == 0
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["one-2.jpg", "one.jpg"]


def test_coco_results_load_in_pycocotools_with_the_data_sets_ids(cli, album):
    tools = pytest.importorskip("pycocotools.coco")
    x0, y0, x1, y1 = facesieve.detect("album/z/one.jpg").xyxy[0].tolist()
    box = [x0, y0, x1 - x0, y1 - y0]
    truth = {
        "info": {},
        "images": [{"id": 42, "file_name": "z/one.jpg"}],
        "categories": [{"id": 1, "name": "car"}, {"id": 7, "name": "head"}],
        "annotations": [{"id": n, "image_id": 42, "category_id": n, "bbox": box} for n in (1, 7)],
    }
    Path("album/truth.json").write_text(json.dumps(truth))
    data = "album/truth.json", "--label", "head"
    for _ in range(2):
        status, _, err = cli("detect", "album", "--annotations", *data, "-o", "out.json")
        assert status == 0
        assert "1 .tif" in err
    (found,) = tools.COCO("album/truth.json").loadRes("out.json").anns.values()
    assert (found["image_id"], found["category_id"]) == (42, 7)
    np.testing.assert_allclose(found["bbox"], box, atol=0.02)
    assert "out.json  100.0  100.0" in cli("evaluate", *data, "--results", "out.json")[1]
    assert cli("detect", "album", "--format", "coco-results")[0] == 2


@pytest.mark.parametrize("form", ["fddb", "coco"])
def test_data_set_formats_have_forward_slashes_on_windows(detector, form):
    nothing = facesieve.Detections(np.empty((0, 4)), np.empty(0))
    writer = WRITERS[form](stream := io.StringIO(), detector)
    writer.write(facesieve.Result(PureWindowsPath(r"2002\08\img_1.jpg"), 40, 30, nothing))
    writer.finish()
    assert "2002/08/img_1" in stream.getvalue()


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([320, 10, 400, 90], "lies outside the image, which is 320x256"),
        ([-50, -50, 0, 20], "lies outside the image"),
        ([0.3, 0.2, 0.6, 1.01], "units from 0 to 1"),
        ([50, 50, 50, 90], "has no area"),
        ([50, 50, 90], "line 1: not a jsonl result: a box must be a list of four numbers"),
        ([-20, 200, 90, 300], ""),
    ],
)
def test_a_reviewed_box_must_cover_something(cli, album, box, message):
    Path("boxes").write_text(json.dumps({"path": "album/z/one.jpg", "detections": [{"box": box}]}))
    status, out, err = cli("blur", "album/z", "-o", "out", "--boxes", "boxes")
    assert message in err
    assert (status == 0) == ("1 covered" in out) == Path("out/one.jpg").exists() == (not message)


def test_a_list_in_utf16_is_refused(cli, album, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("album/z\r\n".encode("utf-16"))))
    assert "standard input: expected UTF-8" in cli("detect", "-")[2]
