"""ConstrainedClassifier against Chow's reject rule and MAPIE's conformal sets, on the same posteriors.

    benchmarks/run decisions vehicle.csv glass.csv

Each split halves a table. One half fits `MixtureClassifier()` and gives out-of-fold posteriors, on which
every method sets its thresholds; the other half judges them. For MNIST, one classifier is fitted on 30,000
training images, and the splits halve the other 30,000. The test images are not used.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from mapie.classification import SplitConformalClassifier
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from timing import results_folder

from mixlib import ConstrainedClassifier, GradientFeatures, MixtureClassifier, load_mnist, solve
from mixlib.jit import Array

LIMITS = {"vehicle": (0.08, 0.3), "glass": (0.2, 0.3), "digits": (0.01, 0.05), "MNIST": (0.002, 0.02)}
CONFIDENCE = 0.9


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its posteriors."""

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X: Array) -> Array:
        return X

    def predict(self, X: Array) -> Array:
        return X.argmax(axis=1)


def allowed(n: int, max_error: float) -> int:
    """The most errors in n rows that pass the exact binomial test."""
    return int(binom.ppf(1 - CONFIDENCE, n, max_error)) - 1


def chow(p: Array, labels: Array, new: Array, max_error: float) -> Array:
    """The most probable class, or no decision below the lowest threshold that passes the test."""
    wrong = np.append(np.sort(p.max(axis=1)[p.argmax(axis=1) != labels])[::-1], np.zeros(len(p)))
    threshold = wrong[allowed(len(p), max_error)]
    return np.eye(p.shape[1], dtype=bool)[new.argmax(axis=1)] | (new.max(axis=1) <= threshold)[:, None]


def conformal(p: Array, labels: Array, new: Array, miss: float, score: str) -> Array:
    model = SplitConformalClassifier(Given().fit(p, labels), 1 - miss, score, prefit=True, random_state=0)
    options = {"include_last_label": "randomized"} if score == "aps" else None
    return model.conformalize(p, labels).predict_set(new, options)[1][:, :, 0]


def split(estimator: Any, X: Array, y: Array, limits: tuple[float, float], seed: int) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    model = ConstrainedClassifier(estimator, *limits, CONFIDENCE, random_state=seed).fit(X, y)
    p, labels, new = model.design_rows_.posteriors, model.design_rows_.labels, model.predict_proba(X_new)
    # The level at which a conformal threshold lets through just the errors that the test allows.
    cautious = (allowed(len(p), limits[0]) + 1.5) / (len(p) + 1)
    answers = {
        "mixlib": model.predict_set(X_new),
        "Chow, same margin": chow(p, labels, new, limits[0]),
        "MAPIE LAC": conformal(p, labels, new, limits[0], "lac"),
        "MAPIE LAC, same margin": conformal(p, labels, new, cautious, "lac"),
        "MAPIE APS": conformal(p, labels, new, limits[0], "aps"),
        "solver, no margin": solve(model.problem_, p).predict_set(new),
    }
    problem, truth, records = model.problem_, np.eye(new.shape[1])[y_new], []
    for method, sets in answers.items():
        loss, error, indistinct = problem.table @ problem.mass(sets, truth) / len(sets)
        kept = np.array([error, indistinct]) <= np.add(limits, 1e-12)
        figures = {"both kept": kept.all(), "error kept": kept[0], "error": error, "indistinct": indistinct}
        records.append({"method": method, **figures, "rejected": sets.all(axis=1).mean(), "loss": loss})
    return records


def load(name: str, paths: dict[str, Path]) -> tuple[Any, Array, Array]:
    """An estimator, rows, and class indices."""
    if name == "digits":
        return None, *load_digits(return_X_y=True)
    if name == "MNIST":
        images, y = load_mnist()[:2]
        X = GradientFeatures().fit_transform(images)
        X = PCA(120, svd_solver="covariance_eigh").fit(X[:30_000]).transform(X)
        fitted = MixtureClassifier(random_state=0).fit(X[:30_000], y[:30_000])
        return FrozenEstimator(fitted), X[30_000:], y[30_000:]
    table = pd.read_csv(paths[name])
    return None, table.iloc[:, :-1].to_numpy(float), np.unique(table.iloc[:, -1], return_inverse=True)[1]


def compare(name: str, paths: dict[str, Path], seeds: range) -> pd.DataFrame:
    data = load(name, paths)
    splits = Parallel()(delayed(split)(*data, LIMITS[name], seed) for seed in seeds)
    table = pd.DataFrame([record for records in splits for record in records])
    table = table.groupby("method", sort=False).mean()
    return table.assign(**{"loss / Chow's": table["loss"] / table.loc["Chow, same margin", "loss"]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "vehicle", "glass":
        parser.add_argument(name, type=Path, help=f"the UCI {name} table: CSV with a header, the label last")
    parser.add_argument("--quick", action="store_true", help="ten other splits, into results/quick/")
    arguments = parser.parse_args()
    seeds = range(1000, 1010) if arguments.quick else range(50)
    with parallel_config(n_jobs=-1):
        tables = {name: compare(name, vars(arguments), seeds) for name in LIMITS}
    result = pd.concat(tables, names=["table"]).round(4)
    print(result.to_string())
    result.to_csv(results_folder(arguments.quick) / "decisions.csv")
