"""A classifier whose answers are sets of classes, and keep their limits on new rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from mixlib.checks import all_or_nothing, check_choice, check_count, check_labels, label_indices
from mixlib.classify import MixtureClassifier
from mixlib.constrained.posteriors import (
    Examples,
    Fitted,
    far_thresholds,
    innermost,
    is_far,
    number_copies,
    out_of_fold,
    read_together,
    with_choices,
)
from mixlib.decide import Problem, Rule, class_selective, solve
from mixlib.decide.calibration import Labelled, answer, calibrate, require_subjects
from mixlib.decide.problem import UNSEEN
from mixlib.decide.recalibration import Recalibration
from mixlib.decide.report import report
from mixlib.folds import deal, number_groups
from mixlib.jit import Array
from mixlib.prepare.missing import listed
from mixlib.prepare.schema import Schema, is_frame
from mixlib.storage.estimator import Estimator

MAX_ERROR = 0.05  # what max_error="auto" means, unless a problem is given
DRAWS = 20_000  # from the fitted densities: they put the plug-in rule's integrals within about 0.001
FROZEN_PARTS = 5  # a frozen estimator needs no rows, so one part in five is enough to design the rules
RARE = 0.1  # a training set of even 50 rows would hardly miss a label with a larger share
LIMITS = "max_error", "max_indistinct", "max_class_error", "max_rejected", "error_cost", "reject_cost"


class ConstrainedClassifier(ClassifierMixin, Estimator):
    """Answer with one class, several or all, at the least loss that keeps the limits on new rows.

    An answer with all classes is *no decision*. If the estimator has densities, a row that is far from
    every class gets none.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, optional
        `MixtureClassifier()` by default. It may be a pipeline. Wrap one that is already fitted in
        scikit-learn's `FrozenEstimator`, and give `fit` rows that it has not seen.
    max_error : float, None or "auto"
        The share of answers that may lack the true class. "auto" is 0.05, unless `problem` is given.
    max_indistinct : float, optional
        The share that may hold it with others, but not all. At 0, an answer is one class or no decision.
    confidence : float
        The share of training sets in which all the limits hold together.
    calibration : {"cv", "holdout", "plug-in"}
        "cv" checks the limits on out-of-fold labels, and its confidence is measured. "holdout" fits on half
        of the subjects and checks on the rest, and its confidence is proved. "plug-in" trusts the
        posteriors, as Jrad et al. do, and usually breaks the limits.
    max_class_error : float or {label: float}, optional
        The share of a class's rows whose answer may lack it. A number limits every class.
    max_rejected : float, optional
        The share of rows that may get no decision.
    error_cost : float or {label: float}, optional
        The cost of an error, by true class. It is 1 where not given.
    reject_cost : float, optional
        The cost of no decision, 1 by default. A right set S costs reject_cost (|S| - 1) / (N - 1).
    problem : DecisionProblem, optional
        Options, costs and limits of your own, in place of the `max_` limits and the two costs.
    cv : int
        The number of folds.
    random_state : int or Generator, optional
    verbose : bool
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. Under "holdout", one that occurs only in the judging half is left out.
    estimator_ : classifier
        Fitted on all rows, or under "holdout" on half.
    members_ : list of Fitted
        The classifiers whose median posteriors answer. Under "cv" they are those of the folds. But if the
        estimator is frozen, or its folds can repeat its choices, there is only `estimator_`.
    problem_ : Problem
    rule_ : Rule or None
        With its loss and risks on the rows that judged it. None if no row gets a decision.
    recalibration_ : Recalibration or None
    far_below_ : ndarray (classes,)
        A row is far if its typicality, a class log-density, is under these for every class.
    design_rows_, test_rows_ : Labelled
        The posteriors and labels that `with_limits` reuses.
    schema_ : Schema or None
        What the columns of a frame given to `fit` mean. A new frame's are matched to them by name, and reach
        the estimator in the types and spellings that it learned from.
    column_names_ : list or None
        Their names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ConstrainedClassifier(GaussianNB(), max_error=0.03, random_state=0).fit(X, y)
    >>> model.predict_set([[5.0, 3.4, 1.5, 0.2], [6.1, 2.8, 4.9, 1.6]]).astype(int)
    array([[1, 0, 0],
           [0, 1, 1]])
    """

    def __init__(
        self,
        estimator: Any = None,
        max_error: float | str | None = "auto",
        max_indistinct: float | None = None,
        confidence: float = 0.9,
        calibration: str = "cv",
        *,
        max_class_error: Any = None,
        max_rejected: float | None = None,
        error_cost: Any = None,
        reject_cost: float | None = None,
        problem: Problem | None = None,
        cv: int = 5,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.max_error = max_error
        self.max_indistinct = max_indistinct
        self.confidence = confidence
        self.calibration = calibration
        self.max_class_error = max_class_error
        self.max_rejected = max_rejected
        self.error_cost = error_cost
        self.reject_cost = reject_cost
        self.problem = problem
        self.cv = cv
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: Any = None, *, schema: Schema | None = None) -> Self:
        """Fit the estimator, and learn a rule that keeps the limits.

        Parameters
        ----------
        X : whatever the estimator takes
        y : array (rows,)
        groups : array (rows,), optional
            Each row's subject, such as its patient. The limits then hold for new subjects.
            Without it, the copies of a row count as one subject.
        schema : Schema, optional
            The one by which X was read from a file, to keep its units and decimal marks for new files.
        """
        check_choice(self.calibration, "calibration", ("cv", "holdout", "plug-in"))
        rng = np.random.default_rng(self.random_state)
        everything = self._examples(X, y, groups)
        self.schema_ = schema or self._schema(everything)
        design, test = self._split(everything, rng)
        problem = self._problem()
        with config_context(enable_metadata_routing=False):  # groups go to the estimator by name
            if self.calibration == "plug-in":
                self._trust(everything)
            else:
                require_subjects(
                    problem, self._indices(test.y), test.subjects, self.confidence, test is not design
                )
                with self._naming_rows_of(everything, design):
                    self._label(design, test, rng)
        return self._solve(problem)

    def _examples(self, X: Any, y: Any, groups: Any) -> Examples:
        """The rows with their labels and subjects, checked. It finds the classes too."""
        estimator, (X,) = self._estimator(), indexable(X)
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"The estimator must have predict_proba, and {estimator!r} has none.")
        if not (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)):
            raise ValueError("X has no rows.")
        if self._is_frozen:
            self.classes_ = np.sort(estimator.classes_)
            y = _known_or_rare(y, self.classes_, n_rows)
        else:
            self.classes_, codes = check_labels(y, n_rows)
            y = self.classes_[codes]
        subjects = (
            number_copies(X, n_rows, self._indices(y)) if groups is None else number_groups(groups, n_rows)
        )
        return Examples(X, y, subjects, grouped=groups is not None)

    def _schema(self, examples: Examples) -> Schema | None:
        missing = (
            listed(self._estimator().missing_values)
            if isinstance(self._estimator(), MixtureClassifier)
            else ()
        )
        return Schema.learn(examples.X, missing, examples.subjects) if is_frame(examples.X) else None

    def _split(self, everything: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        """The *design* rows, which fit the estimator and shape the rules, and the *test* rows.

        They are the same rows, except under "holdout". Its proof needs test rows that are independent of the
        others, so the split is not stratified, and they may not add to the list of classes.
        """
        if self.calibration != "holdout":
            return everything, everything
        part = deal(everything.subjects, FROZEN_PARTS if self._is_frozen else 2, rng)
        design, test = (everything.take(np.flatnonzero(rows)) for rows in (part == 0, part > 0))
        if not self._is_frozen and self.problem is None:
            named = [*_keys(self.error_cost), *_keys(self.max_class_error)]
            self.classes_ = self.classes_[pd.Index(self.classes_).isin([*design.y, *named])]
        if len(self.classes_) < 2:
            raise ValueError(
                f"Too few rows are outside the class {self.classes_[0]} to hold any of them out."
            )
        return design, test

    @contextmanager
    def _naming_rows_of(self, everything: Examples, design: Examples) -> Iterator[None]:
        """An error in one part would name a row of that part. Have the estimator name the user's own."""
        try:
            yield
        except ValueError:
            if design is not everything:
                Fitted.on(self._estimator(), everything, np.unique(everything.y)).estimator.predict_proba(
                    everything.X
                )
            raise

    def _fit_estimator(self, examples: Examples) -> None:
        self.members_ = [Fitted.on(self._estimator(), examples, self.classes_)]
        self.estimator_ = self.members_[0].estimator

    def _trust(self, examples: Examples) -> None:
        """Jrad et al., section 4: take the estimated densities as true, and integrate by sampling them."""
        self._fit_estimator(examples)
        inner, X = innermost(self.estimator_, examples.X)
        if hasattr(inner, "sample") and hasattr(inner, "class_log_density"):
            X = inner.sample(DRAWS)[0]
        posteriors, typicality = Fitted(inner, self.members_[0].class_indices).read(X, len(self.classes_))
        self.recalibration_: Recalibration | None = None
        self.far_below_ = far_thresholds(typicality)
        self.design_rows_ = self.test_rows_ = Labelled(posteriors, *np.empty((3, 0), int))

    def _label(self, design: Examples, test: Examples, rng: np.random.Generator) -> None:
        """Get the posteriors of the labelled rows that will shape the rules, and of those that judge them.

        Under "cv" the design rows judge, out of fold. The same rows in sample can then only veto a rule.
        """
        self._fit_estimator(design)
        labels = true = self._indices(design.y)
        if self._is_frozen:
            posteriors, typicality = own = self._read(design.X)
        else:
            n_folds = check_count(self.cv, "cv", least=2)
            folds = deal(np.unique(design.subjects, return_inverse=True)[1], n_folds, rng, labels)
            chosen = with_choices(self.estimator_)
            members, posteriors, typicality, labels = out_of_fold(
                self._estimator() if chosen is None else chosen, design, self.classes_, folds, self.verbose
            )
            # Nothing has judged the fit on all rows, which may differ from these in kind, or be far worse.
            if chosen is None and test is design:
                self.members_ = members
            own = self._read(design.X)
        self.recalibration_ = soften = Recalibration.fit(posteriors[true != UNSEEN], true[true != UNSEEN])
        self.far_below_ = np.minimum(far_thresholds(typicality), far_thresholds(own[1]))
        coins = None if test is design else rng.random(max(design.subjects.max(), test.subjects.max()) + 1)
        far = is_far(typicality, self.far_below_)
        self.design_rows_ = Labelled(soften(posteriors), labels, far, design.subjects, coins)
        posteriors, typicality = own if test is design else self._read(test.X)
        far = is_far(typicality, self.far_below_)
        self.test_rows_ = Labelled(soften(posteriors), self._indices(test.y), far, test.subjects, coins)

    def with_limits(self, **limits: Any) -> Self:
        """A copy with other limits, costs, `confidence` or `problem`, named as in the constructor.

        Nothing is refitted: the copy shares this model's estimator.
        """
        check_is_fitted(self)
        for name in limits:
            check_choice(name, "What with_limits changes", (*LIMITS, "confidence", "problem"))
        changed = copy(self)
        changed.__dict__.update(limits)  # set_params fails on an estimator that an older scikit-learn stored
        return changed._solve(changed._problem())

    def predict_set(self, X: Any) -> Array:
        """bool (rows, classes_): the classes in each row's answer. All True means no decision."""
        answers = self.predict_option(X)
        return self.problem_.as_sets(answers)

    def predict_option(self, X: Any) -> Array:
        """Each row's index into the problem's `options`, or its set where the problem lists none."""
        posteriors, far = self._posteriors(X)
        return answer(self.problem_, self.rule_, posteriors, far)

    def predict_proba(self, X: Any) -> Array:
        """The recalibrated posteriors that the rule sees."""
        return self._posteriors(X)[0]

    def predict(self, X: Any) -> Array:
        """The most probable class. The limits are on `predict_set`, not on this."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def report(self, X: Any, y: Any, groups: Any = None) -> pd.DataFrame:
        """How the answers fare on new rows.

        A row whose label is not in `classes_` counts as an error, unless it gets no decision.

        Parameters
        ----------
        X, y, groups
            As for `fit`.

        Returns
        -------
        DataFrame
            A row for each limit, the error, the shares of indistinct, rejected and single answers, the loss,
            and each class's error. The columns are the `value` (a mean over rows), the `low` and `high` ends
            of its 95% interval, the `limit` if any, and the number of `rows` that it was measured on.
        """
        answers = self.predict_option(X)
        subjects = np.arange(len(answers)) if groups is None else number_groups(groups, len(answers))
        return report(self.problem_, answers, y, subjects)

    def frontier(self, X: Any, y: Any, max_errors: Iterable[float]) -> pd.DataFrame:
        """For each limit on the error: the risks and loss on these rows, and the share of single answers."""
        (posteriors, far), values = self._posteriors(X), {}
        for limit in max_errors:
            model = self.with_limits(max_error=limit)
            answers = answer(model.problem_, model.rule_, posteriors, far)
            values[limit] = report(model.problem_, answers, y, np.arange(len(answers)))["value"]
        table = pd.DataFrame(values, index=["error", "indistinct", "rejected", "loss", "single"])
        return table.T.rename_axis("max_error")

    @property
    def column_names_(self) -> list[Any] | None:
        return self.schema_.names if self.schema_ else None

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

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
        default = MixtureClassifier(random_state=self.random_state, verbose=self.verbose)
        return default if self.estimator is None else self.estimator

    def _indices(self, y: Array) -> Array:
        """Each label's index into `classes_`, or UNSEEN."""
        return pd.Index(self.classes_).get_indexer(y)

    def _problem(self) -> Problem:
        if not isinstance(self.confidence, Real) or not 0 < float(self.confidence) < 1:
            raise ValueError(f"confidence must be between 0 and 1, such as 0.9, not {self.confidence!r}.")
        limits = {name: getattr(self, name) for name in LIMITS}
        if self.max_error == "auto":
            limits["max_error"] = MAX_ERROR if self.problem is None else None
        if self.problem is None:
            return class_selective(len(self.classes_), classes=self.classes_.tolist(), **limits)
        if given := [name for name in limits if limits[name] is not None]:
            raise ValueError(
                f"Give either a problem or {given[0]}: a model's limits and costs are then in its problem, "
                "and problem.with_limits(...) changes the limits."
            )
        return self.problem.for_classes(self.classes_.tolist())

    def _solve(self, problem: Problem) -> Self:
        design, test = self.design_rows_, self.test_rows_
        if self.calibration == "plug-in":
            self.rule_: Rule | None = solve(problem, test.posteriors)
        else:
            self.rule_ = calibrate(problem, design, test, self.confidence, self.calibration == "holdout")
        self.problem_ = problem
        return self

    def _read(self, X: Any) -> tuple[Array, Array]:
        X = self.schema_.conform(X) if self.schema_ and is_frame(X) else X
        return read_together(self.members_, X, len(self.classes_))

    def _posteriors(self, X: Any) -> tuple[Array, Array]:
        """Recalibrated posteriors, and which rows are far from every class."""
        if "rule_" not in vars(self):  # scikit-learn's check takes longer than answering a row
            check_is_fitted(self, "rule_")
        posteriors, typicality = self._read(X)
        soften = self.recalibration_
        return soften(posteriors) if soften else posteriors, is_far(typicality, self.far_below_)


def _known_or_rare(y: Any, classes: Array, n_rows: int) -> Array:
    """Labels for a frozen estimator. It may have missed a rare one, but a common one must be a mistake."""
    shares = pd.Series(np.ravel(y)).value_counts(normalize=True)
    labels = pd.Index(classes).append(shares.index[shares < RARE]).unique().to_numpy()
    return labels[label_indices(labels, y, n_rows)]


def _keys(by_label: Any) -> Iterable[Any]:
    return by_label.keys() if hasattr(by_label, "keys") else ()


def set_scorer(model: Any, X: Any, y: Any) -> float:
    """Minus the mean loss of a model's sets: pass it as `scoring` to a scikit-learn search.

    Parameters
    ----------
    model : fitted ConstrainedClassifier, or a pipeline that ends in one
    X, y
        Rows that it was not fitted on, and their labels.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.naive_bayes import GaussianNB
    >>> model = ConstrainedClassifier(GaussianNB(), max_error=0.2, random_state=0)
    >>> cross_val_score(model, *load_iris(return_X_y=True), scoring=set_scorer, cv=2).mean().round(2)
    np.float64(-0.06)
    """
    model, X = innermost(model, X)
    return -float(model.report(X, y).loc["loss", "value"])
