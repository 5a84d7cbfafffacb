"""Densities whose components are clusters, with scikit-learn's attributes for their parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from mixlib.checks import check_array, check_choice
from mixlib.density.base import Density
from mixlib.density.mixture import IDENTITY, Mixture, factorise, to_components
from mixlib.jit import Array

# The axes of `covariances_` for each type: k components, and d columns.
AXES = {"full": "kdd", "tied": "dd", "diag": "kd", "spherical": "k", "orthogonal": "kd"}
PARAMETERS = "weights_", "means_", "covariances_", "rotation_"
WEIGHT_ROUNDING = 1e-6  # in their sum; single precision leaves less


def is_full(kind: str) -> bool:
    check_choice(kind, "covariance_type", AXES)
    return AXES[kind].endswith("dd")


def check_mixing_weights(weights: Any, name: str, k: int) -> Array:
    weights = check_array(weights, name, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > WEIGHT_ROUNDING:
        raise ValueError(f"{name} must not be negative, and must sum to 1.")
    return weights


def check_matrices(values: Any, name: str, kind: str, k: int, d: int) -> Array:
    """Covariances or precisions in scikit-learn's shape for `kind`, as (k, r, d)."""
    matrices = np.empty((k, d if is_full(kind) else 1, d))
    values = check_array(values, name, tuple({"k": k, "d": d}[axis] for axis in AXES[kind]))
    matrices[:] = values if is_full(kind) else values.reshape(k, 1, -1)
    offsets, _ = factorise(np.ones(k), matrices, np.zeros(d))
    if not np.isfinite(offsets).all():
        raise ValueError(f"{name} must be positive definite.")
    return matrices


def _parameter(read: Callable[["MixtureDensity"], Array]) -> Any:
    """A fitted attribute that can be set whole. It is read-only, since an edit would not reach `mixture_`."""
    name = read.__name__

    def get(model: "MixtureDensity") -> Array:
        if "mixture_" not in vars(model) and name not in model._given:
            raise NotFittedError(f"This {type(model).__name__} has no {name} yet. Call fit, or set it.")
        value = (read(model) if "mixture_" in vars(model) else model._given[name]).view()
        value.flags.writeable = False
        return value

    def put(model: "MixtureDensity", value: Any) -> None:
        if "mixture_" in vars(model):
            model._given = {other: getattr(model, other) for other in PARAMETERS}
            del model.mixture_
        model._given = model._given | {name: np.array(value, dtype=np.float64)}
        if name == "means_":
            model.n_features_in_ = np.shape(value)[-1]

    return property(get, put)


class MixtureDensity(Density):
    """Setting `weights_`, `means_` and one of `covariances_`, `precisions_` and `precisions_cholesky_`, in
    any order, builds a model from given parameters. They are checked when the model is first used.
    """

    covariance_type: str
    _given: dict[str, Array] = {}

    def predict_proba(self, X: Any) -> Array:
        """Each component's responsibility for each row: (rows, components)."""
        X = self._rows(X)
        return self.mixture_.evaluate(X, responsibilities=True)[1]

    def predict(self, X: Any) -> Array:
        """The component that is most responsible for each row."""
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X).predict(X)

    def bic(self, X: Any) -> float:
        """Schwarz's criterion, -2 log-likelihood + parameters x log(rows). Lower is better."""
        log_density = self.score_samples(X)
        return float(-2 * log_density.sum() + self._n_parameters() * np.log(len(log_density)))

    def aic(self, X: Any) -> float:
        """Akaike's criterion, -2 log-likelihood + 2 parameters. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def _n_parameters(self) -> int:
        return count_parameters(self.covariance_type, *self.mixture_.means.shape)

    @property
    def n_components_(self) -> int:
        return len(self.mixture_.weights)

    @property
    def precisions_(self) -> Array:
        return self._inverse(self.covariances_)

    @precisions_.setter
    def precisions_(self, precisions: Any) -> None:
        self.covariances_ = self._inverse(np.asarray(precisions))

    @property
    def precisions_cholesky_(self) -> Array:
        """The upper triangular U with U U' = precision, or 1 / deviation where covariances are diagonal."""
        if is_full(self.covariance_type):
            return self._inverse(np.linalg.cholesky(self.covariances_).mT)
        return self._inverse(np.sqrt(self.covariances_))

    @precisions_cholesky_.setter
    def precisions_cholesky_(self, factors: Any) -> None:
        factors = np.asarray(factors)
        self.precisions_ = factors @ factors.mT if is_full(self.covariance_type) else factors**2

    def _inverse(self, values: Array) -> Array:
        inverse = np.linalg.inv(values) if is_full(self.covariance_type) else 1 / values
        inverse.flags.writeable = False
        return inverse

    @_parameter
    def weights_(self) -> Array:
        return self.mixture_.weights

    @_parameter
    def means_(self) -> Array:
        return self.mixture_.to_data(self.mixture_.means)

    @_parameter
    def covariances_(self) -> Array:
        kind, mixture = self.covariance_type, self.mixture_
        if is_full(kind):
            return mixture.covariances[0] if kind == "tied" else mixture.covariances
        return mixture.variances.min(axis=1) if kind == "spherical" else mixture.variances

    @_parameter
    def rotation_(self) -> Array:
        transform = self.mixture_.transform
        return transform.T if transform.size else np.eye(len(self.mixture_.centre))

    @cached_property
    def mixture_(self) -> Mixture:  # type: ignore[override]
        """Built from the parameters that were set. `fit` assigns it directly."""
        k, d = np.atleast_2d(self.means_).shape
        means = check_array(self.means_, "means_", (k, d))
        weights = check_mixing_weights(self.weights_, "weights_", k)
        covariances = check_matrices(self.covariances_, "covariances_", self.covariance_type, k, d)
        centre, rotation = weights @ means, self._given.get("rotation_", np.eye(d))
        transform = IDENTITY if np.array_equal(rotation, np.eye(d)) else rotation.T.copy()
        return Mixture(weights, to_components(means, centre, transform), covariances, centre, transform)


def count_parameters(kind: str, k: int, d: int) -> int:
    """The free parameters of a mixture of k components in d columns."""
    symmetric = d * (d + 1) // 2
    rotation = symmetric - d
    covariances = {
        "full": k * symmetric,
        "tied": symmetric,
        "diag": k * d,
        "spherical": k,
        "orthogonal": k * d + rotation,
    }
    return k - 1 + k * d + covariances[kind]
