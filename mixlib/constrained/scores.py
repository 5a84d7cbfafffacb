"""Probabilities that come from elsewhere, such as a network, standing in for a fitted classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from mixlib.checks import check_labels
from mixlib.decide.problem import check_posteriors
from mixlib.jit import Array
from mixlib.prepare.schema import as_frame, is_frame
from mixlib.storage.estimator import Estimator


class Scores(ClassifierMixin, Estimator):
    """What "precomputed" stands for. X has a column for each class, by name or in sorted order."""

    def fit(self, X: Any, y: Any) -> Self:
        """Find the classes. One that y lacks is known only by its column's name, or by its number."""
        if np.ndim(X) != 2:
            raise ValueError(
                f"Precomputed probabilities need a column for each class, not the shape {np.shape(X)}."
            )
        labels, names = check_labels(y, len(X))[0], pd.Index(as_frame(X).columns)
        is_named = pd.Index(labels).astype(str).isin(names.astype(str))
        self.classes_, self.n_features_in_ = labels, len(names)
        if is_named.all():
            others = names[~names.astype(str).isin(pd.Index(labels).astype(str))]
            self.classes_ = np.sort(
                np.append(labels, others.astype(type(labels.tolist()[0])).tolist() or labels[:0])
            )
        elif len(labels) != len(names) or (is_named.any() and not isinstance(names, pd.RangeIndex)):
            raise ValueError(
                f"X must have one column of probabilities for each of the labels {labels.tolist()}, "
                f"named by them or in that order, but its columns are {names.tolist()}."
            )
        self.needs_names_ = is_named.all() and list(names.astype(str)) != list(map(str, self.classes_))
        return self

    def predict_proba(self, X: Any) -> Array:
        if is_frame(X):
            X = as_frame(X)
            places = X.columns.astype(str).get_indexer(pd.Index(self.classes_).astype(str))
            X = X.iloc[:, places] if (places >= 0).all() else X
        elif self.needs_names_:
            raise ValueError(
                "The columns given to fit were not in sorted order, so those of an array could be in either. "
                f"Give a frame whose columns are named {self.classes_.tolist()}."
            )
        return check_posteriors(X, len(self.classes_))
