"""Scorers made of other scorers."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.classifiers.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Region(Scorer, kind="region"):
    """A local receptive field: a scorer that sees only the inputs at `indices`, out of `size` in all."""

    scorer: Scorer
    indices: Array  # (scorer.inputs,) uint16
    size: int

    def check(self) -> None:
        self.require_part("scorer", Scorer)
        self.require_number("size", 1, 65_536, whole=True)
        self.require_array("indices", np.uint16, (self.scorer.inputs,), self.size - 1)

    @property
    def inputs(self) -> int:
        return self.size

    def _score(self, features: Floats) -> Array:
        return self.scorer._score(features.take(self.indices, axis=1))


@dataclass(frozen=True, eq=False)
class Vote(Scorer, kind="vote"):
    """The weighted mean of the members' votes, from -1 to 1."""

    members: tuple[Scorer, ...]
    weights: Floats

    def check(self) -> None:
        self.require_parts("members", Scorer)
        self.require(len({member.inputs for member in self.members}) == 1, "the members' inputs differ")
        self.require_array("weights", np.float32, (len(self.members),), 1e9)
        self.require(self.weights.min() > 1e-9, "weights must be positive")

    @property
    def inputs(self) -> int:
        return self.members[0].inputs

    def _score(self, features: Floats) -> Array:
        return self._combine(np.column_stack([member._score(features) for member in self.members]))

    def _combine(self, scores: Array) -> Array:
        """One score for each row of (n, members) scores."""
        return np.where(scores > 0, self.weights, -self.weights).sum(1, dtype=float) / self.weights.sum(dtype=float)


@dataclass(frozen=True, eq=False)
class MedianVote(Vote, kind="median-vote"):
    """The weighted median of the members' scores.

    It is above 0 just where `Vote` is, so both make the same decisions. But similar members are unanimous on thousands
    of windows, which `Vote` gives one score and this one still ranks.
    """

    def _combine(self, scores: Array) -> Array:
        order = scores.argsort(axis=1)
        weight_below = self.weights[order].cumsum(axis=1, dtype=float)
        middle = (2 * weight_below >= weight_below[:, -1:]).argmax(axis=1)
        rows = np.arange(len(scores))
        return scores[rows, order[rows, middle]]


@dataclass(frozen=True, eq=False)
class BoostedVote(MedianVote, kind="boosted-vote"):
    """The vote plus the median, which have the same sign.

    The median alone ranks badly after boosting. It is often the score of a late member, which is a poor judge of all
    but the hardest samples.
    """

    def _combine(self, scores: Array) -> Array:
        return Vote._combine(self, scores) + super()._combine(scores)
