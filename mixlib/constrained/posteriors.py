"""Posteriors from any classifier: through its wrappers, out of fold, and with how far each row lies."""

import pickle
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from mixlib.decide.problem import UNSEEN, check_posteriors, unrelated
from mixlib.density import GaussianMixture
from mixlib.folds import copies_as_subjects
from mixlib.jit import Array, Progress
from mixlib.prepare.schema import as_frame, is_frame

PERCENTILE_ROWS = 100  # the fewest rows that have a first percentile
FAR_MARGIN = 4  # in log-density: it puts the threshold of a Gaussian in the plane 4.7 deviations out
DENSE_COLUMNS = 200  # a sparse table this narrow is compared cell by cell, and a wider one by a checksum


class Examples(NamedTuple):
    """The rows given to `fit`."""

    X: Any
    y: Array
    subjects: Array
    grouped: bool  # whether the user named the subjects

    def take(self, rows: Array) -> "Examples":
        return self._replace(X=_take_rows(self.X, rows), y=self.y[rows], subjects=self.subjects[rows])


def _take_rows(X: Any, rows: Array) -> Any:
    """The rows at these positions, in the kind of container that the user gave."""
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # a table of pandas or Arrow
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted classifier, and for each column of its posteriors, that class's index among all classes."""

    estimator: Any
    class_indices: Array

    @classmethod
    def on(cls, estimator: Any, examples: Examples, classes: Array) -> Self:
        """Fit a copy of the estimator, unless it is frozen."""
        if isinstance(estimator, FrozenEstimator):
            return cls(estimator, np.searchsorted(classes, estimator.classes_))
        present = np.unique(examples.y)
        estimator = estimator if len(present) > 1 else DummyClassifier()  # a fold can hold all of a class
        groups = dict.fromkeys(_groups_parameter(estimator) if examples.grouped else [], examples.subjects)
        fitted = clone(estimator).fit(examples.X, examples.y, **groups)
        order = np.argsort(np.argsort(fitted.classes_))
        return cls(fitted, np.searchsorted(classes, present[order]))

    def read(self, X: Any, n_classes: int) -> tuple[Array, Array]:
        """Posteriors and typicalities, both (rows, classes). Without densities, every typicality is 0."""
        inner, X = innermost(self.estimator, X)
        if hasattr(inner, "proba_and_typicality"):
            known, typical = inner.proba_and_typicality(X)
        else:
            known = check_posteriors(inner.predict_proba(X), len(self.class_indices))
            typical = inner.class_log_density(X) if hasattr(inner, "class_log_density") else 0 * known
        if np.array_equal(self.class_indices, np.arange(n_classes)):
            return np.ascontiguousarray(known), typical
        posteriors, typicality = np.zeros((len(known), n_classes)), np.full((len(known), n_classes), -np.inf)
        posteriors[:, self.class_indices], typicality[:, self.class_indices] = known, typical
        return posteriors, typicality


def read_together(members: list[Fitted], X: Any, n_classes: int) -> tuple[Array, Array]:
    """The median of the members' readings. Unlike a mean, it is as sharp as the members that were judged."""
    if len(members) == 1:
        return members[0].read(X, n_classes)
    posteriors, typicality = np.median([member.read(X, n_classes) for member in members], axis=0)
    posteriors += np.finfo(float).tiny  # where the members all disagree, every median is 0
    return posteriors / posteriors.sum(axis=1, keepdims=True), typicality


def out_of_fold(
    estimator: Any, examples: Examples, classes: Array, folds: Array, verbose: bool
) -> tuple[list[Fitted], Array, Array, Array]:
    """A fit without each fold. Then each row's posteriors, typicalities and class, as that fit knows them."""
    config, parts = get_config(), [folds == fold for fold in np.unique(folds)]

    def without(part: Array) -> tuple[Fitted, tuple[Array, Array]]:
        with config_context(**config):  # scikit-learn's settings don't reach joblib's workers unaided
            member = Fitted.on(estimator, examples.take(np.flatnonzero(~part)), classes)
            return member, member.read(examples.take(np.flatnonzero(part)).X, len(classes))

    results = Parallel()(
        delayed(without)(part) for part in Progress(parts, desc="Folds", disable=not verbose)
    )
    readings, labels = np.empty((2, len(folds), len(classes))), np.searchsorted(classes, examples.y)
    for part, (member, reading) in zip(parts, results, strict=True):
        readings[:, part] = reading
        labels[part & ~np.isin(labels, member.class_indices)] = UNSEEN
    return [member for member, _ in results], readings[0], readings[1], labels


def innermost(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The classifier inside frozen estimators, searches and pipelines, and `X` as it reaches it."""
    if isinstance(estimator, FrozenEstimator):
        return innermost(estimator.estimator, X)
    if isinstance(estimator, Pipeline):
        # Samplers, which act only in fitting, have no transform. Nor has "passthrough".
        steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        return innermost(estimator[-1], reduce(lambda rows, step: step.transform(rows), steps, X))
    return (
        innermost(estimator.best_estimator_, X) if hasattr(estimator, "best_estimator_") else (estimator, X)
    )


def with_choices(fitted: Any) -> Any:
    """An unfitted copy that repeats all that a mixture classifier chose. None where no copy can."""
    if not isinstance(fitted, Pipeline):
        # Other densities choose their own size or width, anew in each fold.
        repeatable = isinstance(getattr(fitted, "density", None), GaussianMixture | None)
        return fitted.with_choices() if repeatable and hasattr(fitted, "with_choices") else None
    last = with_choices(fitted[-1])
    return None if last is None else clone(fitted).set_params(**{fitted.steps[-1][0]: last})


def _groups_parameter(estimator: Any) -> list[str]:
    """The name under which the estimator's `fit` takes groups, if it does."""
    if isinstance(estimator, Pipeline):
        return [f"{estimator.steps[-1][0]}__{name}" for name in _groups_parameter(estimator[-1])]
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    splits_by_group = splitter.consumes("split", ["groups"])
    return ["groups"] if splits_by_group or has_fit_parameter(estimator, "groups") else []


def number_copies(X: Any, n_rows: int, classes: Array | None = None) -> Array:
    """`copies_as_subjects` for whatever a classifier may take: text, empty cells, images or sparse rows."""
    if issparse(X):
        X = X.toarray() if X.shape[1] <= DENSE_COLUMNS else X @ unrelated(X.shape[1])
    try:
        table = as_frame(X if is_frame(X) else np.ma.asarray(X).reshape(n_rows, -1))
        columns = [cells if cells.dtype.kind == "f" else pd.factorize(cells)[0] for _, cells in table.items()]
    except (TypeError, ValueError):  # rows of unequal shapes, or cells that can't be hashed
        rows = X.to_numpy() if is_frame(X) else X
        columns = [pd.factorize(pd.Series([pickle.dumps(row) for row in rows]))[0]]
    numbers = pd.DataFrame(dict(enumerate(columns or [range(n_rows)]))).to_numpy(float, na_value=np.nan)
    return pd.factorize(copies_as_subjects(numbers, classes))[0]


def far_thresholds(typicality: Array) -> Array:
    """For each class, the typicality under which a row is far from it, on that class's own scale.

    Of the rows that are nearest to the class, take the first percentile, less its gap to the tenth. In an
    exponential tail, one row in 1,000 lies under that, and a margin spares most of those. A few wild rows
    don't move it. A class with few rows takes the threshold of all rows, where that is lower.
    """

    def threshold(values: Array) -> float:
        first, tenth = np.percentile(values, [1, 10], method="higher")
        return first - (tenth - first) - FAR_MARGIN

    nearest, best = typicality.argmax(axis=1), typicality.max(axis=1)
    thresholds = np.full(typicality.shape[1], threshold(best))
    for j in np.unique(nearest):
        own = best[nearest == j]
        thresholds[j] = threshold(own) if len(own) >= PERCENTILE_ROWS else min(threshold(own), thresholds[j])
    return thresholds


def is_far(typicality: Array, thresholds: Array) -> Array:
    """Which rows are far from every class."""
    return reduce(np.logical_and, (typicality < thresholds).T)  # quicker than all(axis=1)
