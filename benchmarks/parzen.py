"""Parzen windows: choosing one bandwidth by the same search on the same folds, and scoring a grid."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits
from timing import Suite, agree

from mixlib import Parzen
from mixlib.folds import deal, distinct_rows
from mixlib.jit import Array
from mixlib.prepare.columns import measure
from mixlib.workbook.toys import load_toy

Scorer = Callable[[float, Array], Array]  # from a bandwidth and points to their log-densities


def by_scipy(X: Array) -> Scorer:
    kde = gaussian_kde(X.T)

    def score(h: float, points: Array) -> Array:
        kde.cho_cov = h * np.eye(X.shape[1])  # a round window, in place of one shaped like the data
        return np.log(np.maximum(kde.pdf(points.T), 1e-300))  # quicker than its logpdf

    return score


def by_sklearn(X: Array) -> Scorer:
    kde = KernelDensity().fit(X)

    def score(h: float, points: Array) -> Array:
        kde.bandwidth_ = h  # the tree serves every bandwidth
        return kde.score_samples(points)

    return score


def choose(peer: Callable[[Array], Scorer], X: Array) -> float:
    unit, X = measure(X).spread.mean(), X[distinct_rows(X)[0]]
    fold = deal(np.arange(len(X)), 10, np.random.default_rng(0))
    folds = [(peer(X[fold != f]), X[fold == f]) for f in range(10)]

    def loss(log_h: float) -> float:
        return -sum(score(unit * np.exp(log_h), test).sum() for score, test in folds)

    best = min(np.arange(-8.0, 2.0), key=loss)
    return unit * np.exp(minimize_scalar(loss, bounds=(best - 1, best + 1), options={"xatol": 2e-3}).x)


def race(suite: Suite, n: int) -> None:
    toy = load_toy("trimodal")
    X, grid = toy.sample(n, seed=0)[0][:n], toy.points
    peers = {"SciPy": by_scipy} | ({} if suite.quick else {"scikit-learn": by_sklearn})

    def record(case: str, times: dict[str, Array]) -> None:
        for peer in peers:  # the faster one decides
            fastest = peer == min(peers, key=lambda name: np.median(times[name]))
            suite.ratio(case, peer, times["mixlib"], times[peer], 5 if fastest else None)

    times, widths = suite.race(
        {"mixlib": lambda: Parzen(isotropic=True, random_state=0).fit(X).bandwidth_}
        | {name: partial(choose, peer, X) for name, peer in peers.items()}
    )
    h = widths["mixlib"]
    for peer in peers:
        agree(f"{peer}'s bandwidth over ours", 1, widths[peer] / h, 0.01)
    record(f"the bandwidth of {n:,} rows", times)

    times, scores = suite.race(
        {"mixlib": partial(Parzen(h).fit(X).score_samples, grid)}
        | {name: partial(peer(X), h, grid) for name, peer in peers.items()}
    )
    exact = logsumexp(cdist(grid[::10], X, "sqeuclidean") / (-2 * h**2), axis=1) - np.log(
        2 * np.pi * n * h**2
    )
    agree("The exact log-density, tails and all", scores["mixlib"][::10], exact, 1e-9)
    for peer in peers:  # neither is exact in the tails
        agree(f"{peer}'s density", np.exp(scores["mixlib"]), np.exp(scores[peer]), 1e-10)
    record(f"{len(grid):,} grid points under {n:,} rows", times)


def main() -> None:
    suite = Suite(__file__)
    threadpool_limits(1, "blas")  # threads only slow SciPy's 2 x 2 solves
    for n in 50, 200, 1000:
        race(suite, n)
    suite.save()


if __name__ == "__main__":
    main()
