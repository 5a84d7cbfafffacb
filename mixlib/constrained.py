"""A classifier whose answers are sets of classes, and keep their limits on new rows."""

from collections.abc import Iterable, Mapping
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import all_or_nothing, check_choice, check_count, check_labels, label_indices
from mixlib.classify import MixtureClassifier
from mixlib.decide.bounds import Bounds, require_rows
from mixlib.decide.calibration import Labelled, Recalibration, calibrate
from mixlib.decide.problem import Problem, class_selective
from mixlib.decide.solver import Rule, solve
from mixlib.jit import Array
from mixlib.posteriors import innermost, least_density, out_of_fold, read

DRAWS = 20_000  # rows drawn from the fitted densities, for the plug-in rule's integral
LIMITS = "max_error", "max_indistinct", "max_class_error", "confidence", "problem"


class ConstrainedClassifier(ClassifierMixin, BaseEstimator):
    """Answer with one class, several or all, at the least loss that keeps the limits (see `class_selective`).

    estimator        Any classifier with `predict_proba`; None means `MixtureClassifier()`. Wrap one that is
                     already fitted in scikit-learn's `FrozenEstimator`, and give `fit` rows it has not seen.
    max_error        The share of answers that may lack the true class.
    max_indistinct   The share that may hold it with others, but not all. 0 leaves one class or no decision.
    confidence       The share of training sets in which all the limits hold together.
    calibration      "cv" checks the limits on out-of-fold labels: its confidence is measured.
                     "holdout" fits on half of the rows and checks on the rest: its confidence is proved.
                     "plug-in" trusts the posteriors, as Jrad et al. do, and usually breaks the limits.
    max_class_error  {label: limit} on the error among the rows of a class.
    problem          A `DecisionProblem` in place of the three limits. Its columns follow the sorted labels.
    cv               The number of folds.

    If the estimator has `class_log_density`, a row far from every class gets no decision.

    After `fit`: `classes_`, `estimator_`, `problem_`, `rule_` (None if all rows are rejected),
    `recalibration_`, `far_below_` (a log-density), and `design_rows_` and `test_rows_`, which hold the
    posteriors and labels that `with_limits` reuses.
    """

    def __init__(
        self,
        estimator: Any = None,
        max_error: float | None = 0.05,
        max_indistinct: float | None = None,
        confidence: float = 0.9,
        calibration: str = "cv",
        *,
        max_class_error: Mapping[Any, float] | None = None,
        problem: Problem | None = None,
        cv: int = 5,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_error = max_error
        self.max_indistinct = max_indistinct
        self.confidence = confidence
        self.calibration = calibration
        self.max_class_error = max_class_error
        self.problem = problem
        self.cv = cv
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        check_choice(self.calibration, "calibration", ("cv", "holdout", "plug-in"))
        check_count(self.cv, "cv", least=2)
        estimator, rng = self._estimator(), np.random.default_rng(self.random_state)
        frozen = isinstance(estimator, FrozenEstimator)
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"The estimator must have predict_proba, and {estimator!r} has none.")
        (X,) = indexable(X)
        if not (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)):
            raise ValueError("X has no rows.")
        classes, labels = check_labels(y, n_rows)
        if frozen:
            known = np.sort(estimator.classes_)
            classes, labels = known, label_indices(known, y, n_rows)
        problem = self._problem(classes)

        # `first` rows fit the estimator, unless it is frozen, and design the rules. `test` rows judge them.
        first = test = np.arange(n_rows)
        proved = self.calibration == "holdout"
        if proved:  # not stratified: the proof needs test rows that are independent of the others
            first, test = np.split(rng.permutation(n_rows), [max(n_rows // (5 if frozen else 2), 1)])
        if self.calibration != "plug-in":
            require_rows(problem, labels[test], self.confidence, proved)
        try:
            self._learn(estimator, X, classes, labels, (first, test), rng)
        except ValueError:
            if proved:  # it would name a row of the shuffled part: let it name the user's own
                estimator.predict_proba(X) if frozen else clone(estimator).fit(X, classes[labels])
            raise
        return self._solve(problem)

    def _learn(
        self, estimator: Any, X: Any, classes: Array, labels: Array, split: tuple[Array, Array], rng: Any
    ) -> None:
        """All that doesn't depend on the limits."""
        (first, test), y = split, classes[labels]
        frozen, proved = isinstance(estimator, FrozenEstimator), self.calibration == "holdout"
        X_first = _safe_indexing(X, first) if proved else X
        fitted = estimator if frozen else clone(estimator).fit(X_first, y[first])

        if self.calibration == "plug-in":
            inner, X_inner = innermost(fitted, X)
            draws = hasattr(inner, "sample") and hasattr(inner, "class_log_density")
            posteriors, density = read(inner, inner.sample(DRAWS)[0] if draws else X_inner, classes)
            far_below, recalibration = least_density(density), None
            design = tested = Labelled(posteriors, labels[:0], labels[:0])
        else:
            own = read(fitted, X_first, classes)
            unseen = own if frozen else out_of_fold(estimator, X_first, y[first], classes, self.cv, rng)
            judged = read(fitted, _safe_indexing(X, test), classes) if proved else own
            far_below = min(least_density(own[1]), least_density(unseen[1]))
            recalibration = Recalibration.fit(unseen[0], labels[first])
            design = tested = Labelled(recalibration(unseen[0]), labels[first], unseen[1] < far_below)
            if judged is not unseen:
                tested = Labelled(recalibration(judged[0]), labels[test], judged[1] < far_below)

        self.estimator_, self.classes_ = fitted, classes
        self.recalibration_, self.far_below_ = recalibration, far_below
        self.design_rows_, self.test_rows_ = design, tested

    def with_limits(self, **limits: Any) -> Self:
        """A copy with other `max_error`, `max_indistinct`, `max_class_error`, `confidence` or `problem`.

        Nothing is refitted: the copy shares this model's estimator.
        """
        check_is_fitted(self)
        for name in limits:
            check_choice(name, "What with_limits changes", LIMITS)
        changed = copy(self).set_params(**limits)
        if limits.get("max_error") is not None and changed.problem is not None:
            raise ValueError("This model's limits are in its problem: pass problem=problem.with_limits(...).")
        return changed._solve(changed._problem(self.classes_))

    def predict_set(self, X: Any) -> Array:
        """bool (rows, classes_): the classes in each row's answer. All True means no decision."""
        answers = self.predict_option(X)
        return self.problem_.as_sets(answers)

    def predict_option(self, X: Any) -> Array:
        """Each row's index into the problem's `options`, or its set where the problem lists none."""
        return self._answer(*self._posteriors(X))

    def predict_proba(self, X: Any) -> Array:
        """The recalibrated posteriors that the rule sees."""
        return self._posteriors(X)[0]

    def predict(self, X: Any) -> Array:
        """The most probable class. The limits are on `predict_set`, not on this."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def report(self, X: Any, y: Any) -> pd.DataFrame:
        """Each risk, the share rejected and the loss on new rows, with 95% intervals, limits and row counts.

        An interval is exact where the cost takes two values, and wider than need be elsewhere.
        """
        return self._report(self.predict_option(X), y)

    def frontier(self, X: Any, y: Any, max_errors: Iterable[float]) -> pd.DataFrame:
        """For each limit on the error: the risks and loss on these rows, and the share of single answers."""
        seen, table = self._posteriors(X), {}
        for limit in max_errors:
            model = self.with_limits(max_error=limit)
            sets = model._answer(*seen)
            # Measured even where they aren't limited.
            model.problem_ = class_selective(len(self.classes_), 1, 1)
            table[limit] = {**model._report(sets, y)["value"], "single": (sets.sum(axis=1) == 1).mean()}
        return pd.DataFrame(table).T.rename_axis("max_error")

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        return tags

    def _estimator(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return MixtureClassifier(random_state=self.random_state)

    def _problem(self, classes: Array) -> Problem:
        if not isinstance(self.confidence, Real) or not 0 < float(self.confidence) < 1:
            raise ValueError(f"confidence must be between 0 and 1, such as 0.9, not {self.confidence!r}.")
        if self.problem is None:
            limits = self.max_error, self.max_indistinct, self.max_class_error
            return class_selective(len(classes), *limits, classes=classes.tolist())
        if self.max_error not in (None, 0.05) or self.max_indistinct is not None or self.max_class_error:
            raise ValueError("Give either a problem or the max_ limits: a problem holds its own limits.")
        if self.problem.n_classes != len(classes):
            raise ValueError(
                f"The problem has {self.problem.n_classes} classes, but there are {len(classes)}."
            )
        return self.problem

    def _solve(self, problem: Problem) -> Self:
        design, test = self.design_rows_, self.test_rows_
        if self.calibration == "plug-in":
            self.rule_: Rule | None = solve(problem, test.posteriors)
        else:
            self.rule_ = calibrate(problem, design, test, self.confidence, self.calibration == "holdout")
        self.problem_ = problem
        return self

    def _posteriors(self, X: Any) -> tuple[Array, Array]:
        """Recalibrated posteriors, and which rows are far from every class."""
        if "rule_" not in vars(self):
            check_is_fitted(self, "rule_")
        posteriors, density = read(self.estimator_, X, self.classes_)
        if self.recalibration_:
            posteriors = self.recalibration_(posteriors)
        return posteriors, density < self.far_below_

    def _answer(self, posteriors: Array, far: Array) -> Array:
        problem = self.problem_
        if self.rule_ is None:
            return np.repeat(np.asarray(problem.no_decision), len(far), axis=0)
        answers = problem.answer(posteriors, self.rule_.cost, self.rule_.slope)
        if problem.no_decision is not None:
            answers[far] = problem.no_decision
        return answers

    def _report(self, answers: Array, y: Any) -> pd.DataFrame:
        problem, labels = self.problem_, label_indices(self.classes_, y, len(answers))
        truth = 1.0 * (labels[:, None] == np.arange(problem.n_classes))
        loss, *risks = problem.table @ problem.mass(answers, truth)
        totals = np.array([*risks, problem.as_sets(answers).all(axis=1).sum(), loss])
        n = np.array([*problem.shares(truth.sum(axis=0)), len(labels), len(labels)], int)
        bounds = Bounds(
            np.vstack([problem.table[1:], np.arange(problem.table.shape[1]) > 0, problem.table[0]])
        )
        counts = bounds.count(totals, n)
        columns = {
            "value": totals / np.where(n > 0, n, np.nan),
            "low": bounds.lower(counts, n, 0.025),
            "high": bounds.upper(counts, n, 0.025),
            "limit": [*problem.limits, np.nan, np.nan],
            "rows": n,
        }
        return pd.DataFrame(columns, index=[*problem.names, "rejected", "loss"])
