"""The data that several suites time on."""

import numpy as np
from sklearn.decomposition import PCA

from mixlib import GradientFeatures, load_mnist
from mixlib.jit import Array


def clusters(n: int, d: int, k: int, seed: int = 0) -> tuple[Array, Array]:
    """Rows from k Gaussians that overlap, so that EM has work left at every iteration, and their labels."""
    rng = np.random.default_rng(seed)
    means, deviations = rng.normal(0, 2 / np.sqrt(d), (k, d)), np.exp(rng.normal(0, 0.3 / np.sqrt(d), (k, d)))
    labels = rng.integers(k, size=n)
    X = rng.standard_normal((n, d))
    X *= deviations[labels]
    X += means[labels]
    return X, labels


def digits() -> tuple[Array, Array]:
    """Chen et al.'s 120 features of the 60,000 training images, and their labels."""
    images, labels, _, _ = load_mnist()
    return PCA(120).fit_transform(GradientFeatures(clean=False).fit_transform(images)), labels
