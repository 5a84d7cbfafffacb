"""Parzen's (1962) estimator: a Gaussian window of width h on each of the n rows x_p.

    P(x | w) = (1 / n) sum_p N(x; x_p, h^2 I)

As in Jrad et al.'s section 4, h maximises the log-likelihood of held-out rows.
"""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.impute import KNNImputer

from mixlib.checks import check_count, check_per_column, has_missing
from mixlib.density.base import Density
from mixlib.density.fast.kernels import LOWEST, log_joint, new_strips, normalise, packed
from mixlib.density.fast.rows import merge_copies
from mixlib.density.mixture import EXP_COST, IDENTITY, Mixture
from mixlib.folds import deal, distinct_rows
from mixlib.jit import Array, in_pieces, kernel
from mixlib.simd import LANES, larger, load, store

HELD_OUT_ROWS = 2000  # scoring more would make the search quadratic in rows, for no better bandwidth
# In spreads. All are scanned, since each scale of structure can have a peak.
LOG_WIDTHS = np.arange(-8.0, 2.0)
PRECISION = 2e-3  # of the log of the width


@kernel
def _held_out(
    Z: Array, own_folds: Array, X: Array, log_weights: Array, folds: Array, factors: Array
) -> Array:
    """The log-density of each row in the strips Z, under windows of peak 1 on the rows X of other folds."""
    joint, ones, log_density = new_strips(1, len(X)), np.ones((1, LANES)), np.empty(own_folds.shape)
    for s in range(len(Z)):
        log_joint(Z[s : s + 1], log_weights, X, factors, joint)
        for k in range(len(X)):
            gap = load(own_folds, (s, 0)) - folds[k]
            store(joint, (0, k, 0), load(joint, (0, k, 0)) + LOWEST * larger(1 - gap * gap, 0.0))
        normalise(joint, ones, log_density[s : s + 1])
    return log_density.ravel()


class Parzen(Density):
    """A Gaussian window on every row.

    A training row's missing cells are taken from the nearest row that has them, to place its window.

    Parameters
    ----------
    bandwidth : float, array of shape (d,) or "cv"
        The windows' standard deviation. "cv" maximises the held-out likelihood. The widths then follow each
        column's spread, and are never narrower than its rounding.
    isotropic : bool
        Whether "cv" finds one width for all columns, as in Jrad et al. That depends on their units.
    cv : int
        The number of folds.
    missing_values : "auto", list or None
        The values that stand for an empty cell, besides NaN. "auto" takes those that lie apart from the rest
        of their column and are conventional: all nines, an integer type's extreme, or 1e19 and over.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    widths_ : array of shape (d,)
    bandwidth_ : float
        Their geometric mean.
    fill_values_ : dict
        The values, such as -999, that are taken for missing cells, by the position of their column.

    Examples
    --------
    >>> model = Parzen(bandwidth=1.0).fit([[0.0], [2.0]])
    >>> np.exp(model.score_samples([[1.0]])).round(3)
    array([0.242])
    """

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        isotropic: bool = False,
        cv: int = 10,
        missing_values: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.isotropic = isotropic
        self.cv = cv
        self.missing_values = missing_values
        self.random_state = random_state

    def _fit(self, X: Array, step: Array) -> Mixture:
        columns = self.preparation_
        kept, spread, blur = columns.kept, columns.spread, columns.blur
        points, weights = merge_copies(X - columns.centre, distinct_rows(X)[1])
        if has_missing(points):
            points = KNNImputer(n_neighbors=1).fit_transform(points / spread) * spread
        widths = check_per_column(self.bandwidth, "bandwidth", len(step), "cv")
        if widths is None:
            if self.isotropic:
                spread = np.full(len(step), spread[kept].mean())
            scale = self._search(np.ascontiguousarray(points[:, kept]), weights, spread[kept], blur[kept])
            widths = np.sqrt((scale * spread) ** 2 + blur)
        self.widths_ = widths
        self.bandwidth_ = float(widths[0] * np.exp(np.log(widths[kept] / widths[0]).mean()))  # exact if equal
        variances = np.tile(widths**2, (len(points), 1, 1))
        return Mixture(
            weights / weights.sum(), np.ascontiguousarray(points), variances, columns.centre, IDENTITY
        )

    def _search(self, X: Array, weights: Array, spread: Array, blur: Array) -> float:
        """The best width, in units of `spread`."""
        if len(X) == 1:
            return 1.0
        rng = np.random.default_rng(self.random_state)
        folds = deal(np.arange(len(X)), check_count(self.cv, "cv", least=2), rng).astype(float)
        scored = np.arange(0, len(X), math.ceil(len(X) / HELD_OUT_ROWS))
        Z, windows = packed(X[scored], np.zeros(len(blur)), IDENTITY), (X, np.log(weights), folds)
        own_folds, cost = (
            np.resize(folds[scored], (len(Z), LANES)),
            len(scored) * len(X) * (2 * len(blur) + EXP_COST),
        )

        def loss(log_scale: float) -> float:
            variances = (math.exp(log_scale) * spread) ** 2 + blur
            peak = -(np.log(variances) + blur / variances).sum() / 2  # blurred, as in EM's objective
            factors = (variances**-0.5)[None, None].repeat(len(X), axis=0)
            pieces = in_pieces(
                lambda a, b: _held_out(Z[a:b], own_folds[a:b], *windows, factors), len(Z), cost
            )
            return -float(weights[scored] @ (peak + np.concatenate(list(pieces))[: len(scored)]))

        best = min(LOG_WIDTHS, key=loss)
        return math.exp(minimize_scalar(loss, bounds=(best - 1, best + 1), options={"xatol": PRECISION}).x)
