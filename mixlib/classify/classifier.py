"""A classifier with one density for each class.

A table passes through each stage once: its `schema` reads it, `encoding` makes it numbers, `selection`
chooses the default densities, EM fits them, `train` goes on to tell the classes apart, and `stopping` says
for how long.
"""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from mixlib.checks import (
    DOUBLE,
    all_or_nothing,
    check_amount,
    check_choice,
    check_count,
    check_labels,
    check_rows,
    check_sizes,
    has_missing,
    label_indices,
    require_memory,
)
from mixlib.classify import stopping, validation
from mixlib.classify.criteria import CRITERIA, Criterion, Margin
from mixlib.classify.model import Model, bayes_model, log_densities, pseudo_probability, typicality
from mixlib.classify.selection import Choices, ClassMixtures, Search
from mixlib.classify.train import Trainer
from mixlib.density.base import Density
from mixlib.folds import copies_as_subjects, number_groups
from mixlib.jit import Array, Progress, by_rows, one_blas_thread
from mixlib.prepare.columns import CAREFUL_SAMPLE, Columns, measure
from mixlib.prepare.encoding import Encoding
from mixlib.prepare.missing import without
from mixlib.prepare.schema import Schema, is_frame
from mixlib.prepare.warp import Warp
from mixlib.storage.estimator import Estimator

DEFAULT_CRITERION = Margin(margin=2.0)  # chosen on the development half of benchmarks/tables.py
EPOCHS = 10  # for given densities
DEFAULT_EPOCHS, MOST_STEPS = 60, 1200  # for the default ones; a large table takes its steps in fewer epochs
LEAST_BATCHES, LEAST_BATCH = 10, 32  # a small table needs steps too, but not steps of a few rows
MATRICES = 100  # of columns x columns for each class, that the search holds at once


class MixtureClassifier(ClassifierMixin, Estimator):
    """A classifier with one Gaussian mixture, or other density, for each class.

    It takes a table as it comes: an array or a frame of any library, with missing cells, and with text,
    categorical and boolean columns. New rows' columns are matched by name, and read as those were.

    Parameters
    ----------
    density : estimator, mapping from label to estimator, or None
        An estimator is copied for each class, and sees the numeric columns in their own units. None warps
        skewed columns, and gives each class a full mixture whose size and shape cross-validation chooses.
    criterion : {"auto", "likelihood", "mce", "mmp", "margin"} or Criterion, default="auto"
        What is minimised after EM. "likelihood" stops at EM, and answers by Bayes' rule. "auto" is
        `Margin(margin=2)` for the default densities, and "likelihood" for given ones.
    priors : array-like of shape (classes,), optional
        In the order of the sorted labels. By default they are the classes' shares of the rows.
    max_iter : int, optional
        Epochs of training: by default 10 for given densities, and up to 60 for the default ones.
    batch_size : int, default=500
        The most rows in a step of training.
    learning_rate : float, default=0.02
        Adam's first step, in units of each component's own deviations.
    learn_transform : bool, default=False
        Whether the axes of a diagonal or orthogonal mixture are trained too.
    early_stopping : bool, default=True
        Whether held-out rows say how many epochs to keep, if any. Without it every epoch is kept, and
        unless `fit` gets `X_val`, the training rows set the temperature, which tends to be too low.
    missing_values : "auto", list or None
        The values or words that stand for an empty cell, besides NaN. "auto" takes those that lie apart from
        the rest of their column and are conventional: all nines, an integer type's extreme, or 1e19 and over.
    choices : Choices, optional
        Another fit's `choices_`, to repeat with no search. `with_choices` sets it.
    random_state : int, Generator or None
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (classes,)
    schema_ : Schema
        What each column was taken for: its kind, levels, unit, decimal mark and codes for missing.
    columns_ : ndarray of bool
        Which of the table's columns are used.
    densities_ : dict
        Each label's density, over the encoded and warped columns, as it classifies.
    descriptions_ : list
        The densities behind `class_log_density`, `sample` and typicality. The default ones are as EM left
        them, since training moves them apart. Given ones are `densities_`.
    log_lambda_, t_ : ndarray of shape (classes,)
        Chen et al.'s lambda and t, which give the scores s = log lambda + t log p.
    temperature_ : float
        `predict_proba` is the softmax of s over this.
    choices_ : Choices
        What held-out rows chose.
    best_epoch_ : int
        The epochs of training that were kept.
    history_ : DataFrame
        Each epoch's training loss, and its error and Brier score on held-out rows.

    Examples
    --------
    >>> table = pd.DataFrame({"weight": [4, 5, None, 3, 30, 25, 28, 35], "says": 4 * ["mew"] + 4 * ["woof"]})
    >>> model = MixtureClassifier(random_state=0).fit(table, 4 * ["cat"] + 4 * ["dog"])
    >>> model.predict(pd.DataFrame({"weight": [None, 27], "says": ["mew", "growl"]})).tolist()
    ['cat', 'dog']
    """

    _input_tags = {"allow_nan": True}

    def __init__(
        self,
        density: Any = None,
        criterion: Any = "auto",
        *,
        priors: Any = None,
        max_iter: int | None = None,
        batch_size: int = 500,
        learning_rate: float = 0.02,
        learn_transform: bool = False,
        early_stopping: bool = True,
        missing_values: Any = "auto",
        choices: Choices | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.density = density
        self.criterion = criterion
        self.priors = priors
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learn_transform = learn_transform
        self.early_stopping = early_stopping
        self.missing_values = missing_values
        self.choices = choices
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the rows of X, whose labels are y.

        `groups` names each row's subject, and a subject's rows are held out together. Training stops on
        `X_val` and `y_val`. Without them it stops on folds of X, and then starts over on all of X.
        """
        X, codes, subjects = self._learn_table(X, y, groups)
        self.priors_ = self._priors(codes)
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(np.iinfo(np.int32).max - len(self.classes_)))
        folds = (
            None
            if self.choices
            else validation.split(codes, subjects, self.priors_, np.random.default_rng(seed))
        )
        X, columns = self._choose_densities(X, codes, folds, seed)
        epochs = partial(self._epochs, self.trainer(len(X)), columns, seed, rng)
        self._keep(self._choose_epoch(epochs, X, codes, folds, self._validation_rows(X_val, y_val)))
        return self

    def with_choices(self) -> Self:
        """An unfitted copy that repeats this fit's sizes, shapes, epochs and temperature, with no search."""
        check_is_fitted(self)
        return clone(self).set_params(choices=self.choices_)

    def _learn_table(self, X: Any, y: Any, groups: Any) -> tuple[Array, Array, Array]:
        """The rows as numbers, and each one's class and subject, numbered from 0."""
        X = self._cells(X, reset=True)
        self.classes_, codes = check_labels(y, len(X))
        named = None if groups is None else number_groups(groups, len(X))
        schema = Schema.learn(X, self.missing_values, named)
        schema.require_readable(X)
        X = self._read(X, schema)
        # Not class by class, where a rule over categories would pass for oversampling, and not be learned.
        subjects = copies_as_subjects(without(X, schema.codes)) if named is None else named
        self.table_, X = Encoding.learn(schema, X, codes, subjects)
        rows = validation.in_standard_order(X, codes, named) if self.density is None else slice(None)
        return X[rows], codes[rows], subjects[rows]

    def _choose_densities(self, X: Array, codes: Array, folds: Any, seed: int) -> tuple[Array, Columns]:
        """Choose the default densities' sizes and shapes. Returns the rows, warped unless that is worse."""
        self.choices_ = self.choices or Choices(
            dict.fromkeys(self.classes_.tolist(), 1), self.density is None
        )
        self.warp_ = Warp.learn(X[:, : self.table_.n_numeric], codes) if self.choices_.warp else Warp()
        if self.density is not None or self.choices:
            return (Z := self.warp_(X)), self._measure(Z)
        require_memory(MATRICES * DOUBLE * len(self.classes_) * X.shape[1] ** 2, "Choosing full covariances")
        splits, held = folds
        versions = [(Z, self._measure(Z)) for Z in ([self.warp_(X), X] if self.warp_.columns.size else [X])]
        with one_blas_thread(X.size):
            searches = [Search(*version, codes, splits, held, self.priors_, seed) for version in versions]
            chosen = held.simplest([search.single.assessment for search in searches])
            best = searches[chosen].best(self.verbose)
        self.warp_ = Warp() if chosen else self.warp_
        self.choices_ = best.choices(self.classes_.tolist(), warp=self.warp_.columns.size > 0)
        return versions[chosen]

    def _epochs(
        self,
        trainer: Trainer | None,
        columns: Columns,
        seed: int,
        rng: np.random.Generator,
        X: Array,
        codes: Array,
    ) -> stopping.Epochs:
        """EM's model of these rows, and then the model after each epoch of training."""
        start = self._start(X, codes, columns, trainer.criterion if trainer else CRITERIA["mmp"], seed)
        yield start, np.nan
        if trainer:
            run = trainer.run(start, X, codes, rng)
            yield from Progress(run, "Training", trainer.epochs, unit=" epochs", disable=not self.verbose)

    def _choose_epoch(self, epochs: Any, X: Array, codes: Array, folds: Any, given: Any) -> stopping.Epochs:
        """Choose how long to train, and the temperature. Returns the run on all rows."""
        run, trainer, self.history_ = epochs(X, codes), self.trainer(len(X)), pd.DataFrame()
        self.n_iter_ = trainer.epochs if trainer else 1
        if not trainer or self.choices:
            return run
        if self.early_stopping and not given:
            stop = stopping.on_folds(epochs, X, codes, folds, give_up=self.density is None)
        else:
            run, (rows, truth) = list(run), given or (X, codes)
            stop = stopping.on_rows(run, rows, truth, self.priors_, bool(given), self.early_stopping)
        self.choices_ = replace(self.choices_, epochs=stop.epoch, temperature=stop.temperature)
        self.history_ = stop.history.rename_axis("epoch")
        return run

    def _keep(self, run: stopping.Epochs) -> None:
        """Keep EM's model, to describe the classes, and the chosen epoch's, to tell them apart."""
        self.best_epoch_ = self.choices_.epochs
        models = (model for model, _ in islice(run, self.best_epoch_ + 1))
        by_em = self.model_ = next(models)
        for model in models:
            self.model_ = model
        self.temperature_ = by_em.t[0] * self.choices_.temperature
        self.descriptions_ = (by_em if self.density is None else self.model_).densities

    def _measure(self, X: Array) -> Columns:
        columns = measure(X, CAREFUL_SAMPLE)
        indicators = slice(self.table_.n_numeric, None)
        columns.step[indicators] = columns.spread[indicators] = 1  # however rare a level is
        return columns

    def _start(self, X: Array, codes: Array, columns: Columns, criterion: Criterion, seed: int) -> Model:
        """Bayes' rule on the densities that EM fits to these rows."""
        labels, choices, sharpness = self.classes_.tolist(), self.choices_, criterion.sharpness
        if self.density is not None:
            densities = [
                self._fit_one(label, X[codes == c], columns, seed + c) for c, label in enumerate(labels)
            ]
            return bayes_model(densities, X, codes, np.log(self.priors_), sharpness)
        sizes = [choices.sizes.get(label, 1) for label in labels]
        densities = ClassMixtures(X, codes, columns, seed).densities(sizes, choices.prior_rows)
        # The search calibrated softmax(log p / T + log prior), with T = prior_power. Those are the scores
        # t (log p + T log prior) at t = 1 / T, so at the usual sharpness training starts from them.
        t = sharpness / Criterion.sharpness / max(choices.prior_power, 1)
        return bayes_model(densities, X, codes, choices.prior_power * np.log(self.priors_), sharpness, t)

    def _fit_one(self, label: Any, X: Array, columns: Columns, seed: int) -> Any:
        if isinstance(self.density, Mapping) and label not in self.density:
            raise ValueError(f"density has no estimator for the class {label!r}.")
        density = clone(self.density[label] if isinstance(self.density, Mapping) else self.density)
        if not isinstance(density, Density) and self.trainer(len(X)):
            raise ValueError(f"Only mixlib's densities can be trained by a criterion, not {density!r}.")
        if density.get_params().get("random_state", 0) is None:
            density.set_params(random_state=seed)
        try:
            return density.fit_prepared(X, columns) if isinstance(density, Density) else density.fit(X)
        except ValueError as error:
            raise ValueError(f"In the class {label!r}: {error}") from error

    def _validation_rows(self, X_val: Any, y_val: Any) -> tuple[Array, Array] | None:
        try:
            return None if X_val is None and y_val is None else self.labelled_rows(X_val, y_val)
        except ValueError as error:
            raise ValueError(f"In X_val and y_val, which go together: {error}") from error

    def _priors(self, codes: Array) -> Array:
        if self.priors is None:
            return np.bincount(codes) / len(codes)
        labels = list(self.choices.sizes) if self.choices else self.classes_.tolist()
        priors = np.asarray(self.priors, dtype=np.float64)
        if priors.shape != (len(labels),) or priors.min() <= 0 or not np.isclose(priors.sum(), 1):
            raise ValueError(
                f"priors must be {len(labels)} positive numbers that sum to 1, not {self.priors!r}."
            )
        priors = priors[np.isin(labels, self.classes_)]  # a fold may lack a class
        return priors / priors.sum()

    def trainer(self, n_rows: int) -> Trainer | None:
        """What trains this classifier on so many rows, or None under the likelihood criterion."""
        criterion = self.criterion
        if not isinstance(criterion, Criterion):
            check_choice(criterion, "criterion", ["auto", "likelihood", *CRITERIA])
            criterion = (
                DEFAULT_CRITERION if criterion == "auto" and self.density is None else CRITERIA.get(criterion)
            )
        if criterion is None:
            return None
        batch_size = min(
            check_count(self.batch_size, "batch_size"), max(LEAST_BATCH, n_rows // LEAST_BATCHES)
        )
        batches = math.ceil(n_rows / batch_size)
        usual = min(DEFAULT_EPOCHS, math.ceil(MOST_STEPS / batches)) if self.density is None else EPOCHS
        epochs = usual if self.max_iter is None else check_count(self.max_iter, "max_iter")
        rate = check_amount(self.learning_rate, "learning_rate")
        return Trainer(criterion, self.priors_, epochs, batches, rate, self.learn_transform)

    def labelled_rows(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Further rows as the densities see them, and their labels as indices into `classes_`."""
        X = self._rows(X)
        return X, label_indices(self.classes_, y, len(X))

    def _cells(self, X: Any, reset: bool) -> Any:
        """A frame or an array that may hold text, as it is. Any other X must be numbers."""
        holds_text = not is_frame(X) and (cells := np.asarray(X)).ndim == 2 and cells.dtype.kind in "OU"
        if not (is_frame(X) or holds_text):
            return check_rows(self, X, reset=reset)
        X = np.asarray(X, object) if holds_text else X
        if 0 in X.shape:
            raise ValueError(f"X has no cells: its shape is {X.shape}.")
        return validate_data(self, X, skip_check_array=True) if reset else X

    def _read(self, X: Any, schema: Schema) -> Array:
        values = schema.read(X)
        return X if values is X else check_sizes(values, schema.names)

    def _encoded(self, X: Any) -> Array:
        if "table_" not in vars(self):  # the full check takes longer than scoring a row
            check_is_fitted(self)
        return self.table_.encode(self._read(self._cells(X, reset=False), self.schema_))

    def _rows(self, X: Any) -> Array:
        X = self._encoded(X)
        return self.warp_(X)

    def _scores(self, X: Array) -> Array:
        return _where_empty(X, self.temperature_ * np.log(self.priors_), self.model_.scores(X))

    def _posteriors(self, X: Array, log_density: Array) -> Array:
        posteriors = by_rows(
            lambda rows: softmax(self.model_.scores_from(rows) / self.temperature_, axis=1), log_density
        )
        return _where_empty(X, self.priors_, posteriors)

    def predict(self, X: Any) -> Array:
        """The label (rows,) with the highest score."""
        best = self._scores(self._rows(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """The posterior (rows, classes) of each of `classes_`."""
        X = self._rows(X)
        return self._posteriors(X, log_densities(self.model_.densities, X))

    def predict_pseudo_proba(self, X: Any) -> Array:
        """Chen et al.'s eq. 4, f = 1 - exp(-lambda p^t): (rows, classes). Far from all, all are near 0."""
        return pseudo_probability(self._scores(self._rows(X)))

    def class_log_density(self, X: Any) -> Array:
        """log p(x | class) of the cells that each row has, in the table's own units: (rows, classes)."""
        X = self._encoded(X)
        if self.table_.n_hints:
            X[:, -self.table_.n_hints :] = np.nan  # they are no part of the row
        return log_densities(self.descriptions_, self.warp_(X)) + self.warp_.log_jacobian(X)[:, None]

    def proba_and_typicality(self, X: Any) -> tuple[Array, Array]:
        """`predict_proba`, and how typical each row is of each class. Both are (rows, classes).

        Typicality is a log-density that can be compared between rows: it is taken over the warped columns,
        and a missing cell counts as an average one. The default densities leave categories out of it,
        since a rare level doesn't make a row far.
        """
        X = self._rows(X)
        logs = log_densities(self.model_.densities, X)
        posteriors = self._posteriors(X, logs)
        numbers = np.ascontiguousarray(X[:, : self.table_.n_numeric]) if self.density is None else X
        if not numbers.size:
            return posteriors, np.zeros(logs.shape)
        if self.descriptions_ is not self.model_.densities or numbers.shape != X.shape or has_missing(X):
            logs = np.array([typicality(density.mixture_, numbers) for density in self.descriptions_]).T
        return posteriors, logs

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Random rows in the table's own units (a DataFrame, if it has categories), and their labels."""
        check_is_fitted(self)
        n, rng = check_count(n_samples, "n_samples"), np.random.default_rng(self.random_state)
        require_memory(2 * DOUBLE * n * self.n_features_in_, f"A sample of {n:,} rows")
        codes = np.repeat(range(len(self.classes_)), rng.multinomial(n, self.priors_))
        parts = [
            copy(self.descriptions_[c])
            .set_params(random_state=rng.integers(np.iinfo(np.int32).max))
            .sample(count)[0]
            for c, count in zip(*np.unique(codes, return_counts=True), strict=True)
        ]
        order = rng.permutation(n)
        X = self.warp_.inverse(np.concatenate(parts)[order])
        return self.table_.decode(X), self.classes_[codes[order]]

    @property
    def schema_(self) -> Schema:
        return self.table_.schema

    @property
    def columns_(self) -> Array:
        return self.table_.kept

    @property
    def densities_(self) -> dict[Any, Any]:
        return dict(zip(self.classes_.tolist(), self.model_.densities, strict=True))

    @property
    def log_lambda_(self) -> Array:
        return self.model_.log_lambda

    @property
    def t_(self) -> Array:
        return self.model_.t

    def with_model(self, model: Model, history: pd.DataFrame, X: Array, codes: Array) -> Self:
        """A copy that answers by a model trained further. Held-out `labelled_rows` set its temperature."""
        changed, held = copy(self), validation.HeldOut(codes, validation.row_weights(codes, self.priors_))
        changed.model_, changed.history_ = model, history
        changed.temperature_ = held.judge(model.scores(X)).temperature
        changed.descriptions_ = self.descriptions_ if self.density is None else model.densities
        return changed


def _where_empty(X: Array, by_priors: Array, answers: Array) -> Array:
    """Training moves lambda, but a row that says nothing is still answered by the priors."""
    if has_missing(X):
        answers[np.isnan(X).all(axis=1)] = by_priors
    return answers
