"""Chen et al.'s recipe for MNIST, as the notebooks share it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from mixlib.classify import MCE, MMP, MixtureClassifier
from mixlib.datasets import load_mnist
from mixlib.density import AutoClass, GaussianMixture, principal_axes
from mixlib.features import GradientFeatures
from mixlib.jit import Array

DIGITS = range(10)
METHODS = "em", "mce", "mmp"
COMMON_SIZES = 2, 4, 6, 8, 12, 16, 24
# The best row for each method in figures/stored/chen-settings.json, which the Chen notebook makes.
SETTINGS: dict[str, dict[str, float]] = {
    "em": {"floor": 0.05},
    "mce": {"floor": 0.05, "sharpness": 1.0, "learning_rate": 0.05},
    "mmp": {"floor": 0.5, "sharpness": 0.5, "learning_rate": 0.05},
}


class Features(NamedTuple):
    X: Array
    y: Array
    X_test: Array
    y_test: Array


def features() -> Features:
    """The 120 principal components of the gradient features, fitted to the training images."""
    images, y, test_images, y_test = load_mnist()
    gradients, pca = GradientFeatures(clean=False).fit(images), PCA(120)
    X = pca.fit_transform(gradients.transform(images))
    return Features(X, y, pca.transform(gradients.transform(test_images)), y_test)


def held_out(n: int, fold: int = 0) -> Array:
    """A mask of the validation rows: one of four fixed, random quarters of the training set."""
    return np.random.default_rng(0).permutation(n) % 4 == fold


def search(rows: Array, seed: int, n_tries: int = 10, error: Any = "auto") -> AutoClass:
    """AutoClass on one class's rows, turned to their principal axes (the paper's Table 1)."""
    return AutoClass(n_tries, error=error, random_state=seed).fit(rows @ principal_axes(rows))


def classifier(
    method: str, sizes: Mapping[int, int], X: Array, y: Array, seed: int, **changes: float
) -> MixtureClassifier:
    """An orthogonal mixture for each digit, to be fitted by EM and then by `method`."""
    settings = SETTINGS[method] | changes
    densities = {
        digit: GaussianMixture(
            size,
            "orthogonal",
            reg_covar=settings["floor"] * X[y == digit].var(axis=0).mean(),
            n_init=4,
            tol=0.02,
        )
        for digit, size in sizes.items()
    }
    if method == "em":
        return MixtureClassifier(densities, random_state=seed)
    criterion = {"mce": MCE, "mmp": MMP}[method](settings["sharpness"])
    rate = settings["learning_rate"]
    return MixtureClassifier(
        densities, criterion, learning_rate=rate, early_stopping=False, random_state=seed
    )


def validation_error(
    method: str, sizes: Mapping[int, int], X: Array, y: Array, seed: int, fold: int = 0, **changes: float
) -> float:
    """In percent, on one quarter of the rows, after learning from the rest."""
    held = held_out(len(X), fold)
    model = classifier(method, sizes, X[~held], y[~held], seed, **changes).fit(X[~held], y[~held])
    return 100 * np.mean(model.predict(X[held]) != y[held])


def errors_by_size(X: Array, y: Array, seed: int) -> pd.Series:
    """EM's validation error with each common size."""
    return pd.Series(
        {size: validation_error("em", dict.fromkeys(DIGITS, size), X, y, seed) for size in COMMON_SIZES}
    )
