"""A fixed number of EM iterations from one start, against oneDAL, scikit-learn and mlpack.

mlpack's binding ignores a given start. For diagonal mixtures its own start is repeatable, so everyone
takes that one. For full ones it isn't: there mlpack runs the same number of iterations from a start of its
own, and only its likelihood is compared. Either way, the time of its start is taken off.
"""

import warnings
from functools import partial
from typing import Any

import daal4py
import mlpack
import numpy as np
import sklearn.mixture
from inputs import clusters
from scipy.stats import gmean, multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from timing import Suite, agree

import mixlib
from mixlib.jit import Array

SHAPES = [  # rows, columns, components, covariances, iterations
    (200, 2, 2, "full", 30),
    (200, 2, 4, "diag", 30),
    (2_000, 8, 4, "full", 30),
    (10_000, 4, 64, "diag", 20),
    (10_000, 8, 64, "full", 10),
    (10_000, 32, 8, "full", 10),
    (6_000, 120, 8, "diag", 20),
    (6_000, 120, 4, "full", 10),
    (100_000, 2, 8, "full", 10),
    (200_000, 16, 16, "diag", 10),
    (1_000_000, 16, 4, "diag", 5),
    (1_000_000, 16, 2, "full", 5),
]
Parameters = tuple[Array, Array, Array]  # weights, means, covariances


def by_estimator(
    estimator: Any, precisions: Array, X: Array, start: Parameters, kind: str, iterations: int
) -> Parameters:
    weights, means, _ = start
    model = estimator(
        len(weights),
        covariance_type=kind,
        max_iter=iterations,
        tol=0,
        reg_covar=0,
        weights_init=weights,
        means_init=means,
        precisions_init=precisions,
    ).fit(X)
    agree(f"The iterations of {estimator.__module__}", iterations, model.n_iter_, 0)
    return model.weights_, model.means_, model.covariances_


def by_onedal(X: Array, start: Parameters, kind: str, iterations: int) -> Parameters:
    weights, means, covariances = start
    storage = "full" if kind == "full" else "diagonal"
    em = daal4py.em_gmm(
        len(weights), maxIterations=iterations, accuracyThreshold=0, covarianceStorage=storage
    )
    result = em.compute(X, weights[None], means, [np.atleast_2d(c) for c in covariances])
    if result.nIterations[0, 0] != iterations:
        raise SystemExit(f"oneDAL stopped after {result.nIterations[0, 0]} of {iterations} iterations.")
    return result.weights[0], result.means, np.reshape(result.covariances, covariances.shape)


def by_mlpack(X: Array, k: int, kind: str, iterations: int) -> Any:
    return mlpack.gmm_train(
        input_=X,
        gaussians=k,
        diagonal_covariance=kind == "diag",
        max_iterations=1 + iterations,  # its start counts as one
        kmeans_max_iterations=2,
        tolerance=1e-300,
        no_force_positive=X.shape[1] < 100 and (kind == "diag" or k < 64),  # or its start can be singular
        seed=1,
    )["output_model"]


def read_mlpack(model: Any, kind: str) -> Parameters:
    found = model.get_cpp_params()["GMM"]
    means = np.array([part["mean"].ravel() for part in found["dists"]])
    covariances = np.array([part["covariance"] for part in found["dists"]])
    return found["weights"].ravel(), means, covariances if kind == "full" else covariances.diagonal(0, 1, 2)


def log_likelihood(X: Array, parameters: Parameters) -> float:
    terms = [
        np.log(w) + multivariate_normal.logpdf(X, m, c, allow_singular=True)
        for w, m, c in zip(*parameters, strict=True)
    ]
    return np.logaddexp.reduce(terms).mean()


def race(suite: Suite, n: int, d: int, k: int, kind: str, iterations: int) -> dict[str, Array]:
    X = clusters(n, d, k)[0]
    if kind == "diag":
        start = read_mlpack(by_mlpack(X, k, kind, 0), kind)
    else:
        start = np.full(k, 1 / k), X[: 8 * k].reshape(k, 8, d).mean(axis=1), np.tile(np.cov(X.T), (k, 1, 1))
    # Everyone gets the start in the form that they take.
    precisions = np.linalg.inv(start[2]) if kind == "full" else 1 / start[2]
    job = X, start, kind, iterations
    contenders = {
        "mixlib": partial(by_estimator, mixlib.GaussianMixture, precisions, *job),
        "oneDAL": partial(by_onedal, *job),
    }
    if not suite.quick:
        contenders["scikit-learn"] = partial(by_estimator, sklearn.mixture.GaussianMixture, precisions, *job)
        contenders["mlpack"] = partial(by_mlpack, X, k, kind, iterations)
        contenders["mlpack's start"] = partial(by_mlpack, X, k, kind, 0)
    times, answers = suite.race(contenders)

    ours = answers.pop("mixlib")
    if not suite.quick:
        times["mlpack"] -= times.pop("mlpack's start").min()
        del answers["mlpack's start"]
        answers["mlpack"] = read_mlpack(answers["mlpack"], kind)
        if kind == "full":
            likelihoods = [log_likelihood(X[:10_000], fit) for fit in (ours, answers.pop("mlpack"))]
            agree("mlpack's log-likelihood over ours", 1, likelihoods[1] / likelihoods[0], 0.02)
    for peer, theirs in answers.items():
        for part, *pair in zip(("weights", "means", "covariances"), ours, theirs, strict=True):
            agree(f"{peer}'s {part}", *pair, 1e-8)
    return times


def main() -> None:
    suite, every = Suite(__file__), []
    warnings.simplefilter("ignore", ConvergenceWarning)
    for n, d, k, kind, iterations in SHAPES:
        times = race(suite, n, d, k, kind, iterations)
        peers = sorted(times.keys() - {"mixlib"}, key=lambda peer: np.median(times[peer]))
        for peer in peers:
            case, target = f"{n:,} x {d}, {k} {kind}", 1 if peer == peers[0] else None
            suite.ratio(case, peer, times["mixlib"], times[peer], target, f"{iterations} iterations")
        every.append(times | {"the fastest peer": times[peers[0]]})
    means = {name: gmean([times[name] for times in every]) for name in every[0]}
    for peer, target in ("the fastest peer", 2), ("scikit-learn", 10):
        if peer in means:
            suite.ratio("geometric mean", peer, means["mixlib"], means[peer], target)
    suite.save()


if __name__ == "__main__":
    main()
