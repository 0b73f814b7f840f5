"""The sixteen conditions of Fasel and Movellan's Table 1, as combinations of their factors."""

from dataclasses import dataclass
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
"""Jitter is clipped at 2.5 standard deviations, so the limits are half a pixel, 10% and 5 degrees."""

MERGE = ClusterMerge(max_distance=0.12, scale_ratio=1.5, min_count=2, count_weight=0.2)

# The paper gives none of these; they are chosen on the study's validation split.
LEARNERS: dict[str, Classifier] = {
    "Ridge": Ridge(alpha=10),
    "SNoW": SNoW(levels=8, promotion=1.03, demotion=0.97, margin=0.1, epochs=4, average=True),
    "Adaptive ridge": Ridge(alpha=10, adapt_from=16_232),
    "Band-pass": BandPass(),
}
GLOBAL_MEMBERS, LOCAL_MEMBERS, BOOTSTRAP_ROUNDS = 9, 15, 5


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The numbers of training patches. The defaults are the paper's."""

    objects: int = 8232
    background: int = 20_000  # Without Bootstrap.
    first_background: int = 8000  # In the first round of Bootstrap.
    later_background: int = 2000  # The most that each later round adds.
    window_fraction: float = 0.01  # Of all windows, those that a later round scores.


@dataclass(frozen=True)
class Condition:
    """One row of the table."""

    learner: str  # A key of `LEARNERS`.
    local: bool = False  # Each member of the ensemble sees one of Rowley's regions, and not the whole window.
    ensemble: Literal["Bagging", "AdaBoost"] | None = None
    bootstrap: bool = False

    def __str__(self) -> str:
        factors = ("Patches" if self.local else "Global", self.learner, self.ensemble, "Bootstrap" * self.bootstrap)
        return " + ".join(filter(None, factors))

    @property
    def rounds(self) -> int:
        return 1 if not self.bootstrap else LOCAL_MEMBERS if self.local else BOOTSTRAP_ROUNDS

    def train(self, training_set: TrainingSet, sizes: Sizes, jitter: Jitter = JITTER) -> WindowStage:
        """With the same training set and sizes, all conditions start from the same patches."""
        return self.fit(LEARNERS[self.learner], training_set, sizes, jitter).stages[-1]

    def fit(
        self, classifier: Classifier, training_set: TrainingSet, sizes: Sizes, jitter: Jitter = JITTER
    ) -> WindowLearner:
        """Train with `classifier` as the condition's learner. The result holds the patches and each round's stage."""
        window = training_set.window
        features = LogisticGray(oval_mask(window.width, window.height))
        mining = Mining(window_fraction=sizes.window_fraction, local_search_radius=1)
        regions = rowley_regions(window.width, window.height) if self.local else None
        schedule = Schedule(
            rounds=self.rounds,
            objects=sizes.objects,
            background=sizes.first_background if self.bootstrap else sizes.background,
            later_background=sizes.later_background if self.bootstrap else 0,
            object_augmentation=Augmentation(jitter),
            background_augmentation=Augmentation(Jitter(reflect=jitter.reflect)),
        )
        learner: WindowLearner
        if self.bootstrap and self.ensemble:
            learner = VotingLearner(window, features, classifier, mining, regions=regions)
        elif self.ensemble:
            kind = Bagging if self.ensemble == "Bagging" else AdaBoost
            members = LOCAL_MEMBERS if self.local else GLOBAL_MEMBERS
            ensemble = kind(classifier, size=members, regions=regions, random_state=training_set.seed)
            learner = WindowLearner(window, features, ensemble, mining)
        else:
            learner = WindowLearner(window, features, classifier, mining)
        return bootstrap("condition", learner, schedule, training_set)


CONDITIONS = {
    1: Condition("Ridge", local=True, ensemble="Bagging", bootstrap=True),
    2: Condition("Ridge"),
    3: Condition("Ridge", ensemble="Bagging"),
    4: Condition("Ridge", bootstrap=True),
    5: Condition("Ridge", local=True, ensemble="Bagging"),
    6: Condition("Ridge", ensemble="Bagging", bootstrap=True),
    7: Condition("SNoW"),
    8: Condition("SNoW", ensemble="Bagging"),
    9: Condition("SNoW", bootstrap=True),
    10: Condition("SNoW", ensemble="Bagging", bootstrap=True),
    11: Condition("Ridge", ensemble="AdaBoost"),
    12: Condition("SNoW", ensemble="AdaBoost"),
    13: Condition("SNoW", local=True, ensemble="Bagging"),
    14: Condition("SNoW", local=True, ensemble="Bagging", bootstrap=True),
    15: Condition("SNoW", local=True, ensemble="AdaBoost"),
    16: Condition("Ridge", local=True, ensemble="AdaBoost"),
    # The paper's two proposals.
    17: Condition("Band-pass"),
    18: Condition("Adaptive ridge", local=True, ensemble="Bagging", bootstrap=True),
}
