"""Asking any classifier for posteriors: through its wrappers, out of fold, and with how far each row lies."""

from functools import reduce
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from mixlib.checks import label_indices
from mixlib.decide.problem import check_posteriors
from mixlib.jit import Array


def innermost(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The classifier inside frozen estimators, searches and pipelines, and `X` as it reaches it."""
    if isinstance(estimator, FrozenEstimator):
        return innermost(estimator.estimator, X)
    if isinstance(estimator, Pipeline):
        return innermost(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if hasattr(estimator, "best_estimator_"):
        return innermost(estimator.best_estimator_, X)
    return estimator, X


def read(estimator: Any, X: Any, classes: Array) -> tuple[Array, Array]:
    """Posteriors with a column for each of `classes`, and each row's best class log-density (or 0)."""
    estimator, X = innermost(estimator, X)
    logs = estimator.class_log_density(X) if hasattr(estimator, "class_log_density") else None
    if logs is not None and hasattr(estimator, "proba_from_log_density"):
        known = estimator.proba_from_log_density(logs)
    else:
        known = check_posteriors(estimator.predict_proba(X), len(estimator.classes_))
    posteriors = np.ascontiguousarray(known)
    if not np.array_equal(estimator.classes_, classes):  # a fold can lack a rare class
        posteriors = np.zeros((len(known), len(classes)))
        posteriors[:, label_indices(classes, estimator.classes_, known.shape[1])] = known
    return posteriors, np.zeros(len(known)) if logs is None else reduce(np.maximum, logs.T)


def out_of_fold(estimator: Any, X: Any, y: Array, classes: Array, cv: int, rng: Any) -> tuple[Array, ...]:
    """`read` for every row, by a copy of the estimator that was fitted without it."""
    shuffled = rng.permutation(len(y))
    dealt = shuffled[np.argsort(y[shuffled], kind="stable")]  # stratified, however small a class is
    folds = [dealt[i::cv] for i in range(min(cv, len(y)))]
    parts = Parallel()(delayed(_one_fold)(estimator, X, y, fold, classes) for fold in folds)
    back = np.argsort(np.concatenate(folds))
    return tuple(np.concatenate(part)[back] for part in zip(*parts, strict=True))


def _one_fold(estimator: Any, X: Any, y: Array, fold: Array, classes: Array) -> tuple[Array, Array]:
    rest = np.delete(np.arange(len(y)), fold)
    if (y[rest] == y[rest[0]]).all():
        raise ValueError(
            f"Too few rows are outside the class {y.tolist()[rest[0]]!r} to hold any of them out."
        )
    return read(clone(estimator).fit(_safe_indexing(X, rest), y[rest]), _safe_indexing(X, fold), classes)


def least_density(density: Array) -> float:
    """The log-density under which a row is far: the first percentile, less its gap to the median, less 4.

    For one Gaussian in the plane that is five standard deviations out. A few wild rows don't move it.
    """
    low, median = np.quantile(density, [0.01, 0.5], method="higher")
    return float(low - (median - low) - 4)
