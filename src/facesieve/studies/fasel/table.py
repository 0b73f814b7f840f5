"""Table 1: every condition on unseen patches."""

import numpy as np

from facesieve.evaluation.report import Section, Table
from facesieve.studies.fasel.trials import trials
from facesieve.studies.lab import Lab
from facesieve.training.conditions import BOOTSTRAP_ROUNDS, CONDITIONS, GLOBAL_MEMBERS, LEARNERS, LOCAL_MEMBERS

# Total error, hit rate and false alarms, in percent.
_PAPER = {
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
    rows, seconds = [], 0.0
    for number, condition in CONDITIONS.items():
        results = trials(lab, number)
        rates = 100 * np.array(
            [(t.wrong.mean(), 1 - t.wrong[t.is_face].mean(), t.wrong[~t.is_face].mean()) for t in results]
        )
        ours = (f"{mean:.2f} ± {spread:.2f}" for mean, spread in zip(rates.mean(0), rates.std(0, ddof=1), strict=True))
        rows.append((number, str(condition), *ours, " / ".join(f"{rate:.2f}" for rate in _PAPER.get(number, ()))))
        seconds += (number in _PAPER) * float(np.mean([t.seconds for t in results]))
    snow = LEARNERS["SNoW"].get_params()
    return Section(
        "The sixteen conditions",
        "443 faces are expanded to 8,232, with 20,000 non-faces; Bootstrap starts from 8,000 and adds up to 2,000 "
        "a round. The 4,200 unseen patches come from other photos. Rows 17 and 18 are the paper's proposals. "
        f"Ridge has a penalty of {LEARNERS['Ridge'].get_params()['alpha']}; Winnow has rates of "
        f"{snow['promotion']} and {snow['demotion']}, a margin of {snow['margin']} and {snow['epochs']} epochs; "
        f"ensembles have {GLOBAL_MEMBERS} global members or {LOCAL_MEMBERS} regions; Bootstrap has "
        f"{BOOTSTRAP_ROUNDS} rounds, or one for each region. "
        f"The sixteen took {seconds:.0f} seconds a seed to train and test.",
        [
            Table(
                f"Table 1: percent, with the standard deviation over {len(results)} seeds",
                ("", "Condition", "Total error", "Hit rate", "False alarms", "The paper's three"),
                rows,
            )
        ],
    )
