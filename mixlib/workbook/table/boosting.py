"""Histogram boosting, as a rival to the mixtures on the user's table."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import OneHotEncoder

from mixlib.jit import Array
from mixlib.prepare.categories import LEAST_ROWS, MOST_LEVELS
from mixlib.storage.estimator import Estimator

MOST_INDICATORS = 1000  # of one column; each takes eight bytes a row


class Boosting(ClassifierMixin, Estimator):
    """scikit-learn's histogram boosting, for a DataFrame with text and missing cells.

    Trees are as sure of a row far outside the table as of one at its edge. So `mixtures`, an unfitted
    `MixtureClassifier`, is fitted beside them, only to say which rows are far from every class.
    """

    def __init__(self, mixtures: Any, random_state: Any = None) -> None:
        self.mixtures = mixtures
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Any, groups: Any = None) -> Self:
        self.mixtures_ = clone(self.mixtures).fit(X, y, groups)
        self.text_ = [name for name in X if X[name].dtype.kind not in "iuf"]
        self.numeric_ = [name for name in X if name not in self.text_ and X[name].notna().any()]
        self.encoder_ = OneHotEncoder(
            sparse_output=False,
            handle_unknown="ignore",
            min_frequency=LEAST_ROWS,
            max_categories=MOST_INDICATORS,
        )
        if self.text_:
            self.encoder_.fit(self._text(X))
        # Its early stopping would split subjects, and refuses a class of one row.
        self.trees_ = HistGradientBoostingClassifier(early_stopping=False, random_state=self.random_state)
        if any(X[name].nunique() > MOST_LEVELS for name in self.text_):
            self.trees_.set_params(min_samples_leaf=LEAST_ROWS)  # or no tree could single out a rare level
        self.classes_ = self.trees_.fit(self._encode(X), y).classes_
        return self

    @property
    def feature_names_in_(self) -> Array:
        return self.mixtures_.feature_names_in_

    def with_choices(self) -> Self:
        """It has no search to skip. With this method, the fit on all rows answers, in place of the folds'."""
        return clone(self)

    def predict_proba(self, X: pd.DataFrame) -> Array:
        return self.trees_.predict_proba(self._encode(X))

    def proba_and_typicality(self, X: pd.DataFrame) -> tuple[Array, Array]:
        return self.predict_proba(X), self.mixtures_.proba_and_typicality(X)[1]

    def _text(self, X: pd.DataFrame) -> Array:
        return X[self.text_].astype(object).fillna("").to_numpy(str)

    def _encode(self, X: pd.DataFrame) -> Array:
        numbers = X[self.numeric_].to_numpy(float)
        return np.hstack([numbers, self.encoder_.transform(self._text(X))]) if self.text_ else numbers
