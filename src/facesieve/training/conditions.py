"""The sixteen conditions of Fasel and Movellan's Table 1, as combinations of their factors."""

from dataclasses import dataclass, replace
from typing import Literal

from facesieve.classifiers.window_stage import WindowStage
from facesieve.features.gray import LogisticGray
from facesieve.features.masks import oval_mask
from facesieve.scan.clustering import ClusterMerge
from facesieve.training.bootstrap import Augmentation, Schedule, TrainingSet, bootstrap
from facesieve.training.learners import AdaBoost, Bagging, BandPass, Classifier, Ridge, SNoW, rowley_regions
from facesieve.training.patches import Jitter
from facesieve.training.window_learner import Mining, VotingLearner, WindowLearner

JITTER = Jitter(shift=0.2 / 27, scale=0.04, roll=2)
"""Cut off at 2.5 deviations, this is half a pixel, 10% and 5 degrees."""

MERGE = ClusterMerge(max_distance=0.12, scale_ratio=1.5, min_count=2, count_weight=0.2)

# The paper gives none of these; they are chosen on the study's validation split.
LEARNERS: dict[str, Classifier] = {
    "Ridge": Ridge(alpha=10),
    "SNoW": SNoW(),
    "Adaptive ridge": Ridge(alpha=10, adapt_from=16_232),
    "Band-pass": BandPass(),
}
GLOBAL_MEMBERS, LOCAL_MEMBERS, BOOTSTRAP_ROUNDS = 9, 15, 5


@dataclass(frozen=True)
class Sizes:
    objects: int = 8232
    background: int = 20_000
    first_background: int = 8000  # For Bootstrap,
    later_background: int = 2000  # which adds up to this many a round,
    window_fraction: float = 0.002  # from a random share of the windows.


@dataclass(frozen=True)
class Condition:
    local: bool
    learner: str
    ensemble: Literal["Bagging", "AdaBoost"] | None = None
    bootstrap: bool = False

    def __str__(self) -> str:
        factors = ("Patches" if self.local else "Global", self.learner, self.ensemble, "Bootstrap" * self.bootstrap)
        return " + ".join(filter(None, factors))

    @property
    def rounds(self) -> int:
        return 1 if not self.bootstrap else LOCAL_MEMBERS if self.local else BOOTSTRAP_ROUNDS

    def train(self, training_set: TrainingSet, sizes: Sizes, jitter: Jitter = JITTER) -> WindowStage:
        """Conditions of one course and size start from the same patches."""
        window, classifier = training_set.window, LEARNERS[self.learner]
        features, mining = (
            LogisticGray(oval_mask(window.width, window.height)),
            Mining(sizes.window_fraction, local_search_radius=1),
        )
        regions = rowley_regions(window.width, window.height) if self.local else None
        members = LOCAL_MEMBERS if self.local else GLOBAL_MEMBERS
        schedule = Schedule(
            self.rounds,
            sizes.objects,
            sizes.background,
            Augmentation(jitter),
            Augmentation(Jitter(reflect=jitter.reflect)),
        )
        if self.bootstrap:
            schedule = replace(schedule, background=sizes.first_background, later_background=sizes.later_background)
        learner: WindowLearner
        if self.bootstrap and self.ensemble:
            learner = VotingLearner(window, features, classifier, mining, regions=regions)
        elif self.ensemble:
            kind = Bagging if self.ensemble == "Bagging" else AdaBoost
            learner = WindowLearner(window, features, kind(classifier, members, regions, training_set.seed), mining)
        else:
            learner = WindowLearner(window, features, classifier, mining)
        return bootstrap("condition", learner, schedule, training_set).stages[-1]


CONDITIONS = {
    1: Condition(True, "Ridge", "Bagging", bootstrap=True),
    2: Condition(False, "Ridge"),
    3: Condition(False, "Ridge", "Bagging"),
    4: Condition(False, "Ridge", bootstrap=True),
    5: Condition(True, "Ridge", "Bagging"),
    6: Condition(False, "Ridge", "Bagging", bootstrap=True),
    7: Condition(False, "SNoW"),
    8: Condition(False, "SNoW", "Bagging"),
    9: Condition(False, "SNoW", bootstrap=True),
    10: Condition(False, "SNoW", "Bagging", bootstrap=True),
    11: Condition(False, "Ridge", "AdaBoost"),
    12: Condition(False, "SNoW", "AdaBoost"),
    13: Condition(True, "SNoW", "Bagging"),
    14: Condition(True, "SNoW", "Bagging", bootstrap=True),
    15: Condition(True, "SNoW", "AdaBoost"),
    16: Condition(True, "Ridge", "AdaBoost"),
    # The paper's two proposals.
    17: Condition(False, "Band-pass"),
    18: Condition(True, "Adaptive ridge", "Bagging", bootstrap=True),
}
