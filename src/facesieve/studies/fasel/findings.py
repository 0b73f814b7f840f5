"""The paper's findings, as paired comparisons of conditions that differ in one factor."""

import numpy as np

from facesieve.evaluation.report import Claim, Item, Section, Table
from facesieve.studies.claims import Estimate, all_of, claim
from facesieve.studies.fasel.trials import errors
from facesieve.studies.lab import Lab

# Each pair is the condition that should err less, and the one that should err more.
_BOOSTING = (11, 3), (12, 8), (15, 13), (16, 5)
_FINDINGS = {
    "SNoW works: it beats ridge regression": ((7, 2), (8, 3), (9, 4), (10, 6), (12, 11), (13, 5), (14, 1), (15, 16)),
    "Local inputs beat global ones": ((5, 3), (1, 6), (13, 8), (14, 10), (15, 12), (16, 11)),
    "Active sampling helps": ((4, 2), (6, 3), (9, 7), (10, 8), (14, 13), (1, 5), *_BOOSTING),
    "Proposal: band-pass tuning functions beat SNoW": ((17, 7),),
    "Proposal: an adaptive penalty helps condition 1": ((18, 1),),
}


def run(lab: Lab) -> Section:
    def saved(*pairs: tuple[int, int]) -> Estimate:
        return Estimate.mean_of(np.mean([errors(lab, worse) - errors(lab, better) for better, worse in pairs], axis=0))

    claims: list[Item] = [claim(text, "Points of error saved", saved(*pairs), 0) for text, pairs in _FINDINGS.items()]
    each = "; ".join(f"{a} over {b}: {saved((a, b))}" for a, b in _BOOSTING)
    always = all_of(saved(pair).verdict(above=0) for pair in _BOOSTING)
    claims.append(
        Claim("AdaBoost always beats bagging", always, f"Points of error saved by {each}. Claimed: all over 0.")
    )
    claims.append(claim("Condition 1 collapses", "Percent error", Estimate.mean_of(errors(lab, 1)), above=25))
    rows = [
        (text.partition(":")[0], f"{a} over {b}", str(saved((a, b))), saved((a, b)).verdict(above=0))
        for text, pairs in _FINDINGS.items()
        for a, b in pairs
        if len(pairs) > 1
    ]
    return Section(
        "Findings",
        "Conditions are compared patch by patch. A finding is the mean over the pairs that differ in its factor.",
        [*claims, Table("Each pair", ("Finding", "Conditions", "Points of error saved", "Verdict"), rows)],
    )
