"""Where EM starts. A good start matters as much as a tight tolerance, and can be found on few of the rows.

1. Starts come from k-means, under three measures of distance in turn, since each finds clusters that the
   others miss: in each column's own spread, after whitening, and in the columns' given units.
2. They compete by successive halving: all take a few iterations, and the better half go on for twice as many.
3. On a large table that happens on a sample, and the winner converges on larger and larger ones.

All of this is under the covariance prior and the blur of each column's resolution. Otherwise the winner would
be whichever start put a spike on a few rows, or on a value that many rows share.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mixlib.density import em
from mixlib.density.kmeans import kmeans
from mixlib.density.mixture import IDENTITY, Parts, as_covariance, evaluate, factorise, to_components
from mixlib.density.rows import PackedRows, merge_copies
from mixlib.folds import distinct_rows
from mixlib.jit import Array
from mixlib.prepare.columns import Columns

METHODS = "kmeans", "k-means++", "random", "random_from_data"
N_METRICS = 3
# These were chosen on the development cases of benchmarks/answer.py.
LLOYD_ROUNDS = 8
FIRST_ROUND = 3  # iterations
LEAST_SAMPLE = 1000  # rows
ROWS_PER_COMPONENT = 40  # in the first sample
ROWS_PER_COLUMN = 4  # more for each component with a full covariance
GROWTH = 4  # of one sample over the last
PRIOR_ROWS = 2.0
PATIENCE = 2  # iterations
NOISE_SHARE = 0.05
LEAST_TOLERANCE = 1e-4


@dataclass
class StartSearch:
    """The search for k components, whose covariances are `full` or diagonal."""

    k: int
    full: bool
    columns: Columns
    transform: Array
    how: em.MStep
    max_iter: int
    rng: np.random.Generator
    progress: Callable[[int], object] = int

    def best(self, X: Array, weights: Array, method: str, n_starts: int) -> tuple[Parts, bool]:
        """A start for the weighted rows X, and whether it has converged on a sample of them."""
        samples = list(self._samples(X, weights))
        X, weights = samples[0] if samples else (X, weights)
        points, weights = merge_copies(X, distinct_rows(X)[1], weights)
        rows = PackedRows(points, weights, self.columns.centre, self.transform)
        start = self._compete(rows, list(self.propose(rows, points, weights, method, n_starts)))
        for X, weights in samples:
            rows = PackedRows(X, weights, self.columns.centre, self.transform)
            start = self._climb(rows, start, self.max_iter).mixture.parts
        return start, bool(samples)

    def propose(
        self, rows: PackedRows, points: Array, weights: Array, method: str, n_starts: int
    ) -> Iterator[Parts]:
        """Starts for `rows`, which are the weighted `points` packed. With too few points they are smaller."""
        points = to_components(np.where(np.isnan(points), rows.centre, points), rows.centre, rows.transform)
        k, metrics = min(self.k, len(points)), self._metrics(rows)
        for turns, metric in zip(np.bincount(np.arange(n_starts) % N_METRICS), metrics, strict=False):
            if method == "random":
                shares = weights * self.rng.random((turns, k, len(points)))
                runs = shares @ points / shares.sum(axis=2, keepdims=True)
            elif method == "random_from_data":
                runs = points[
                    np.array([self.rng.choice(len(points), k, replace=False) for _ in range(turns)])
                ]
            else:
                rounds = LLOYD_ROUNDS if method == "kmeans" else 0
                runs = kmeans(points, weights, k, metric, turns, rounds, self.rng)
            metric = metric if len(metric) > 1 else as_covariance(metric[0], self.full)
            yield from (em.assign(rows, means, metric, self.how) for means in runs)

    def _metrics(self, rows: PackedRows) -> Iterator[Array]:
        """As factors for the kernels. A rotation mixes the columns' units, so it takes them as given."""
        spread = self.columns.spread
        as_given = np.full((1, len(spread)), 1 / spread.max())
        yield as_given if self.transform.size else 1 / spread[None]
        whole = em.assign(rows, 0 * as_given, as_covariance(as_given[0], self.full), em.MStep(self.how.blur))
        yield factorise(whole[0], whole[2], self.how.blur)[1][0]
        yield as_given

    def _compete(self, rows: PackedRows, starts: list[Parts]) -> Parts:
        iterations = FIRST_ROUND
        while len(starts) > 1:
            climbs = [self._climb(rows, start, min(iterations, self.max_iter)) for start in starts]
            climbs.sort(key=lambda climb: -climb.objective)
            starts = [climb.mixture.parts for climb in climbs[: len(climbs) // 2]]
            iterations *= 2
        return starts[0]

    def _climb(self, rows: PackedRows, start: Parts, max_iter: int) -> em.Climb:
        tol = tolerance(start[2], rows.weight)
        return em.run(rows, start, self.how, max_iter, tol, PATIENCE, progress=self.progress)

    def _samples(self, X: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
        """Ever larger weighted samples that stand for X. There are none if X is small.

        Half of a row's chance follows its squared distance from the centre, so that a small, distant cluster
        is not missed (Bachem, Lucic and Krause 2018).
        """
        n, d = X.shape
        size = max(LEAST_SAMPLE, self.k * (ROWS_PER_COMPONENT + ROWS_PER_COLUMN * d * self.full))
        if 2 * size > n:
            return
        factors = 1 / self.columns.spread[None, None]
        squares = weights * abs(
            evaluate(X, (self.columns.centre, IDENTITY, np.zeros(1), 0 * factors[0], factors))[0]
        )
        chances = (weights / weights.sum() + squares / max(squares.sum(), em.TINY)) / 2
        needed = self.rng.random(n) / chances  # the size from which each row is in the sample
        while 2 * size <= n:
            drawn = np.flatnonzero(needed < size)
            stands_for = weights[drawn] / np.minimum(size * chances[drawn], 1)
            yield X[drawn], stands_for / stands_for.mean()
            size *= GROWTH


def tolerance(covariances: Array, n_rows: float) -> float:
    """The gain for each row that is too small to pursue.

    A fit of p parameters owes about p / 2 nats of its log-likelihood to the noise in its rows. A gain that
    is a small share of that tells nothing about new rows.
    """
    k, r, d = covariances.shape
    parameters = k * d * (1 + (r + 1) / 2)
    return max(NOISE_SHARE * parameters / 2 / n_rows, LEAST_TOLERANCE)
