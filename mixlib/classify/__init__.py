"""Classifiers made of class densities: p(class | x)."""

from mixlib.classify.classifier import MixtureClassifier
from mixlib.classify.criteria import MCE, MMP, Criterion, Margin
from mixlib.classify.resize import resize_by_mmp

__all__ = ["MCE", "MMP", "Criterion", "Margin", "MixtureClassifier", "resize_by_mmp"]
