"""Classifiers with the conventions of scikit-learn. Each fits a frozen `scorer_`."""

from facesieve.training.learners.base import Classifier
from facesieve.training.learners.ensembles import AdaBoost, Bagging, rowley_regions
from facesieve.training.learners.ridge import BandPass, Ridge
from facesieve.training.learners.snow import SNoW
from facesieve.training.learners.svm import SVM

__all__ = ["SVM", "AdaBoost", "Bagging", "BandPass", "Classifier", "Ridge", "SNoW", "rowley_regions"]
