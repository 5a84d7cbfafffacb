"""Greedy EM (Verbeek, Vlassis and Kröse 2003), sized by cross-validation as in Jrad et al. (2009).

The mixture grows one component at a time. A candidate starts from those of a component's rows that
are nearer to one random row than to another. Every other candidate measures by the component's own
covariance, which tells thin, parallel clusters apart. Partial EM improves a candidate phi and its
weight a on the component's rows, with the mixture p held fixed, towards the greatest

    sum over rows of log((1 - a) p(x) + a phi(x)).

The best candidate is inserted, and full EM follows. One run passes through every size, so
cross-validation takes one run for each fold.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from mixlib import simd
from mixlib.checks import check_amount, check_count, require_memory
from mixlib.density import columns, em
from mixlib.density.base import MixtureDensity
from mixlib.density.em import maximise
from mixlib.density.kernels import BLOCK, accumulate, log_joint, new_strips, normalise, pack
from mixlib.density.mixture import IDENTITY, Mixture, Rows, evaluate, factorise, inverses
from mixlib.jit import Array, kernel
from mixlib.simd import LANES, load, store

CANDIDATES = 10  # for each component, and at least 30 in all: the first splits matter most
SEARCH_ROWS = 5000  # candidates are found on at most this many rows
PATIENCE = 2  # sizes tried beyond the best one

Parts = tuple[Array, Array, Array]  # weights, means and covariances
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
def _insert(
    X: Array,
    row_weights: Array,
    log_density: Array,
    owners: Array,
    mixture: Parts,
    precisions: Array,
    draws: Array,
    blur: Array,
    least_variance: float,
) -> Parts:
    """The mixture with its best candidate added, whose weight is 0 if all were dropped."""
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
            _mark_nearer(Z, weights, points[u], points[v], precisions[c], t % 2 == 1, work[0])
            _copy(points[u], mean[0])
            gain = _partial_em(Z, weights, fixed, total, blur, candidate, work)
            if gain > best_gain + 1e-9 and 2 * d / n <= a[0] <= 0.99:
                shrunk = covariance.copy()
                for j in range(d):
                    shrunk[0, j, j] -= least_variance
                # Too thin a candidate is an accident, unless it has many rows.
                if a[0] * n > 10 * d or math.isfinite(factorise(a, shrunk, origin)[0][0]):
                    grown[0][k], best_gain = a[0], gain
                    _copy(mean[0], grown[1][k])
                    _copy(covariance.ravel(), grown[2][k].ravel())
    for c in range(k):
        grown[0][c] = mixture[0][c] * (1 - grown[0][k])
    _copy(mixture[1].ravel(), grown[1].ravel())
    _copy(mixture[2].ravel(), grown[2].ravel())
    return grown


@kernel
def _copy(source: Array, target: Array) -> None:
    """An assignment to a slice would take numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


def grow(
    X: Array, weights: Array, blur: Array, smoothing: float, rng: np.random.Generator, held_out: Array
) -> Iterator[tuple[Mixture, Array]]:
    """Mixtures of 1, 2, 3, ... components for centred rows X, each with the log-densities of `held_out`.

    Those are under EM's own objective, in which spikes on rounded values gain nothing. Once no
    candidate is left, the last mixture repeats.
    """
    n, d = X.shape
    origin = np.zeros(d)
    rows = Rows(X, weights, origin)
    mixture = Mixture(*em.split(rows, origin[None], np.eye(d), blur), origin, IDENTITY)
    widest = np.linalg.eigvalsh(mixture.covariances[0])[-1]
    sigma = (4 / ((d + 2) * n)) ** (1 / (d + 4)) * math.sqrt(widest) / 2
    if n > SEARCH_ROWS:
        some = rng.choice(n, SEARCH_ROWS, replace=False)
        X, weights = X[some], weights[some]
    while True:
        k, parts = len(mixture.weights), (mixture.weights, mixture.means, mixture.covariances)
        offsets, factors = factorise(mixture.weights, mixture.covariances, blur)
        terms = origin, IDENTITY, offsets, mixture.means, factors
        yield mixture, evaluate(held_out, terms)[0]
        log_density, shares = evaluate(X, terms, responsibilities=True)
        draws = rng.random((k, max(CANDIDATES, 3 * CANDIDATES // k), 2))
        start = _insert(
            X,
            weights,
            log_density,
            shares.argmax(axis=1),
            parts,
            inverses(factors),
            draws,
            blur,
            sigma**2 / 400,
        )
        if start[0][-1]:
            mixture = em.run(rows, start, blur, max_iter=200, tol=1e-3, smoothing=smoothing).mixture


class GreedyMixture(MixtureDensity):
    """A full-covariance mixture, grown until the `cv`-fold held-out likelihood stops rising.

    With `cv=None` it grows to `max_components`. Two guards are added to the published method, which
    is `smoothing=0, caution=0`. The search is good at finding thin components on a few chance rows,
    so each covariance gets the scatter of `smoothing` more rows. And a larger size must raise the
    held-out likelihood by `caution` standard errors.

    After `fit`, `cv_scores_` holds the mean held-out log-likelihood of sizes 1, 2, ..., and the
    components' attributes are those of `GaussianMixture`.
    """

    covariance_type = "full"

    def __init__(
        self,
        max_components: int = 20,
        *,
        cv: int | None = 10,
        smoothing: float = 4.0,
        caution: float = 1.0,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.max_components = max_components
        self.cv = cv
        self.caution = caution
        self.smoothing = smoothing
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Array, step: Array) -> Mixture:
        size = min(check_count(self.max_components, "max_components"), len(X))
        n_folds = 1 if self.cv is None else min(check_count(self.cv, "cv", 2), len(X))
        require_memory(8 * n_folds * (2 * X.size + 6 * size * X.shape[1] ** 2), "Greedy EM on this table")
        rng, smoothing = np.random.default_rng(self.random_state), check_amount(self.smoothing, "smoothing")
        kept = columns.independent(X)
        points, weights = columns.distinct_rows(X[:, kept])
        centre, spread = columns.centre_and_spread(points)
        spread = np.maximum(spread, step[kept])
        if (20 * step[kept] > spread).all():  # on so coarse a lattice, equal rows are chance and not copies
            points = points.repeat(weights.round().astype(int), axis=0)
            weights = np.ones(len(points))
        points = np.ascontiguousarray((points - centre) / spread)
        blur = columns.rounding_variance(step[kept] / spread)
        if self.cv is not None:
            # With twice the blur, the steps of a rounded column's histogram are no reason to grow either.
            size, scores = self._cross_validate(points, weights, 2 * blur, size, rng)
            self.cv_scores_ = scores - np.log(spread).sum()
        found, _ = next(islice(grow(points, weights, blur, smoothing, rng, points[:0]), size - 1, None))
        mixture = Mixture(
            found.weights,
            found.means * spread,
            found.covariances * np.outer(spread, spread),
            centre,
            IDENTITY,
        )
        return em.widen(mixture, X, kept, columns.rounding_variance(step), full=True)

    def _cross_validate(
        self, X: Array, weights: Array, blur: Array, most: int, rng: np.random.Generator
    ) -> tuple[int, Array]:
        """The chosen size, and the mean held-out log-likelihood of each size tried."""
        caution, folds = check_amount(self.caution, "caution"), list(columns.folds(X, self.cv or 0, rng))
        if not folds:
            return 1, np.zeros(0)
        runs = [grow(X[fit], weights[fit], blur, float(self.smoothing), rng, X[test]) for fit, test in folds]
        held_out = np.concatenate([weights[test] for _, test in folds])
        scores: list[Array] = []
        best = 0
        for i in tqdm(range(most), desc="Greedy EM", unit=" sizes") if self.verbose else range(most):
            scores.append(np.concatenate([next(run)[1] for run in runs]) * held_out)
            if columns.lead(-scores[i], -scores[best]) > caution + 1e-3:
                best = i
            if i - best == PATIENCE:
                break
        return best + 1, np.sum(scores, axis=1) / held_out.sum()
