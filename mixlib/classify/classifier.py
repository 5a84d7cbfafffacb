"""A classifier with one density for each class, fitted by likelihood and then, if asked, by a criterion."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cache
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from mixlib.checks import (
    all_or_nothing,
    check_amount,
    check_choice,
    check_count,
    check_labels,
    check_rows,
    label_indices,
    require_memory,
)
from mixlib.classify import selection, validation
from mixlib.classify.criteria import CRITERIA, Criterion
from mixlib.classify.model import Model, bayes_model, log_densities, pseudo_probability, softmax
from mixlib.classify.train import Trainer
from mixlib.density import columns
from mixlib.density.base import Density
from mixlib.density.redundancy import Redundancy
from mixlib.jit import Array, by_rows
from mixlib.prepare.columns import measure


class MixtureClassifier(ClassifierMixin, BaseEstimator):
    """`density` is one estimator, copied for each class, or a mapping from label to estimator. None
    chooses a size and shape for each class by cross-validation. `priors` default to the classes' shares.

    `criterion` is "likelihood", "mce", "mmp", "margin" or a `Criterion`. All but the first go on to
    train the mixtures for `max_iter` epochs, with each class's transform if `learn_transform`. With
    `early_stopping`, held-out rows say how many of the epochs to keep, if any, and calibrate
    `predict_proba`. Without it, every epoch is kept and the training rows have to calibrate.

    After `fit`: `classes_`, `priors_`, `log_lambda_`, `t_`, `temperature_`, `best_epoch_`, `history_`, and
    `densities_` by label. They cover the mask `columns_`, which leaves out constant and redundant columns.
    """

    def __init__(
        self,
        density: Any = None,
        criterion: Any = "likelihood",
        *,
        priors: Any = None,
        max_iter: int = 10,
        batch_size: int = 500,
        learning_rate: float = 0.02,
        learn_transform: bool = False,
        early_stopping: bool = True,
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
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Training stops on `X_val` and `y_val`. Without them it stops on folds, then starts over on X."""
        X = check_rows(self, X, reset=True)
        self.classes_, codes = check_labels(y, len(X))
        self.priors_ = self._priors(codes)
        trainer = self.trainer(len(X))
        if self.density is None:
            require_memory(
                800 * len(self.classes_) * X.shape[1] ** 2, "Choosing full covariances for these columns"
            )
        self.redundancy_ = Redundancy(X)
        X = self.redundancy_.reduce(X)
        held_out = None
        if X_val is not None or y_val is not None:
            try:
                held_out = self.labelled_rows(X_val, y_val)
            except ValueError as error:
                raise ValueError(f"In X_val and y_val, which go together: {error}") from error
        rng, step = np.random.default_rng(self.random_state), columns.resolution(X)
        recipe = None
        if self.density is None:
            recipe = selection.choose(X, codes, step, self.priors_, rng, self.verbose)
        softening = recipe.temperature if recipe else 1.0
        seed = int(rng.integers(2**31))

        def start(X: Array, codes: Array) -> Model:
            densities = recipe.fit(X, codes, step) if recipe else self._fit_each(X, codes, step, seed)
            sharpness = (trainer.criterion if trainer else CRITERIA["mmp"]).sharpness
            return bayes_model(densities, X, codes, softening * np.log(self.priors_), sharpness)

        self.model_ = start(X, codes)
        self.temperature_, self.history_ = softening * self.model_.t[0], pd.DataFrame()
        self.n_iter_, self.best_epoch_ = trainer.epochs if trainer else 1, 0
        if trainer:
            self._train(trainer, start, X, codes, held_out, rng)
        return self

    def _train(
        self,
        trainer: Trainer,
        start: Callable[[Array, Array], Model],
        X: Array,
        codes: Array,
        held_out: tuple[Array, Array] | None,
        rng: np.random.Generator,
    ) -> None:
        def epochs(
            model: Model, X: Array, codes: Array, most: int = trainer.epochs
        ) -> list[tuple[Model, float]]:
            run = islice(trainer.run(model, X, codes, rng), most)
            return [
                (model, np.nan),
                *tqdm(run, desc="Training", total=most, unit=" epochs", disable=not self.verbose),
            ]

        by_folds = self.early_stopping and not held_out
        if by_folds:
            runs = [
                (epochs(start(X[train], codes[train]), X[train], codes[train]), X[test], codes[test])
                for train, test in validation.splits(X, codes, rng)
            ]
        else:
            runs = [(epochs(self.model_, X, codes), *(held_out or (X, codes)))]
        truth = np.concatenate([labels for _, _, labels in runs])

        @cache
        def fit_after(epoch: int) -> validation.Fit:
            return trainer.assess(
                np.concatenate([run[epoch][0].scores(rows) for run, rows, _ in runs]), truth
            )

        losses = np.mean([[loss for _, loss in run] for run, _, _ in runs], axis=0)
        self.history_, self.best_epoch_ = pd.DataFrame({"loss": losses}).rename_axis("epoch"), trainer.epochs
        if held_out or by_folds:
            fits = list(map(fit_after, range(trainer.epochs + 1)))
            self.history_["validation error"] = [fit.wrong.mean() for fit in fits]
            self.history_["validation Brier score"] = [fit.brier.mean() for fit in fits]
            if self.early_stopping:
                self.best_epoch_ = validation.best_epoch(fits)
        final = epochs(self.model_, X, codes, self.best_epoch_) if by_folds else runs[0][0]
        self.model_, self.temperature_ = final[self.best_epoch_][0], fit_after(self.best_epoch_).temperature

    def _priors(self, codes: Array) -> Array:
        if self.priors is None:
            return np.bincount(codes) / len(codes)
        priors = np.asarray(self.priors, dtype=np.float64)
        if priors.shape != self.classes_.shape or not (priors.min() > 0 and abs(priors.sum() - 1) < 1e-6):
            raise ValueError(
                f"priors must be {len(self.classes_)} positive numbers that sum to 1, not {self.priors!r}."
            )
        return priors

    def trainer(self, n_rows: int) -> Trainer | None:
        """What trains this classifier on so many rows, or None under the likelihood criterion."""
        if not isinstance(self.criterion, Criterion):
            check_choice(self.criterion, "criterion", ["likelihood", *CRITERIA])
            if self.criterion == "likelihood":
                return None
        # A small table needs steps too.
        batch_size = min(check_count(self.batch_size, "batch_size"), max(32, n_rows // 10))
        return Trainer(
            self.criterion if isinstance(self.criterion, Criterion) else CRITERIA[self.criterion],
            self.priors_,
            check_count(self.max_iter, "max_iter"),
            -(-n_rows // batch_size),
            check_amount(self.learning_rate, "learning_rate"),
            self.learn_transform,
        )

    def labelled_rows(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Further rows in the columns that the densities use, and their labels as indices into `classes_`."""
        X = self._rows(X)
        return X, label_indices(self.classes_, y, len(X))

    def _fit_each(self, X: Array, codes: Array, step: Array, seed: int) -> list[Any]:
        densities = []
        for c, label in enumerate(self.classes_.tolist()):
            if isinstance(self.density, Mapping) and label not in self.density:
                raise ValueError(f"density has no estimator for the class {label!r}.")
            density = clone(self.density[label] if isinstance(self.density, Mapping) else self.density)
            if not isinstance(density, Density) and self.criterion != "likelihood":
                raise ValueError(f"Only mixlib's densities can be trained by a criterion, not {density!r}.")
            if density.get_params().get("random_state", 0) is None:
                density.set_params(random_state=(seed + c) % 2**31)
            try:
                rows = X[codes == c]
                densities.append(
                    density.fit_prepared(rows, measure(X))
                    if isinstance(density, Density)
                    else density.fit(rows)
                )
            except ValueError as error:
                raise ValueError(f"In the class {label!r}: {error}") from error
        return densities

    def _rows(self, X: Any) -> Array:
        X = check_rows(self, X, reset=False)
        return self.redundancy_.reduce(X)

    def _scores(self, X: Any) -> Array:
        X = self._rows(X)
        return self.model_.scores(X)

    def class_log_density(self, X: Any) -> Array:
        """log p(x | class), of shape (rows, classes)."""
        X = self._rows(X)
        return log_densities(self.model_.densities, X)

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        return self.proba_and_typicality(X)[0]

    def proba_and_typicality(self, X: Any) -> tuple[Array, Array]:
        """`predict_proba`, and class log-densities that are comparable between rows, in one pass."""
        logs = self.class_log_density(X)
        return by_rows(lambda rows: softmax(self.model_.scores_from(rows) / self.temperature_), logs), logs

    def predict_pseudo_proba(self, X: Any) -> Array:
        """Chen et al.'s f = 1 - exp(-lambda p^t). Far from every class, all are near 0."""
        return pseudo_probability(self._scores(X))

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows and their labels, drawn from the priors and the class densities."""
        check_is_fitted(self)
        n, d = check_count(n_samples, "n_samples"), self.n_features_in_
        require_memory(32 * n * d, f"A sample of {n:,} rows")
        rng, X = np.random.default_rng(self.random_state), np.empty((n, self.columns_.sum()))
        codes = rng.choice(len(self.classes_), size=n, p=self.priors_ / self.priors_.sum())
        for c in np.unique(codes):
            density = copy(self.model_.densities[c]).set_params(random_state=int(rng.integers(2**31)))
            X[codes == c] = density.sample(np.sum(codes == c))[0]
        return self.redundancy_.restore(X), self.classes_[codes]

    @property
    def columns_(self) -> Array:
        return self.redundancy_.kept

    @property
    def densities_(self) -> dict[Any, Any]:
        return dict(zip(self.classes_.tolist(), self.model_.densities, strict=True))

    @property
    def log_lambda_(self) -> Array:
        return self.model_.log_lambda

    @property
    def t_(self) -> Array:
        return self.model_.t
