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

from mixlib.checks import check_amount, check_count, require_memory
from mixlib.density import columns, em
from mixlib.density.base import MixtureDensity
from mixlib.density.em import maximise
from mixlib.density.kernels import accumulate, log_joint, new_strips, normalise, pack
from mixlib.density.mixture import IDENTITY, Mixture, Rows, evaluate, factorise, inverses
from mixlib.jit import Array, kernel
from mixlib.simd import LANES, load, store

CANDIDATES = 10  # for each component, and at least 30 in all: the first splits matter most
SEARCH_ROWS = 5000  # candidates are found on at most this many rows
PATIENCE = 2  # sizes tried beyond the best one


@kernel
def _partial_em(
    Z: Array,
    weights: Array,
    fixed: Array,
    total: float,
    blur: Array,
    shares: Array,
    a: Array,
    mean: Array,
    covariance: Array,
) -> float:
    """Improve, in place, the candidate marked in shares[:, 0]. Returns its gain in log-likelihood."""
    d = Z.shape[1]
    scratch, log_density, moments = (
        new_strips(max(len(Z), 2), d),
        np.empty_like(weights),
        np.empty((1, 2 + d, d)),
    )
    gain, outside, before, start = -np.inf, total - weights.sum(), (weights * fixed).sum(), a[0]
    for step in range(20):
        moments.fill(0.0)
        accumulate(Z, shares, mean, scratch, moments)
        maximise(moments, total, blur, a, mean, covariance)
        if step == 0:
            a[0] = start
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
def _best_candidate(
    X: Array,
    row_weights: Array,
    log_density: Array,
    parent: Array,
    precisions: Array,
    draws: Array,
    blur: Array,
    least_variance: float,
) -> tuple[float, Array, Array]:
    """The best candidate's weight (0 if all were dropped), mean (1, d) and covariance (1, d, d)."""
    n, d = X.shape
    total, origin, one = row_weights.sum(), np.zeros(d), np.ones(1)
    best, best_gain = (0.0, np.zeros((1, d)), np.zeros((1, d, d))), -np.inf
    points, direction = np.empty((n, d)), np.empty(d)
    for c in range(len(draws)):
        size, weights, fixed = 0, np.zeros((n // LANES + 1, LANES)), np.zeros((n // LANES + 1, LANES))
        for i in range(n):
            if parent[i] == c:
                weights.flat[size], fixed.flat[size] = row_weights[i], log_density[i]
                for j in range(d):
                    points[size, j] = X[i, j]
                size += 1
        strips = -(-size // LANES)
        Z, shares, weights, fixed = (
            new_strips(strips, d),
            new_strips(strips, 2),
            weights[:strips],
            fixed[:strips],
        )
        pack(points[:size], origin, np.empty((0, 0)), Z)
        for t in range(draws.shape[1] if size > 2 else 0):
            u = int(draws[c, t, 0] * size)
            v = (u + 1 + int(draws[c, t, 1] * (size - 1))) % size
            shares.fill(0.0)
            for j in range(d):
                direction[j] = 0.0 if t % 2 else points[u, j] - points[v, j]
                for m in range(d if t % 2 else 0):
                    direction[j] += precisions[c, j, m] * (points[u, m] - points[v, m])
            for i in range(size):
                nearer = 0.0
                for j in range(d):
                    nearer += direction[j] * (2 * points[i, j] - points[u, j] - points[v, j])
                if nearer > 0:
                    shares[i // LANES, 0, i % LANES] = weights.flat[i]
            a, mean, covariance = (
                np.full(1, weights.sum() / total / 2),
                points[u : u + 1].copy(),
                np.empty((1, d, d)),
            )
            gain = _partial_em(Z, weights, fixed, total, blur, shares, a, mean, covariance)
            if gain > best_gain + 1e-9 and 2 * d / n <= a[0] <= 0.99:
                shrunk = covariance.copy()
                for j in range(d):
                    shrunk[0, j, j] -= least_variance
                # Too thin a candidate is an accident, unless it has many rows.
                if a[0] * n > 10 * d or math.isfinite(factorise(one, shrunk, origin)[0][0]):
                    best, best_gain = (a[0], mean, covariance), gain
    return best


def grow(
    X: Array, weights: Array, blur: Array, smoothing: float, rng: np.random.Generator
) -> Iterator[Mixture]:
    """Mixtures of 1, 2, 3, ... components for centred rows X. With no candidate left, the last repeats."""
    n, d = X.shape
    origin = np.zeros(d)
    rows = Rows(X, weights, origin)
    mixture = Mixture(*em.split(rows, origin[None], np.eye(d), blur), origin, IDENTITY)
    sigma = (
        (4 / ((d + 2) * n)) ** (1 / (d + 4)) * math.sqrt(np.linalg.eigvalsh(mixture.covariances[0])[-1]) / 2
    )
    if n > SEARCH_ROWS:
        some = rng.choice(n, SEARCH_ROWS, replace=False)
        X, weights = X[some], weights[some]
    while True:
        yield mixture
        log_density, shares = _blurred(mixture, X, blur, responsibilities=True)
        k = len(mixture.weights)
        draws = rng.random((k, max(CANDIDATES, 3 * CANDIDATES // k), 2))
        a, mean, covariance = _best_candidate(
            X,
            weights,
            log_density,
            shares.argmax(axis=1),
            inverses(mixture.terms[-1]),
            draws,
            blur,
            sigma**2 / 400,
        )
        if a:
            start = (
                np.append(mixture.weights * (1 - a), a),
                np.concatenate([mixture.means, mean]),
                np.concatenate([mixture.covariances, covariance]),
            )
            mixture = em.run(rows, start, blur, max_iter=200, tol=1e-3, smoothing=smoothing).mixture


def _blurred(mixture: Mixture, X: Array, blur: Array, responsibilities: bool = False) -> tuple[Array, Array]:
    """`Mixture.evaluate` under EM's own objective, in which spikes on rounded values gain nothing."""
    offsets, factors = factorise(mixture.weights, mixture.covariances, blur)
    return evaluate(X, (mixture.centre, IDENTITY, offsets, mixture.means, factors), responsibilities)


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
        caution: float = 0.5,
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
            size, scores = self._cross_validate(points, weights, blur, size, rng)
            self.cv_scores_ = scores - np.log(spread).sum()
        found = next(islice(grow(points, weights, blur, smoothing, rng), size - 1, None))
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
        runs = [
            (grow(X[fit], weights[fit], blur, float(self.smoothing), rng), X[test]) for fit, test in folds
        ]
        held_out = np.concatenate([weights[test] for _, test in folds])
        scores: list[Array] = []
        best = 0
        for i in tqdm(range(most), desc="Greedy EM", unit=" sizes") if self.verbose else range(most):
            scores.append(
                np.concatenate([_blurred(next(run), test, blur)[0] for run, test in runs]) * held_out
            )
            if columns.lead(-scores[i], -scores[best]) > caution + 1e-3:
                best = i
            if i - best == PATIENCE:
                break
        return best + 1, np.sum(scores, axis=1) / held_out.sum()
