"""Several detectors on one data set, as `facesieve evaluate` measures them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np

from facesieve.datasets.classes import class_names, classes_for
from facesieve.datasets.coco_results import read_coco_results
from facesieve.datasets.example import Example
from facesieve.datasets.reading import read_dataset
from facesieve.errors import DataError, OptionError
from facesieve.evaluation.diagnosis import Diagnosis, Figures, diagnose, diagnose_detections
from facesieve.evaluation.misses import Miss
from facesieve.evaluation.summary import Summary, summarise
from facesieve.loading import load
from facesieve.options import SearchOptions


@dataclass(frozen=True)
class Entry:
    name: str
    diagnosis: Diagnosis
    summary: Summary
    unmeasured: tuple[str, ...] = ()  # A model's classes that the figures leave out.


@dataclass(frozen=True)
class Comparison:
    data: str  # Its paths.
    examples: list[Example]
    entries: list[Entry]

    @classmethod
    def run(
        cls,
        data: Sequence[Path],
        models: Sequence[str],
        results: Sequence[Path] = (),
        labels: Sequence[str] = (),
        **options: Unpack[SearchOptions],
    ) -> Self:
        """`results` are COCO files. Without `labels`, the models' classes are measured, or else all the data's."""
        detectors = [load(model) for model in models]
        known = [label for detector in detectors for label in detector.labels]
        examples = read_dataset(data, labels, for_testing=True, likely_label=known)
        paths = ", ".join(map(str, data))
        if all(example.ignored.all() for example in examples):
            raise DataError(f"{paths}: there are no boxes to measure against")

        # Every mistake in the arguments is found before the slow work starts.
        unmeasured = []
        for model, detector in zip(models, detectors, strict=True):
            try:
                measured = classes_for(detector.labels, examples)
            except OptionError as error:
                raise OptionError(f"{model} on {paths}: {error}") from None
            unmeasured.append(tuple(label for label in detector.labels if label not in measured))
        read = [read_coco_results(file, examples) for file in results]

        diagnoses = [diagnose(detector, examples, **options) for detector in detectors]
        diagnoses += [diagnose_detections(examples, detections, options.get("threshold")) for detections in read]
        names, unmeasured = [*models, *map(str, results)], unmeasured + [()] * len(results)
        entries = [
            Entry(name, diagnosis, summarise(examples, diagnosis.detections, by_name=True), left_out)
            for name, diagnosis, left_out in zip(names, diagnoses, unmeasured, strict=True)
        ]
        return cls(paths, examples, entries)

    @property
    def classes(self) -> tuple[str, ...]:
        return class_names(self.examples)

    def as_record(self) -> dict[str, Any]:
        """Everything that was measured, as JSON holds it."""
        return {
            "images": len(self.examples),
            "classes": self.classes,
            "other_classes": self.examples[0].other_classes,
            "models": [self._entry_record(entry) for entry in self.entries],
        }

    def _entry_record(self, entry: Entry) -> dict[str, Any]:
        diagnosis, summary = entry.diagnosis, entry.summary
        return {
            "name": entry.name,
            "threshold": diagnosis.threshold,
            **_figures_record(diagnosis.overall),
            "ap35": summary.ap35,
            "ap50": summary.ap50,
            "recall_at": summary.recall_at,
            "classes": {name: _figures_record(figures) for name, figures in diagnosis.classes.items()},
            "confusion": asdict(diagnosis.confusion) | {"counts": diagnosis.confusion.counts.tolist()},
            "causes": {
                cause: {"count": sum(miss.cause is cause for miss in diagnosis.misses), "advice": advice}
                for cause, advice in diagnosis.advice.items()
            },
            "misses": [self._miss_record(miss, diagnosis) for miss in diagnosis.misses],
        }

    def _miss_record(self, miss: Miss, diagnosis: Diagnosis) -> dict[str, Any]:
        found = None if miss.detection is None else diagnosis.detections[miss.image][miss.detection].to_records()[0]
        path, box = str(self.examples[miss.image].image), np.round(miss.box, 2).tolist()
        return {"path": path, "box": box, "label": miss.label, "cause": miss.cause, "detection": found}


def _figures_record(figures: Figures) -> dict[str, Any]:
    return asdict(figures) | {"precision": figures.precision, "recall": figures.recall}
