"""ConstrainedClassifier against Chow's reject rule and MAPIE's conformal sets, on the same posteriors.

    benchmarks/run decisions vehicle.csv glass.csv penbased.csv telco.csv writers.csv

A trial fits `MixtureClassifier()` to a training set. Every method sets its thresholds on the same out-of-fold
posteriors, and is scored on other rows. There are two protocols:

- Halves. A table is split in two, and the other half scores. That half is as noisy as the first, so this
  compares losses, but understates how often a limit is kept.
- Population. A large table stands for all the rows there are. The training set is drawn from it with
  replacement, and the whole table scores, so the risks are the true ones.

MNIST's test images are not used. For halves, one classifier is fitted on 30,000 training images and the
trials halve the rest. As a population, writers are drawn, each with a tenth of their images.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from timing import results_folder

from mixlib import (
    ConstrainedClassifier,
    GaussianMixture,
    GradientFeatures,
    MixtureClassifier,
    load_mnist,
    solve,
)
from mixlib.decide.bounds import count_and_trials, p_value
from mixlib.decide.calibration import Labelled
from mixlib.jit import Array

CONFIDENCE = 0.9
HALVES, DRAWS = 50, 100  # trials of each protocol
TRAINING_ROWS, TRAINING_WRITERS = 500, 200  # drawn from a population
WRITER_SHARE = 0.1  # of each drawn writer's images
LIMITS = {
    "vehicle": {"max_error": 0.08, "max_indistinct": 0.3},
    "glass": {"max_error": 0.2, "max_indistinct": 0.3},
    "digits": {"max_error": 0.01, "max_indistinct": 0.05},
    "MNIST": {"max_error": 0.002, "max_indistinct": 0.02},
    "penbased": {"max_error": 0.02, "max_indistinct": 0.05},
    "telco": {"max_error": 0.1, "max_class_error": {1: 0.2}},
    "MNIST by writer": {"max_error": 0.02, "max_indistinct": 0.03},
}
Trial = tuple[
    Any, Array, Array | None, Any, Array
]  # rows, labels and groups to fit; rows and labels to score


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its posteriors."""

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X: Array) -> Array:
        return X

    def predict(self, X: Array) -> Array:
        return X.argmax(axis=1)


def errors_allowed(scores: Array, rows: Labelled, max_error: float) -> int:
    """How many of the rows with the highest scores may be errors, under mixlib's test at CONFIDENCE."""
    errors = np.zeros(len(scores))
    for count, row in enumerate(np.argsort(-scores)):
        errors[row] = 1
        if p_value(*count_and_trials(errors, rows.subjects), max_error) > 1 - CONFIDENCE:
            return count
    return len(scores)


def chow(rows: Labelled, new: Array, max_error: float) -> Array:
    """The most probable class, or no decision below the lowest threshold that passes the test."""
    wrong = rows.posteriors.max(axis=1) * (rows.posteriors.argmax(axis=1) != rows.labels)
    threshold = np.sort(wrong)[::-1][errors_allowed(wrong, rows, max_error)]
    return np.eye(new.shape[1], dtype=bool)[new.argmax(axis=1)] | (new.max(axis=1) <= threshold)[:, None]


def conformal(rows: Labelled, new: Array, miss: float, score: str) -> Array:
    p, labels = rows.posteriors[rows.labels >= 0], rows.labels[rows.labels >= 0]
    model = SplitConformalClassifier(Given().fit(p, labels), 1 - miss, score, prefit=True, random_state=0)
    options = {"include_last_label": "randomized"} if score == "aps" else None
    return model.conformalize(p, labels).predict_set(new, options)[1][:, :, 0]


def trial(estimator: Any, draw: Callable[[int], Trial], limits: dict[str, Any], seed: int) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    X, y, groups, X_new, y_new = draw(seed)
    model = ConstrainedClassifier(estimator, **limits, confidence=CONFIDENCE, random_state=seed).fit(
        X, y, groups
    )
    rows, new, max_error = model.design_rows_, model.predict_proba(X_new), limits["max_error"]
    # The level at which a conformal threshold lets through just the errors that the test allows.
    allowed = errors_allowed(-rows.posteriors[np.arange(len(y)), rows.labels], rows, max_error)
    error_alone = model.with_limits(max_indistinct=None, max_class_error=None)
    answers = {
        "mixlib": model.predict_set(X_new),
        "Chow, same margin": chow(rows, new, max_error),
        "mixlib, error alone": error_alone.predict_set(X_new),
        "MAPIE LAC, same margin": conformal(rows, new, (allowed + 1.5) / (len(y) + 1), "lac"),
        "MAPIE LAC": conformal(rows, new, max_error, "lac"),
        "solver, no margin": solve(model.problem_, rows.posteriors).predict_set(new),
    }
    if new.shape[1] > 2:  # MAPIE has no APS for two classes
        answers["MAPIE APS"] = conformal(rows, new, max_error, "aps")
    return pd.DataFrame({method: score(sets, y_new, limits) for method, sets in answers.items()}).T


def score(sets: Array, y: Array, limits: dict[str, Any]) -> dict[str, float]:
    """From the definitions, since MAPIE's sets can be empty."""
    held, size, n = sets[np.arange(len(y)), y], sets.sum(axis=1), sets.shape[1]
    error, indistinct = (~held).mean(), (held & (size > 1) & (size < n)).mean()
    kept = [error <= limits["max_error"], indistinct <= limits.get("max_indistinct", 1)]
    kept += [(~held[y == j]).mean() <= limit for j, limit in limits.get("max_class_error", {}).items()]
    figures = {"both kept": all(kept), "error kept": kept[0], "error": error, "indistinct": indistinct}
    figures |= {"rejected": (size == n).mean(), "loss": np.where(held, (size - 1) / (n - 1), 1).mean()}
    return {name: float(value) for name, value in figures.items()}


def halves(X: Any, y: Array, seed: int) -> Trial:
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    return X, y, None, X_new, y_new


def rows_drawn(X: pd.DataFrame, y: Array, seed: int) -> Trial:
    drawn = np.random.default_rng(seed).integers(len(y), size=TRAINING_ROWS)
    return X.iloc[drawn], y[drawn], None, X, y


def writers_drawn(X: Array, y: Array, writers: Array, seed: int) -> Trial:
    rng = np.random.default_rng(seed)
    drawn = rng.choice(np.unique(writers), TRAINING_WRITERS)
    rows = np.concatenate([np.flatnonzero(writers == writer) for writer in drawn])
    rows = rows[rng.random(len(rows)) < WRITER_SHARE]
    return X[rows], y[rows], writers[rows], X, y


def load(name: str, paths: dict[str, Path]) -> tuple[str, Any, Callable[[int], Trial]]:
    """The protocol, an estimator, and a function that draws a trial."""
    if name == "digits":
        return "halves", None, partial(halves, *load_digits(return_X_y=True))
    if name.startswith("MNIST"):
        images, y = load_mnist()[:2]
        X = GradientFeatures().fit_transform(images)
        X = PCA(120, svd_solver="covariance_eigh").fit(X[:30_000]).transform(X)
        if name == "MNIST by writer":  # one Gaussian a class on 30 components, so that a trial is quick
            writers = pd.read_csv(paths["writers"])["writer"].to_numpy()
            gaussians = MixtureClassifier(GaussianMixture(), random_state=0)
            return "population", gaussians, partial(writers_drawn, X[:, :30].copy(), y, writers)
        fitted = MixtureClassifier(random_state=0).fit(X[:30_000], y[:30_000])
        return "halves", FrozenEstimator(fitted), partial(halves, X[30_000:], y[30_000:])
    table = pd.read_csv(paths[name])
    X, y = table.iloc[:, :-1], np.unique(table.iloc[:, -1], return_inverse=True)[1]
    if name in ("penbased", "telco"):
        return "population", None, partial(rows_drawn, X, y)
    return "halves", None, partial(halves, X, y)


def compare(name: str, paths: dict[str, Path], quick: bool) -> pd.DataFrame:
    protocol, estimator, draw = load(name, paths)
    seeds = range(1000, 1010) if quick else range(HALVES if protocol == "halves" else DRAWS)
    trials = Parallel()(delayed(trial)(estimator, draw, LIMITS[name], seed) for seed in seeds)
    table = pd.concat(trials).groupby(level=0, sort=False).mean().rename_axis("method")
    table["loss / Chow's"] = table["loss"] / table.loc["Chow, same margin", "loss"]
    table.insert(0, "trials", f"{len(seeds)}, {protocol}")
    print(name, table.round(4).to_string(), sep="\n", flush=True)
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "vehicle", "glass", "penbased", "telco":
        parser.add_argument(name, type=Path, help=f"the {name} table: CSV with a header, the label last")
    parser.add_argument("writers", type=Path, help="QMNIST's `writer` of each MNIST training image, as CSV")
    parser.add_argument("--quick", action="store_true", help="ten other trials, into results/quick/")
    arguments = parser.parse_args()
    with parallel_config(n_jobs=-1):
        tables = {name: compare(name, vars(arguments), arguments.quick) for name in LIMITS}
    folder = results_folder(arguments.quick)
    folder.mkdir(exist_ok=True)
    pd.concat(tables, names=["table"]).round(4).to_csv(folder / "decisions.csv")
