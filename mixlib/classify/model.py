"""One density for each class, and the score that ranks the classes.

Chen et al. turn the density of a class C_i into its posterior pseudo-probability

    f(p(x | C_i)) = 1 - exp(-lambda p(x | C_i)^t),                                               (eq. 4)

and answer with the class whose f is largest. With their orthogonal mixture for the density, that is

    f(x; A) = 1 - exp(-lambda (sum_k w_k O_k(Q' x))^t),                                          (eq. 7)
    A = {lambda, t, w_k, mu_k, Sigma_k},  k = 1, ..., K.                                         (eq. 8)

A `Model` holds A for every class. Densities overflow, so it works with the score

    s = log lambda + t log p(x | C_i),    for which f = 1 - exp(-exp(s)).

With one t for all classes and lambda in proportion to prior^t, the order of s is that of Bayes' rule. So
the likelihood classifier is a special case, and the start of every discriminative one.
"""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from mixlib.density.base import Density
from mixlib.density.mixture import Mixture
from mixlib.jit import Array

SAMPLE = 500  # of each class's rows, enough for a quantile
MEDIAN_DEVIATION = 1.48  # a Gaussian's standard deviation over its median absolute deviation
LOW = 0.02  # the share of a class's own rows that start with s < 0, on the rising part of f
SATURATED = 10  # a score beyond which f rounds to 1


@dataclass(frozen=True)
class Model:
    densities: list[Any]
    log_lambda: Array
    t: Array

    def scores(self, X: Array) -> Array:
        return self.scores_from(log_densities(self.densities, X))

    def scores_from(self, log_density: Array) -> Array:
        return self.log_lambda + self.t * log_density


def pseudo_probability(scores: Array) -> Array:
    """Eq. 4: f = 1 - exp(-lambda p^t) = 1 - exp(-exp(s))."""
    return -np.expm1(-np.exp(np.minimum(scores, SATURATED)))


def log_densities(densities: list[Any], X: Array) -> Array:
    """(rows, classes), for checked rows. It is column-major, in which sums over the classes are quick."""
    out = np.empty((len(densities), len(X)))
    for row, density in zip(out, densities, strict=True):
        row[:] = density.mixture_.evaluate(X)[0] if isinstance(density, Density) else density.score_samples(X)
        if not isinstance(density, Density) and np.isnan(row).any():
            raise ValueError(
                f"{density!r} gives NaN for row {np.isnan(row).argmax()}. Does it allow for NaN cells?"
            )
    return out.T


def bayes_model(
    densities: list[Any], X: Array, codes: Array, log_priors: Array, sharpness: float, t: float | None = None
) -> Model:
    """Bayes' rule, with lambda and t scaled to the log-densities of the classes' own rows.

    Unless it is given, t is `sharpness` over their deviation within a class, and at most 1. The paper's
    lambda = 10 and t = 0.02 belong to the scale of its own features.
    """
    classes = [np.flatnonzero(codes == c) for c in range(len(densities))]
    samples = [X[rows[:: math.ceil(len(rows) / SAMPLE)]] for rows in classes]
    own = [log_densities([density], rows)[:, 0] for density, rows in zip(densities, samples, strict=True)]
    deviation = MEDIAN_DEVIATION * np.median(np.concatenate([abs(logs - np.median(logs)) for logs in own]))
    t = t or sharpness / max(deviation, sharpness)
    low = np.quantile(np.concatenate(own), LOW)
    return Model(densities, t * (log_priors - log_priors.mean() - low), np.full(len(densities), t))


def typicality(mixture: Mixture, X: Array) -> Array:
    """The log-density of each row of X, under a full mixture's first columns if X has fewer.

    A missing cell counts for what it would add on average: each component completes the row by its
    conditional means, and the cell's squared deviation, which is then 0, is taken as 1.
    """
    d, gaps = X.shape[1], np.isnan(X).any(axis=1)
    if d < len(mixture.centre):
        covariances = mixture.covariances[:, :d, :d].copy()
        mixture = replace(
            mixture, means=mixture.means[:, :d].copy(), covariances=covariances, centre=mixture.centre[:d]
        )
    logs = mixture.evaluate(X)[0]
    if gaps.any():
        parts = (components(mixture, [k]) for k in range(len(mixture.weights)))
        completed = np.column_stack([part.evaluate(part.impute(X[gaps]))[0] for part in parts])
        logs[gaps] = logsumexp(completed, axis=1, b=mixture.weights) - np.isnan(X[gaps]).sum(axis=1) / 2
    return logs


def components(mixture: Mixture, which: Any) -> Mixture:
    """The mixture of just these components."""
    weights, means, covariances = (part[which] for part in mixture.parts)
    return replace(mixture, weights=weights / weights.sum(), means=means, covariances=covariances)


def with_mixture(density: Any, mixture: Mixture) -> Any:
    changed = copy(density)
    changed.mixture_ = mixture
    return changed
