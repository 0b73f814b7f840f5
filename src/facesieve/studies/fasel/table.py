"""Table 1: every condition on unseen patches."""

import numpy as np

from facesieve.evaluation.report import Plot, Section, Table
from facesieve.studies.fasel.trials import MATCHED_HIT_RATE, TRAINING_FACES, mean_errors, seeds, trained
from facesieve.studies.lab import Lab
from facesieve.training.conditions import BOOTSTRAP_ROUNDS, CONDITIONS, GLOBAL_MEMBERS, LEARNERS, LOCAL_MEMBERS

# Total error, hit rate and false alarms, in percent.
PAPER = {
    1: (47.85, 52.75, 48.21),
    2: (21.95, 96.00, 32.46),
    3: (21.86, 96.00, 32.00),
    4: (11.53, 92.75, 14.03),
    5: (6.47, 99.75, 10.09),
    6: (2.28, 97.75, 2.30),
    7: (0.64, 98.50, 0.15),
    8: (0.46, 99.00, 0.15),
    9: (0.35, 99.75, 0.40),
    10: (0.21, 99.50, 0.04),
    11: (0.18, 99.50, 0.00),
    12: (0.16, 99.75, 0.15),
    13: (0.16, 99.75, 0.11),
    14: (0.12, 99.75, 0.04),
    15: (0.12, 99.75, 0.04),
    16: (0.09, 99.75, 0.00),
}


def run(lab: Lab) -> Section:
    errors = {number: mean_errors(lab, number) for number in CONDITIONS}
    familiar = {number: mean_errors(lab, number, TRAINING_FACES).total[0] for number in CONDITIONS}
    rows = [
        (
            number,
            str(CONDITIONS[number]),
            *(f"{rate:.2f}" for rate in (e.total[0], e.hits[0], e.false_alarms, e.matched_total[0], familiar[number])),
            f"{np.mean([trained(lab, number, training).non_faces for training in seeds(lab)]):,.0f}",
            " / ".join(f"{rate:.2f}" for rate in PAPER.get(number, ())),
        )
        for number, e in errors.items()
    ]
    numbers = list(map(str, PAPER))
    series = {
        "the paper": (numbers, [rates[0] for rates in PAPER.values()]),
        "here": (numbers, [errors[number].total[0] for number in PAPER]),
        "here, on training faces": (numbers, [familiar[number] for number in PAPER]),
    }
    snow, matched = LEARNERS["SNoW"].get_params(), f"Total at {MATCHED_HIT_RATE:.0%} hits"
    columns = "", "Condition", "Total error", "Hits", "False alarms", matched, "Total on training faces", "Non-faces"
    return Section(
        "The sixteen conditions",
        "443 faces are expanded to 8,232, with 20,000 non-faces; Bootstrap starts from 8,000 and adds up to 2,000 "
        "a round. The test has eight jittered copies of each face from other photos, and 20,000 windows of other "
        "scenery. Faces count for 37% of the total error, as in the paper. It does not say whether its unseen "
        "patches show new people, so one column tests on newly jittered copies of the training faces. "
        "Rows 17 and 18 are the paper's proposals. "
        f"Ridge has a penalty of {LEARNERS['Ridge'].get_params()['alpha']}. SNoW has {snow['levels']} gray levels, "
        f"rates of {snow['promotion']} and {snow['demotion']}, a margin of {snow['margin']} and {snow['epochs']} "
        f"epochs. Ensembles have {GLOBAL_MEMBERS} global members or {LOCAL_MEMBERS} regions. Bootstrap has "
        f"{BOOTSTRAP_ROUNDS} rounds, or one for each region. The paper gives none of these settings.",
        [
            Plot("Total error by condition", "condition", "total error, %", series, y_scale="log"),
            Table(
                f"Table 1: percent, as the mean of {len(seeds(lab))} seeds",
                (*columns, "The paper's three"),
                rows,
            ),
        ],
    )
