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
from mixlib.density.fast.kernels import BLOCK, accumulate, evaluate, log_joint, new_strips, pack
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
        marks, means = _mark_nearer(Z, weights, points, draws[c], metrics, factors[c])
        gains, (a, means, covariances) = _partial_em(
            Z, weights, fixed, total, settings, typical, marks, means
        )
        for t in range(len(a)):
            if gains[t] > best[0] + TIE and _is_sound(a[t], covariances[t], n, settings):
                best = gains[t], a[t], means[t], covariances[t]
    return best


@kernel
def _rows_of(c: int, shares: Array, X: Array, weights: Array, log_density: Array) -> tuple[Array, ...]:
    """The rows in which component c has the largest share, with their weights and log-densities in strips."""
    size, strips = 0, len(X) // LANES + 1
    points, own_weights, fixed = np.empty(X.shape), np.zeros((strips, LANES)), np.zeros((strips, LANES))
    for i in range(len(X)):
        if shares[i].argmax() == c:
            own_weights.flat[size], fixed.flat[size] = weights[i], log_density[i]
            _copy(X, i, points, size)
            size += 1
    return points[:size], own_weights[: math.ceil(size / LANES)], fixed


@kernel
def _mark_nearer(
    Z: Array, weights: Array, points: Array, draws: Array, metrics: Array, factor: Array
) -> tuple[Array, Array]:
    """For each pair of draws: the weights of the rows nearer to one row u than to another v, and u."""
    n, d = points.shape
    marks, means, normal = new_strips(len(Z), len(draws)), np.empty((len(draws), d)), np.empty(d)
    for t in range(len(draws)):
        first = int(draws[t, 0] * n)
        u, v = points[first], points[(first + 1 + int(draws[t, 1] * (n - 1))) % n]
        for j in range(d):  # of the plane halfway between u and v
            means[t, j], normal[j], white = u[j], metrics[t, j] * (u[j] - v[j]), 0.0
            for m in range(j + 1):  # the precision is F'F, for the triangular factor F
                white += factor[j, m] * (u[m] - v[m])
            for m in range(j + 1):
                normal[m] += metrics[t, d] * factor[j, m] * white
        for s in range(len(Z)):
            side = repeat(0.0)
            for j in range(d):
                side += normal[j] * (load(Z, (s, j, 0)) - (u[j] + v[j]) / 2)
            store(marks, (s, t, 0), zero_where_negative(load(weights, (s, 0)), side))
    return marks, means


@kernel
def _partial_em(
    Z: Array,
    weights: Array,
    fixed: Array,
    total: float,
    settings: Settings,
    typical: Array,
    shares: Array,
    means: Array,
) -> tuple[Array, Parts]:
    """The gains in L and the parameters of the candidates that `shares` mark. `fixed` is log P_T.

    They climb side by side, as the components of one E-step, since one alone is too little work.
    """
    k, d = means.shape
    gains, found = np.full(k, -np.inf), (np.empty(k), np.empty((k, d)), np.empty((k, d, d)))
    a, covariances, moments = np.empty(k), np.empty((k, d, d)), np.empty((k, 2 + d, d))
    offsets, factors = np.empty(k), np.empty((k, d, d))
    inside, scratch, climbing = weights.sum(), new_strips(BLOCK, d), np.arange(k)
    for step in range(STEPS):
        moments[:k].fill(0.0)
        for s in range(0, len(Z), BLOCK):
            accumulate(Z[s : s + BLOCK], shares[s : s + BLOCK], means[:k], scratch, moments)
        maximise(moments, total, settings.blur, a, means, covariances[:k])
        shrink(covariances[:k], a, total, settings.prior_rows, typical)
        if step == 0:
            a.fill(inside / total / 2)
        factorise_into(a, covariances[:k], settings.blur, offsets, factors)
        log_joint(Z, offsets, means[:k], factors, shares)
        before, k = k, 0  # those that go on move to the front
        for t in range(before):
            log_rest = math.log(max(1 - a[t], TINY))
            c, gain = climbing[t], total * log_rest + _share_out(shares, t, k, weights, fixed, log_rest)
            if gain - gains[c] < settings.tolerance * inside or step == STEPS - 1:
                found[0][c] = a[t]
                _copy(means, t, found[1], c)
                _copy(covariances, t, found[2], c)
            else:
                _copy(means, t, means, k)
                climbing[k] = c
                k += 1
            gains[c] = gain
        if not k:
            break
    return gains, found


@inner_kernel
def _share_out(shares: Array, t: int, to: int, weights: Array, fixed: Array, log_rest: float) -> float:
    """Partial EM's E-step: from log(a phi) in shares[:, t] to weighted responsibilities in shares[:, to].

    With odds = a phi / ((1 - a) P_T), a responsibility is odds / (1 + odds). Returns sum log(1 + odds).
    """
    rise = repeat(0.0)
    for s in range(len(weights)):
        weight, log_odds = load(weights, (s, 0)), load(shares, (s, t, 0)) - load(fixed, (s, 0)) - log_rest
        top = larger(log_odds, 0.0)
        lesser = exp(log_odds - 2 * top)  # the odds or their inverse, whichever can't overflow
        rise += weight * (top + log(1 + lesser))
        store(shares, (s, to, 0), weight * larger(zero_where_negative(1, log_odds), lesser) / (1 + lesser))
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


@inner_kernel
def _copy(source: Array, i: int, target: Array, j: int) -> None:
    """target[j] = source[i]. That assignment would take numba seconds to compile."""
    size = source.size // len(source)
    for m in range(size):
        target.flat[j * size + m] = source.flat[i * size + m]
