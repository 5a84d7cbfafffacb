"""The known densities of a toy problem's classes."""

from typing import Any

import numpy as np
from scipy import stats

from mixlib.jit import Array


class Gaussians:
    """A class that is a mixture of Gaussians."""

    def __init__(self, weights: list[float], means: list[Any], covariances: list[Any]) -> None:
        self.weights, self.means, self.covariances = map(np.array, (weights, means, covariances))
        self.mean = self.weights @ self.means
        self.square = self.weights @ (self.means**2 + self.covariances.diagonal(0, 1, 2))

    def log_density(self, X: Array) -> Array:
        parts = zip(self.weights, self.means, self.covariances, strict=True)
        return np.logaddexp.reduce(
            [np.log(w) + stats.multivariate_normal.logpdf(X, m, c) for w, m, c in parts]
        )

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        k = rng.choice(len(self.weights), n, p=self.weights)
        roots = np.linalg.cholesky(self.covariances)[k]
        return self.means[k] + np.einsum("nij,nj->ni", roots, rng.standard_normal((n, 2)))


class Gammas:
    """A class that is a product of gamma densities."""

    def __init__(self, shapes: list[float], scales: list[float]) -> None:
        self.shapes, self.scales = np.array(shapes), np.array(scales)
        self.mean = self.shapes * self.scales
        self.square = self.mean * (self.mean + self.scales)

    def log_density(self, X: Array) -> Array:
        return stats.gamma.logpdf(X, self.shapes, scale=self.scales).sum(axis=1)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shapes, self.scales, (n, 2))
