"""k-means, as a start for EM. It is compiled whole, since most tables need it for under a millisecond."""

import math

import numpy as np

from mixlib.density.em import SHARP, maximise
from mixlib.density.fast import kernels
from mixlib.density.fast.rows import PackedRows
from mixlib.folds import TIE
from mixlib.jit import Array, in_pieces, kernel
from mixlib.simd import larger, load, repeat, store, total


@kernel
def _seed(points: Array, Z: Array, weights: Array, draws: Array) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), with uniform `draws` (k, candidates) for chance.

    Rows are drawn in proportion to their squared distance from the means so far, and the one that lowers
    those distances most becomes the next mean. Returns the k means. Z holds the points in strips.
    """
    (k, m), d = draws.shape, points.shape[1]
    nearness, nearest = kernels.new_strips(len(Z), m), np.full(weights.shape, -np.inf)  # -distance^2 / 2
    chances, chosen = weights.copy(), np.empty(k, np.intp)
    for c in range(k):
        ends = np.cumsum(chances)
        rows = np.minimum(np.searchsorted(ends, draws[c] * ends[-1]), len(points) - 1)
        kernels.log_joint(Z, np.zeros(m), points[rows], np.ones((m, 1, d)), nearness)
        best, most = 0, -np.inf
        for t in range(m if c else 0):
            overall = repeat(0.0)
            for s in range(len(Z)):
                overall += load(weights, (s, 0)) * larger(load(nearness, (s, t, 0)), load(nearest, (s, 0)))
            # Two rows that are only near each other tie exactly, and rounding must not choose between them.
            if total(overall) * (1 + TIE) > most:
                best, most = t, total(overall)
        for s in range(len(Z)):
            store(nearest, (s, 0), larger(load(nearness, (s, best, 0)), load(nearest, (s, 0))))
            store(chances, (s, 0), 0.0 - load(weights, (s, 0)) * load(nearest, (s, 0)))
        chosen[c] = rows[best]
    return points[chosen]


@kernel
def _lloyd(Z: Array, weights: Array, rounds: int, means: Array) -> Array:
    """Move each mean to the centre of the rows nearest to it. That is EM with very narrow components."""
    k, d = means.shape
    for _ in range(rounds):
        moments = kernels.sweep(Z, weights, np.zeros(k), means, np.full((k, 1, d), SHARP), None)[1]
        maximise(moments, 1.0, np.zeros(d), np.empty(k), means, np.empty((k, 1, d)))
    return means


def kmeans(
    points: Array, weights: Array, k: int, metric: Array, n_runs: int, rounds: int, rng: np.random.Generator
) -> Array:
    """The means (n_runs, k, d) that separate runs find, under the distance |metric (x - mean)|.

    `metric` is (1, d) if diagonal, or (d, d).
    """
    d, points = points.shape[1], points @ metric.T if len(metric) > 1 else points * metric
    rows, draws = PackedRows(points, weights, np.zeros(d)), rng.random((n_runs, k, 2 + int(math.log(k))))
    strips = rows.strips, rows.weights

    def runs(a: int, b: int) -> list[Array]:
        return [_lloyd(*strips, rounds, _seed(points, *strips, own)) for own in draws[a:b]]

    cost = n_runs * (2 + rounds) * rows.cost(np.empty((k, 1, d)))
    means = np.concatenate(list(in_pieces(runs, n_runs, cost)))
    return means @ np.linalg.inv(metric).T if len(metric) > 1 else means / metric
