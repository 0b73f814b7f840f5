"""Other detectors, each on one thread, behind one signature: an RGB or gray array in, `Detections` out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import dlib
import numpy as np
import onnx

import facesieve
from facesieve import Detections
from facesieve.datasets.scrfd import Scrfd, one_thread_session
from facesieve.geometry import from_centres, from_xywh

Detect = Callable[[np.ndarray], Detections]

REFERENCE = "YuNet-s, ONNX Runtime"
YUNET_SCORE, SCRFD_SCORE, WEAK_SCORE, YUNET_IOU = 0.3, 0.5, 0.05, 0.3

cv2.setNumThreads(1)


@dataclass(frozen=True)
class Entrant:
    name: str
    family: str
    detect: Detect  # At its usual threshold: this one is timed.
    detect_all: Detect | None = None  # With weak detections, for curves, if that differs.


def _detections(boxes, scores, landmarks=None) -> Detections:
    return Detections(np.reshape(boxes, (-1, 4)), np.ravel(scores), landmarks)


def yunet_onnxruntime(file: Path, scale: float = 1.0, score: float = YUNET_SCORE) -> Detect:
    session = one_thread_session(file)
    names = [output.name for output in session.get_outputs()]

    def detect(image: np.ndarray) -> Detections:
        if scale != 1:
            image = cv2.resize(image, None, fx=scale, fy=scale)
        height, width = image.shape[:2]
        blob = np.zeros((1, 3, -(-height // 32) * 32, -(-width // 32) * 32), np.float32)
        blob[0, :, :height, :width] = image if image.ndim == 2 else image.transpose(2, 0, 1)[::-1]
        outputs = dict(zip(names, session.run(None, {"input": blob}), strict=True))
        found = []
        for stride in (8, 16, 32):
            squared = (outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"]).ravel()
            chosen = np.flatnonzero(squared >= score**2)
            cells = np.column_stack(np.divmod(chosen, blob.shape[3] // stride)[::-1])
            raw, points = outputs[f"bbox_{stride}"][0, chosen], outputs[f"kps_{stride}"][0, chosen]
            boxes = from_centres(cells + raw[:, :2], np.exp(raw[:, 2:])) * (stride / scale)
            points = (cells[:, None] + points.reshape(-1, 5, 2)) * (stride / scale)
            found.append((boxes, np.sqrt(squared[chosen]), points))
        boxes, scores, points = map(np.concatenate, zip(*found, strict=True))
        xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        return _detections(boxes, scores, points)[np.array(cv2.dnn.NMSBoxes(xywh, scores, 0, YUNET_IOU), int)]

    return detect


def scrfd(file: Path, scale: float = 1.0, score: float = SCRFD_SCORE) -> Detect:
    network = Scrfd(file)

    def detect(image: np.ndarray) -> Detections:
        if scale != 1:
            image = cv2.resize(image, None, fx=scale, fy=scale)
        found = network.detect(image if image.ndim == 3 else image[..., None], score)
        return Detections(found.xyxy / scale, found.confidence, found.landmarks / scale)

    return detect


def yunet_opencv(file: Path, score: float = YUNET_SCORE) -> Detect:
    model = onnx.load(file)  # OpenCV wants a fixed input shape to start from, and then takes any.
    for dimension, length in zip(model.graph.input[0].type.tensor_type.shape.dim, (1, 3, 320, 320), strict=True):
        dimension.dim_value = length
    weights, no_config = np.frombuffer(model.SerializeToString(), np.uint8), np.empty(0, np.uint8)
    detector = cv2.FaceDetectorYN.create("onnx", weights, no_config, (320, 320), score, YUNET_IOU)

    def detect(image: np.ndarray) -> Detections:
        detector.setInputSize(image.shape[1::-1])
        rows = detector.detect(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR))[1]
        rows = np.empty((0, 15)) if rows is None else rows
        return _detections(from_xywh(rows[:, :4]), rows[:, 14], rows[:, 4:14].reshape(-1, 5, 2))

    return detect


def cascade(file: str, neighbours: int) -> Detect:
    text = Path(file).read_text().replace("featuhreParams", "featureParams")  # A typo in scikit-image's copy.
    storage, classifier = (
        cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY),
        cv2.CascadeClassifier(),
    )
    classifier.read(storage.getFirstTopLevelNode())

    def detect(image: np.ndarray) -> Detections:
        boxes, votes = classifier.detectMultiScale2(image, 1.1, neighbours)
        return _detections(from_xywh(np.reshape(boxes, (-1, 4))), votes)

    return detect


def dlib_hog(threshold: float) -> Detect:
    detector = dlib.get_frontal_face_detector()

    def detect(image: np.ndarray) -> Detections:
        boxes, scores, _ = detector.run(image, 1, threshold)
        return _detections([(b.left(), b.top(), b.right() + 1, b.bottom() + 1) for b in boxes], scores)

    return detect


def peer(name: str, family: str, runner: Callable[..., Detect], *arguments) -> Entrant:
    return Entrant(name, family, runner(*arguments), runner(*arguments, score=WEAK_SCORE))


def ours(name: str, model: str, effort: str = "balanced") -> Entrant:
    detector = facesieve.load(model)
    return Entrant(
        name,
        model,
        lambda image: detector.detect(image, effort=effort, threads=1),
        lambda image: detector.detect(image, threshold=0, effort=effort, threads=1),
    )


def entrants(data: Path, model: str = "face") -> list[Entrant]:
    from skimage.data import lbp_frontal_face_cascade_filename  # OpenCV's wheels leave this cascade out.

    small, large = (data / f"peers/yunet_{size}_dynamic.onnx" for size in "sn")
    light, heavy = (data / f"peers/scrfd_{size}g.onnx" for size in (0.5, 2.5))
    haar, lbp = (cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml", lbp_frontal_face_cascade_filename())
    return [
        *(ours(f"facesieve, {effort}", model, effort) for effort in ("fast", "balanced", "thorough")),
        *(ours(name, name) for name in ("face-svm", "face-components", "face-snow")),
        peer(REFERENCE, "YuNet-s", yunet_onnxruntime, small),
        *(peer(f"YuNet-s, scaled by {s}", "YuNet-s", yunet_onnxruntime, small, s) for s in (0.7, 0.5, 0.35)),
        peer("YuNet-n, ONNX Runtime", "YuNet-n", yunet_onnxruntime, large),
        peer("YuNet-n, OpenCV", "YuNet-n, OpenCV", yunet_opencv, large),
        peer("SCRFD-0.5G", "SCRFD-0.5G", scrfd, light),
        *(peer(f"SCRFD-0.5G, scaled by {s}", "SCRFD-0.5G", scrfd, light, s) for s in (0.7, 0.5)),
        peer("SCRFD-2.5G", "SCRFD-2.5G", scrfd, heavy),
        Entrant("OpenCV Haar", "Haar", cascade(haar, 3), cascade(haar, 1)),
        Entrant("OpenCV LBP", "LBP", cascade(lbp, 3), cascade(lbp, 1)),
        Entrant("dlib HOG", "dlib", dlib_hog(0), dlib_hog(-0.5)),
    ]
