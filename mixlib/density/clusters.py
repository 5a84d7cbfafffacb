"""Densities whose components are clusters, with scikit-learn's attributes for their parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from mixlib.checks import check_array, check_choice
from mixlib.density.base import Density
from mixlib.density.fast.factors import factorise
from mixlib.density.mixture import IDENTITY, Mixture, to_components
from mixlib.jit import Array

# The axes of `covariances_` for each type: k components, and d columns.
AXES = {"full": "kdd", "tied": "dd", "diag": "kd", "spherical": "k", "orthogonal": "kd"}
# Where several of these were set, the first counts, since scikit-learn scores rows by that one.
SPREADS = "precisions_cholesky_", "covariances_", "precisions_"
WEIGHT_ROUNDING = 1e-6  # in their sum; single precision leaves less


def is_full(kind: str) -> bool:
    check_choice(kind, "covariance_type", AXES)
    return AXES[kind].endswith("dd")


def check_mixing_weights(weights: Any, name: str, k: int) -> Array:
    """Their sum may be under 1, as it is once some of a mixture's components are cut away."""
    weights = check_array(weights, name, (k,))
    if weights.min() < 0 or not 0 < weights.sum() < 1 + WEIGHT_ROUNDING:
        raise ValueError(f"{name} must not be negative, and must sum to 1 or less.")
    return weights


def check_matrices(values: Any, name: str, kind: str, k: int, d: int) -> Array:
    """Covariances, precisions or their factors in scikit-learn's shape for `kind`, as covariances (k, r, d).

    `name` says which of the three they are.
    """
    full, matrices = is_full(kind), np.empty((k, d if is_full(kind) else 1, d))
    values = check_array(values, name, tuple({"k": k, "d": d}[axis] for axis in AXES[kind]))
    matrices[:] = values if full else values.reshape(k, 1, -1)
    if name == "precisions_cholesky_":
        matrices = matrices @ matrices.mT if full else matrices**2
    if not np.isfinite(factorise(np.ones(k), matrices, np.zeros(d))[0]).all():
        raise ValueError(f"{name} must be positive definite.")
    return matrices if name == "covariances_" else _inverse(matrices, kind)


def _inverse(values: Array, kind: str) -> Array:
    return np.linalg.inv(values) if is_full(kind) else 1 / values


def _covariances(mixture: Mixture, kind: str) -> Array:
    if is_full(kind):
        return mixture.covariances[0] if kind == "tied" else mixture.covariances
    return mixture.variances.min(axis=1) if kind == "spherical" else mixture.variances


def _precisions_cholesky(mixture: Mixture, kind: str) -> Array:
    """The upper triangular U with U U' = precision, or 1 / deviation where covariances are diagonal."""
    covariances = _covariances(mixture, kind)
    return _inverse(np.linalg.cholesky(covariances).mT if is_full(kind) else np.sqrt(covariances), kind)


def _rotation(mixture: Mixture, kind: str) -> Array:
    return mixture.transform.T if mixture.transform.size else np.eye(len(mixture.centre))


def _parameter(name: str, read: Callable[[Mixture, str], Array]) -> Any:
    """A fitted attribute that can be set whole. It is read-only, since an edit would not reach `mixture_`."""

    def get(model: "MixtureDensity") -> Array:
        if "mixture_" not in vars(model) and name in model._given:
            value = model._given[name].view()
        else:
            mixture = vars(model).get("mixture_") or model._replaced or model.mixture_
            value = read(mixture, model.covariance_type).view()
        value.flags.writeable = False
        return value

    def put(model: "MixtureDensity", value: Any) -> None:
        if "mixture_" in vars(model):
            model._replaced, model._given = model.mixture_, {}
            del model.mixture_
        model._given = model._given | {name: np.array(value, dtype=np.float64)}
        if name == "means_":
            model.n_features_in_ = np.shape(value)[-1]
            if "preparation_" in vars(model) and len(model.preparation_.centre) != model.n_features_in_:
                del model.preparation_  # it describes other columns

    return property(get, put)


class MixtureDensity(Density):
    """Setting `weights_`, `means_` and one of `covariances_`, `precisions_` and `precisions_cholesky_`, in
    any order, builds a model from given parameters.

    Setting one attribute of a fitted model leaves the others as they were, so that each can be sorted or cut
    down in turn. They are checked, and brought into agreement, when the model is next used.
    """

    covariance_type: str
    _given: dict[str, Array] = {}  # the attributes that have been set since the model was last used
    _replaced: Mixture | None = None  # what it was then

    weights_ = _parameter("weights_", lambda mixture, _: mixture.weights)
    means_ = _parameter("means_", lambda mixture, _: mixture.to_data(mixture.means))
    covariances_ = _parameter("covariances_", _covariances)
    precisions_ = _parameter("precisions_", lambda mixture, kind: _inverse(_covariances(mixture, kind), kind))
    precisions_cholesky_ = _parameter("precisions_cholesky_", _precisions_cholesky)
    rotation_ = _parameter("rotation_", _rotation)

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

    @cached_property
    def mixture_(self) -> Mixture:  # type: ignore[override]
        """Built from the attributes that were set. `fit` assigns it directly."""
        spreads = [name for name in SPREADS if name in self._given]
        if not self._replaced and not (spreads and {"weights_", "means_"} <= self._given.keys()):
            raise NotFittedError("Call fit first, or set weights_, means_ and covariances_.")
        (k, d), spread = np.atleast_2d(self.means_).shape, spreads[0] if spreads else "covariances_"
        means = check_array(self.means_, "means_", (k, d))
        weights = check_mixing_weights(self.weights_, "weights_", k)
        covariances = check_matrices(getattr(self, spread), spread, self.covariance_type, k, d)
        centre, transform = np.average(means, axis=0, weights=weights), IDENTITY
        if "rotation_" in self._given or (self._replaced and self._replaced.transform.size):
            transform = check_array(self.rotation_, "rotation_", (d, d)).T.copy()
        return Mixture(weights, to_components(means, centre, transform), covariances, centre, transform)


def count_parameters(kind: str, k: int, d: int) -> int:
    """The free parameters of a mixture of k components in d columns."""
    axes = d * (d - 1) // 2  # a full covariance has these angles, and d variances
    covariances = {
        "full": k * (d + axes),
        "tied": d + axes,
        "diag": k * d,
        "spherical": k,
        "orthogonal": k * d + axes,
    }
    return k - 1 + k * d + covariances[kind]
