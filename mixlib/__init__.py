"""Gaussian mixture classifiers, and decisions that keep limits on their risks."""

from mixlib.classify import MCE, MMP, Criterion, Margin, MixtureClassifier, resize_by_mmp
from mixlib.constrained import ConstrainedClassifier, set_scorer
from mixlib.datasets import load_mnist
from mixlib.decide import Constraint, DecisionProblem, InfeasibleError, class_selective, solve
from mixlib.density import AutoClass, GaussianMixture, GreedyMixture, Parzen, principal_axes
from mixlib.images.classifier import DigitClassifier
from mixlib.images.features import GradientFeatures
from mixlib.storage.estimator import VERSION
from mixlib.storage.format import load, load_pickle, save

__version__ = VERSION

__all__ = [
    "MCE",
    "MMP",
    "AutoClass",
    "ConstrainedClassifier",
    "Constraint",
    "Criterion",
    "DecisionProblem",
    "DigitClassifier",
    "GaussianMixture",
    "GradientFeatures",
    "GreedyMixture",
    "InfeasibleError",
    "Margin",
    "MixtureClassifier",
    "Parzen",
    "class_selective",
    "load",
    "load_mnist",
    "load_pickle",
    "principal_axes",
    "resize_by_mmp",
    "save",
    "set_scorer",
    "solve",
]
