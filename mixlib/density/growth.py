"""Greedy EM (Verbeek, Vlassis and Kröse 2003) as Jrad et al. use it, and then the same with guards.

A mixture of T components for the n rows of a class w has the log-likelihood

    L_T = sum_p log P_T(x_p | w).

It starts from T = 1. In each round the best of some random `candidates` is inserted, and full EM follows.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mixlib.density import candidates, em
from mixlib.density.candidates import best_candidate
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import IDENTITY, Mixture, Parts
from mixlib.density.starts import tolerance
from mixlib.folds import TIE, simplest_within_one_error
from mixlib.jit import Array

CANDIDATES = 10  # for each component, as published
THINNEST = 400  # as published: no candidate's variance is under a Parzen window's divided by this
MAX_ITER, TOLERANCE = 200, 1e-3  # of full EM; the tolerance is on the gain still to come, for each row
SEARCH_ROWS = 5000  # candidates are found on at most this many


class Growth:
    """The published method, on weighted rows X whose columns are centred and in units of their spread."""

    tolerance = TOLERANCE

    def __init__(self, X: Array, weights: Array, blur: Array, rng: np.random.Generator) -> None:
        (n, d), self.rng, self.how = X.shape, rng, em.MStep(blur)
        self.rows = PackedRows(X, weights, np.zeros(d))
        self.gaussian = Mixture(
            *em.assign(self.rows, np.zeros((1, d)), np.eye(d), self.how), np.zeros(d), IDENTITY
        )
        if self.rows.incomplete:
            self.gaussian = self.climb(self.gaussian.parts).mixture
        some = rng.choice(n, SEARCH_ROWS, replace=False) if n > SEARCH_ROWS else slice(None)
        self.X, self.weights = X[some], weights[some]
        # The width of a Parzen window by the rule of thumb, as the published code halves it.
        widest = np.linalg.eigvalsh(self.gaussian.covariances[0])[-1]
        sigma = (4 / ((d + 2) * n)) ** (1 / (d + 4)) * math.sqrt(widest) / 2
        self.settings = candidates.Settings(blur, sigma**2 / THINNEST)

    def __iter__(self) -> Iterator[Mixture]:
        """Mixtures of 1, 2, 3, ... components. Once no candidate is left, the last one repeats."""
        mixture = self.gaussian
        while True:
            yield mixture
            X = mixture.impute(self.X) if self.rows.incomplete else self.X
            climbs = [self.climb(start) for start in self.starts(mixture, X)]
            if climbs:
                mixture = max(climbs, key=lambda climb: climb.objective).mixture

    def starts(self, mixture: Mixture, X: Array) -> list[Parts]:
        """The mixture with the best candidate inserted, unless all were dropped."""
        metrics = self.metrics(len(mixture.weights))
        draws = self.rng.random((len(mixture.weights), len(metrics), 2))
        at_once = math.ceil(em.UNINTERRUPTED / (X.size * X.shape[1]))
        batches = [slice(t, t + at_once) for t in range(0, len(metrics), at_once)]
        fixed = X, self.weights, mixture.parts
        found = (best_candidate(*fixed, draws[:, t].copy(), metrics[t], self.settings) for t in batches)
        gain, a, mean, covariance = max(found, key=lambda candidate: candidate[0])
        start = (
            np.append((1 - a) * mixture.weights, a),
            np.concatenate([mixture.means, mean[None]]),
            np.concatenate([mixture.covariances, covariance[None]]),
        )
        return [start] if gain > -np.inf else []

    def metrics(self, size: int) -> Array:
        """What `best_candidate` takes: every candidate measures plain distances."""
        metrics = np.ones((CANDIDATES, self.X.shape[1] + 1))
        metrics[:, -1] = 0
        return metrics

    def climb(self, start: Parts, max_iter: int = MAX_ITER) -> em.Climb:
        return em.run(self.rows, start, self.how, max_iter, self.tolerance)

    @staticmethod
    def choose(losses: Sequence[Array]) -> int:
        """Of these sizes, the one with the greatest held-out likelihood."""
        means = np.mean(losses, axis=1)
        return int(np.argmax(means <= means.min() + TIE))


# These were chosen on simulated clusters, and on the toy problems with seeds that no table uses.
PRIOR_ROWS, CANDIDATE_PRIOR_ROWS = 4.0, 1.0
LEAST_CANDIDATES = 30  # over all components
CANDIDATES_WORK = 1e8  # multiply-adds in a step of them all, which leaves few on a wide table
ROWS_PER_COLUMN = 10  # that make a thin candidate more than chance
LEAST_GAIN = 2.0  # nats in all, for each component; a tiny gain on every row has no standard error
FEW_COLUMNS = 4
KMEANS_RUNS, KMEANS_ROUNDS = 4, 6


class GuardedGrowth(Growth):
    """mixlib's default, which mends four faults of the published method.

    - It fits thin components through a few chance rows. So covariances get the prior, and the size is chosen
      by the one-standard-error rule.
    - It misses thin or distant clusters. So candidates measure along one column, or by their component's own
      covariance, the first splits get more of them, and a thin one is kept if it has many rows.
    - In many columns, two random rows differ mostly by noise, and where cells are missing, candidates chase
      the imputed values. So there, a start from k-means competes too.
    - In many columns, it spends most of its time on gains that only fit noise. So EM stops short of those.
    """

    def __init__(self, X: Array, weights: Array, blur: Array, rng: np.random.Generator) -> None:
        super().__init__(X, weights, blur, rng)
        self.how = self.how._replace(prior_rows=PRIOR_ROWS)
        noise = tolerance("full", 2, X.shape[1], len(X))
        self.tolerance = max(TOLERANCE, noise)
        self.settings = self.settings._replace(
            many_rows=float(ROWS_PER_COLUMN * X.shape[1]),
            prior_rows=CANDIDATE_PRIOR_ROWS,
            tolerance=max(candidates.TOLERANCE, noise),
        )

    def starts(self, mixture: Mixture, X: Array) -> list[Parts]:
        starts, (n, d), k = super().starts(mixture, X), X.shape, len(mixture.weights) + 1
        if (d > FEW_COLUMNS or self.rows.incomplete) and n > 2 * d * k:
            runs = kmeans(X, self.weights, k, np.ones((1, d)), KMEANS_RUNS, KMEANS_ROUNDS, self.rng)
            fresh = [em.assign(self.rows, means, np.eye(d), self.how) for means in runs]
            sound = [start for start in fresh if start[0].min() >= 2 * d / n]
            starts += sorted(sound, key=lambda start: self.climb(start, 1).objective)[-1:]
        return starts

    def metrics(self, size: int) -> Array:
        n, d = self.X.shape
        affordable = max(int(CANDIDATES_WORK / (n * d * d)), 2)
        turns = np.arange(min(max(CANDIDATES, LEAST_CANDIDATES // size), affordable))
        column = (self.rng.integers(d) + turns // 2) % d
        return np.eye(d + 1)[np.where(turns % 2, d, column)]

    @staticmethod
    def choose(losses: Sequence[Array]) -> int:
        return simplest_within_one_error([loss + LEAST_GAIN * i / len(loss) for i, loss in enumerate(losses)])
