"""Chapter 7.3: which of sixteen arbitrary cells tell faces from the rest?"""

import numpy as np

from facesieve.arrays import Array
from facesieve.evaluation.pictures import outline
from facesieve.evaluation.report import Gallery, Section, Table
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.heisele.setting import WINDOW, read_training_set
from facesieve.studies.heisele.variants import train_grid
from facesieve.studies.lab import Lab
from facesieve.training.patches import Jitter, cut_windows

_CHEEKS, _MOUTH, _CORNERS = (np.array(numbers) - 1 for numbers in ([5, 8, 9, 12], [14, 15], [1, 4, 13, 16]))
_OTHER_TEN = np.setdiff1d(range(16), np.r_[_CHEEKS, _MOUTH])  # Those that the paper does not single out.


def run(lab: Lab) -> Section:
    learner, portraits = train_grid(lab), read_training_set(lab, faces=300)
    errors = 100 * np.array(learner.part_errors)
    mean = cut_windows(portraits.examples, portraits.objects, WINDOW, Jitter(), np.random.default_rng(0)).mean(0)
    cells = {plan.name: (plan.x, plan.y, *plan.features.shape) for plan in learner.plans}
    rows = [(f"{4 * row + 1} to {4 * row + 4}", *(f"{e:.1f}" for e in errors[4 * row :][:4])) for row in range(4)]
    return Section(
        "Sixteen cells",
        "A degree-2 SVM for each 5x5 cell, numbered row by row. The middle cells share a row and a column. "
        "The cheeks lie at the window's sides, so a check compares them with the other cells there.",
        [
            Gallery("Figure 20", [("cells", outline(mean.astype(np.uint8), cells)), ("errors", errors.reshape(4, 4))]),
            Table("Figure 21: training errors, %", ("Cells", "Left", "Left middle", "Right middle", "Right"), rows),
            *(
                claim(text, "Points more", _excess(errors[these], errors[others], learner.part_patches), above=0)
                for text, these, others in (
                    ("The cheeks (5, 8, 9, 12) err more than the other ten cells", _CHEEKS, _OTHER_TEN),
                    ("The mouth (14, 15) does too", _MOUTH, _OTHER_TEN),
                    ("Check: the cheeks err more than the corners", _CHEEKS, _CORNERS),
                )
            ),
        ],
    )


def _excess(errors: Array, others: Array, patches: int) -> Estimate:
    """By how much the mean of these percentages exceeds that of the others, each measured on so many patches."""
    groups, excess = (errors, others), errors.mean() - others.mean()
    error = 1.96 * np.sqrt(sum((group * (100 - group)).mean() / (patches * len(group)) for group in groups))
    return Estimate(excess, excess - error, excess + error)
