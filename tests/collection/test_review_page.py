"""The review page, in headless Chromium."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.editing.measures import detail_left
from tests.video.clips import rgb_frames, write_clip

FACE, SECOND_FACE = np.s_[70:172, 105:185], np.s_[70:172, 425:505]
OFFLINE_FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        pytest.skip("needs Chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS.split())


@pytest.fixture
def open_page(browser):
    """Opens review.html. The test fails if the page throws, opens a dialog or asks for anything outside itself."""
    context, problems = browser.new_context(offline=True, viewport={"width": 1300, "height": 1000}), []
    page = context.new_page()
    for event in ("pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda r: r.url.startswith(("data:", "blob:")) or r.url == page.url or urls.append(r.url))
    urls = []

    def run():
        page.goto(Path("review.html").absolute().as_uri())
        return page

    yield run
    context.close()
    assert (problems, [url for url in urls if not url.endswith("/review.html")]) == ([], [])


@pytest.fixture
def pair(portrait):
    picture = Image.new("RGB", (640, 256))
    picture.paste(portrait)
    picture.paste(portrait, (320, 0))
    return picture


def save(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("saved.jsonl")
    return [json.loads(line) for line in Path("saved.jsonl").read_text(encoding="utf-8").split("\n") if line]


def on_screen(page, x, y, width):
    bounds = page.locator(".still").first.bounding_box()
    return bounds["x"] + x * bounds["width"] / width, bounds["y"] + y * bounds["width"] / width


def drag(page, box, width):
    page.mouse.move(*on_screen(page, *box[:2], width))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *box[2:], width), steps=3)
    page.mouse.up()


def write_boxes(boxes_by_path):
    records = [
        {"path": path, "detections": [{"box": box, "confidence": confidence} for *box, confidence in boxes]}
        for path, boxes in boxes_by_path.items()
    ]
    Path("boxes.jsonl").write_text("\n".join(map(json.dumps, records)))


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_an_untouched_review_gives_the_same_copies_under_any_name(cli, open_page, portrait, monkeypatch):
    Path("in/<").mkdir()
    names = ["</script><img src=x onerror=alert(1)>.png", "<!--<script>.png", "\"'&amp; #?%20\\\n\u2028顔.png"]
    for name in [*names, *[os.fsdecode(b"caf\xe9.png")] * (os.uname().sysname == "Linux")]:
        portrait.resize((160, 128)).save(f"in/{name}")
    Path("in/<b>broken.jpg").write_text("no image")
    assert cli("blur", "in", "-o", "out", "--review", "review.html")[0] == 1
    page = open_page()
    assert "unhidden" in page.inner_text("header")
    headings = page.locator("h2").all_text_contents()
    assert any(heading.startswith(f"in/{names[0]}") for heading in headings)
    assert headings[-1].startswith("in/<b>broken.jpgfailed")
    page.wait_for_function("document.querySelector('.still img').naturalWidth === 160")
    save(page)
    monkeypatch.chdir("in")
    cli("blur", ".", "-o", "../again", "--boxes", "../saved.jsonl")
    first, second = (sorted(Path(folder).rglob("*.png")) for folder in ("../out", "../again"))
    assert len(first) >= len(names)
    for one, other in zip(first, second, strict=True):
        assert np.abs(pixels(one).astype(int) - pixels(other)).max() <= 2


def test_a_click_leaves_a_face_visible_and_a_drag_adds_a_box(cli, open_page, pair):
    pair.save("in/a.png")
    faces = [[100, 62, 190, 178, 0.99], [420, 62, 510, 178, 0.98]]
    write_boxes({"in/a.png": [*faces, [60, 20, 260, 240, 0.2], [170, 150, 230, 230, 0.1], [560, 10, 600, 50, 0.1]]})
    assert cli("blur", "in", "--boxes", "boxes.jsonl", "--review", "review.html")[0] == 0
    page = open_page()
    for x, y in ((140, 110), (460, 110), (460, 110)):
        page.mouse.click(*on_screen(page, x, y, 640))
    drag(page, (580, 30, 530, 120), 640)  # It starts on a box, and must not count as a click.
    (record,) = save(page)
    assert [found["confidence"] for found in record["visible"]] == [0.99, 0.2]
    np.testing.assert_allclose(record["detections"][-1]["box"], (530, 30, 580, 120), atol=2)
    assert cli("blur", "in", "-o", "out", "--boxes", "saved.jsonl")[0] == 0
    before, after = np.asarray(pair), pixels("out/a.png")
    np.testing.assert_array_equal(after[62:178, 100:190], before[62:178, 100:190])
    for hidden in (SECOND_FACE, np.s_[35:115, 535:575]):
        assert detail_left(before[hidden], after[hidden]) < 0.1


def test_a_whole_track_can_be_left_visible(cli, open_page, pair):
    write_clip("in/a.mp4", [np.asarray(pair)] * 4)
    assert cli("blur", "in", "--review", "review.html", "--threshold", "0.9")[0] == 0
    page = open_page()
    assert page.locator(".track").count() == 2
    page.locator(".track").first.click()
    drag(page, (250, 20, 300, 90), 640)
    records = save(page)
    assert [(len(record["visible"]), len(record["detections"])) for record in records] == [(1, 2)] * 4
    assert cli("blur", "in", "-o", "out", "--boxes", "saved.jsonl")[0] == 0
    is_first_visible = records[0]["visible"][0]["box"][0] < 320
    for frame in rgb_frames("out/a.mp4"):
        left = [detail_left(np.asarray(pair)[face], frame[face]) for face in (FACE, SECOND_FACE)]
        assert (left[not is_first_visible] > 0.8, left[is_first_visible] < 0.1) == (True, True)


def test_a_thousand_photos_with_the_doubtful_first(cli, open_page):
    Image.new("L", (48, 32)).save("in/0.png")
    for number in range(1, 1000):
        shutil.copy("in/0.png", f"in/{number}.png")
    confidences = {500: 0.45, 77: 0.3}
    write_boxes({f"in/{n}.png": [[2, 2, 20, 20, 0.9], [24, 2, 44, 20, confidences.get(n, 0.9)]] for n in range(1000)})
    assert cli("blur", "in", "--boxes", "boxes.jsonl", "--review", "review.html")[0] == 0
    page = open_page()
    assert page.locator("h2").all_text_contents()[:3] == [
        f"{Path('in/500.png')}doubtful",
        f"{Path('in/77.png')}doubtful",
        f"{Path('in/0.png')}",
    ]
    page.locator(".box").last.click()
    page.wait_for_function("[...document.images].at(-1).naturalWidth === 48")
    records = save(page)
    assert (len(records), [Path(r["path"]).name for r in records if r["visible"]]) == (1000, ["999.png"])


def test_the_page_stays_out_of_the_output_folder_and_replaces_only_itself(cli):
    Image.new("L", (48, 32)).save("in/a.png")
    for page, output in (("out/sub/review.html", "out"), ("review.html", "."), ("in/../out/review.html", "out")):
        status, _, err = cli("blur", "in", "-o", output, "--review", page)
        assert (status, "unhidden" in err, Path("out").exists()) == (2, True, False)
    assert [cli("blur", "in", "-o", "out", "--review", "review.html")[0] for _ in range(2)] == [0, 0]
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]
    Path("review.html").write_text("<!doctype html><title>Mine</title>")
    assert cli("blur", "in", "--review", "review.html")[0] == cli("blur", "in")[0] == 2
