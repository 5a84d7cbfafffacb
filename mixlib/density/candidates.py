"""Greedy EM's search for one more component.

A candidate starts from those of a component's rows that are nearer to one random row than to another.
Partial EM improves the candidate phi and its weight a on the component's rows, with the mixture p held
fixed, towards the greatest

    sum over rows of log((1 - a) p(x) + a phi(x)).
"""

import math

import numpy as np

from mixlib import simd
from mixlib.density.em import Parts, maximise
from mixlib.density.kernels import BLOCK, accumulate, log_joint, new_strips, normalise, pack
from mixlib.density.mixture import factorise
from mixlib.jit import Array, kernel
from mixlib.simd import LANES, load, store

Work = tuple[Array, Array, Array, Array]  # shares, scratch strips, log-densities and moments


@kernel
def _partial_em(
    Z: Array, weights: Array, fixed: Array, total: float, blur: Array, candidate: Parts, work: Work
) -> float:
    """Improve, in place, the candidate that `work`'s shares mark. Returns its gain in log-likelihood."""
    (a, mean, covariance), (shares, scratch, log_density, moments) = candidate, work
    gain, outside, before = -np.inf, total, 0.0
    for s in range(len(Z)):
        outside -= simd.total(load(weights, (s, 0)))
        before += simd.total(load(weights, (s, 0)) * load(fixed, (s, 0)))
    for step in range(20):
        moments.fill(0.0)
        for s in range(0, len(Z), BLOCK):
            accumulate(Z[s : s + BLOCK], shares[s : s + BLOCK], mean, scratch, moments)
        maximise(moments, total, blur, a, mean, covariance)
        if step == 0:
            a[0] = (1 - outside / total) / 2
        offsets, factors = factorise(a, covariance, blur)
        log_joint(Z, offsets, mean, factors, scratch, shares)
        rest = math.log(max(1 - a[0], 1e-300))
        for s in range(len(Z)):
            store(shares, (s, 1, 0), load(fixed, (s, 0)) + rest)
        previous, gain = gain, normalise(shares, weights, log_density) - before + outside * rest
        if gain - previous < 1e-2 * (total - outside):
            break
    return gain


@kernel
def _mark_nearer(
    Z: Array, weights: Array, u: Array, v: Array, precision: Array, own: bool, shares: Array
) -> None:
    """Give a share to the rows that are nearer to u than to v: by `precision` if `own`, or else plainly."""
    for s in range(len(Z)):
        lead = simd.repeat(0.0)
        for j in range(len(u)):
            direction = 0.0 if own else u[j] - v[j]
            for m in range(len(u) if own else 0):
                direction += precision[j, m] * (u[m] - v[m])
            lead += direction * (load(Z, (s, j, 0)) - (u[j] + v[j]) / 2)
        store(shares, (s, 0, 0), simd.zero_where_negative(load(weights, (s, 0)), lead))


@kernel
def insert(
    X: Array,
    row_weights: Array,
    log_density: Array,
    owners: Array,
    mixture: Parts,
    precisions: Array,
    draws: Array,
    blur: Array,
    least_variance: float,
    guarded: bool,
) -> tuple[float, Parts]:
    """The best candidate's gain (-inf if all were dropped), and the mixture with it added."""
    (n, d), k = X.shape, len(draws)
    total, origin, best_gain, most = row_weights.sum(), np.zeros(d), -np.inf, n // LANES + 2
    grown = np.zeros(k + 1), np.zeros((k + 1, d)), np.zeros((k + 1, d, d))
    a, mean, covariance = candidate = np.empty(1), np.empty((1, d)), np.empty((1, d, d))
    work = new_strips(most, 2), new_strips(BLOCK, d), np.empty((most, LANES)), np.empty((1, 2 + d, d))
    points, strips = np.empty((n, d)), new_strips(most, d)
    for c in range(k):
        size, weights, fixed = 0, np.zeros((most, LANES)), np.zeros((most, LANES))
        for i in range(n):
            if owners[i] == c:
                weights.flat[size], fixed.flat[size] = row_weights[i], log_density[i]
                _copy(X[i], points[size])
                size += 1
        used = -(-size // LANES)
        Z, weights = strips[:used], weights[:used]
        pack(points[:size], origin, np.empty((0, 0)), Z)
        for t in range(draws.shape[1] if size > 2 else 0):
            u = int(draws[c, t, 0] * size)
            v = (u + 1 + int(draws[c, t, 1] * (size - 1))) % size
            _mark_nearer(Z, weights, points[u], points[v], precisions[c], guarded and t % 2 == 1, work[0])
            _copy(points[u], mean[0])
            gain = _partial_em(Z, weights, fixed, total, blur, candidate, work)
            if gain > best_gain + 1e-9 and 2 * d / n <= a[0] <= 0.99:
                shrunk = covariance.copy()
                for j in range(d):
                    shrunk[0, j, j] -= least_variance
                # Too thin a candidate is an accident, unless it has many rows.
                if (guarded and a[0] * n > 10 * d) or math.isfinite(factorise(a, shrunk, origin)[0][0]):
                    grown[0][k], best_gain = a[0], gain
                    _copy(mean[0], grown[1][k])
                    _copy(covariance.ravel(), grown[2][k].ravel())
    for c in range(k):
        grown[0][c] = mixture[0][c] * (1 - grown[0][k])
    _copy(mixture[1].ravel(), grown[1].ravel())
    _copy(mixture[2].ravel(), grown[2].ravel())
    return best_gain, grown


@kernel
def _copy(source: Array, target: Array) -> None:
    """An assignment to a slice would take numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
