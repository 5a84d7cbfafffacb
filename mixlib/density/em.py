"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin 1977).

The E-step shares each row x_i among the components, in proportion to w_k N(x_i; mu_k, Sigma_k). From those
responsibilities r_ik, the M-step takes

    w_k = mean_i r_ik
    mu_k = sum_i r_ik x_i / sum_i r_ik
    Sigma_k = sum_i r_ik (x_i - mu_k) (x_i - mu_k)' / sum_i r_ik + diag(b).

The variances b are the *blur*: each row is taken to be blurred by that much noise. The E-step allows for it,
and so EM maximises the mean over rows of

    log sum_k w_k N(x; mu_k, Sigma_k) exp(-trace(Sigma_k^-1 diag b) / 2),

which bounds the log-likelihood of the blurred rows from below. So the blur never makes an iteration lower the
objective, and with b at the variance of rounding, a spike on one level of a rounded column gains nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixlib.density.fast import kernels
from mixlib.density.fast.factors import factorise, factorise_into
from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import TINY, Mixture, Parts, as_covariance
from mixlib.density.prior import shrink, typical_covariance
from mixlib.folds import TIE
from mixlib.jit import PIECE, WORTH_A_THREAD, Array, inner_kernel, kernel
from mixlib.prepare.columns import Columns

TYPICAL = np.empty((0, 0))
NO_COLUMNS = np.empty(0, bool)
NO_TRACE = np.empty(0)
PATIENCE = 5  # iterations; after fewer, the steep start of a run can hide a plateau
FIXED_POINT = 1e-8  # of the tolerance: a smaller gain is rounding
COLLAPSED = -1e290  # an objective below this holds a row that no component can reach
SHARP = 1e4  # narrows components so far that the E-step assigns each row outright


class MStep(NamedTuple):
    """How covariances are estimated."""

    blur: Array  # (d,)
    prior_rows: float = 0.0  # v, in `prior`
    prior_covariance: Array = TYPICAL  # P (r, d), or TYPICAL for that of the mixture's typical component
    tied: bool = False  # all components share one covariance
    spherical: Array = NO_COLUMNS  # a mask of columns, whose mean variance serves for all of a component's


class Climb(NamedTuple):
    """Where a run of EM ended."""

    mixture: Mixture
    trace: Array  # the objective before each M-step
    converged: bool

    @property
    def objective(self) -> float:
        """The last value, rounded so that noise breaks no tie."""
        return TIE * round(self.trace[-1] / TIE) if len(self.trace) else -np.inf


class Collapse(ValueError):
    """A covariance is no longer positive definite."""


@inner_kernel
def maximise(
    moments: Array, weight: float, blur: Array, weights: Array, means: Array, covariances: Array
) -> None:
    """The textbook M-step, in place, from moments about `means` of rows that weigh `weight` in all."""
    k, r, d = covariances.shape
    for c in range(k):
        weights[c] = moments[c, 0, 0] / weight
        scale = 1 / max(moments[c, 0, 0], TINY)
        for i in range(d):
            shift = moments[c, 1, i] * scale
            means[c, i] += shift
            row = min(i, r - 1)
            for j in range(i if r > 1 else 0):
                value = (moments[c, 2 + i, j] - shift * moments[c, 1, j]) * scale
                covariances[c, i, j] = covariances[c, j, i] = value
            covariances[c, row, i] = max(moments[c, 2 + row, i] * scale - shift * shift, 0.0) + blur[i]


@inner_kernel
def _m_step(moments: Array, weight: float, factors: Array, how: MStep, typical: Array, parts: Parts) -> None:
    """`maximise`, then the prior, then any sharing of covariances. `typical` is room for P, of zeros."""
    weights, means, covariances = parts
    if how.prior_rows > 0 and not how.prior_covariance.size:
        typical_covariance(weights, factors, typical)
    maximise(moments, weight, how.blur, weights, means, covariances)
    P = how.prior_covariance if how.prior_covariance.size else typical
    shrink(covariances, weights, weight, how.prior_rows, P)
    for i, j in np.ndindex(covariances.shape[1:] if how.tied else (0, 0)):
        pooled = 0.0
        for c in range(len(weights)):
            pooled += weights[c] * covariances[c, i, j]
        covariances[:, i, j].fill(pooled)
    for c in range(len(weights) if how.spherical.any() else 0):
        summed = 0.0
        for j, counts in enumerate(how.spherical):
            summed += counts * covariances[c, 0, j]
        covariances[c].fill(summed / how.spherical.sum())


@inner_kernel
def has_converged(trace: Array, tol: float, patience: int) -> bool:
    """Whether the gain still to come, as a geometric series, has been under `tol` so many times in a row.

    On a plateau the gains are small but stop shrinking, so the series has no sum and EM goes on. With a
    patience of 0 there is no such care, and it is enough that the last gain is under `tol`.
    """
    if patience == 0:
        return len(trace) > 1 and abs(trace[-1] - trace[-2]) < tol
    for i in range(len(trace) - 1, len(trace) - 1 - patience, -1):
        if i < 2:
            return False
        gain, before = abs(trace[i] - trace[i - 1]), abs(trace[i - 1] - trace[i - 2])
        if gain < FIXED_POINT * tol and i == len(trace) - 1:
            return True
        if not gain * before < tol * (before - gain):
            return False
    return True


@kernel
def _iterate(
    Z: Array,
    row_weights: Array,
    weight: float,
    how: MStep,
    parts: Parts,
    trace: Array,
    done: int,
    tol: float,
    patience: int,
) -> int:
    """EM without leaving compiled code, where an iteration is quicker than a call from Python."""
    k, r, d = parts[2].shape
    offsets, factors, typical = np.empty(k), np.empty((k, r, d)), np.zeros((r, d))
    moments, work = np.empty((k, 2 + r, d)), kernels.workspace(k, d)
    for i in range(done, len(trace)):
        factorise_into(parts[0], parts[2], how.blur, offsets, factors)
        moments.fill(0.0)
        trace[i] = kernels.sweep_into(Z, row_weights, offsets, parts[1], factors, work, moments) / weight
        _m_step(moments, weight, factors, how, typical, parts)
        if has_converged(trace[: i + 1], tol, patience):
            return i + 1
    return len(trace)


def run(
    rows: PackedRows,
    start: Parts,
    how: MStep,
    max_iter: int,
    tol: float,
    patience: int = PATIENCE,
    earlier: Array = NO_TRACE,
    progress: Callable[[int], object] = int,
) -> Climb:
    """EM from `start`. `earlier` is the trace of a run that this continues. `progress` counts iterations."""
    weights, means, covariances = parts = start[0].copy(), start[1].copy(), start[2].copy()
    trace, done, converged = np.concatenate([earlier, np.empty(max_iter)]), len(earlier), False
    cost = rows.cost(covariances)
    while done < len(trace) and not converged:
        before = done
        if cost <= WORTH_A_THREAD and not rows.incomplete:
            room = trace[: done + int(PIECE / cost)]
            done = _iterate(rows.strips, rows.weights, rows.weight, how, parts, room, done, tol, patience)
        else:
            offsets, factors = factorise(weights, covariances, how.blur)
            log_likelihood, moments = rows.sweep(offsets, means, factors, how.tied)
            _m_step(moments, rows.weight, factors, how, np.zeros(factors.shape[1:]), parts)
            trace[done], done = log_likelihood / rows.weight, done + 1
        progress(done - before)
        if not COLLAPSED < trace[done - 1] < np.inf:
            raise Collapse("A component collapsed onto too few rows. Leave reg_covar at 'auto', or raise it.")
        converged = has_converged(trace[:done], tol, patience)
    if np.count_nonzero(weights) < len(weights):
        weights, means, covariances = (part[weights > 0] for part in parts)
    mixture = Mixture(weights, means, covariances, rows.centre, rows.transform, how.blur)
    return Climb(mixture, trace[len(earlier) : done], converged)


def assign(rows: PackedRows, means: Array, metric: Array, how: MStep) -> Parts:
    """The weights, means and covariances of the rows nearest to each mean.

    `metric` (r, d) is a factor as the kernels take them: distances are |metric (x - mean)|. The prior is
    applied only if `how` gives its covariance, since there is no typical component yet.
    """
    k = len(means)
    parts = np.zeros(k), means.copy(), np.empty((k, *metric.shape))
    factors = SHARP * metric[None].repeat(k, axis=0)
    moments = rows.sweep(np.zeros(k), means, factors, how.tied)[1]
    how = how if how.prior_covariance.size else how._replace(prior_rows=0.0)
    _m_step(moments, rows.weight, factors, how, metric, parts)
    return parts


def widen(mixture: Mixture, X: Array, columns: Columns, full: bool) -> Mixture:
    """Extend a mixture of the kept columns to all of X, by an M-step under its responsibilities.

    With gaps it takes several, since a missing cell is filled in from covariances that start at zero.
    """
    kept, blur = columns.kept, columns.blur
    if kept.all():
        return mixture
    k, d = len(mixture.weights), len(kept)
    centre, means = columns.centre.copy(), np.zeros((k, d))
    centre[kept], means[:, kept] = mixture.centre, mixture.means
    # The other columns start alike in every component, so they have no say in the responsibilities.
    covariances = np.tile(as_covariance(np.nanvar(X, axis=0) + blur, full), (k, 1, 1))
    covariances[np.ix_(np.arange(k), kept if full else np.arange(1), kept)] = mixture.covariances
    rows = PackedRows(X, np.ones(len(X)), centre)
    steps = 30 if full and rows.incomplete else 1
    return run(rows, (mixture.weights, means, covariances), MStep(blur), max_iter=steps, tol=0.0).mixture
