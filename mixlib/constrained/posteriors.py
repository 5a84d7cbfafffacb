"""Posteriors from any classifier: through its wrappers, out of fold, and with how far each row lies."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from mixlib.decide.problem import UNSEEN, check_posteriors
from mixlib.density import GaussianMixture
from mixlib.jit import Array, Progress

PERCENTILE_ROWS = 100  # the fewest rows that have a first percentile
FAR_MARGIN = 4  # in log-density: it puts the threshold of a Gaussian in the plane 4.7 deviations out


class Examples(NamedTuple):
    """The rows given to `fit`."""

    X: Any
    y: Array
    subjects: Array
    grouped: bool  # whether the user named the subjects
    rows: Array  # their positions among all

    def take(self, rows: Array) -> "Examples":
        return self._replace(
            X=_take_rows(self.X, rows), y=self.y[rows], subjects=self.subjects[rows], rows=self.rows[rows]
        )


def _take_rows(X: Any, rows: Array) -> Any:
    """The rows at these positions, in the kind of container that the user gave."""
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # a table of pandas or Arrow
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def _take_columns(X: Any, columns: Array | None) -> Any:
    return X if columns is None else (X if issparse(X) else np.asarray(X))[:, columns]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted classifier, and for each column of its posteriors, that class's index among all classes."""

    estimator: Any
    class_indices: Array
    columns: Array | None = None  # where X holds distances to all training rows: those that it learned from

    @classmethod
    def on(cls, estimator: Any, examples: Examples, classes: Array) -> Self:
        """Fit a copy of the estimator, unless it is frozen."""
        if isinstance(estimator, FrozenEstimator):
            return cls(estimator, np.searchsorted(classes, estimator.classes_))
        present = np.unique(examples.y)
        estimator = estimator if len(present) > 1 else DummyClassifier()  # a fold can hold all of a class
        groups = dict.fromkeys(_groups_parameter(estimator) if examples.grouped else [], examples.subjects)
        is_pairwise = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise
        columns = examples.rows if is_pairwise else None
        fitted = clone(estimator).fit(_take_columns(examples.X, columns), examples.y, **groups)
        order = np.argsort(np.argsort(fitted.classes_))
        return cls(fitted, np.searchsorted(classes, present[order]), columns)

    def read(self, X: Any, n_classes: int) -> tuple[Array, Array]:
        """Posteriors and typicalities, both (rows, classes). Without densities, every typicality is 0."""
        inner, X = innermost(self.estimator, _take_columns(X, self.columns))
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


def own_priors(estimator: Any) -> Any:
    """The priors that were given to the classifier inside frozen estimators, searches and pipelines."""
    if isinstance(estimator, Pipeline):
        return own_priors(estimator[-1])
    if isinstance(estimator, FrozenEstimator) or hasattr(estimator, "refit"):
        return own_priors(estimator.estimator)
    return getattr(estimator, "priors", None)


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
