"""`predict_proba` and `predict_set`, against a scikit-learn mixture for each class, with equal parameters.

scikit-learn is timed on the posteriors alone for both, and takes its rows in batches that fit the cache.
"""

from functools import partial

import numpy as np
import sklearn.mixture
from inputs import clusters
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.utils import gen_batches
from timing import Suite, agree

from mixlib import ConstrainedClassifier, GaussianMixture, MixtureClassifier
from mixlib.jit import Array

CASES = [(2, 3, 3, "full"), (16, 5, 4, "full"), (16, 10, 4, "diag")]  # columns, classes, components, kind


def to_sklearn(density: GaussianMixture) -> sklearn.mixture.GaussianMixture:
    peer = sklearn.mixture.GaussianMixture(density.n_components_, covariance_type=density.covariance_type)
    root = np.linalg.cholesky if density.covariance_type == "full" else np.sqrt
    peer.weights_, peer.means_, peer.precisions_cholesky_ = (
        density.weights_,
        density.means_,
        root(density.precisions_),
    )
    return peer


def by_sklearn(mixtures: list[sklearn.mixture.GaussianMixture], log_priors: Array, X: Array) -> Array:
    posteriors = np.empty((len(X), len(mixtures)))
    for rows in gen_batches(len(X), 10_000):
        scores = np.array([mixture.score_samples(X[rows]) for mixture in mixtures])
        posteriors[rows] = softmax(scores.T + log_priors, axis=1)
    return posteriors


def main() -> None:
    suite = Suite(__file__)
    for d, classes, k, kind in CASES:
        X, y = clusters(1_000_000, d, classes * k)
        y %= classes
        model = MixtureClassifier(GaussianMixture(k, kind, tol=0.01), random_state=0).fit(X[:5000], y[:5000])
        limited = ConstrainedClassifier(FrozenEstimator(model), max_error=0.1, max_indistinct=0.5)
        limited.fit(X[5000:10_000], y[5000:10_000])
        peer = partial(by_sklearn, list(map(to_sklearn, model.densities_.values())), np.log(model.priors_))
        for rows in X[:1], X[: 100_000 if suite.quick else None]:
            times, answers = suite.race(
                {
                    "mixlib predict_proba": partial(model.predict_proba, rows),
                    "mixlib predict_set": partial(limited.predict_set, rows),
                    "scikit-learn": partial(peer, rows),
                }
            )
            posteriors = answers["scikit-learn"]
            agree("The posteriors", answers["mixlib predict_proba"], posteriors, 1e-9)
            sets = limited.rule_.predict_set(limited.recalibration_(posteriors))
            differ = (sets != answers["mixlib predict_set"]).any(axis=1)  # far rows get no decision
            agree("The share of sets that differ", 0, differ.mean(), 1e-3)
            for call in "predict_proba", "predict_set":
                case = f"{call}, {len(rows):,} x {d}, {classes} classes of {k} {kind}"
                suite.ratio(case, "scikit-learn", times[f"mixlib {call}"], times["scikit-learn"], 5)
    suite.save()


if __name__ == "__main__":
    main()
