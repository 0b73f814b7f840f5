"""Where each finding holds: one thing at a time is changed from the paper's setting."""

from facesieve.evaluation.report import Item, Plot, Section, Table
from facesieve.studies.claims import FAILED, HELD, Estimate
from facesieve.studies.fasel.findings import BOOSTING, BOOTSTRAP, LOCAL, SNOW, Pairs, gain
from facesieve.studies.fasel.patches import ANY_POSE, FRONTAL, LIT_HALF, MISALIGNED, ORL, STUDIO
from facesieve.studies.fasel.trials import (
    MATCHED_HIT_RATE,
    NEW_FACES,
    TRAINING_FACES,
    UNJITTERED,
    Testing,
    Training,
    errors,
)
from facesieve.studies.lab import Lab

# The pairs that are quickest to train.
_FINDINGS: dict[str, Pairs] = {
    SNOW: ((7, 2), (9, 4)),
    LOCAL: ((5, 3), (16, 11)),
    BOOSTING: ((11, 3), (16, 5)),
    BOOTSTRAP: ((4, 2), (9, 7)),
}
_CONDITIONS = sorted({number for pairs in _FINDINGS.values() for pair in pairs for number in pair})

_FACTORS: dict[str, dict[str, tuple[Training, Testing]]] = {
    "Variety of faces": {kind: (Training(kind), Testing()) for kind in (ANY_POSE, FRONTAL, LIT_HALF, STUDIO, ORL)},
    "Alignment": {"by landmarks": (Training(), Testing())} | {kind: (Training(kind), Testing()) for kind in MISALIGNED},
    "Number of faces": {str(count): (Training(count=count), Testing()) for count in (28, 110, 443)},
    "Test faces": {kind: (Training(), Testing(kind)) for kind in (NEW_FACES, UNJITTERED, TRAINING_FACES)},
    "Test non-faces": {"all": (Training(), Testing())}
    | {f"hardest {100 * fraction:g}%": (Training(), Testing(hardest=fraction)) for fraction in (0.1, 0.01, 0.001)},
    "Ridge's penalty": {"10": (Training(), Testing())}
    | {f"{penalty:,}": (Training(penalty=penalty), Testing()) for penalty in (10_000, 100_000)},
    "SNoW's gray levels": {"8": (Training(), Testing())}
    | {str(levels): (Training(levels=levels), Testing()) for levels in (32, 256)},
}


def run(lab: Lab) -> Section:
    return Section(
        "Where each finding holds",
        "Each table changes one thing. It has one seed, and two pairs for each finding, from conditions "
        f"{', '.join(map(str, _CONDITIONS))}. A cell has the gain at the learners' own thresholds, and then at "
        f"{MATCHED_HIT_RATE:.0%} hits. A gain is bold if its interval lies over 1, and in brackets if it lies under. "
        "The hardest non-faces are the windows that correlate best with the mean face. ORL is a real studio set, but "
        "has only 20 people to train on and 10 to test. Its photos are by Olivetti Research Laboratory (Samaria and "
        "Harter 1994), and its landmarks are model-labelled.",
        [item for factor, settings in _FACTORS.items() for item in _items(lab, factor, settings)],
    )


def _items(lab: Lab, factor: str, settings: dict[str, tuple[Training, Testing]]) -> list[Item]:
    rows, gains = [], []
    for name, (training, testing) in settings.items():
        results = {number: errors(lab, number, training, testing) for number in _CONDITIONS}
        own, matched = {n: e.total for n, e in results.items()}, {n: e.matched_total for n, e in results.items()}
        gains.append({finding: gain(own.__getitem__, pairs) for finding, pairs in _FINDINGS.items()})
        rates = (f"{results[n].hits[0]:.1f} / {results[n].false_alarms:.2f}" for n in (2, 7))
        cells = (f"{_mark(gains[-1][f])}, {_mark(gain(matched.__getitem__, p))}" for f, p in _FINDINGS.items())
        rows.append((name, *rates, *cells))
    series = {finding: (list(settings), [each[finding].value for each in gains]) for finding in _FINDINGS}
    return [
        Plot(factor, "", "gain at the learners' own thresholds", series),
        Table(factor, ("", "Ridge: hits / false alarms", "SNoW: hits / false alarms", *_FINDINGS), rows),
    ]


def _mark(estimate: Estimate) -> str:
    return {HELD: "**{:.2f}**", FAILED: "({:.2f})"}.get(estimate.verdict(above=1), "{:.2f}").format(estimate.value)
