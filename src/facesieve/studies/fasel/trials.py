"""Training a condition in some setting, and measuring its errors on unseen patches."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from facesieve.arrays import Array, Bytes
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.studies.claims import RESAMPLES
from facesieve.studies.fasel.patches import STUDIO, TEST, TRAINING, WINDOW, chosen_faces, non_faces, scenery
from facesieve.studies.lab import Lab, cached
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.conditions import CONDITIONS, JITTER, LEARNERS, Sizes
from facesieve.training.patches import Jitter, cut_windows

FACE_FRACTION = 0.37
"""The fraction of faces in the paper's test set. Its table implies this."""

MATCHED_HIT_RATE = 0.99

NEW_FACES, UNJITTERED, TRAINING_FACES = "new faces", "new faces, no jitter", "training faces, new jitter"

_COPIES = 8  # Of each test face.
_QUICK_SIZES = Sizes(objects=2058, background=5000, first_background=2000, later_background=500, window_fraction=0.0005)


@dataclass(frozen=True)
class Training:
    """What a condition is trained with. The defaults are the closest to the paper."""

    faces: str = STUDIO
    count: int = 443
    penalty: float | None = None  # Of ridge regression, in place of the chosen one.
    levels: int | None = None  # Of SNoW, in place of the chosen number.
    seed: int = 0


@dataclass(frozen=True)
class Testing:
    faces: str = NEW_FACES
    hardest: float = 1  # See `non_faces`.


@dataclass(frozen=True)
class Trained:
    classifier: PatchClassifier
    non_faces: int


@dataclass(frozen=True)
class Errors:
    """Percentages. Each array holds the value on the test set, and then on each resample of its people."""

    hits: Array
    false_alarms: float
    matched_false_alarms: Array  # At the threshold that gives `MATCHED_HIT_RATE`.

    @property
    def total(self) -> Array:
        return FACE_FRACTION * (100 - self.hits) + (1 - FACE_FRACTION) * self.false_alarms

    @property
    def matched_total(self) -> Array:
        return FACE_FRACTION * 100 * (1 - MATCHED_HIT_RATE) + (1 - FACE_FRACTION) * self.matched_false_alarms


def training_set(lab: Lab, training: Training) -> TrainingSet:
    examples, aligned = chosen_faces(lab, training.faces, TRAINING)
    chosen = np.sort(np.random.default_rng(training.seed).permutation(len(aligned))[: training.count])
    everything = examples + scenery(lab.data, TRAINING)
    return TrainingSet(everything, aligned[chosen], WINDOW, min_size=24, seed=training.seed)


def trained(lab: Lab, number: int, training: Training) -> Trained:
    # Drop the other learner's setting, so that the cache has one entry for both.
    unused = {"penalty": None} if CONDITIONS[number].learner == "SNoW" else {"levels": None}
    return _trained(lab, number, replace(training, **unused))  # type: ignore[arg-type]


@cached
def _trained(lab: Lab, number: int, training: Training) -> Trained:
    condition, sizes = CONDITIONS[number], lab.size(Sizes(), _QUICK_SIZES)
    if condition.local:  # These have three times the rounds, and far more false alarms to choose from.
        sizes = replace(sizes, window_fraction=sizes.window_fraction / 5)
    changes = {"alpha": training.penalty, "levels": training.levels}
    classifier = clone(LEARNERS[condition.learner]).set_params(**{k: v for k, v in changes.items() if v is not None})
    learner = condition.fit(classifier, training_set(lab, training), sizes)
    return Trained(learner.stages[-1].classifier, len(learner.background))


@functools.lru_cache(maxsize=6)
def unseen_faces(lab: Lab, training: Training, kind: str = NEW_FACES) -> tuple[Bytes, Array]:
    """Test patches, and the number of the person in each."""
    if kind == TRAINING_FACES:
        source = training_set(lab, training)
        examples, aligned = list(source.examples), source.objects
    else:
        examples, aligned = chosen_faces(lab, training.faces, TEST)
    copies = aligned[np.arange(len(aligned)).repeat(_COPIES)]
    patches = cut_windows(
        examples, copies, WINDOW, Jitter() if kind == UNJITTERED else JITTER, np.random.default_rng(0)
    )
    return patches, np.unique([examples[i].attributes["photo"] for i in copies.images], return_inverse=True)[1]


def errors(lab: Lab, number: int, training: Training, testing: Testing) -> Errors:
    classifier = trained(lab, number, training).classifier
    patches, people = unseen_faces(lab, training, testing.faces)
    others = non_faces(lab, TEST, testing.hardest)
    return errors_of(classifier.decision_function(patches), people, classifier.decision_function(others))


def errors_of(face_scores: Array, people: Array, other_scores: Array) -> Errors:
    """Copies of one person's face fail together, so it is people that are resampled, alike for every classifier."""
    count, order = people.max() + 1, np.argsort(face_scores)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), draws])[:, people[order]]
    weights /= weights.sum(1, keepdims=True)
    thresholds = face_scores[order][(weights.cumsum(1) > 1 - MATCHED_HIT_RATE + 1e-9).argmax(1)]
    return Errors(
        hits=100 * weights @ (face_scores[order] > 0),
        false_alarms=100 * float((other_scores > 0).mean()),
        matched_false_alarms=100 - 100 * np.sort(other_scores).searchsorted(thresholds) / len(other_scores),
    )


def seeds(lab: Lab) -> list[Training]:
    """Each seed draws other training faces, jitter and non-faces."""
    return [Training(seed=seed) for seed in range(lab.size(3, 2))]


@functools.cache
def mean_errors(lab: Lab, number: int, test_faces: str = NEW_FACES) -> Errors:
    """A condition's errors in the paper's setting, averaged over the seeds."""
    each = [vars(errors(lab, number, training, Testing(test_faces))).values() for training in seeds(lab)]
    return Errors(*(np.mean(values, axis=0) for values in zip(*each, strict=True)))
