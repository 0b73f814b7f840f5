"""Heisele, Poggio and Pontil, "Face Detection in Still Gray Images" (2000)."""

from facesieve.studies.heisele import (
    ablation,
    bootstrapping,
    comparison,
    components,
    features,
    grid,
    growing,
    kernels,
    misses,
    reduction,
    robustness,
    rotation,
    selection,
    speed,
    synthetic,
)
from facesieve.studies.lab import Experiment, Study

_SCANS = "test/cmu", "train/scenery", "train/scenes"

STUDY = Study(
    "Heisele, Poggio and Pontil (2000), rerun",
    'The experiments of "Face Detection in Still Gray Images", A.I. Memo 1687, under its figure numbers. '
    "The paper's larger sets are not public: further non-faces come from train/scenes and train/scenery, and "
    "further faces from train/portraits.",
    {
        "features": Experiment(features.run, ("cbcl", "train/portraits", *_SCANS)),
        "reduction": Experiment(reduction.run, ("cbcl",)),
        "selection": Experiment(selection.run, ("cbcl",)),
        "speed": Experiment(speed.run, ("cbcl",)),
        "kernels": Experiment(kernels.run, ("cbcl",)),
        "synthetic": Experiment(synthetic.run, ("cbcl", "heads")),
        "bootstrapping": Experiment(bootstrapping.run, ("cbcl", "train/portraits", *_SCANS)),
        "comparison": Experiment(comparison.run, ("cbcl", "train/portraits", *_SCANS)),
        "ablation": Experiment(ablation.run, ("cbcl", "train/portraits", *_SCANS)),
        "misses": Experiment(misses.run, ("cbcl", "train/portraits", *_SCANS)),
        "components": Experiment(components.run, ("train/portraits", *_SCANS)),
        "rotation": Experiment(rotation.run, ("heads", "train/portraits", *_SCANS)),
        "grid": Experiment(grid.run, ("train/portraits", "train/scenery", "train/scenes")),
        "growing": Experiment(growing.run, ("heads", "train/scenery")),
        "robustness": Experiment(robustness.run, ("heads", "test/cmu")),
    },
)
