"""A mixture grown by greedy EM, and sized by cross-validation as in Jrad et al.'s section 4."""

from itertools import islice
from typing import Any

import numpy as np

from mixlib.checks import DOUBLE, check_count, require_memory
from mixlib.density import em
from mixlib.density.clusters import MixtureDensity
from mixlib.density.fast.rows import merge_copies
from mixlib.density.growth import Growth, GuardedGrowth
from mixlib.density.mixture import IDENTITY, Mixture, evaluate, factorise
from mixlib.folds import copies_as_subjects, deal
from mixlib.jit import Array, Progress

PATIENCE = 2  # sizes tried beyond the chosen one
COPIES = 6  # of the covariances that each fold may hold at once


class GreedyMixture(MixtureDensity):
    """A full-covariance mixture, grown a component at a time until its held-out likelihood stops rising.

    One run passes through every size, so cross-validation takes only one run for each fold.

    Parameters
    ----------
    max_components : int
    cv : int or None
        The number of folds. With None, the mixture grows to `max_components`.
    guarded : bool
        False is the published method. True adds the guards of `mixlib.density.growth.GuardedGrowth`.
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
