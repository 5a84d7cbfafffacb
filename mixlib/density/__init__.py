"""Density estimators: p(x).

Each published method has a file: `em`, `gaussian`, `greedy`, `autoclass`, `parzen` and `prior`. They all work
on the `mixture`. What the estimators share is in `base` and `clusters`, and their speed comes from `fast`.
"""

from mixlib.density.autoclass import AutoClass
from mixlib.density.gaussian import GaussianMixture, principal_axes
from mixlib.density.greedy import GreedyMixture
from mixlib.density.parzen import Parzen

__all__ = ["AutoClass", "GaussianMixture", "GreedyMixture", "Parzen", "principal_axes"]
