"""k-means, as a start for EM. It is compiled whole, since most tables need it for under a millisecond."""

import math

import numpy as np

from mixlib.density.em import SHARP, maximise
from mixlib.density.fast import kernels
from mixlib.density.fast.rows import PackedRows
from mixlib.jit import Array, kernel, run_in_pieces
from mixlib.simd import LANES, larger, load, repeat, store, total


@kernel
def _seed(Z: Array, weights: Array, draws: Array, means: Array) -> None:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), with uniform `draws` (k, candidates) for chance.

    Rows are drawn in proportion to their squared distance from the means so far, and the one that lowers
    those distances most becomes the next mean.
    """
    (k, m), d = draws.shape, Z.shape[1]
    candidates, offsets, unit = np.empty((m, d)), np.zeros(m), np.ones((m, 1, d))
    nearness, nearest = kernels.new_strips(len(Z), m), np.full(weights.shape, -np.inf)  # -distance^2 / 2
    chances = weights.copy()
    for c in range(k):
        ends = np.cumsum(chances)
        for t in range(m):
            row = min(np.searchsorted(ends, draws[c, t] * ends[-1]), len(ends) - 1)
            for j in range(d):
                candidates[t, j] = Z[row // LANES, j, row % LANES]
        kernels.log_joint(Z, offsets, candidates, unit, nearness)
        best, most = 0, -np.inf
        for t in range(m if c else 0):
            overall = repeat(0.0)
            for s in range(len(Z)):
                overall += load(weights, (s, 0)) * larger(load(nearness, (s, t, 0)), load(nearest, (s, 0)))
            if total(overall) > most:
                best, most = t, total(overall)
        for s in range(len(Z)):
            store(nearest, (s, 0), larger(load(nearness, (s, best, 0)), load(nearest, (s, 0))))
            store(chances, (s, 0), 0.0 - load(weights, (s, 0)) * load(nearest, (s, 0)))
        for j in range(d):
            means[c, j] = candidates[best, j]


@kernel
def _lloyd(Z: Array, weights: Array, rounds: int, means: Array) -> None:
    """Move each mean to the centre of the rows nearest to it. That is EM with very narrow components."""
    k, d = means.shape
    offsets, factors = np.zeros(k), np.full((k, 1, d), SHARP)
    shares, variances, blur = np.empty(k), np.empty((k, 1, d)), np.zeros(d)
    for _ in range(rounds):
        moments = kernels.sweep(Z, weights, offsets, means, factors)[1]
        maximise(moments, 1.0, blur, shares, means, variances)


def kmeans(
    points: Array, weights: Array, k: int, metric: Array, n_runs: int, rounds: int, rng: np.random.Generator
) -> Array:
    """The means (n_runs, k, d) that separate runs find, under the distance |metric (x - mean)|.

    `metric` is (1, d) if diagonal, or (d, d).
    """
    d = points.shape[1]
    rows = PackedRows(points @ metric.T if len(metric) > 1 else points * metric, weights, np.zeros(d))
    draws, means = rng.random((n_runs, k, 2 + int(math.log(k)))), np.empty((n_runs, k, d))
    strips = rows.strips

    def work(first: int, last: int) -> None:
        for i in range(first, last):
            _seed(strips, rows.weights, draws[i], means[i])
            _lloyd(strips, rows.weights, rounds, means[i])

    run_in_pieces(work, n_runs, n_runs * (2 + rounds) * rows.cost(means[0, :, None]))
    return means @ np.linalg.inv(metric).T if len(metric) > 1 else means / metric
