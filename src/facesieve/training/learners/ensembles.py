"""Bagging and AdaBoost over any learner. Each member sees either all inputs or one selected region of them."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from facesieve.arrays import Array, Floats, Mask
from facesieve.classifiers.ensembles import BoostedVote, MedianVote, Region
from facesieve.classifiers.scorer import Scorer
from facesieve.training.learners.base import Classifier


def rowley_regions(width: int = 20, height: int = 20) -> list[Array]:
    """Rowley's 26 receptive fields, as pixel indices: 2x2 and 4x4 tiles, and 6 overlapping stripes."""
    pixels = np.arange(width * height).reshape(height, width)
    tiles = [t for n in (2, 4) for band in np.array_split(pixels, n) for t in np.array_split(band, n, axis=1)]
    tall = height // 4
    stripes = [pixels[top : top + tall] for top in np.linspace(0, height - tall, 6).round().astype(int)]
    return [region.ravel() for region in tiles + stripes]


class Selection:
    """Trains the members of an ensemble one by one. With regions, each member gets the best unused one."""

    def __init__(self, estimator: Classifier, regions: Sequence[Array] | None, seed: int | None = 0) -> None:
        self._estimator = clone(estimator)
        self._unused = None if regions is None else [np.asarray(region, np.uint16) for region in regions]
        self._rng = np.random.default_rng(seed)
        self._source: Floats | None = None
        self._views: dict[bytes, Floats] = {}

    def __bool__(self) -> bool:
        return self._unused != []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_source": None, "_views": {}}

    def next(self, features: Floats, is_object: Mask, weights: Array) -> tuple[Scorer, Mask]:
        """Train the next member, and return it with a mask of the samples that it gets wrong.

        With regions, one is trained on each unused region, and the one with the lowest weighted error is returned.
        """
        if "random_state" in self._estimator.get_params():
            self._estimator.set_params(random_state=int(self._rng.integers(1 << 31)))

        def trial(inputs: Floats) -> tuple[Scorer, Mask]:
            scorer = self._estimator.learn(inputs, is_object, weights)
            return scorer, (scorer.decision_function(inputs) > 0) != is_object

        if self._unused is None:
            return trial(features)
        if features is not self._source:
            self._source, self._views = (features, {r.tobytes(): features.take(r, axis=1) for r in self._unused})
        trials = [trial(self._views[region.tobytes()]) for region in self._unused]
        best = int(np.argmin([weights[wrong].sum() for _, wrong in trials]))
        return Region(trials[best][0], self._unused.pop(best), features.shape[1]), trials[best][1]


class _Ensemble(Classifier):
    def __init__(
        self, estimator: Classifier, size: int = 9, regions: Sequence[Array] | None = None, random_state: int | None = 0
    ) -> None:
        self.estimator, self.size, self.regions, self.random_state = estimator, size, regions, random_state


class Bagging(_Ensemble):
    """An equal vote of up to `size` members, each trained on a bootstrap sample of the data (Breiman 1996)."""

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        rng = np.random.default_rng(self.random_state)
        selection, members = Selection(self.estimator, self.regions, self.random_state), list[Scorer]()
        while selection and len(members) < self.size:
            counts = np.zeros(len(weights))
            for side in (is_object, ~is_object):  # Sample each class separately, so that every member sees both.
                counts[side] = rng.multinomial(side.sum(), np.full(side.sum(), 1 / side.sum()))
            members.append(selection.next(features, is_object, weights * counts)[0])
        return MedianVote(tuple(members), np.ones(len(members), np.float32))


class AdaBoost(_Ensemble):
    """Discrete AdaBoost with up to `size` members (Freund and Schapire 1996).

    It stops at the first member that is no better than chance. A member without errors is treated as having half a
    sample wrong, so that its weight stays finite.
    """

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        selection, total = Selection(self.estimator, self.regions, self.random_state), weights.sum()
        members: list[Scorer] = []
        vote_weights = []
        while selection and len(members) < self.size:
            member, wrong = selection.next(features, is_object, weights)
            error = max(weights[wrong].sum() / total, 0.5 / len(weights))
            if error >= 0.5 and members:
                break
            members.append(member)
            vote_weights.append(max(np.log(max(1 - error, 1e-9) / error) / 2, 1e-6))
            weights = weights * np.exp(np.where(wrong, vote_weights[-1], -vote_weights[-1]))
            weights *= total / weights.sum()
        return BoostedVote(tuple(members), np.array(vote_weights, np.float32))
