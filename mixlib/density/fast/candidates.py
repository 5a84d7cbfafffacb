"""Greedy EM's search for the component phi and the weight a that maximise Jrad et al.'s eq. 2,

    L_{T+1} = sum_p log[(1 - a) P_T(x_p | w) + a phi(x_p | w; theta)].

The search is that of Verbeek, Vlassis and Kröse (2003). Each row belongs to its likeliest component. A
candidate starts on those of a component's rows that are nearer to one random row of them than to another,
with half of that component's weight. Partial EM then improves it on that component's rows alone.
"""

import math
from typing import NamedTuple

import numpy as np

from mixlib.density.em import maximise
from mixlib.density.fast.factors import factorise, factorise_into
from mixlib.density.fast.kernels import BLOCK, accumulate, evaluate, log_joint, new_strips, normalise, packed
from mixlib.density.mixture import TINY, Parts
from mixlib.density.prior import shrink, typical_covariance
from mixlib.folds import TIE
from mixlib.jit import Array, kernel
from mixlib.simd import load, store, zero_where_negative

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
    (candidates, d + 1) say what "nearer" means for each: the distance is in the columns that have a 1 among
    the first d or, if the last is 1, it is Mahalanobis's under the component that is being split.
    """
    (n, d), k, total = X.shape, len(draws), row_weights.sum()
    origin, identity, log_density, shares = np.zeros(d), np.empty((0, 0)), np.empty(n), np.empty((n, k))
    offsets, factors = factorise(mixture[0], mixture[2], settings.blur)
    evaluate(X, origin, identity, offsets, mixture[1], factors, log_density, shares)
    owners, typical = np.array([row.argmax() for row in shares]), np.zeros((d, d))
    typical_covariance(mixture[0], factors, typical)

    best = -np.inf, 0.0, origin, typical
    for c in range(k):
        own = np.flatnonzero(owners == c)
        Z, weights, fixed = (
            packed(X[own], origin, identity),
            _lanes(row_weights[own]),
            _lanes(log_density[own]),
        )
        for t in range(len(metrics) if len(own) > 2 else 0):
            first = int(draws[c, t, 0] * len(own))
            u, v = X[own[first]], X[own[(first + 1 + int(draws[c, t, 1] * (len(own) - 1))) % len(own)]]
            metric = factors[c] if metrics[t, d] else np.diag(metrics[t, :d])
            marks = _mark_nearer(Z, weights, u, v, metric.reshape(1, d, d))
            gain, (a, mean, covariance) = _partial_em(Z, weights, fixed, total, settings, typical, marks, u)
            if gain > best[0] + TIE and _is_sound(a, covariance, n, settings):
                best = gain, a[0], mean[0], covariance[0]
    return best


@kernel
def _lanes(values: Array) -> Array:
    """A number for each row, laid out as the rows' strips are."""
    Z = packed(values.reshape(-1, 1), np.zeros(1), np.empty((0, 0)))
    return Z.reshape(len(Z), Z.shape[2])


@kernel
def _mark_nearer(Z: Array, weights: Array, u: Array, v: Array, metric: Array) -> Array:
    """Strips of two shares. The first is the weight of each row that is no farther from u than from v."""
    shares, to_v, zero = new_strips(len(Z), 2), new_strips(len(Z), 1), np.zeros(1)
    log_joint(Z, zero, u.reshape(1, -1), metric, shares)
    log_joint(Z, zero, v.reshape(1, -1), metric, to_v)
    for s in range(len(Z)):
        lead = load(shares, (s, 0, 0)) - load(to_v, (s, 0, 0))
        store(shares, (s, 0, 0), zero_where_negative(load(weights, (s, 0)), lead))
    return shares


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
) -> tuple[float, Parts]:
    """The gain in L, and the parameters, of the candidate that starts on `shares`. `fixed` is log P_T.

    It is EM for a mixture of two, phi and P_T, in which only the first moves. All rows weigh `total`.
    """
    d, inside, gain = len(start), weights.sum(), -np.inf
    a, mean, covariance = np.empty(1), start.copy().reshape(1, d), np.empty((1, d, d))
    scratch, log_density, before = new_strips(BLOCK, d), np.empty(fixed.shape), (weights * fixed).sum()
    moments, offset, factor = np.empty((1, 2 + d, d)), np.empty(1), np.empty((1, d, d))
    for step in range(STEPS):
        moments.fill(0.0)
        for s in range(0, len(Z), BLOCK):
            accumulate(Z[s : s + BLOCK], shares[s : s + BLOCK], mean, scratch, moments)
        maximise(moments, total, settings.blur, a, mean, covariance)
        shrink(covariance, a, total, settings.prior_rows, typical)
        if step == 0:
            a[0] = inside / total / 2

        log_rest = math.log(max(1 - a[0], TINY))
        factorise_into(a, covariance, settings.blur, offset, factor)
        log_joint(Z, offset, mean, factor, shares)
        for s in range(len(Z)):
            store(shares, (s, 1, 0), load(fixed, (s, 0)) + log_rest)
        # On the other components' rows, phi counts for nothing.
        last, gain = gain, normalise(shares, weights, log_density) - before + (total - inside) * log_rest
        if gain - last < settings.tolerance * inside:
            break
    return gain, (a, mean, covariance)


@kernel
def _is_sound(a: Array, covariance: Array, n: int, settings: Settings) -> bool:
    d = covariance.shape[2]
    excess = covariance - settings.least_variance * np.eye(d)  # positive definite unless it is too thin
    thick = math.isfinite(factorise(a, excess, np.zeros(d))[0][0])
    return 2 * d / n <= a[0] <= MOST_WEIGHT and (thick or a[0] * n > settings.many_rows)
