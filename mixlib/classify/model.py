"""One density for each class, and the score that ranks the classes:

    s_c(x) = log lambda_c + t_c log p(x | c).

Chen et al.'s posterior pseudo-probability (eq. 4) is f = 1 - exp(-exp(s)). With one t for all
classes and lambda_c in proportion to prior^t, the order of s is that of Bayes' rule, so the
likelihood classifier is a special case, and the start of every discriminative one.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixlib.density.base import Density
from mixlib.density.mixture import Mixture
from mixlib.jit import Array


@dataclass(frozen=True)
class Model:
    densities: list[Any]
    log_lambda: Array
    t: Array

    def scores(self, X: Array) -> Array:
        return self.scores_from(log_densities(self.densities, X))

    def scores_from(self, log_density: Array) -> Array:
        return self.log_lambda + self.t * log_density


def log_densities(densities: list[Any], X: Array) -> Array:
    """(rows, classes), for checked rows. It is column-major, in which sums over the classes are quick."""
    out = np.empty((len(densities), len(X)))
    for row, density in zip(out, densities, strict=True):
        row[:] = density.mixture_.evaluate(X)[0] if isinstance(density, Density) else density.score_samples(X)
    return out.T


def bayes_model(densities: list[Any], X: Array, codes: Array, log_priors: Array, sharpness: float) -> Model:
    """Bayes' rule, with lambda and t scaled to the log-densities of the classes' own rows.

    t is `sharpness` over their deviation within a class, and at most 1. s = 0, on the rising part
    of f, lies at their 2% quantile.
    """
    rows = [np.flatnonzero(codes == c) for c in range(len(densities))]
    own = [log_densities([d], X[i[:: -(-len(i) // 500)]])[:, 0] for d, i in zip(densities, rows, strict=True)]
    deviation = 1.48 * np.median(np.concatenate([abs(values - np.median(values)) for values in own]))
    t = sharpness / max(deviation, sharpness)
    low = np.quantile(np.concatenate(own), 0.02)
    return Model(densities, t * (log_priors - log_priors.mean() - low), np.full(len(densities), t))


def with_mixture(density: Any, mixture: Mixture) -> Any:
    changed = copy(density)
    changed.mixture_ = mixture
    return changed


def softmax(scores: Array) -> Array:
    """Each row's exp(scores), summing to 1."""
    shares = scores - scores.max(axis=1, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def pseudo_probability(scores: Array) -> Array:
    return -np.expm1(-np.exp(np.minimum(scores, 10)))
