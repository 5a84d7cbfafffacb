"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin 1977).

Each row is taken to be blurred by noise with variances b, and EM maximises the mean over rows of

    log sum_k w_k N(x; m_k, S_k) exp(-trace(S_k^-1 diag b) / 2),

which bounds the log-likelihood of the blurred rows from below. Its exact M-step is the usual one
with b added to each diagonal. So the floor never makes an iteration lower the objective, and with
b at the variance of rounding, a spike on one level of a rounded column gains nothing.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn.cluster import kmeans_plusplus

from mixlib.density import kernels
from mixlib.density.mixture import Mixture, Rows, factorise, factorise_into
from mixlib.jit import PIECE, WORTH_A_THREAD, Array, inner_kernel, kernel

Parts = tuple[Array, Array, Array]  # weights, means and covariances


class Collapse(ValueError):
    """A covariance is no longer positive definite."""


class Run(NamedTuple):
    mixture: Mixture
    trace: Array  # the objective before each M-step
    converged: bool


@inner_kernel
def maximise(
    moments: Array, weight: float, blur: Array, weights: Array, means: Array, covariances: Array
) -> None:
    """The M-step, in place, from moments about `means` of rows that weigh `weight` in all."""
    k, r, d = covariances.shape
    for c in range(k):
        weights[c] = moments[c, 0, 0] / weight
        scale = 1 / max(moments[c, 0, 0], 1e-300)
        for i in range(d):
            shift = moments[c, 1, i] * scale
            means[c, i] += shift
            row = min(i, r - 1)
            for j in range(i if r > 1 else 0):
                value = (moments[c, 2 + i, j] - shift * moments[c, 1, j]) * scale
                covariances[c, i, j] = covariances[c, j, i] = value
            covariances[c, row, i] = max(moments[c, 2 + row, i] * scale - shift * shift, 0.0) + blur[i]


@inner_kernel
def smooth(moments: Array, weights: Array, factors: Array, rows: float) -> None:
    """Give each component the scatter of `rows` more rows, as narrow as the mixture's typical component."""
    k, r, d = factors.shape
    for j in range(d if rows else 0):
        log_precision = 0.0
        for c in range(k):
            precision = 0.0
            for i in range(r):
                precision += factors[c, i, j] ** 2
            log_precision += weights[c] * np.log(precision)
        scatter = rows * np.exp(-log_precision)
        for c in range(len(moments)):
            moments[c, 2 + min(j, r - 1), j] += scatter


@inner_kernel
def has_converged(trace: Array, tol: float) -> bool:
    """Whether the gain still to come, as a geometric series, has been under `tol` five times in a row.

    On a plateau the gains are small but stop shrinking, so the series has no sum and EM goes on.
    """
    for i in range(len(trace) - 1, len(trace) - 6, -1):
        if i < 2:
            return False
        gain, before = abs(trace[i] - trace[i - 1]), abs(trace[i - 1] - trace[i - 2])
        if gain < 1e-8 * tol and i == len(trace) - 1:  # a fixed point, to within rounding
            return True
        if not gain * before < tol * (before - gain):
            return False
    return True


@kernel
def _iterate(
    Z: Array,
    row_weights: Array,
    weight: float,
    blur: Array,
    weights: Array,
    means: Array,
    covariances: Array,
    trace: Array,
    done: int,
    tol: float,
    smoothing: float,
) -> int:
    """EM without leaving compiled code, where an iteration is quicker than a call from Python."""
    k, r, d = covariances.shape
    offsets, factors = np.empty(k), np.empty((k, r, d))
    moments, work = np.empty((k, 2 + r, d)), kernels.workspace(k, d)
    while done < len(trace) and not has_converged(trace[:done], tol):
        factorise_into(weights, covariances, blur, offsets, factors)
        moments.fill(0.0)
        log_likelihood = kernels.sweep_into(Z, row_weights, offsets, means, factors, work, moments)
        smooth(moments, weights, factors, smoothing)
        maximise(moments, weight, blur, weights, means, covariances)
        trace[done] = log_likelihood / weight
        done += 1
    return done


def run(
    rows: Rows,
    start: Parts,
    blur: Array,
    max_iter: int,
    tol: float,
    progress: Callable[[int], object] = int,
    smoothing: float = 0.0,
) -> Run:
    """EM from `start`: weights, means and covariances. `progress` is told of finished iterations."""
    weights, means, covariances = state = [np.array(part, order="C") for part in start]
    trace, done, cost, converged = np.empty(max_iter), 0, rows.cost(covariances), False
    while done < max_iter and not converged:
        before = done
        if cost <= WORTH_A_THREAD:
            stop = done + int(10 * PIECE / cost)
            done = _iterate(
                rows.strips, rows.weights, rows.weight, blur, *state, trace[:stop], done, tol, smoothing
            )
        else:
            offsets, factors = factorise(weights, covariances, blur)
            log_likelihood, moments = rows.sweep(offsets, means, factors)
            smooth(moments, weights, factors, smoothing)
            maximise(moments, rows.weight, blur, *state)
            trace[done], done = log_likelihood / rows.weight, done + 1
        progress(done - before)
        if not -1e290 < trace[done - 1] < np.inf:
            raise Collapse(
                "A component collapsed onto too few rows. Look for a fill value such as 1e37, "
                "and leave reg_covar at 'auto', or raise it."
            )
        converged = has_converged(trace[:done], tol)
    if np.count_nonzero(weights) < len(weights):
        weights, means, covariances = (part[weights > 0] for part in state)
    return Run(
        Mixture(weights, means, covariances, rows.centre, rows.transform, blur), trace[:done], converged
    )


def best(runs: Iterable[Run]) -> Run:
    """The run that ended highest. Rounding noise breaks no tie."""
    return max(runs, key=lambda run: round(float(run.trace[-1]), 9))


def split(rows: Rows, means: Array, metric: Array, blur: Array, rounds: int = 1) -> Parts:
    """Weights, means and covariances of the rows nearest to each mean, after `rounds` of k-means.

    `metric` (r, d) is a factor as the kernels take them: distances are |metric (x - mean)|.
    """
    k = len(means)
    weights, means, covariances = np.empty(k), means.copy(), np.empty((k, *metric.shape))
    sharp = 1e4 * metric[None].repeat(k, axis=0)  # so narrow that the E-step assigns rows outright
    for _ in range(rounds):
        maximise(rows.sweep(np.zeros(k), means, sharp)[1], rows.weight, blur, weights, means, covariances)
    return weights, means, covariances


def seeds(points: Array, weights: Array, k: int, metric: Array, rng: np.random.Generator) -> Array:
    """k of the distinct `points`, spread out by k-means++ under `metric`."""
    scaled = points * metric if len(metric) == 1 else points @ metric.T
    return points[kmeans_plusplus(scaled, k, sample_weight=weights, random_state=rng.integers(2**31))[1]]


def widen(mixture: Mixture, X: Array, kept: Array, blur: Array, full: bool) -> Mixture:
    """Extend a mixture of the columns `kept` to all of X, by one M-step under its responsibilities."""
    if kept.all():
        return mixture
    k, d = len(mixture.weights), X.shape[1]
    centre, means, factors = X[0].copy(), np.zeros((k, d)), np.zeros((k, d if full else 1, d))
    centre[kept], means[:, kept] = mixture.centre, mixture.means
    factors[np.ix_(np.arange(k), kept if full else np.arange(1), kept)] = mixture.terms[-1]
    rows, weights, covariances = Rows(X, np.ones(len(X)), centre), np.empty(k), np.empty_like(factors)
    maximise(rows.sweep(mixture.terms[2], means, factors)[1], rows.weight, blur, weights, means, covariances)
    return Mixture(weights, means, covariances, centre, rows.transform)
