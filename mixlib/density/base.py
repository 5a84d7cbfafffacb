"""What every density estimator shares. Each one, Parzen included, fits a `Mixture`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import all_or_nothing, check_count, check_rows, has_missing
from mixlib.density.mixture import Mixture
from mixlib.jit import Array, one_blas_thread
from mixlib.prepare.columns import Columns, prepare
from mixlib.storage.estimator import Estimator


class Density(DensityMixin, Estimator):
    """A subclass has a `random_state`, and supplies `_fit`. All that is known of the columns is in
    `preparation_` by the time that is called.
    """

    mixture_: Mixture
    preparation_: Columns
    random_state: Any
    missing_values: Any = "auto"
    _input_tags = {"allow_nan": True}

    def _fit(self, X: Array, step: Array) -> Mixture:
        """Fit checked rows X, whose columns have the resolution `step`. Missing cells are NaN."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rows of X, an array or DataFrame of numbers that may have missing cells. `y` is unused."""
        X = check_rows(self, X, reset=True)
        X, columns, detached = prepare(X, self.missing_values, vars(self).get("feature_names_in_"))
        mixture = self.fit_prepared(X, columns).mixture_
        # A spike on a detached value would make its rows, however few, the most usual of all.
        for j, values in detached.items():
            distances = abs(mixture.to_data(mixture.means)[:, [j]] - values).min(axis=1)
            widened = mixture.covariances.copy()
            widened[distances < columns.spread[j] / 2, j * mixture.full, j] += columns.spread[j] ** 2
            self.mixture_ = mixture = replace(mixture, covariances=widened)
        return self

    def fit_prepared(self, X: Array, columns: Columns, **options: Any) -> Self:
        """Fit rows of a table that is prepared already, such as those of one class."""
        self.preparation_, self.n_features_in_ = columns, X.shape[1]
        unseen = np.isnan(X).all(axis=0) if has_missing(X[:1]) else None
        if unseen is not None:  # a column with no values is fitted as a constant, then given its usual spread
            X = np.where(unseen, columns.centre, X)
        with one_blas_thread(X.size):
            mixture = self._fit(X, columns.step, **options)
        if not all(np.isfinite(part).all() for part in (mixture.centre, *mixture.parts)):
            raise ValueError(
                f"{self!r} fitted parameters that aren't finite. Does its _fit allow for NaN cells?"
            )
        self.mixture_ = mixture if unseen is None else mixture.with_noise(unseen * columns.spread**2)
        return self

    def _rows(self, X: Any) -> Array:
        X = check_rows(self, X, reset=False)
        return self.preparation_.apply(X) if "preparation_" in vars(self) else X

    def score_samples(self, X: Any) -> Array:
        """The log-density (rows,) of each row. For a row with missing cells, it is that of the others."""
        X = self._rows(X)
        return self.mixture_.evaluate(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def impute(self, X: Any) -> Array:
        """A copy of X, as an array, with each missing cell at its mean given the rest of its row."""
        X = self._rows(X)
        return self.mixture_.impute(X)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows (n_samples, columns), and the component that each came from."""
        check_is_fitted(self, "mixture_")
        rng = np.random.default_rng(self.random_state)
        return self.mixture_.sample(check_count(n_samples, "n_samples"), rng)

    @property
    def fill_values_(self) -> dict[int, list[float]]:
        """The values that are taken for missing cells, by the position of their column."""
        return self.preparation_.fills
