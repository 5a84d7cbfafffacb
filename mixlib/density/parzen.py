"""Parzen's (1962) estimator: a Gaussian window on every row, its width chosen by cross-validation."""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.checks import check_count, check_per_column
from mixlib.density import columns
from mixlib.density.base import Density
from mixlib.density.mixture import IDENTITY, Mixture, evaluate
from mixlib.jit import Array

HELD_OUT_ROWS = 2000  # scoring more would make the search quadratic in rows, for no better bandwidth


class Parzen(Density):
    """`bandwidth` is the windows' standard deviation: a number, one for each column, or "cv".

    "cv" maximises the `cv`-fold held-out likelihood. The widths then follow each column's spread, or
    with `isotropic` are one h as in Jrad et al., and are never narrower than a column's rounding.
    After `fit`, `widths_` holds them, and `bandwidth_` is their geometric mean.
    """

    def __init__(
        self, bandwidth: Any = "cv", *, isotropic: bool = False, cv: int = 10, random_state: Any = None
    ) -> None:
        self.bandwidth = bandwidth
        self.isotropic = isotropic
        self.cv = cv
        self.random_state = random_state

    def _fit(self, X: Array, step: Array) -> Mixture:
        points, weights = columns.distinct_rows(X)
        centre, spread = columns.centre_and_spread(points)
        points = points - centre
        kept, widths = (
            np.ones(len(step), bool),
            check_per_column(self.bandwidth, "bandwidth", len(step), "cv"),
        )
        if widths is None:
            kept, blur = columns.independent(X), columns.rounding_variance(step)
            if self.isotropic:
                spread = np.where(spread > 0, spread[kept].mean(), 0)
            scale = self._search(np.ascontiguousarray(points[:, kept]), weights, spread[kept], blur[kept])
            widths = np.sqrt((scale * spread) ** 2 + blur)
        self.widths_, first = widths, widths[kept][0]
        self.bandwidth_ = float(first * np.exp(np.log(widths[kept] / first).mean()))
        return Mixture(
            weights / weights.sum(), points, np.tile(self.widths_**2, (len(points), 1, 1)), centre, IDENTITY
        )

    def _search(self, X: Array, weights: Array, spread: Array, blur: Array) -> float:
        """The best width, in units of `spread`."""
        n_folds = check_count(self.cv, "cv", 2)
        rng, origin, splits = np.random.default_rng(self.random_state), np.zeros(X.shape[1]), []
        for train, test in columns.folds(X, n_folds, rng):
            test = test[:: -(-len(X) // HELD_OUT_ROWS)]
            shares = np.log(weights[train] / weights[train].sum())
            splits.append((X[train], shares, X[test], weights[test]))
        factors = np.empty((len(X), 1, X.shape[1]))

        def loss(log_scale: float) -> float:
            variances = (math.exp(log_scale) * spread) ** 2 + blur
            factors[:] = variances**-0.5
            peak = -(np.log(variances) + blur / variances).sum() / 2  # blurred, as in EM's objective
            log_likelihood = sum(
                evaluate(test, (origin, IDENTITY, shares + peak, train, factors[: len(train)]))[0] @ w
                for train, shares, test, w in splits
            )
            return -float(log_likelihood)

        # A coarse scan first: the likelihood can have a peak for each scale of structure.
        best = min(np.arange(-8.0, 2.0), key=loss)
        return math.exp(minimize_scalar(loss, bounds=(best - 1, best + 1), options={"xatol": 2e-3}).x)
