"""A classifier whose answers are sets of classes, and keep their limits on new rows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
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
    out_of_fold,
    own_priors,
    read_together,
    with_choices,
)
from mixlib.constrained.scores import Scores
from mixlib.constrained.subjects import number_copies, warn_of_near_copies
from mixlib.decide import Problem, Rule, class_selective, solve
from mixlib.decide.calibration import Labelled, answer, calibrate, require_subjects
from mixlib.decide.priors import check_priors, shift_to
from mixlib.decide.problem import UNSEEN, tilts_of
from mixlib.decide.recalibration import Recalibration
from mixlib.decide.report import report
from mixlib.decide.thresholds import class_thresholds, has_many_class_limits
from mixlib.folds import deal, number_groups
from mixlib.jit import Array
from mixlib.prepare.missing import listed
from mixlib.prepare.schema import Schema, as_frame, is_frame
from mixlib.storage.estimator import Estimator

MAX_ERROR = 0.05  # what max_error="auto" means, unless a problem is given
DRAWS = 20_000  # from the fitted densities: they put the plug-in rule's integrals within about 0.001
FROZEN_PARTS = 5  # a frozen estimator needs no rows, so one part in five is enough to design the rules
RARE = 0.1  # a training set of even 50 rows would hardly miss a label with a larger share
LIMITS = (
    "max_error",
    "max_indistinct",
    "max_class_error",
    "max_rejected",
    "max_selective_error",
    "error_cost",
    "reject_cost",
)


class ConstrainedClassifier(ClassifierMixin, Estimator):
    """Answer with one class, several or all, at the least loss that keeps the limits on new rows.

    An answer with all classes is *no decision*. If the estimator has densities, a row that is far from
    every class gets none.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, or "precomputed", optional
        `MixtureClassifier()` by default. It may be a pipeline. Wrap one that is already fitted in
        scikit-learn's `FrozenEstimator`, and give `fit` rows that it has not seen. With "precomputed", X
        holds such a classifier's probabilities: a column for each class, by name or in sorted order.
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
    max_selective_error : float, optional
        The share of errors among the rows that get a decision.
    priors : {label: float} or list in sorted order, optional
        The classes' shares where the rule will be used. Probabilities, limits and reports then follow them.
        By default they are the estimator's own `priors`, or else the shares of the rows.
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
    thresholds_ : ndarray (classes,) or None
        With five class limits or more: the estimator's probability at which each class joins any answer.
        `rule_` then has only the other limits.
    priors_ : ndarray (classes,) or None
    recalibration_, shift_ : Recalibration or None
        What softens the estimator's posteriors, and what then takes them to the priors.
    far_below_ : ndarray (classes,)
        A row is far if its typicality, a class log-density, is under these for every class.
    design_rows_, test_rows_ : Labelled
        The posteriors and labels that `with_limits` reuses.
    schema_ : Schema or None
        What the columns of a frame given to `fit` mean. A new frame's are matched to them by name, and reach
        the estimator in the types and spellings that it learned from.
    column_names_ : list or None
        Their names.
    label_name_, group_name_ : str or None
        The names of y and `groups`, by which `mixlib predict` finds a file's labels and subjects.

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

    thresholds_: Array | None
    shift_: Recalibration | None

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
        max_selective_error: float | None = None,
        priors: Any = None,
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
        self.max_selective_error = max_selective_error
        self.priors = priors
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
        estimator = FrozenEstimator(Scores().fit(X, y)) if self._is_precomputed else self._estimator()
        everything = self._examples(estimator, X, y, groups)
        self.schema_ = schema or self._schema(everything)
        self.label_name_, self.group_name_ = getattr(y, "name", None), getattr(groups, "name", None)
        design, test = self._split(everything, rng)
        problem = self._problem()
        with config_context(enable_metadata_routing=False):  # groups go to the estimator by name
            if self.calibration == "plug-in":
                self._trust(estimator, everything)
            else:
                labels, proved = self._indices(test.y), test is not design
                require_subjects(problem, labels, test.subjects, self.confidence, proved, self._priors())
                with self._naming_rows_of(estimator, everything, design):
                    self._label(estimator, design, test, rng)
        return self._solve(problem)

    def _examples(self, estimator: Any, X: Any, y: Any, groups: Any) -> Examples:
        """The rows with their labels and subjects, checked. It finds the classes too."""
        (X,) = indexable(X)
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"The estimator must have predict_proba or be 'precomputed', not {estimator!r}.")
        if not (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)):
            raise ValueError("X has no rows.")
        if self._is_frozen:
            self.classes_ = np.sort(estimator.classes_)
            y = _known_or_rare(y, self.classes_, n_rows)
        else:
            self.classes_, codes = check_labels(y, n_rows)
            y = self.classes_[codes]
        if groups is not None:
            subjects = number_groups(groups, n_rows)
        elif self._is_precomputed:
            # A tree's few scores repeat, so only their equality counts, and not their values.
            scores = pd.factorize(tilts_of(estimator.predict_proba(X)))[0]
            subjects = number_copies(scores[:, None], n_rows, self._indices(y))
        else:
            subjects = number_copies(X, n_rows, self._indices(y))
            warn_of_near_copies(X, self._indices(y))
        return Examples(X, y, subjects, groups is not None, np.arange(n_rows))

    def _schema(self, examples: Examples) -> Schema | None:
        if is_frame(examples.X):
            missing = self.estimator.missing_values if isinstance(self.estimator, MixtureClassifier) else None
            return Schema.learn(examples.X, listed(missing), examples.subjects)
        if self._is_precomputed:  # so that a file's columns can be found, by the names of the classes
            return replace(Schema.learn(as_frame(examples.X).set_axis(self.classes_, axis=1)), named=False)
        return None

    def _split(self, everything: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
        """The *design* rows, which fit the estimator and shape the rules, and the *test* rows.

        They are the same rows, except under "holdout". Its proof needs test rows that are independent of the
        others, so the split is not stratified, and they may not add to the list of classes.
        """
        if self.calibration != "holdout":
            return everything, everything
        part = deal(everything.subjects, FROZEN_PARTS if self._is_frozen else 2, rng)
        design, test = (everything.take(np.flatnonzero(rows)) for rows in (part == 0, part > 0))
        if not self._is_frozen and self.problem is None and self._priors() is None:
            named = [*_keys(self.error_cost), *_keys(self.max_class_error)]
            self.classes_ = self.classes_[pd.Index(self.classes_).isin([*design.y, *named])]
        if len(self.classes_) < 2:
            raise ValueError(
                f"Too few rows are outside the class {self.classes_[0]} to hold any of them out."
            )
        return design, test

    @contextmanager
    def _naming_rows_of(self, estimator: Any, everything: Examples, design: Examples) -> Iterator[None]:
        """An error in one part would name a row of that part. Have the estimator name the user's own."""
        try:
            yield
        except ValueError:
            if design is not everything:
                classes = np.unique(everything.y)
                Fitted.on(estimator, everything, classes).estimator.predict_proba(everything.X)
            raise

    def _fit_estimator(self, estimator: Any, examples: Examples) -> None:
        self.members_ = [Fitted.on(estimator, examples, self.classes_)]
        self.estimator_ = self.members_[0].estimator

    def _trust(self, estimator: Any, examples: Examples) -> None:
        """Jrad et al., section 4: take the estimated densities as true, and integrate by sampling them."""
        self._fit_estimator(estimator, examples)
        inner, X = innermost(self.estimator_, examples.X)
        if hasattr(inner, "sample") and hasattr(inner, "class_log_density"):
            X = inner.sample(DRAWS)[0]
        posteriors, typicality = Fitted(inner, self.members_[0].class_indices).read(X, len(self.classes_))
        self.recalibration_: Recalibration | None = None
        self.far_below_ = far_thresholds(typicality)
        self.design_rows_ = self.test_rows_ = Labelled(posteriors, *np.empty((3, 0), int))

    def _label(self, estimator: Any, design: Examples, test: Examples, rng: np.random.Generator) -> None:
        """Get the posteriors of the labelled rows that will shape the rules, and of those that judge them.

        Under "cv" the design rows judge, out of fold. The same rows in sample can then only veto a rule.
        """
        self._fit_estimator(estimator, design)
        labels = true = self._indices(design.y)
        if self._is_frozen:
            posteriors, typicality = own = self._read(design.X)
        else:
            n_folds = check_count(self.cv, "cv", least=2)
            folds = deal(np.unique(design.subjects, return_inverse=True)[1], n_folds, rng, labels)
            chosen = with_choices(self.estimator_)
            members, posteriors, typicality, labels = out_of_fold(
                estimator if chosen is None else chosen, design, self.classes_, folds, self.verbose
            )
            # Nothing has judged the fit on all rows, which may differ from these in kind, or be far worse.
            if chosen is None and test is design:
                self.members_ = members
            own = self._read(design.X)
        self.recalibration_ = soften = Recalibration.fit(posteriors[true != UNSEEN], true[true != UNSEEN])
        self.far_below_ = np.minimum(far_thresholds(typicality), far_thresholds(own[1]))
        coins = None if test is design else rng.random(max(design.subjects.max(), test.subjects.max()) + 1)
        far = is_far(typicality, self.far_below_)
        self.design_rows_ = Labelled(soften(posteriors), labels, far, design.subjects, coins, posteriors)
        posteriors, typicality = own if test is design else self._read(test.X)
        far = is_far(typicality, self.far_below_)
        self.test_rows_ = Labelled(
            soften(posteriors), self._indices(test.y), far, test.subjects, coins, posteriors
        )

    def with_limits(self, **limits: Any) -> Self:
        """A copy with other limits, costs, `priors`, `confidence` or `problem`, named as in the constructor.

        Nothing is refitted: the copy shares this model's estimator.
        """
        check_is_fitted(self)
        for name in limits:
            check_choice(name, "What with_limits changes", (*LIMITS, "priors", "confidence", "problem"))
        changed = copy(self)
        changed.__dict__.update(limits)  # set_params fails on an estimator that an older scikit-learn stored
        return changed._solve(changed._problem())

    def predict_set(self, X: Any) -> Array:
        """bool (rows, classes_): the classes in each row's answer. All True means no decision."""
        answers = self.predict_option(X)
        return self.problem_.as_sets(answers)

    def predict_option(self, X: Any) -> Array:
        """Each row's index into the problem's `options`, or its set where the problem lists none."""
        return self._answer(self._rows(X))

    def predict_proba(self, X: Any) -> Array:
        """The recalibrated posteriors that the rule sees, under the priors if there are any."""
        return self._in_use(self._rows(X)).posteriors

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
            A row for each limit, the error, the shares of indistinct, rejected and single answers, the loss
            and the selective error. Then, for each class, the shares of its rows that get an error, are right
            alone, are indistinct and are rejected. The columns are the `value` (a mean over rows, weighted to
            any priors), the `low` and `high` ends of its 95% interval, the `limit` if any, and the number of
            `rows` that it was measured on.
        """
        answers = self.predict_option(X)
        subjects = np.arange(len(answers)) if groups is None else number_groups(groups, len(answers))
        return report(self.problem_, answers, y, subjects, self.priors_)

    def frontier(self, X: Any, y: Any, max_errors: Iterable[float]) -> pd.DataFrame:
        """For each limit on the error: the risks and loss on these rows, and the share of single answers."""
        rows, values = self._rows(X), {}
        for limit in max_errors:
            model = self.with_limits(max_error=limit)
            figures = report(model.problem_, model._answer(rows), y, rows.subjects, self.priors_)
            values[limit] = figures["value"]
        table = pd.DataFrame(values, index=["error", "indistinct", "rejected", "loss", "single"])
        return table.T.rename_axis("max_error")

    @property
    def column_names_(self) -> list[Any] | None:
        return self.schema_.names if self.schema_ else None

    @property
    def _is_frozen(self) -> bool:
        return self._is_precomputed or isinstance(self.estimator, FrozenEstimator)

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.estimator, str) and self.estimator == "precomputed"

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(Scores() if self._is_precomputed else self._estimator()).input_tags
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

    def _priors(self) -> Array | None:
        priors = own_priors(self.estimator) if self.priors is None else self.priors
        return None if priors is None else check_priors(priors, self.classes_.tolist())

    def _solve(self, problem: Problem) -> Self:
        self.problem_, self.priors_, self.shift_, self.thresholds_ = problem, self._priors(), None, None
        self.rule_ = self._plug_in() if self.calibration == "plug-in" else self._calibrate()
        return self

    def _plug_in(self) -> Rule | None:
        posteriors, weights = self.test_rows_.posteriors, None
        if self.priors_ is not None:
            self.shift_ = Recalibration(0.0, 1.0, self.priors_ / posteriors.mean(axis=0))
            posteriors, weights = self.shift_(posteriors), posteriors @ self.shift_.factors
        return solve(self.problem_, posteriors, weights)

    def _calibrate(self) -> Rule | None:
        problem, design, test, confidence = self.problem_, self.design_rows_, self.test_rows_, self.confidence
        proved = self.calibration == "holdout"
        if self.priors_ is not None:
            self.shift_ = shift_to(self.priors_, design.posteriors, design.labels)
        if has_many_class_limits(problem) and design.raw is not None:
            # Thresholds need only rows that the estimator hasn't seen. A frozen one has seen none.
            unseen = design
            if proved:
                unseen = design.joined(test) if self._is_frozen else test
            self.thresholds_, confidence = class_thresholds(problem, unseen, confidence)
            problem = problem.without_class_limits()  # type: ignore[attr-defined]
        design, test = self._in_use(design), self._in_use(test)
        if proved:  # the thresholds have seen the test rows, so the rules must pass without their help
            design, test = replace(design, forced=None), replace(test, forced=None)
        return calibrate(problem, design, test, confidence, proved)

    def _in_use(self, rows: Labelled) -> Labelled:
        """The rows as the rule takes them: under the priors, with the classes that reach a threshold."""
        if self.shift_ is None and self.thresholds_ is None:
            return rows
        posteriors = self.shift_(rows.posteriors) if self.shift_ else rows.posteriors
        forced = None if self.thresholds_ is None else rows.raw >= self.thresholds_
        return replace(rows, posteriors=posteriors, forced=forced, priors=self.priors_)

    def _answer(self, rows: Labelled) -> Array:
        rows = self._in_use(rows)
        return answer(self.problem_, self.rule_, rows.posteriors, rows.far, rows.forced)

    def _read(self, X: Any) -> tuple[Array, Array]:
        X = self.schema_.conform(X) if self.schema_ and is_frame(X) else X
        return read_together(self.members_, X, len(self.classes_))

    def _rows(self, X: Any) -> Labelled:
        """New rows, with no labels yet: their recalibrated posteriors, and which are far from every class."""
        if "rule_" not in vars(self):  # scikit-learn's check takes longer than answering a row
            check_is_fitted(self, "rule_")
        raw, typicality = self._read(X)
        posteriors = self.recalibration_(raw) if self.recalibration_ else raw
        far = is_far(typicality, self.far_below_)
        return Labelled(posteriors, np.full(len(raw), UNSEEN), far, np.arange(len(raw)), raw=raw)


def _known_or_rare(y: Any, classes: Array, n_rows: int) -> Array:
    """Labels for a frozen estimator. It may have missed a rare one, but a common one must be a mistake."""
    shares = pd.Series(np.ravel(y)).value_counts(normalize=True)
    if shares[shares.index.isin(classes)].sum() < 1 / 2:
        commonest = shares.index.difference(classes, sort=False).tolist()[0]
        raise ValueError(
            f"Most labels, such as {commonest!r}, are not among the estimator's classes, {classes.tolist()}. "
            "Give them in that type and spelling."
        )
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
