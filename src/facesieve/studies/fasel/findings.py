"""The paper's findings, as comparisons of conditions that differ in one factor."""

from collections.abc import Callable, Sequence

import numpy as np

from facesieve.arrays import Array
from facesieve.classifiers.ensembles import Vote
from facesieve.evaluation.report import Claim, Item, Plot, Section, Table
from facesieve.studies.claims import Estimate, all_of, claim
from facesieve.studies.fasel.table import PAPER
from facesieve.studies.fasel.trials import MATCHED_HIT_RATE, TRAINING_FACES, Training, mean_errors, trained
from facesieve.studies.lab import Lab
from facesieve.training.conditions import CONDITIONS

Pairs = Sequence[tuple[int, int]]
"""Each pair is the condition that should err less, and the one that should err more."""

SNOW, LOCAL = "SNoW beats ridge", "Patches beat global inputs"
BOOSTING, BOOTSTRAP = "AdaBoost beats bagging", "Bootstrap helps"

FINDINGS: dict[str, Pairs] = {
    SNOW: ((7, 2), (8, 3), (9, 4), (10, 6), (12, 11), (13, 5), (14, 1), (15, 16)),
    LOCAL: ((5, 3), (1, 6), (13, 8), (14, 10), (15, 12), (16, 11)),
    BOOSTING: ((11, 3), (12, 8), (15, 13), (16, 5)),
    BOOTSTRAP: ((4, 2), (6, 3), (9, 7), (10, 8), (14, 13), (1, 5)),
}
_PROPOSALS: dict[str, Pairs] = {
    "Proposal: band-pass tuning functions beat SNoW": ((17, 7),),
    "Proposal: an adaptive penalty helps condition 1": ((18, 1),),
}


def gain(error_of: Callable[[int], Array], pairs: Pairs) -> Estimate:
    """The factor by which the error falls, as the geometric mean over the pairs."""
    logs = [np.log(error_of(worse).clip(min=0.01) / error_of(better).clip(min=0.01)) for better, worse in pairs]
    return Estimate.of_resamples(np.exp(np.mean(logs, axis=0)))


def run(lab: Lab) -> Section:
    def own(pairs: Pairs) -> Estimate:
        return gain(lambda number: mean_errors(lab, number).total, pairs)

    def row(finding: str, pairs: Pairs) -> tuple[str, ...]:
        paper = gain(lambda number: np.full(2, PAPER[number][0]), pairs)
        matched = gain(lambda number: mean_errors(lab, number).matched_total, pairs)
        familiar = gain(lambda number: mean_errors(lab, number, TRAINING_FACES).total, pairs)
        return finding, str(paper), str(own(pairs)), str(matched), f"{familiar.value:.3g}"

    columns = "The paper", "Here", f"At {MATCHED_HIT_RATE:.0%} hits", "On training faces"
    each = [row(f"{text}: {a} over {b}", [(a, b)]) for text, pairs in FINDINGS.items() for a, b in pairs]
    always = all_of(own([pair]).verdict(above=1) for pair in FINDINGS[BOOSTING])
    items: list[Item] = [
        Table("Gains", ("Finding", *columns), [row(text, pairs) for text, pairs in FINDINGS.items()]),
        Table("Gains of each pair", ("Conditions", *columns), each),
        _boosting_rounds(lab),
        *(claim(text, "Gain", own(pairs), above=1) for text, pairs in (FINDINGS | _PROPOSALS).items()),
        Claim("AdaBoost always beats bagging", always, "The gains of its four pairs. Claimed: all over 1."),
        claim("Condition 1 collapses", "Percent error", Estimate.of_resamples(mean_errors(lab, 1).total), above=25),
    ]
    return Section(
        "Findings",
        "A gain is the factor by which the total error falls, so a finding needs a gain over 1. It is the geometric "
        "mean over the pairs of conditions that differ only in that finding's factor. Intervals come from resampling "
        "the test faces. Bootstrap and AdaBoost both move the threshold, and a matched hit rate removes that effect. "
        "The plot shows why AdaBoost cannot help global SNoW: it makes almost no training errors to reweight.",
        items,
    )


def _boosting_rounds(lab: Lab) -> Plot:
    series = {}
    for number, _ in FINDINGS[BOOSTING]:
        vote = trained(lab, number, Training()).classifier.scorer
        assert isinstance(vote, Vote)
        weighted_errors = 100 / (1 + np.exp(2 * vote.weights))  # The inverse of AdaBoost's formula for the weight.
        series[str(CONDITIONS[number])] = np.arange(len(weighted_errors)) + 1, weighted_errors
    return Plot("Members of AdaBoost", "member", "weighted training error, %", series)
