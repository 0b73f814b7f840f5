"""Fasel and Movellan, "Meta Analysis of Neurally Inspired Face Detection Algorithms"."""

from facesieve.studies.fasel import findings, scanning, table, weights
from facesieve.studies.lab import Experiment, Study

_TRAINING = "train/portraits", "train/scenery"

STUDY = Study(
    "Fasel and Movellan, rerun",
    'The comparison in "Meta Analysis of Neurally Inspired Face Detection Algorithms". Conditions are numbered '
    "as in its Table 1. Frontal portraits stand in for FERET, and are far more varied: 443 of them do not cover "
    "the unseen ones. So most errors are missed faces, and whatever trades hits for fewer false alarms, as "
    "Bootstrap does, raises the total.",
    {
        "table": Experiment(table.run, _TRAINING),
        "weights": Experiment(weights.run, _TRAINING),
        "findings": Experiment(findings.run, _TRAINING),
        "scanning": Experiment(scanning.run, (*_TRAINING, "test/cmu")),
    },
)
