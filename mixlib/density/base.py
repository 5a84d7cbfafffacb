"""What every density estimator shares. Each one, Parzen included, fits a `Mixture`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import all_or_nothing, check_count, check_rows
from mixlib.density import columns
from mixlib.density.em import Collapse
from mixlib.density.mixture import Mixture
from mixlib.jit import Array, one_blas_thread


class Density(DensityMixin, BaseEstimator):
    """A subclass supplies `_fit`, and has a `random_state`."""

    mixture_: Mixture
    random_state: Any

    def _fit(self, X: Array, step: Array) -> Mixture:
        """Fit checked rows X, whose columns have the resolution `step`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        return self.fit_within(X, None)

    @all_or_nothing
    def fit_within(self, X: Any, step: Array | None, **options: Any) -> Self:
        """Fit rows from a larger table, such as one class, given that table's `columns.resolution`."""
        X = check_rows(self, X, reset=True)
        try:
            with one_blas_thread(X.size):
                self.mixture_ = self._fit(X, columns.resolution(X) if step is None else step, **options)
        except Collapse:
            if (near := columns.tame(X, columns.FILL_REACH)).all():
                raise
            raise ValueError(
                f"X holds {max(X[~near].flat, key=abs):g}, too far from the rest of its column to be fitted "
                "with them. If it marks a missing value, fill that in, or drop the row."
            ) from None
        return self

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row."""
        X = check_rows(self, X, reset=False)
        return self.mixture_.evaluate(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows, and the component that each came from."""
        check_is_fitted(self, "mixture_")
        return self.mixture_.sample(
            check_count(n_samples, "n_samples"), np.random.default_rng(self.random_state)
        )


class MixtureDensity(Density):
    """A density whose components are clusters, with scikit-learn's attributes for them."""

    covariance_type: str

    def predict_proba(self, X: Any) -> Array:
        """Each component's responsibility for each row."""
        X = check_rows(self, X, reset=False)
        return self.mixture_.evaluate(X, responsibilities=True)[1]

    def predict(self, X: Any) -> Array:
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).predict(X)

    @property
    def n_components_(self) -> int:
        return len(self.mixture_.weights)

    @property
    def weights_(self) -> Array:
        return self.mixture_.weights

    @property
    def means_(self) -> Array:
        return self.mixture_.to_data(self.mixture_.means)

    @property
    def covariances_(self) -> Array:
        """(k, d, d) if full. Otherwise (k, d): the variances along the columns, or along `rotation_`."""
        covariances = self.mixture_.covariances
        return covariances if self.covariance_type == "full" else covariances[:, 0]

    @property
    def precisions_(self) -> Array:
        return np.linalg.inv(self.covariances_) if self.covariance_type == "full" else 1 / self.covariances_

    @property
    def rotation_(self) -> Array:
        """The matrix Q (d, d) whose columns are the axes of `covariances_`."""
        transform = self.mixture_.transform
        return transform.T if transform.size else np.eye(len(self.mixture_.centre))
