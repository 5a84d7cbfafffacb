"""Greedy EM's search for one more component.

A candidate starts from those of a component's rows that are nearer to one random row than to another.
Partial EM improves the candidate phi and its weight a on the component's rows, with the mixture p held
fixed, towards the greatest

    sum over rows of log((1 - a) p(x) + a phi(x)).
"""

import math

import numpy as np

from mixlib import simd
from mixlib.density.em import Parts, maximise, smooth
from mixlib.density.kernels import BLOCK, accumulate, evaluate, log_joint, new_strips, pack
from mixlib.density.mixture import factorise, factorise_into, inverses
from mixlib.jit import Array, inner_kernel, kernel
from mixlib.simd import LANES, exp, larger, load, log, repeat, store, zero_where_negative

STEPS = 20  # of partial EM, at most


@kernel
def _partial_em(
    Z: Array,
    weights: Array,
    fixed: Array,
    total: float,
    blur: Array,
    prior: Array,
    shares: Array,
    means: Array,
) -> tuple[Array, Parts]:
    """The gains in log-likelihood and the parameters of the candidates that `shares` mark.

    They climb side by side, as the components of one E-step, since one alone is too little work.
    Their moments start from `prior`, or a spike on equal values, which EM would undo, would always win.
    """
    k, d = means.shape
    gains, found = np.full(k, -np.inf), (np.empty(k), np.empty((k, d)), np.empty((k, d, d)))
    a, covariances, moments = np.empty(k), np.empty((k, d, d)), np.empty((k, 2 + d, d))
    offsets, factors = np.empty(k), np.empty((k, d, d))
    inside, scratch, climbing = weights.sum(), new_strips(BLOCK, d), np.arange(k)
    for step in range(STEPS):
        for t in range(k):
            _copy(prior, 0, moments, t)
        for s in range(0, len(Z), BLOCK):
            accumulate(Z[s : s + BLOCK], shares[s : s + BLOCK], means[:k], scratch, moments)
        maximise(moments, total, blur, a, means, covariances[:k])
        if step == 0:
            a.fill(inside / total / 2)
        factorise_into(a, covariances[:k], blur, offsets, factors)
        log_joint(Z, offsets, means[:k], factors, shares)
        before, k = k, 0  # those that go on move to the front
        for t in range(before):
            rest, rise = math.log(max(1 - a[t], 1e-300)), repeat(0.0)
            for s in range(len(Z)):
                weight, odds = load(weights, (s, 0)), load(shares, (s, t, 0)) - load(fixed, (s, 0)) - rest
                top = larger(odds, 0.0)
                lesser = exp(odds - 2 * top)
                rise += weight * (top + log(1 + lesser))
                store(shares, (s, k, 0), weight * larger(zero_where_negative(1, odds), lesser) / (1 + lesser))
            c, gain = climbing[t], simd.total(rise) + total * rest
            if gain - gains[c] < 1e-2 * inside or step == STEPS - 1:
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


@kernel
def _mark_nearer(
    Z: Array, weights: Array, points: Array, draws: Array, precision: Array, guarded: bool
) -> tuple[Array, Array]:
    """For each pair of draws, shares for the rows nearer to one row u than to another v, and that row u.

    If `guarded`, pairs take turns to measure along one column alone, and by `precision`.
    """
    n, d = points.shape
    shares, means, direction = new_strips(len(Z), len(draws)), np.empty((len(draws), d)), np.empty(d)
    for t in range(len(draws)):
        u, own = int(draws[t, 0] * n), guarded and t % 2 == 1
        v = (u + 1 + int(draws[t, 1] * (n - 1))) % n
        column = (t // 2 + int(draws[0, 0] * d)) % d
        for j in range(d):
            plain = not guarded or (j == column and not own)
            means[t, j], direction[j] = points[u, j], plain * (points[u, j] - points[v, j])
            for m in range(d if own else 0):
                direction[j] += precision[j, m] * (points[u, m] - points[v, m])
        for s in range(len(Z)):
            lead = repeat(0.0)
            for j in range(d):
                lead += direction[j] * (load(Z, (s, j, 0)) - (points[u, j] + points[v, j]) / 2)
            store(shares, (s, t, 0), zero_where_negative(load(weights, (s, 0)), lead))
    return shares, means


@kernel
def insert(
    X: Array, row_weights: Array, mixture: Parts, draws: Array, blur: Array, thinnest: float, guarded: bool
) -> tuple[float, Parts]:
    """The best candidate's gain (-inf if all were dropped), and the mixture with it added."""
    (n, d), k = X.shape, len(draws)
    total, origin, identity, best_gain = row_weights.sum(), np.zeros(d), np.empty((0, 0)), -np.inf
    offsets, factors = factorise(mixture[0], mixture[2], blur)
    log_density, shares, precisions = np.empty(n), np.empty((n, k)), inverses(factors)
    evaluate(X, origin, identity, offsets, mixture[1], factors, log_density, shares)
    prior = np.zeros((1, 2 + d, d))
    smooth(prior, mixture[0], factors, 1.0 * guarded)
    owners = np.zeros(n, np.int64)
    for i in range(n):
        for c in range(k):
            owners[i] = c if shares[i, c] > shares[i, owners[i]] else owners[i]

    grown, points = (np.zeros(k + 1), np.zeros((k + 1, d)), np.zeros((k + 1, d, d))), np.empty((n, d))
    for c in range(k):
        size, weights, fixed = 0, np.zeros((n // LANES + 1, LANES)), np.zeros((n // LANES + 1, LANES))
        for i in range(n):
            if owners[i] == c:
                weights.flat[size], fixed.flat[size] = row_weights[i], log_density[i]
                _copy(X, i, points, size)
                size += 1
        if size <= 2:
            continue
        Z = new_strips(-(-size // LANES), d)
        pack(points[:size], origin, identity, Z)
        start = _mark_nearer(Z, weights, points[:size], draws[c], precisions[c], guarded)
        gains, (a, means, covariances) = _partial_em(Z, weights[: len(Z)], fixed, total, blur, prior, *start)
        for t in range(len(a)):
            if gains[t] > best_gain + 1e-9 and 2 * d / n <= a[t] <= 0.99:
                shrunk = covariances[t : t + 1].copy()
                for j in range(d):
                    shrunk[0, j, j] -= thinnest
                # Too thin a candidate is an accident, unless it has many rows.
                if (guarded and a[t] * n > 10 * d) or math.isfinite(factorise(a[t:], shrunk, origin)[0][0]):
                    grown[0][k], best_gain = a[t], gains[t]
                    _copy(means, t, grown[1], k)
                    _copy(covariances, t, grown[2], k)
    for c in range(k):
        grown[0][c] = mixture[0][c] * (1 - grown[0][k])
        _copy(mixture[1], c, grown[1], c)
        _copy(mixture[2], c, grown[2], c)
    return best_gain, grown


@inner_kernel
def _copy(source: Array, i: int, target: Array, j: int) -> None:
    """target[j] = source[i]. That assignment would take numba seconds to compile."""
    size = source.size // len(source)
    for m in range(size):
        target.flat[j * size + m] = source.flat[i * size + m]
