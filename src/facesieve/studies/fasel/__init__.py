"""Fasel and Movellan, "Meta Analysis of Neurally Inspired Face Detection Algorithms"."""

from facesieve.studies.fasel import factors, findings, ridge, scanning, table, weights
from facesieve.studies.lab import Experiment, Study

_TRAINING = "train/portraits", "train/scenery"

STUDY = Study(
    "Fasel and Movellan, rerun",
    'The comparison in "Meta Analysis of Neurally Inspired Face Detection Algorithms". Conditions are numbered '
    "as in its Table 1. In place of FERET, the faces are frontal portraits, aligned by five landmarks: the fifth of "
    "them that is most evenly lit.",
    {
        "table": Experiment(table.run, _TRAINING),
        "findings": Experiment(findings.run, _TRAINING),
        "factors": Experiment(factors.run, (*_TRAINING, "orl")),
        "ridge": Experiment(ridge.run, _TRAINING),
        "weights": Experiment(weights.run, _TRAINING),
        "scanning": Experiment(scanning.run, (*_TRAINING, "test/cmu")),
    },
)
