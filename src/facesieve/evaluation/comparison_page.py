"""The report of a comparison: its tables, curves, and pictures of the misses and false alarms."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from facesieve.arrays import Array
from facesieve.datasets.example import Example
from facesieve.evaluation.comparison import Comparison, Entry
from facesieve.evaluation.matching import MIN_IOU, Matches, match
from facesieve.evaluation.misses import BAD_BOX_IOU, HIT_IOU, Cause, Miss
from facesieve.evaluation.report import Gallery, Item, Plot, Section, write_html
from facesieve.evaluation.tables import cause_table, class_table, confusion_table, left_out, overview
from facesieve.files import PathLike
from facesieve.geometry import ious
from facesieve.images import read_picture

_MISSES_SHOWN, _FALSE_ALARMS_SHOWN = 14, 21  # Whole rows of the page.
_THUMBNAIL = 128
_LABEL_COLOUR, _DETECTION_COLOUR = "#00e5ff", "#ff1744"

Picture = tuple[str, Image.Image]


def write_report(comparison: Comparison, path: PathLike) -> None:
    min_iou = HIT_IOU if len(comparison.classes) > 1 else MIN_IOU  # As in the overview.
    matches = [
        match(comparison.examples, entry.diagnosis.detections, min_iou, by_name=True) for entry in comparison.entries
    ]
    curves = {entry.name: m.roc() for entry, m in zip(comparison.entries, matches, strict=True)}
    by_count = {name: (np.r_[0, 0, false], np.r_[0, 0, 100 * recall]) for name, (false, recall) in curves.items()}
    by_recall = {
        name: (np.r_[0, 0, 100 * recall], np.r_[100, 100, 100 - 100 * false / np.arange(1, len(false) + 1)])
        for name, (false, recall) in curves.items()
    }
    plots = (
        Plot("Recall against false positives", "false positives", "recall, %", by_count, "symlog"),
        Plot("Precision against recall", "recall, %", "precision, %", by_recall),
    )
    text = f"Figures are in percent. FP counts false positives. In the curves, a hit has an IoU of {min_iou} or more."
    sections = [Section("Figures", text, [overview(comparison), *plots])]
    sections += [_section(comparison, entry, m) for entry, m in zip(comparison.entries, matches, strict=True)]
    classes = f"Class{'es' * (len(comparison.classes) > 1)}: {', '.join(comparison.classes) or 'unnamed'}"
    write_html(path, f"Evaluation on {comparison.data}", classes, sections)


def _section(comparison: Comparison, entry: Entry, matches: Matches) -> Section:
    diagnosis, causes = entry.diagnosis, cause_table(entry.diagnosis)
    items: list[Item] = [class_table(diagnosis)]
    items += [confusion_table(diagnosis.confusion)] if len(diagnosis.confusion.labels) > 1 else []
    items += [causes] if causes.rows else []
    for cause, count, _ in causes.rows:
        misses = [miss for miss in diagnosis.misses if miss.cause is cause]
        misses.sort(key=lambda miss: -(miss.box[2:] - miss.box[:2]).prod())
        shown = f"the largest {_MISSES_SHOWN} of {count}" if len(misses) > _MISSES_SHOWN else count
        pictures = [_miss_picture(comparison, entry, miss) for miss in misses[:_MISSES_SHOWN]]
        items.append(Gallery(f"{cause.capitalize()}: {shown}", pictures))
    alarms = [
        _false_alarm_picture(comparison, entry, matches.images[row], matches.indices[row])
        for row in np.flatnonzero(~matches.hits)[:_FALSE_ALARMS_SHOWN]
    ]
    items.append(
        Gallery("The most confident false alarms. If one is a real object, add its box to the labels.", alarms)
    )
    text = f"In the pictures, labels are blue and detections red. {left_out(comparison, entry)}"
    return Section(entry.name, text, items)


def _miss_picture(comparison: Comparison, entry: Entry, miss: Miss) -> Picture:
    notes = [miss.label] if len(entry.diagnosis.confusion.labels) > 1 else []
    boxes = {_LABEL_COLOUR: miss.box}
    if miss.detection is None:
        notes.append("{:.0f}\u00d7{:.0f} px".format(*(miss.box[2:] - miss.box[:2])))
    else:
        (found,) = entry.diagnosis.detections[miss.image][miss.detection].to_records()
        notes += [f"as {found['label']}"] if miss.cause is Cause.WRONG_CLASS else []
        notes.append(f"{found['confidence']:.2f}")
        boxes[_DETECTION_COLOUR] = np.array(found["box"])
    return _thumbnail(comparison.examples[miss.image], boxes, notes)


def _false_alarm_picture(comparison: Comparison, entry: Entry, image: int, index: int) -> Picture:
    (found,) = entry.diagnosis.detections[image][index].to_records()
    notes = [found["label"]] if len(comparison.classes) > 1 else []
    example, box = comparison.examples[image], np.array(found["box"])
    objects = example.boxes[~example.ignored]
    overlaps = ious(box[None], objects)[0]
    # The nearest label shows whether this is a second box on an object, or an object that has none.
    boxes = {_LABEL_COLOUR: objects[overlaps.argmax()]} if (overlaps >= BAD_BOX_IOU).any() else {}
    return _thumbnail(example, boxes | {_DETECTION_COLOUR: box}, [*notes, f"{found['confidence']:.2f}"])


def _thumbnail(example: Example, boxes: dict[str, Array], notes: list[str]) -> Picture:
    """A captioned square around the boxes, which are keyed by their colours."""
    corners = np.array(list(boxes.values())).reshape(-1, 2)
    middle, half_side = (corners.min(0) + corners.max(0)) / 2, max(0.7 * np.ptp(corners, axis=0).max(), 4)
    region = np.r_[middle - half_side, middle + half_side]
    picture = read_picture(example.image, "RGB")
    if half_side > _THUMBNAIL:  # Shrink first: sampling alone would alias.
        factor = min(int(2 * half_side / _THUMBNAIL), *picture.size)
        picture, region = picture.reduce(factor), region / factor
    picture = picture.transform((_THUMBNAIL,) * 2, Image.Transform.EXTENT, region.tolist(), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for colour, box in boxes.items():
        shown = (np.sort(box.reshape(2, 2), axis=0) - middle + half_side) * _THUMBNAIL / (2 * half_side)
        pen.rectangle(
            (shown.ravel() + np.array([-1, -1, 1, 1])).tolist(), outline="black", width=4
        )  # Shows on any colour.
        pen.rectangle(shown.ravel().tolist(), outline=colour, width=2)
    return f"{' '.join(notes)}: {Path(str(example.image)).name}", picture
