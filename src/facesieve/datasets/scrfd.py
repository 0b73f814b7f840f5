"""Running SCRFD (Guo et al. 2021), which labels training photos and is a peer in the benchmarks."""

from pathlib import Path

import numpy as np

from facesieve.arrays import Bytes
from facesieve.detections import Detections
from facesieve.errors import needing_extra
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.stage import Candidates

with needing_extra("peers"):
    import onnxruntime

_STRIDES = 8, 16, 32
_ANCHORS_PER_CELL = 2


def one_thread_session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


class Scrfd:
    def __init__(self, file: Path) -> None:
        self._session = one_thread_session(file)
        self._input = self._session.get_inputs()[0].name

    def detect(self, rgb: Bytes, threshold: float) -> Detections:
        height, width = rgb.shape[:2]
        blob = np.zeros((1, 3, -(-height // 32) * 32, -(-width // 32) * 32), np.float32)
        np.subtract(rgb.transpose(2, 0, 1), np.float32(127.5), out=blob[0, :, :height, :width])
        blob *= 1 / 128
        outputs = self._session.run(None, {self._input: blob})
        found = []
        for grid, stride in enumerate(_STRIDES):
            scores, distances, offsets = (output.reshape(-1, output.shape[-1]) for output in outputs[grid::3])
            chosen = np.flatnonzero(scores >= threshold)
            cells = np.column_stack(np.divmod(chosen // _ANCHORS_PER_CELL, blob.shape[3] // stride)[::-1])
            boxes = np.hstack([cells - distances[chosen, :2], cells + distances[chosen, 2:]])
            landmarks = cells[:, None] + offsets[chosen].reshape(-1, 5, 2)
            found.append(Candidates.of(boxes * stride, scores[chosen, 0], landmarks * stride))
        merged = OverlapMerge(0.3).merge(Candidates.join(found))
        return Detections(merged.boxes, merged.scores, merged.keypoints)
