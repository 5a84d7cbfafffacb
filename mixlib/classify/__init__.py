"""Classifiers made of class densities: p(class | x)."""

from mixlib.classify.classifier import MixtureClassifier
from mixlib.classify.criteria import MCE, MMP, Criterion, Margin

__all__ = ["MCE", "MMP", "Criterion", "Margin", "MixtureClassifier"]
