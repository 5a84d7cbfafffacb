"""Probabilities that come from elsewhere, such as a network, standing in for a fitted classifier."""

from os.path import commonprefix
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from mixlib.checks import check_labels
from mixlib.decide.problem import check_posteriors
from mixlib.jit import Array
from mixlib.prepare.column import name_key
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
        labels, names = check_labels(y, len(X))[0], _names(X)
        self.classes_, self.names_, self.n_features_in_ = labels, names, np.shape(X)[1]
        columns = pd.Index(names or range(self.n_features_in_))
        if pd.Index(labels).isin(columns).all() and len(columns) > len(labels):
            self.classes_ = np.sort(np.array(columns.tolist()))
        places = _places(names, self.classes_)
        is_partly_named = places is None and pd.Index(labels).astype(str).isin(map(str, names)).any()
        if len(self.classes_) != len(columns) or is_partly_named:
            raise ValueError(
                f"X must have one column of probabilities for each of the labels {labels.tolist()}, "
                f"named by them or in that order, but its columns are {columns.tolist()}."
            )
        self.needs_names_ = places is not None and places != sorted(places)
        return self

    def predict_proba(self, X: Any) -> Array:
        names, classes = _names(X), self.classes_.tolist()
        if (places := _places(names, self.classes_)) is not None:
            X = as_frame(X).iloc[:, places]
        elif names not in ([], self.names_):
            raise ValueError(f"The columns {names} must be named by the classes {classes}, or not at all.")
        elif self.needs_names_:
            raise ValueError(
                "The columns given to fit were not in sorted order, so those of an array could be in either. "
                f"Give a frame whose columns are named {classes}."
            )
        return check_posteriors(as_frame(X) if is_frame(X) else X, len(classes))


def _names(X: Any) -> list[Any]:
    """An array has none, and nor has a frame whose columns are only numbered."""
    names = list(as_frame(X).columns) if is_frame(X) else []
    return [] if names == list(range(len(names))) else names


def _places(names: list[Any], classes: Array) -> list[int] | None:
    """Each class's column, if the names tell: as they are, or in any case and less what they all share."""
    for spell in (lambda words: list(map(str, words))), _stems:
        columns, wanted = spell(names), spell(classes.tolist())
        if sorted(columns) == sorted(set(wanted)) == sorted(wanted):
            return list(map(columns.index, wanted))
    return None


def _stems(names: list[Any]) -> list[str]:
    """P(Cat) and P(Dog) give cat and dog."""
    words = list(map(name_key, names))
    for _ in "start", "end":
        shared = len(commonprefix(words))
        words = [word[shared:][::-1] for word in words]
    return words
