"""Every condition as a detector on the CMU images."""

from dataclasses import replace

import numpy as np

from facesieve.classifiers.ensembles import Vote
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.classifiers.window_stage import WindowStage
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Section, Table
from facesieve.progress import with_progress
from facesieve.scan.pyramid import Pyramid
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.cmu import as_detections, read_cmu
from facesieve.studies.fasel.findings import FINDINGS, Pairs
from facesieve.studies.fasel.patches import WINDOW
from facesieve.studies.fasel.trials import Training, trained
from facesieve.studies.lab import Lab, cached
from facesieve.training.conditions import CONDITIONS, MERGE

_FALSE_POSITIVES = 9, 75, 1000
_SHORTLISTED = -0.5  # A score of condition 2, which about one window in twenty reaches.
_FAILS = 11  # This condition finds no face at 75 false positives, so whatever it is paired with would win.


def run(lab: Lab) -> Section:
    for number, condition in CONDITIONS.items():
        stage = WindowStage(trained(lab, number, Training()).classifier, step=2)
        description = f"Fasel and Movellan's condition {number}, uncalibrated: {condition}"
        detector = Detector(
            WINDOW, (stage,), MERGE, np.zeros((3, 1), np.float32), labels=("face",), description=description
        )
        detector.save(lab.output / f"models/fasel-{number}.model")
    matches = _scan(lab)
    rows = [
        (
            number,
            f"{CONDITIONS[number]}{', counting votes' * counted}",
            *(f"{100 * found.recall(count):.1f}" for count in (*_FALSE_POSITIVES, np.inf)),
            f"{(~found.hits).sum():,}",
        )
        for (number, counted), found in matches.items()
    ]

    def gained(pairs: Pairs) -> Estimate:
        pairs = [pair for pair in pairs if _FAILS not in pair]
        gains = [100.0 * matches[a, False].found(75) - 100.0 * matches[b, False].found(75) for a, b in pairs]
        return Estimate.mean_of(np.mean(gains, axis=0))

    columns = "", "Condition", "At 9 false positives", "At 75", "At 1,000", "At its own threshold", "False positives"
    return Section(
        "As detectors",
        "A detector meets millions of windows, so rare false alarms matter more than on patches. The first seed of "
        "each condition scans the CMU images without drawings, at every second pixel and in steps of 1.2 in scale, and "
        "merges by Rowley's rule. To save time, it skips the windows that condition 2 scores under "
        f"{_SHORTLISTED}. Bagging ranks windows by its members' median score. AdaBoost adds its vote to that, "
        "which ranked better on validation patches. The last rows rank by the count of votes alone, which decides "
        "alike but ties on every unanimous window. "
        f"Condition {_FAILS} ranks windows badly, on validation patches too, so the claims leave it out.",
        [
            Table("Faces found, %", columns, rows),
            *(
                claim(f"As a detector: {finding}", "Points gained at 75 false positives", gained(pairs), above=0)
                for finding, pairs in FINDINGS.items()
            ),
        ],
    )


@cached
def _scan(lab: Lab) -> dict[tuple[int, bool], Matches]:
    """The matches of each condition, by its number and whether it counts votes."""
    stages = {(number, False): WindowStage(trained(lab, number, Training()).classifier) for number in CONDITIONS}
    stages |= {(number, True): WindowStage(_counting_votes(stages[number, False].classifier)) for number in (3, 8)}
    examples = read_cmu(lab, quick_step=8)
    found: dict[tuple[int, bool], list[Detections]] = {key: [] for key in stages}
    for example in with_progress(examples, "scanning"):
        pyramid = Pyramid(example.gray(), WINDOW, min_size=24)
        shortlist = replace(stages[2, False], step=2).run(pyramid, None, _SHORTLISTED)
        for key, stage in stages.items():
            found[key].append(as_detections(MERGE.merge(stage.run(pyramid, shortlist, 0))))
    return {key: match(examples, detections) for key, detections in found.items()}


def _counting_votes(classifier: PatchClassifier) -> PatchClassifier:
    assert isinstance(classifier.scorer, Vote)
    return replace(classifier, scorer=Vote(classifier.scorer.members, classifier.scorer.weights))
