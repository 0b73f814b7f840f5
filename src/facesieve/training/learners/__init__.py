"""Classifiers that follow scikit-learn's conventions. After `fit`, each has a `scorer_` that a detector can run."""

from facesieve.training.learners.base import Classifier
from facesieve.training.learners.ensembles import AdaBoost, Bagging, rowley_regions
from facesieve.training.learners.ridge import BandPass, Ridge
from facesieve.training.learners.snow import SNoW
from facesieve.training.learners.svm import SVM

__all__ = ["SVM", "AdaBoost", "Bagging", "BandPass", "Classifier", "Ridge", "SNoW", "rowley_regions"]
