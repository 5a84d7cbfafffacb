"""Greedy EM (Verbeek, Vlassis and Kröse 2003) as Jrad et al. use it, and then the same with guards.

A mixture of T components for the n rows of a class w has the log-likelihood

    L_T = sum_p log P_T(x_p | w).

It starts from T = 1. Each round inserts the component phi, with the weight a, that most raises

    L_{T+1} = sum_p log[(1 - a) P_T(x_p | w) + a phi(x_p | w; theta)]                            (eq. 2)

among some random `candidates`, and full EM follows. As in Jrad et al.'s section 4, T is chosen by
cross-validation.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mixlib.checks import DOUBLE, check_count, require_memory
from mixlib.density import em
from mixlib.density.clusters import MixtureDensity
from mixlib.density.fast import candidates
from mixlib.density.fast.candidates import best_candidate
from mixlib.density.fast.factors import factorise
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows, merge_copies
from mixlib.density.fast.starts import tolerance
from mixlib.density.mixture import IDENTITY, Mixture, Parts, evaluate
from mixlib.folds import TIE, copies_as_subjects, deal, simplest_within_one_error
from mixlib.jit import Array, Progress, in_pieces

CANDIDATES = 10  # for each component, as published
THINNEST = 400  # as published: no candidate's variance is under a Parzen window's divided by this
MAX_ITER, TOLERANCE = 200, 1e-3  # of full EM; the tolerance is on the gain still to come, for each row
SEARCH_ROWS = 5000  # candidates are found on at most this many
PATIENCE = 2  # sizes tried beyond the chosen one
COPIES = 6  # of the covariances that each fold may hold at once


class Growth:
    """The published method, on weighted rows X whose columns are centred and in units of their spread."""

    tolerance = TOLERANCE

    def __init__(self, X: Array, weights: Array, blur: Array, rng: np.random.Generator) -> None:
        (n, d), self.rng, self.how = X.shape, rng, em.MStep(blur)
        self.rows = PackedRows(X, weights, np.zeros(d))
        self.gaussian = Mixture(
            *em.assign(self.rows, np.zeros((1, d)), np.eye(d), self.how), np.zeros(d), IDENTITY
        )
        if self.rows.incomplete:
            self.gaussian = self.climb(self.gaussian.parts).mixture
        some = rng.choice(n, SEARCH_ROWS, replace=False) if n > SEARCH_ROWS else slice(None)
        self.X, self.weights = X[some], weights[some]
        # The width of a Parzen window by the rule of thumb, as the published code halves it.
        widest = np.linalg.eigvalsh(self.gaussian.covariances[0])[-1]
        sigma = (4 / ((d + 2) * n)) ** (1 / (d + 4)) * math.sqrt(widest) / 2
        self.settings = candidates.Settings(blur, sigma**2 / THINNEST)

    def __iter__(self) -> Iterator[Mixture]:
        """Mixtures of 1, 2, 3, ... components. Once no candidate is left, the last one repeats."""
        mixture = self.gaussian
        while True:
            yield mixture
            X = mixture.impute(self.X) if self.rows.incomplete else self.X
            climbs = [self.climb(start) for start in self.starts(mixture, X)]
            if climbs:
                mixture = max(climbs, key=lambda climb: climb.objective).mixture

    def starts(self, mixture: Mixture, X: Array) -> list[Parts]:
        """The mixture with the best candidate inserted, unless all were dropped."""
        metrics = self.metrics(len(mixture.weights))
        draws = self.rng.random((len(mixture.weights), len(metrics), 2))

        def search(a: int, b: int) -> tuple[float, float, Array, Array]:
            return best_candidate(
                X, self.weights, mixture.parts, draws[:, a:b].copy(), metrics[a:b], self.settings
            )

        found = in_pieces(search, len(metrics), len(metrics) * X.size * X.shape[1])
        gain, a, mean, covariance = max(found, key=lambda candidate: candidate[0])
        start = (
            np.append((1 - a) * mixture.weights, a),
            np.concatenate([mixture.means, mean[None]]),
            np.concatenate([mixture.covariances, covariance[None]]),
        )
        return [start] if gain > -np.inf else []

    def metrics(self, size: int) -> Array:
        """What `best_candidate` takes: every candidate measures plain distances."""
        return np.tile(np.append(np.ones(self.X.shape[1]), 0), (CANDIDATES, 1))

    def climb(self, start: Parts, max_iter: int = MAX_ITER) -> em.Climb:
        return em.run(self.rows, start, self.how, max_iter, self.tolerance)

    @staticmethod
    def choose(losses: Sequence[Array]) -> int:
        """Of these sizes, the one with the greatest held-out likelihood."""
        means = np.mean(losses, axis=1)
        return int(np.argmax(means <= means.min() + TIE))


# These were chosen on simulated clusters, and on the toy problems with seeds that no table uses.
PRIOR_ROWS = 4.0  # v, in `prior`
CANDIDATE_PRIOR_ROWS = 1.0
LEAST_CANDIDATES = 30  # over all components
CANDIDATES_WORK = 1e8  # multiply-adds in a step of them all, which leaves few on a wide table
ROWS_PER_COLUMN = 10  # that make a thin candidate more than chance
LEAST_GAIN = 2.0  # nats in all, for each component; a tiny gain on every row has no standard error
FEW_COLUMNS = 4
KMEANS_RUNS, KMEANS_ROUNDS = 4, 6


class GuardedGrowth(Growth):
    """mixlib's default, which mends four faults of the published method.

    - It fits thin components through a few chance rows. So covariances get the prior, and the size is chosen
      by the one-standard-error rule.
    - It misses thin or distant clusters. So candidates measure along one column, or by their component's own
      covariance, the first splits get more of them, and a thin one is kept if it has many rows.
    - In many columns, two random rows differ mostly by noise, and where cells are missing, candidates chase
      the imputed values. So there, a start from k-means competes too.
    - In many columns, it spends most of its time on gains that only fit noise. So EM stops short of those.
    """

    def __init__(self, X: Array, weights: Array, blur: Array, rng: np.random.Generator) -> None:
        super().__init__(X, weights, blur, rng)
        self.how = self.how._replace(prior_rows=PRIOR_ROWS)
        noise = tolerance("full", 2, X.shape[1], len(X))
        self.tolerance = max(TOLERANCE, noise)
        self.settings = self.settings._replace(
            many_rows=float(ROWS_PER_COLUMN * X.shape[1]),
            prior_rows=CANDIDATE_PRIOR_ROWS,
            tolerance=max(candidates.TOLERANCE, noise),
        )

    def starts(self, mixture: Mixture, X: Array) -> list[Parts]:
        starts, (n, d), k = super().starts(mixture, X), X.shape, len(mixture.weights) + 1
        if (d > FEW_COLUMNS or self.rows.incomplete) and n > 2 * d * k:
            runs = kmeans(X, self.weights, k, np.ones((1, d)), KMEANS_RUNS, KMEANS_ROUNDS, self.rng)
            fresh = [em.assign(self.rows, means, np.eye(d), self.how) for means in runs]
            sound = [start for start in fresh if start[0].min() >= 2 * d / n]
            starts += sorted(sound, key=lambda start: self.climb(start, 1).objective)[-1:]
        return starts

    def metrics(self, size: int) -> Array:
        n, d = self.X.shape
        affordable = max(int(CANDIDATES_WORK / (n * d * d)), 2)
        turns = np.arange(min(max(CANDIDATES, LEAST_CANDIDATES // size), affordable))
        column = (self.rng.integers(d) + turns // 2) % d
        return np.eye(d + 1)[np.where(turns % 2, d, column)]

    @staticmethod
    def choose(losses: Sequence[Array]) -> int:
        return simplest_within_one_error([loss + LEAST_GAIN * i / len(loss) for i, loss in enumerate(losses)])


class GreedyMixture(MixtureDensity):
    """A full-covariance mixture, grown a component at a time until its held-out likelihood stops rising.

    One run passes through every size, so cross-validation takes only one run for each fold.

    Parameters
    ----------
    max_components : int
    cv : int or None
        The number of folds. With None, the mixture grows to `max_components`.
    guarded : bool
        False is the published method. True adds the guards of `mixlib.density.greedy.GuardedGrowth`.
    missing_values : "auto", list or None
        The values that stand for an empty cell, besides NaN. "auto" takes those that lie apart from the rest
        of their column and are conventional: all nines, an integer type's extreme, or 1e19 and over.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    n_components_, weights_, means_, covariances_, precisions_
        As in `GaussianMixture`.
    cv_scores_ : array
        The mean held-out log-likelihood of sizes 1, 2, ...
    fill_values_ : dict
        The values, such as -999, that are taken for missing cells, by the position of their column.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 8, 16], 100))[:, None]
    >>> GreedyMixture(random_state=0).fit(X).n_components_
    3
    """

    covariance_type = "full"

    def __init__(
        self,
        max_components: int = 20,
        *,
        cv: int | None = 10,
        guarded: bool = True,
        missing_values: Any = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.max_components = max_components
        self.cv = cv
        self.guarded = guarded
        self.missing_values = missing_values
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Array, step: Array) -> Mixture:
        size = min(check_count(self.max_components, "max_components"), len(X))
        n_folds = 1 if self.cv is None else min(check_count(self.cv, "cv", least=2), len(X))
        numbers = n_folds * (2 * X.size + COPIES * size * X.shape[1] ** 2)
        require_memory(DOUBLE * numbers, "Greedy EM on this table")
        method, rng = GuardedGrowth if self.guarded else Growth, np.random.default_rng(self.random_state)

        columns, kept = self.preparation_, self.preparation_.kept
        centre, spread = columns.centre[kept], columns.spread[kept]
        searched = X[:, kept]
        points, weights = merge_copies(searched, copies_as_subjects(searched))
        points, blur = np.ascontiguousarray((points - centre) / spread), columns.blur[kept] / spread**2
        if self.cv is not None:
            judging_blur = columns.judging_blur[kept] / spread**2
            size, scores = self._cross_validate(method, points, weights, judging_blur, size, rng)
            self.cv_scores_ = scores - np.log(spread).sum()
        grown = next(islice(method(points, weights, blur, rng), size - 1, None))

        covariances = grown.covariances * np.outer(spread, spread)
        mixture = Mixture(
            grown.weights, grown.means * spread, covariances, centre, IDENTITY, columns.blur[kept]
        )
        return em.widen(mixture, X, columns, full=True)

    def _cross_validate(
        self, method: type[Growth], X: Array, weights: Array, blur: Array, most: int, rng: np.random.Generator
    ) -> tuple[int, Array]:
        """The chosen size, and the mean held-out log-likelihood of each size tried."""
        if len(X) == 1:
            return 1, np.zeros(0)
        folds = deal(np.arange(len(X)), self.cv or 1, rng)
        held_out = [folds == fold for fold in range(folds.max() + 1)]
        runs = [iter(method(X[~held], weights[~held], blur, rng)) for held in held_out]
        losses: list[Array] = []
        for size in Progress(range(most), desc="Greedy EM", unit=" sizes") if self.verbose else range(most):
            log_density = np.empty(len(X))
            for mixture, held in zip(map(next, runs), held_out, strict=True):
                # Under EM's own objective, in which a spike on a rounded value gains nothing.
                offsets, factors = factorise(mixture.weights, mixture.covariances, blur)
                log_density[held] = evaluate(
                    X[held], (mixture.centre, IDENTITY, offsets, mixture.means, factors)
                )[0]
            losses.append(-weights * log_density)
            chosen = method.choose(losses)
            if size - chosen >= PATIENCE:
                break
        return chosen + 1, -np.mean(losses, axis=1)
