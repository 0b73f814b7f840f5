"""Several detectors on one data set: a table, and a page with curves and the worst errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageDraw

from facesieve.arrays import Array
from facesieve.datasets.classes import listed_classes
from facesieve.datasets.coco import read_coco_results
from facesieve.datasets.example import Example
from facesieve.datasets.reading import read_dataset
from facesieve.detections import Detections
from facesieve.errors import DataError, OptionError
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Gallery, Plot, Section, Table, write_html
from facesieve.evaluation.summary import FALSE_POSITIVES, summarise
from facesieve.geometry import sizes
from facesieve.images import read_picture
from facesieve.loading import load
from facesieve.progress import with_progress
from facesieve.text import printable

_SHOWN = 24
_THUMBNAIL = 128


@dataclass(frozen=True)
class Entry:
    name: str
    detections: list[Detections]
    threshold: float | None  # None for results from a file, which all count.


@dataclass(frozen=True)
class Comparison:
    data: Path
    examples: list[Example]
    entries: list[Entry]

    @classmethod
    def run(
        cls, data: Path, models: Sequence[str], results: Sequence[Path], label: str | None = None, **options: Any
    ) -> Self:
        """`results` are COCO files; `options` go to `Detector.detect`."""
        detectors = [load(model) for model in models]
        usual = detectors[0].label if detectors else None
        examples = read_dataset(data, label, for_testing=True, likely_label=usual)
        if len(examples[0].classes) > 1:
            raise OptionError(f"{data}: there are several classes; pick one as the label: {listed_classes(examples)}")
        if all(example.ignored.all() for example in examples):
            raise DataError(f"{data}: there are no boxes to measure against")
        entries = [
            Entry(
                name,
                [detector.detect(e.image, threshold=0, **options) for e in with_progress(examples, name)],
                detector.threshold,
            )
            for name, detector in zip(models, detectors, strict=True)
        ]
        return cls(data, examples, entries + [Entry(str(f), read_coco_results(f, examples), None) for f in results])

    def table(self) -> Table:
        rows = []
        for entry in self.entries:
            summary, matches = (summarise(self.examples, entry.detections), match(self.examples, entry.detections))
            hits = matches.hits[matches.confidence >= (entry.threshold or -np.inf)]
            usual = hits.sum() / max(len(hits), 1), hits.sum() / summary.objects
            fractions = summary.ap35, summary.ap50, *summary.recall_at.values(), *usual
            rows.append(
                (printable(entry.name), *(f"{100 * fraction:.1f}" for fraction in fractions), str((~hits).sum()))
            )
        columns = (
            "model",
            "ap35",
            "ap50",
            *(f"at {count} FP" for count in FALSE_POSITIVES),
            "precision",
            "recall",
            "FP",
        )
        title = f"{summary.objects:,} objects in {summary.images:,} images; the last three are at the default threshold"
        return Table(title, columns, rows)

    def as_text(self) -> str:
        table = self.table()
        rows = [table.columns, *table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
        return "\n".join([table.title, *lines])

    def write_report(self, path: Path) -> None:
        matches = [match(self.examples, entry.detections) for entry in self.entries]
        curves = {entry.name: m.roc() for entry, m in zip(self.entries, matches, strict=True)}
        by_count = {name: (np.r_[0, 0, false], np.r_[0, 0, 100 * recall]) for name, (false, recall) in curves.items()}
        by_recall = {
            name: (np.r_[0, 0, 100 * recall], np.r_[100, 100, 100 - 100 * false / np.arange(1, len(false) + 1)])
            for name, (false, recall) in curves.items()
        }
        plots = (
            Plot("Recall against false positives", "false positives", "recall, %", by_count, "symlog"),
            Plot("Precision against recall", "recall, %", "precision, %", by_recall),
        )
        sections = [Section("Figures", "A hit has an IoU of 0.35 or more; for ap50, 0.5.", [self.table(), *plots])]
        sections += [Section(e.name, "", self._errors(e, m)) for e, m in zip(self.entries, matches, strict=True)]
        write_html(path, f"Evaluation on {self.data}", f"Class: {self.examples[0].label or 'unnamed'}", sections)

    def _errors(self, entry: Entry, matches: Matches) -> list[Gallery]:
        objects = [(example, box) for example in self.examples for box in example.boxes[~example.ignored]]
        confidence = np.full(len(objects), -np.inf)
        confidence[matches.objects[matches.hits]] = matches.confidence[matches.hits]
        areas = sizes(np.array([box for _, box in objects])).prod(1)
        missed = [i for i in np.lexsort((-areas, confidence)) if confidence[i] < (entry.threshold or -1e30)]
        misses = [_thumbnail(objects[i][0], objects[i][1], confidence[i], "#ffd600") for i in missed[:_SHOWN]]
        alarms = [
            _thumbnail(
                self.examples[image], entry.detections[image].xyxy[matches.indices[i]], matches.confidence[i], "#ff1744"
            )
            for i in np.flatnonzero(~matches.hits)[:_SHOWN]
            for image in [matches.images[i]]
        ]
        return [Gallery("The worst misses", misses), Gallery("The most confident false alarms", alarms)]


def _thumbnail(example: Example, box: Array, confidence: float, colour: str) -> tuple[str, Image.Image]:
    middle, half_side = (box[:2] + box[2:]) / 2, max(0.8 * np.abs(box[2:] - box[:2]).max(), 4)
    region = np.r_[middle - half_side, middle + half_side]
    picture = read_picture(example.image, "RGB")
    if half_side > _THUMBNAIL:  # Shrink first: sampling alone would alias.
        factor = min(int(2 * half_side / _THUMBNAIL), *picture.size)
        picture, region = picture.reduce(factor), region / factor
    picture = picture.transform((_THUMBNAIL,) * 2, Image.Transform.EXTENT, region.tolist(), Image.Resampling.BICUBIC)
    corners = (np.sort(box.reshape(2, 2), axis=0) - middle + half_side) * _THUMBNAIL / (2 * half_side)
    ImageDraw.Draw(picture).rectangle(corners.ravel().tolist(), outline=colour, width=2)
    score = f"{confidence:.2f}" if np.isfinite(confidence) else "not found"
    return f"{score}: {Path(str(example.image)).name}", picture
