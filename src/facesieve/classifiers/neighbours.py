"""A stage that looks at no pixels: it rescores each candidate by the others around it."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.scan.merging import index_vertically, top_down_order
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import QUARTER, ROLL, SCORE, X0, X1, Y0, Y1, Candidates, Stage

# Distances between centres, in box heights. Support fades to nothing at the last two.
_SAME_OBJECT, _ALONG_ROW, _ACROSS_ROW = 0.6, 30.0, 2.0
_LOG_HEIGHT_RATIO = 0.7  # It also fades to nothing at twice or half the height.
_LEAST_PROBABILITY = 0.05  # A weaker candidate supports no other, which saves time.


@dataclass(frozen=True, eq=False)
class Neighbours(Stage, kind="neighbours"):
    """People stand side by side, so a doubtful face is likelier in a row with a sure face of about its size.

    A candidate gains up to `bonus` from the one neighbour that supports it most. No score is lowered.
    """

    bonus: float
    even_score: float  # The score of a candidate that is as likely right as wrong. Scores must be log odds.
    channels: int  # Of the detector's input.

    def check(self) -> None:
        self.require_number("bonus", 0, 10)
        self.require_number("even_score", -100, 100)
        self.require_number("channels", 1, 4, whole=True)

    @property
    def input_channels(self) -> int:
        return self.channels

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(not first, "it cannot be the first stage")

    def for_any_roll(self, window: Window) -> Stage:
        return self

    def describe(self) -> str:
        return "support from neighbours"

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        assert candidates is not None
        table = candidates.table.copy()
        kept = _add_support(table, top_down_order(table), float(self.bonus), float(self.even_score), threshold)
        return Candidates(table[:kept])


@kernel
def _add_support(table: Floats, top_down: Ints, bonus: float, even_score: float, threshold: float) -> int:
    """Work in place: move the rows that reach the threshold to the front, and return their number."""
    nearby = index_vertically(table, top_down, _ALONG_ROW)
    support = np.empty(len(table))
    for i in range(len(table)):
        support[i] = 0
    for i in range(len(table)):
        probability = 1 / (1 + np.exp(even_score - table[i, SCORE]))
        if probability < _LEAST_PROBABILITY:
            continue
        height, is_sideways = table[i, Y1] - table[i, Y0], int(np.rint(table[i, ROLL] / QUARTER)) & 1
        for position in range(nearby.starts[i], nearby.stops[i]):
            j = nearby.top_down[position]
            x = abs(table[j, X0] + table[j, X1] - table[i, X0] - table[i, X1]) / 2 / height
            y = abs(table[j, Y0] + table[j, Y1] - table[i, Y0] - table[i, Y1]) / 2 / height
            along, across = (y, x) if is_sideways else (x, y)
            if across < _ACROSS_ROW and max(x, y) > _SAME_OBJECT:
                size = np.log((table[j, Y1] - table[j, Y0]) / height)
                likeness = _fade(along / _ALONG_ROW) * _fade(across / _ACROSS_ROW) * _fade(size / _LOG_HEIGHT_RATIO)
                support[j] = max(support[j], probability * likeness)
    kept = 0
    for i in range(len(table)):
        for column in range(table.shape[1]):
            table[kept, column] = table[i, column]
        table[kept, SCORE] += bonus * support[i]
        kept += table[kept, SCORE] >= threshold
    return kept


@kernel
def _fade(fraction: float) -> float:
    return max(1 - fraction * fraction, 0)
