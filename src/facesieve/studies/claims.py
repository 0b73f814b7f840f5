"""Verdicts on a paper's claims, from estimates with 95% intervals."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array
from facesieve.evaluation.report import Claim

HELD, FAILED, INCONCLUSIVE = "held", "did not hold", "inconclusive"

RESAMPLES = 400

RULE = (
    "Each claim is turned into a range for one measured quantity. It held if the 95% interval lies inside "
    "the range, did not hold if the interval lies outside it, and is otherwise inconclusive."
)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: float) -> Self:
        return cls(value, value, value)

    @classmethod
    def mean_of(cls, samples: Array) -> Self:
        """The mean, with a normal interval. For a paired comparison, pass the difference on each item."""
        mean, error = float(samples.mean()), 1.96 * float(samples.std(ddof=1)) / math.sqrt(len(samples))
        return cls(mean, mean - error, mean + error)

    @classmethod
    def resampled(cls, statistic: Callable[[Array], float], items: Array) -> Self:
        """A bootstrap interval, over the first axis of `items`."""
        rng = np.random.default_rng(0)
        resamples = (rng.choice(items, len(items)) for _ in range(RESAMPLES))
        return cls.of_resamples(np.array([statistic(items), *map(statistic, resamples)]))

    @classmethod
    def of_resamples(cls, values: Array) -> Self:
        """`values` holds a statistic of the data, and then of each bootstrap resample of it."""
        low, high = np.quantile(values[1:], (0.025, 0.975))
        return cls(float(values[0]), float(low), float(high))

    def verdict(self, above: float = -math.inf, below: float = math.inf) -> str:
        """Judge the claim that the true value is over `above` and under `below`."""
        if above < self.low and self.high < below:
            return HELD
        return FAILED if self.high <= above or self.low >= below else INCONCLUSIVE

    def __str__(self) -> str:
        return f"{self.value:.3g}" + (f" ({self.low:.3g} to {self.high:.3g})" if self.low < self.high else "")


def claim(text: str, quantity: str, estimate: Estimate, above: float = -math.inf, below: float = math.inf) -> Claim:
    limits = [f"over {above:g}"] * math.isfinite(above) + [f"under {below:g}"] * math.isfinite(below)
    return Claim(text, estimate.verdict(above, below), f"{quantity}: {estimate}. Claimed: {' and '.join(limits)}.")


def all_of(verdicts: Iterable[str]) -> str:
    """The verdict on a claim that holds only if all of these hold."""
    return min(verdicts, key=(FAILED, INCONCLUSIVE, HELD).index)
