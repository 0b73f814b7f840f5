"""Every condition as a detector on the CMU images."""

from dataclasses import replace

import numpy as np

from facesieve.detector import Detector
from facesieve.evaluation.matching import match
from facesieve.evaluation.report import Section, Table
from facesieve.loading import load
from facesieve.studies.cmu import detect_all, read_cmu
from facesieve.studies.fasel.trials import WINDOW, trial
from facesieve.studies.lab import Lab, cached
from facesieve.training.conditions import CONDITIONS, MERGE


def run(lab: Lab) -> Section:
    rows = [(number, str(condition), *_scan(lab, number)) for number, condition in CONDITIONS.items()]
    return Section(
        "As detectors",
        "An error rate on patches flatters a detector, which meets millions of windows. Here the first seed of each "
        "condition scans the CMU images without drawings, at every second pixel and in steps of 1.2 in scale, and "
        "merges by Rowley's rule. Each is saved in models/ beside this report.",
        [
            Table(
                "Faces found, %",
                (
                    "",
                    "Condition",
                    "At 9 false positives",
                    "At 75",
                    "At 1,000",
                    "At its own threshold",
                    "False positives there",
                ),
                [*rows, ("", "face-snow", *_readings(lab, load("face-snow")))],
            )
        ],
    )


@cached
def _scan(lab: Lab, number: int) -> tuple[str, ...]:
    stages = (replace(trial(lab, number, 0).stage, step=2),)
    description = f"Fasel and Movellan's condition {number}, uncalibrated: {CONDITIONS[number]}"
    detector = Detector(WINDOW, stages, MERGE, np.zeros((3, 1), np.float32), labels=("face",), description=description)
    detector.save(lab.output / f"models/fasel-{number}.model")
    return _readings(lab, detector)


def _readings(lab: Lab, detector: Detector) -> tuple[str, ...]:
    examples = read_cmu(lab, quick_step=8)
    matches = match(examples, detect_all(detector, examples))
    passed = matches.confidence >= detector.threshold
    fractions = *map(matches.recall, (9, 75, 1000)), matches.hits[passed].sum() / matches.object_count
    return *(f"{100 * fraction:.1f}" for fraction in fractions), f"{(~matches.hits[passed]).sum():,}"
