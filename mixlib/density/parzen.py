"""Parzen's (1962) estimator: a Gaussian window on every row, its width chosen by cross-validation."""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.checks import check_count, check_per_column
from mixlib.density import columns, holdout
from mixlib.density.base import Density
from mixlib.density.kernels import log_joint, new_strips, normalise
from mixlib.density.mixture import IDENTITY, Mixture, Rows
from mixlib.density.redundancy import Redundancy
from mixlib.jit import Array, in_pieces, kernel
from mixlib.simd import LANES, larger, load, store

HELD_OUT_ROWS = 2000  # scoring more would make the search quadratic in rows, for no better bandwidth


@kernel
def _held_out_likelihood(
    Z: Array, weights: Array, own_folds: Array, X: Array, log_weights: Array, folds: Array, variances: Array
) -> float:
    """The strips' weighted log-likelihood under windows of peak 1 on the rows X of other folds."""
    n, d = X.shape
    factors, joint, log_density = np.empty((n, 1, d)), new_strips(1, n), np.empty((1, LANES))
    for j in range(d):
        factor = 1 / math.sqrt(variances[j])
        for k in range(n):
            factors[k, 0, j] = factor
    log_likelihood = 0.0
    for s in range(len(Z)):
        log_joint(Z[s : s + 1], log_weights, X, factors, joint)
        for k in range(n):
            gap = load(own_folds, (s, 0)) - folds[k]
            store(joint, (0, k, 0), load(joint, (0, k, 0)) - 1e300 * larger(1 - gap * gap, 0.0))
        log_likelihood += normalise(joint, weights[s : s + 1], log_density)
    return log_likelihood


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
        points, weights = holdout.distinct_rows(X)
        centre, spread = columns.centre_and_spread(points)
        points = points - centre
        kept = np.ones(len(step), bool)
        widths = check_per_column(self.bandwidth, "bandwidth", len(step), "cv")
        if widths is None:
            kept, blur = Redundancy(X).kept, columns.rounding_variance(step)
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
        folds = holdout.folds(X, check_count(self.cv, "cv", 2), np.random.default_rng(self.random_state))
        test = np.flatnonzero(folds >= 0)[:: -(-len(X) // HELD_OUT_ROWS)]
        rows, windows = Rows(X[test], weights[test], np.zeros(len(blur))), (X, np.log(weights), 1.0 * folds)
        own_folds = np.zeros_like(rows.weights)
        own_folds.ravel()[: len(test)] = folds[test]
        strips, cost = rows.strips, len(test) * len(X) * (2 * len(blur) + 25)

        def loss(log_scale: float) -> float:
            variances = (math.exp(log_scale) * spread) ** 2 + blur
            peak = -(np.log(variances) + blur / variances).sum() / 2  # blurred, as in EM's objective

            def piece(a: int, b: int) -> float:
                return _held_out_likelihood(
                    strips[a:b], rows.weights[a:b], own_folds[a:b], *windows, variances
                )

            return -float(rows.weight * peak + sum(in_pieces(piece, len(own_folds), cost)))

        # A coarse scan first: the likelihood can have a peak for each scale of structure.
        best = min(np.arange(-8.0, 2.0), key=loss)
        return math.exp(minimize_scalar(loss, bounds=(best - 1, best + 1), options={"xatol": 2e-3}).x)
