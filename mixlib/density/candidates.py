"""Greedy EM's search for one more component, in Jrad et al.'s section 3.

With the mixture P_T of T components held fixed, it seeks the component phi and the weight a that maximise

    L_{T+1} = sum_p log[(1 - a) P_T(x_p | w) + a phi(x_p | w; theta)].                           (eq. 2)

The search is that of Verbeek, Vlassis and Kröse (2003). Each row belongs to its likeliest component. A
candidate starts on those of a component's rows that are nearer to one random row of them than to another,
with half of that component's weight. Partial EM then improves it on that component's rows alone.
"""

import math
from typing import NamedTuple

import numpy as np

from mixlib import simd
from mixlib.density.em import maximise
from mixlib.density.kernels import BLOCK, accumulate, evaluate, log_joint, new_strips, pack
from mixlib.density.mixture import TINY, Parts, factorise, factorise_into
from mixlib.density.prior import shrink, typical_covariance
from mixlib.folds import TIE
from mixlib.jit import Array, inner_kernel, kernel
from mixlib.simd import LANES, exp, larger, load, log, repeat, store, zero_where_negative

# From Verbeek et al.'s own code.
STEPS = 20  # of partial EM, at most
TOLERANCE = 1e-2  # of partial EM, for each row
MOST_WEIGHT = 0.99


class Settings(NamedTuple):
    """A candidate is dropped if it has under 2 d rows, or over MOST_WEIGHT of them all, or is too thin."""

    blur: Array
    least_variance: float  # in any direction
    many_rows: float = math.inf  # with more than this, a candidate may be as thin as it likes
    prior_rows: float = 0.0  # v, in `prior`
    tolerance: float = TOLERANCE


@kernel
def best_candidate(
    X: Array, row_weights: Array, mixture: Parts, draws: Array, metrics: Array, settings: Settings
) -> tuple[float, float, Array, Array]:
    """The best candidate's gain in L (-inf if all were dropped), and its weight a, mean and covariance.

    `draws` (components, candidates, 2) are uniform numbers that pick each candidate's two rows. `metrics`
    (candidates, d + 1) say what "nearer" means for each: a squared distance weighs the columns by the first
    d, and adds the last times the squared Mahalanobis distance under the component that is being split.
    """
    (n, d), k = X.shape, len(draws)
    origin, identity, total = np.zeros(d), np.empty((0, 0)), row_weights.sum()
    offsets, factors = factorise(mixture[0], mixture[2], settings.blur)
    log_density, shares = np.empty(n), np.empty((n, k))
    evaluate(X, origin, identity, offsets, mixture[1], factors, log_density, shares)
    typical = np.zeros((d, d))
    typical_covariance(mixture[0], factors, typical)

    best = -np.inf, 0.0, origin, typical
    for c in range(k):
        points, weights, fixed = _rows_of(c, shares, X, row_weights, log_density)
        if len(points) <= 2:
            continue
        Z = new_strips(len(weights), d)
        pack(points, origin, identity, Z)
        for t in range(len(metrics)):
            marks, start = _mark_nearer(Z, weights, points, draws[c, t], metrics[t], factors[c])
            gain, a, mean, covariance = _partial_em(Z, weights, fixed, total, settings, typical, marks, start)
            if gain > best[0] + TIE and _is_sound(a, covariance, n, settings):
                best = gain, a, mean, covariance
    return best


@kernel
def _rows_of(c: int, shares: Array, X: Array, weights: Array, log_density: Array) -> tuple[Array, ...]:
    """The rows in which component c has the largest share, with their weights and log-densities in strips."""
    size, strips = 0, len(X) // LANES + 1
    points, own_weights, fixed = np.empty(X.shape), np.zeros((strips, LANES)), np.zeros((strips, LANES))
    for i in range(len(X)):
        if shares[i].argmax() == c:
            own_weights.flat[size], fixed.flat[size] = weights[i], log_density[i]
            for j in range(X.shape[1]):
                points[size, j] = X[i, j]
            size += 1
    return points[:size], own_weights[: math.ceil(size / LANES)], fixed


@kernel
def _mark_nearer(
    Z: Array, weights: Array, points: Array, draws: Array, metric: Array, factor: Array
) -> tuple[Array, Array]:
    """For two rows u and v that `draws` pick: the weights of the rows nearer to u than to v, and u."""
    n, d = points.shape
    first = int(draws[0] * n)
    u, v = points[first], points[(first + 1 + int(draws[1] * (n - 1))) % n]
    marks, normal = new_strips(len(Z), 1), np.empty(d)  # of the plane halfway between u and v
    for j in range(d):
        normal[j], white = metric[j] * (u[j] - v[j]), 0.0
        for m in range(j + 1):  # the precision is F'F, for the triangular factor F
            white += factor[j, m] * (u[m] - v[m])
        for m in range(j + 1):
            normal[m] += metric[d] * factor[j, m] * white
    for s in range(len(Z)):
        side = repeat(0.0)
        for j in range(d):
            side += normal[j] * (load(Z, (s, j, 0)) - (u[j] + v[j]) / 2)
        store(marks, (s, 0, 0), zero_where_negative(load(weights, (s, 0)), side))
    return marks, u


@kernel
def _partial_em(
    Z: Array,
    weights: Array,
    fixed: Array,
    total: float,
    settings: Settings,
    typical: Array,
    shares: Array,
    start: Array,
) -> tuple[float, float, Array, Array]:
    """The gain in L and the parameters of a candidate that starts on `shares`. `fixed` is log P_T."""
    d, inside, gain = len(start), weights.sum(), -np.inf
    a, mean, covariance = np.empty(1), start.copy().reshape(1, d), np.empty((1, d, d))  # a mixture of one
    offset, factor, moments = np.empty(1), np.empty((1, d, d)), np.empty((1, 2 + d, d))
    scratch = new_strips(BLOCK, d)
    for step in range(STEPS):
        moments.fill(0.0)
        for s in range(0, len(Z), BLOCK):
            accumulate(Z[s : s + BLOCK], shares[s : s + BLOCK], mean, scratch, moments)
        maximise(moments, total, settings.blur, a, mean, covariance)
        shrink(covariance, a, total, settings.prior_rows, typical)
        if step == 0:
            a[0] = inside / total / 2
        factorise_into(a, covariance, settings.blur, offset, factor)
        log_joint(Z, offset, mean, factor, shares)
        log_rest = math.log(max(1 - a[0], TINY))
        before, gain = gain, total * log_rest + _share_out(shares, weights, fixed, log_rest)
        if gain - before < settings.tolerance * inside:
            break
    return gain, a[0], mean[0], covariance[0]


@inner_kernel
def _share_out(shares: Array, weights: Array, fixed: Array, log_rest: float) -> float:
    """Partial EM's E-step: it turns log(a phi) in `shares` into weighted responsibilities.

    With odds = a phi / ((1 - a) P_T), a responsibility is odds / (1 + odds). Returns sum log(1 + odds).
    """
    rise = repeat(0.0)
    for s in range(len(weights)):
        weight, log_odds = load(weights, (s, 0)), load(shares, (s, 0, 0)) - load(fixed, (s, 0)) - log_rest
        top = larger(log_odds, 0.0)
        lesser = exp(log_odds - 2 * top)  # the odds or their inverse, whichever can't overflow
        rise += weight * (top + log(1 + lesser))
        store(shares, (s, 0, 0), weight * larger(zero_where_negative(1, log_odds), lesser) / (1 + lesser))
    return simd.total(rise)


@kernel
def _is_sound(a: float, covariance: Array, n: int, settings: Settings) -> bool:
    d = len(covariance)
    if not 2 * d / n <= a <= MOST_WEIGHT:
        return False
    excess = covariance.copy().reshape(1, d, d)  # positive definite if every eigenvalue is above the least
    for j in range(d):
        excess[0, j, j] -= settings.least_variance
    return a * n > settings.many_rows or math.isfinite(factorise(np.ones(1), excess, np.zeros(d))[0][0])
