"""Where EM starts. A good start matters as much as a tight tolerance, and can be found on few of the rows.

1. Starts are of several kinds, in TURNS, since each finds clusters that the others miss.
2. They compete by successive halving: all take a few iterations, and the better half go on for twice as many.
3. On a large table that happens on a sample, and the winner converges on larger and larger ones.

All of this is under the covariance prior, and the columns' `judging_blur`. Otherwise the winner
would be whichever start put a spike on a few rows, or on a value that many rows share.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from mixlib.density import em
from mixlib.density.clusters import count_parameters, is_full
from mixlib.density.fast.factors import factorise
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows, merge_copies
from mixlib.density.mixture import IDENTITY, TINY, Parts, as_covariance, evaluate, to_components
from mixlib.folds import distinct_rows
from mixlib.jit import Array
from mixlib.prepare.columns import Columns

METHODS = "kmeans", "k-means++", "random", "random_from_data"
# How each start measures distance, and how it finds its means unless the user names another way.
TURNS = (
    ("in spreads", "kmeans"),  # owes nothing to the columns' units
    ("as given", "random_from_data"),  # puts components where rows are dense, and not on outliers
    ("as given", "kmeans"),  # suits columns that share a unit
    *[("whitened", "k-means++")] * 5,  # tells thin, parallel clusters apart, about one time in two
)
# These were chosen on the development cases of benchmarks/answer.py, and on simulated thin clusters.
LEAST_STARTS = 3
LLOYD_ROUNDS = 2
FIRST_ROUND = 3  # iterations, or more if there is time
START_COST = 12  # in sweeps of the sample, with its share of the competition
SWEEPS = 4  # of the whole table: what the starts may cost
FREE_WORK = 2e7  # multiply-adds that they may cost in any case, which is under a millisecond
LEAST_SAMPLE = 1000  # rows
ROWS_PER_COMPONENT = 40  # in the first sample
ROWS_PER_COLUMN = 4  # more for each component with a full covariance
GROWTH = 4  # of one sample over the last
PRIOR_ROWS = 2.0
PATIENCE = 2  # iterations
NOISE_SHARE = 0.04
LEAST_TOLERANCE = 3e-4


def tolerance(kind: str, k: int, d: int, n_rows: float) -> float:
    """The gain in mean log-likelihood that is too small to pursue.

    A fit of p parameters owes about p / 2 nats of its log-likelihood to the noise in its rows. A gain that
    is a small share of that tells nothing about new rows.
    """
    return max(NOISE_SHARE * count_parameters(kind, k, d) / 2 / n_rows, LEAST_TOLERANCE)


@dataclass
class StartSearch:
    """The search for k components with covariances of the type `kind`."""

    k: int
    kind: str
    columns: Columns
    transform: Array
    how: em.MStep
    max_iter: int
    rng: np.random.Generator
    progress: Callable[[int], object]

    def best(self, X: Array, weights: Array, method: str, n_starts: int | None) -> tuple[Parts, bool]:
        """A start for the weighted rows X, and whether it has converged on a sample of them."""
        (n, d), samples = X.shape, list(self._samples(X, weights))
        X, weights = samples[0] if samples else (X, weights)
        points, weights = merge_copies(X, distinct_rows(X)[1], weights)
        rows = PackedRows(points, weights, self.columns.centre, self.transform)

        sweep = rows.cost(np.empty((self.k, d if is_full(self.kind) else 1, d)))
        affordable = int(max(FREE_WORK / sweep, SWEEPS * n / len(points)) / START_COST)
        n_starts = n_starts or min(max(affordable, LEAST_STARTS), len(TURNS))
        iterations = FIRST_ROUND * min(max(affordable // n_starts, 1), len(TURNS))
        starts = list(self._propose(rows, points, weights, method, n_starts))
        while len(starts) > 1:
            climbs = [self._climb(rows, start, iterations, PATIENCE) for start in starts]
            climbs.sort(key=lambda climb: -climb.objective)
            starts = [climb.mixture.parts for climb in climbs[: len(climbs) // 2]]
            iterations *= 2

        # The first sample is cheap enough to wait out a plateau. The later ones only refine.
        start = self._climb(rows, starts[0], self.max_iter, PATIENCE).mixture.parts if samples else starts[0]
        for sample in samples[1:]:
            rows = PackedRows(*sample, self.columns.centre, self.transform)
            start = self._climb(rows, start, self.max_iter, patience=0).mixture.parts
        return start, bool(samples)

    def _propose(self, rows: PackedRows, X: Array, weights: Array, method: str, n: int) -> Iterator[Parts]:
        """n starts for `rows`, which are the weighted X packed. With too few rows they are smaller."""
        points = to_components(np.where(np.isnan(X), rows.centre, X), rows.centre, rows.transform)
        k, full, spread = min(self.k, len(X)), is_full(self.kind), self.columns.spread
        as_given = np.full((1, len(spread)), 1 / spread.max())
        # A rotation has mixed the columns' units already.
        metrics = {"as given": as_given, "in spreads": as_given if rows.transform.size else 1 / spread[None]}
        if n > LEAST_STARTS:
            whole = em.assign(rows, 0 * as_given, as_covariance(as_given[0], full), em.MStep(self.how.blur))
            metrics["whitened"] = factorise(whole[0], whole[2], self.how.blur)[1][0]
        for (name, usual), runs in Counter(islice(cycle(TURNS), n)).items():
            metric, way = metrics[name], usual if method == "kmeans" else method
            if way == "random":
                shares = weights * self.rng.random((runs, k, len(X)))
                means = shares @ points / shares.sum(axis=2, keepdims=True)
            elif way == "random_from_data":  # the k rows that arrive first, each at a rate of its weight
                means = points[np.argsort(self.rng.exponential(size=(runs, len(X))) / weights)[:, :k]]
            else:
                means = kmeans(points, weights, k, metric, runs, LLOYD_ROUNDS * (way == "kmeans"), self.rng)
            factor = metric if len(metric) > 1 else as_covariance(metric[0], full)
            yield from (em.assign(rows, own, factor, self.how) for own in means)

    def _climb(self, rows: PackedRows, start: Parts, iterations: int, patience: int) -> em.Climb:
        tol = tolerance(self.kind, self.k, len(rows.centre), rows.weight)
        return em.run(
            rows, start, self.how, min(iterations, self.max_iter), tol, patience, progress=self.progress
        )

    def _samples(self, X: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
        """Ever larger weighted samples that stand for X. There are none if X is small.

        Half of a row's chance follows its squared distance from the centre, so that a small, distant cluster
        is not missed (Bachem, Lucic and Krause 2018).
        """
        n, d = X.shape
        size = max(LEAST_SAMPLE, self.k * (ROWS_PER_COMPONENT + ROWS_PER_COLUMN * d * (self.kind == "full")))
        if 2 * size > n:
            return
        gaussian = (
            self.columns.centre,
            IDENTITY,
            np.zeros(1),
            np.zeros((1, d)),
            1 / self.columns.spread[None, None],
        )
        squares = weights * abs(evaluate(X, gaussian)[0])
        chances = (weights / weights.sum() + squares / max(squares.sum(), TINY)) / 2
        needed = self.rng.random(n) / chances  # the size from which each row is in the sample
        while 2 * size <= n:
            drawn = np.flatnonzero(needed < size)
            stands_for = weights[drawn] / np.minimum(size * chances[drawn], 1)
            yield X[drawn], stands_for / stands_for.mean()
            size *= GROWTH
