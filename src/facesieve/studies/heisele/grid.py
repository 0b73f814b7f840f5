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

_CHEEKS, _MOUTH = np.array([5, 8, 9, 12]) - 1, np.array([14, 15]) - 1


def run(lab: Lab) -> Section:
    learner, portraits = train_grid(lab), read_training_set(lab, faces=300)
    errors = 100 * np.array(learner.part_errors)
    mean = cut_windows(portraits.examples, portraits.objects, WINDOW, Jitter(), np.random.default_rng(0)).mean(0)
    cells = {plan.name: (plan.x, plan.y, *plan.features.shape) for plan in learner.plans}
    rows = [(f"{4 * row + 1} to {4 * row + 4}", *(f"{e:.1f}" for e in errors[4 * row :][:4])) for row in range(4)]
    return Section(
        "Sixteen cells",
        "A degree-2 SVM for each 5x5 cell, numbered row by row. The middle cells share a row and a column.",
        [
            Gallery("Figure 20", [("cells", outline(mean.astype(np.uint8), cells)), ("errors", errors.reshape(4, 4))]),
            Table("Figure 21: training errors, %", ("Cells", "Left", "Left middle", "Right middle", "Right"), rows),
            *(
                claim(
                    f"The cells {where} err more",
                    "Points over the other ten",
                    _excess(errors, cells, learner.part_patches),
                    0,
                )
                for where, cells in (("on the cheeks (5, 8, 9, 12)", _CHEEKS), ("at the mouth (14, 15)", _MOUTH))
            ),
        ],
    )


def _excess(errors: Array, cells: Array, patches: int) -> Estimate:
    """By how much these cells' mean error exceeds that of the ten cells that the paper does not single out."""
    groups = errors[cells], np.delete(errors, np.r_[_CHEEKS, _MOUTH])
    excess = groups[0].mean() - groups[1].mean()
    error = 1.96 * np.sqrt(sum((group * (100 - group)).mean() / (patches * len(group)) for group in groups))
    return Estimate(excess, excess - error, excess + error)
