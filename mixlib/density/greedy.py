"""Greedy EM (Verbeek, Vlassis and Kröse 2003), sized by cross-validation as in Jrad et al. (2009).

The mixture grows one component at a time: the best of ten random candidates for each component is
inserted, and full EM follows. One run passes through every size, so cross-validation takes one run for
each fold. By default, guards mend what the published method does badly:

- It fits slivers through a few chance rows. So each covariance gets the scatter of SMOOTHING more rows
  (a candidate, of one), and a larger size must raise the held-out log-likelihood by LEAST_GAIN and half
  a standard error.
- It misses thin or distant clusters. So the first splits get more candidates, which measure by one column
  or by their component's own covariance, and a thin one is kept if it has many rows.
- In many columns, two random rows differ mostly by noise. So there, starts from k-means compete too.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from mixlib.checks import check_count, require_memory
from mixlib.density import candidates, columns, em, holdout
from mixlib.density.base import MixtureDensity
from mixlib.density.mixture import IDENTITY, Mixture, Rows, evaluate, factorise
from mixlib.density.redundancy import Redundancy
from mixlib.jit import PIECE, Array

CANDIDATES = 10
SEARCH_ROWS = 5000  # candidates are found on at most this many rows
PATIENCE = 2  # sizes tried beyond the best one
SMOOTHING = 4.0
LEAST_GAIN = 2.0  # nats, over all held-out rows
FEW_COLUMNS = 4


def grow(
    X: Array, weights: Array, blur: Array, guarded: bool, rng: np.random.Generator, held_out: Array
) -> Iterator[tuple[Mixture, Array]]:
    """Mixtures of 1, 2, 3, ... components for centred rows X, each with the log-densities of `held_out`.

    Those are under EM's own objective, in which spikes on rounded values gain nothing. Once no
    candidate is left, the last mixture repeats.
    """
    n, d = X.shape
    origin, identity = np.zeros(d), np.eye(d)
    rows = Rows(X, weights, origin)
    mixture = Mixture(*em.split(rows, origin[None], identity, blur), origin, IDENTITY)
    widest = np.linalg.eigvalsh(mixture.covariances[0])[-1]
    thinnest = ((4 / ((d + 2) * n)) ** (1 / (d + 4)) * math.sqrt(widest) / 2) ** 2 / 400
    if n > SEARCH_ROWS:
        some = rng.choice(n, SEARCH_ROWS, replace=False)
        X, weights = X[some], weights[some]
    at_once = 2 * math.ceil(5 * PIECE / (len(X) * d * d))  # candidates between looks for Ctrl-C

    def climb(start: em.Parts, max_iter: int = 200) -> em.Run:
        return em.run(rows, start, blur, max_iter, tol=1e-3, smoothing=SMOOTHING * guarded)

    while True:
        k, parts = len(mixture.weights), (mixture.weights, mixture.means, mixture.covariances)
        offsets, factors = factorise(mixture.weights, mixture.covariances, blur)
        yield mixture, evaluate(held_out, (origin, IDENTITY, offsets, mixture.means, factors))[0]

        draws = rng.random((k, max(CANDIDATES, guarded * 3 * CANDIDATES // k), 2))
        found = (
            candidates.insert(X, weights, parts, draws[:, t : t + at_once].copy(), blur, thinnest, guarded)
            for t in range(0, draws.shape[1], at_once)
        )
        gain, start = max(found, key=lambda candidate: candidate[0])
        starts = [start] if gain > -np.inf else []
        if guarded and d > FEW_COLUMNS and n > 2 * d * (k + 1):
            seeds = (em.seeds(X, weights, k + 1, identity, rng) for _ in range(4))
            fresh = [em.split(rows, means, identity, blur, rounds=6) for means in seeds]
            sound = [start for start in fresh if start[0].min() >= 2 * d / n]
            starts += sorted(sound, key=lambda start: climb(start, 1).trace[0])[-1:]
        if starts:
            mixture = em.best(map(climb, starts)).mixture


class GreedyMixture(MixtureDensity):
    """A full-covariance mixture, grown until the `cv`-fold held-out likelihood stops rising.

    With `cv=None` it grows to `max_components`. `guarded=False` is the published method, without the
    guards that this module describes. After `fit`, `cv_scores_` holds the mean held-out log-likelihood
    of sizes 1, 2, ..., and the components' attributes are those of `GaussianMixture`.
    """

    covariance_type = "full"

    def __init__(
        self,
        max_components: int = 20,
        *,
        cv: int | None = 10,
        guarded: bool = True,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.max_components = max_components
        self.cv = cv
        self.guarded = guarded
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Array, step: Array) -> Mixture:
        size = min(check_count(self.max_components, "max_components"), len(X))
        n_folds = 1 if self.cv is None else min(check_count(self.cv, "cv", 2), len(X))
        require_memory(8 * n_folds * (2 * X.size + 6 * size * X.shape[1] ** 2), "Greedy EM on this table")
        rng = np.random.default_rng(self.random_state)
        kept = Redundancy(X).kept
        points, weights = holdout.distinct_rows(X[:, kept])
        points, weights = holdout.without_strays(points, weights, 2 * kept.sum(), columns.FILL_REACH)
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
        found, _ = next(
            islice(grow(points, weights, blur, bool(self.guarded), rng, points[:0]), size - 1, None)
        )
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
        fold = holdout.folds(X, self.cv or 0, rng)
        folds = [(fold != f, fold == f) for f in np.unique(fold[fold >= 0])]
        if not folds:
            return 1, np.zeros(0)
        runs = [grow(X[fit], weights[fit], blur, bool(self.guarded), rng, X[test]) for fit, test in folds]
        held_out = np.concatenate([weights[test] for _, test in folds])
        scores: list[Array] = []
        best, toll = 0, self.guarded * LEAST_GAIN / len(held_out)
        for i in tqdm(range(most), desc="Greedy EM", unit=" sizes") if self.verbose else range(most):
            scores.append(np.concatenate([next(run)[1] for run in runs]) * held_out)
            if holdout.lead(toll - scores[i], -scores[best]) > self.guarded / 2 + 1e-3:
                best = i
            if i - best == PATIENCE:
                break
        return best + 1, np.sum(scores, axis=1) / held_out.sum()
