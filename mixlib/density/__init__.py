"""Density estimators: p(x)."""

from mixlib.density.autoclass import AutoClass
from mixlib.density.gaussian import GaussianMixture, principal_axes
from mixlib.density.greedy import GreedyMixture
from mixlib.density.parzen import Parzen

__all__ = ["AutoClass", "GaussianMixture", "GreedyMixture", "Parzen", "principal_axes"]
