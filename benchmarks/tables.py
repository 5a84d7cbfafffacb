"""`MixtureClassifier()` with no arguments, against regularised QDA and scikit-learn's mixtures, both tuned.

All three see the same repeated folds. Each peer chooses its settings, and whether to standardise the
columns, by 3-fold cross-validation within the training rows. The standard error is that of the paired
difference over rows, each row's errors being averaged over the repeats.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import sem
from sklearn import config_context, datasets
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from timing import Suite, clock

from mixlib import MixtureClassifier
from mixlib.jit import Array

BUNDLED = "iris", "wine", "breast_cancer", "digits"
SHRINKAGE = 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7
FLOORS = 1e-4, 1e-2, 0.1, 0.4  # reg_covar, over the median variance of a column
LARGE = {  # columns, whether they hold integers, the classes that have ten rows
    "20 columns": (20, False, 0),
    "50 integer columns, 5 classes of ten rows": (50, True, 5),
    "120 columns, 2 classes of ten rows": (120, False, 2),
}


def qda(X: Array, y: Array, new: Array, shrinkage: float) -> Array:
    model = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage, tol=0)
    return model.fit(X, y).predict(new)


def mixtures(X: Array, y: Array, new: Array, kind: str, floor: float, size: int) -> Array:
    scores, floor = [], floor * np.median(X.var(axis=0))
    for rows in (X[y == c] for c in range(y.max() + 1)):
        k = min(size, max(len(rows) // 4, 1))
        start = "kmeans" if k > 1 else "random"
        model = GaussianMixture(k, covariance_type=kind, reg_covar=floor, init_params=start, random_state=0)
        scores.append(model.fit(rows).score_samples(new) + np.log(len(rows)))
    return np.argmax(scores, axis=0)


def apply(peer: Callable[..., Array], setting: tuple[Any, ...], X: Array, y: Array, new: Array) -> Array:
    scale = StandardScaler().fit(X).transform if setting[0] else np.asarray
    return peer(scale(X), y, scale(new), *setting[1:])


def predictions(X: Array, y: Array, new: Array) -> list[Array]:
    """mixlib's, then the tuned peers'."""
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))

    @cache
    def errors(peer: Callable[..., Array], setting: tuple[Any, ...]) -> int:
        return sum((apply(peer, setting, X[a], y[a], X[b]) != y[b]).sum() for a, b in folds)

    ours = MixtureClassifier(random_state=0).fit(X, y).predict(new)
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        # Ties go to the first: the fewest components, and the most regularised.
        best_qda = min(product((True, False), SHRINKAGE[::-1]), key=partial(errors, qda))
        # Larger sizes are tried near each kind's best setting for one component.
        settings = list(product((True, False), ("full", "diag"), FLOORS[::-1], [1]))
        for kind in "full", "diag":
            scale, _, floor, _ = min((s for s in settings if s[1] == kind), key=partial(errors, mixtures))
            i = FLOORS.index(floor)
            settings += product([scale], [kind], FLOORS[min(i, len(FLOORS) - 2) :][:2], (2, 3, 5))
        best = min(settings, key=partial(errors, mixtures))
        return [ours, apply(qda, best_qda, X, y, new), apply(mixtures, best, X, y, new)]


def cross_validate(suite: Suite, name: str, X: Array, y: Array) -> None:
    repeats = 1 if suite.quick or len(X) > 1000 else 2
    splits = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(X, y))
    answers = Parallel(n_jobs=-1)(delayed(predictions)(X[train], y[train], X[test]) for train, test in splits)
    wrong = np.zeros((3, len(X)))
    for (_, test), predicted in zip(splits, answers, strict=True):
        wrong[:, test] += 100 / repeats * (np.array(predicted) != y[test])
    for peer, theirs in zip(("QDA", "scikit-learn's mixtures"), wrong[1:], strict=True):
        note = f"{wrong[0].mean():.2f}% against {theirs.mean():.2f}%; the target is one standard error"
        excess = wrong[0] - theirs
        suite.amount(f"{name}: error beyond {peer}", excess.mean(), "points", sem(excess), note)


def generate(d: int, integers: bool, rare: int) -> tuple[Array, Array, Array, Array]:
    """60,000 training rows and 10,000 new ones, from 30 classes of one to three correlated Gaussians."""
    rng = np.random.default_rng(d)
    y = np.r_[np.repeat(range(rare), 10), rng.integers(rare, 30, 70_000 - 10 * rare)]
    y[len(y) - 2 * rare :] = np.repeat(range(rare), 2)
    X, parts = np.empty((len(y), d)), 3 * y + rng.integers(1 + y % 3)
    for part in np.unique(parts):
        shape = np.eye(d) + rng.normal(0, 1.5 / d, (d, d))
        X[parts == part] = (
            rng.normal(0, 3.5 / np.sqrt(d), d) + rng.normal(size=((parts == part).sum(), d)) @ shape
        )
    X = X @ (np.eye(d) + rng.normal(0, 0.5 / np.sqrt(d), (d, d)))
    X = np.round(2 * X) if integers else X * np.exp(rng.normal(0, 2, d))
    return X[:60_000], y[:60_000], X[60_000:], y[60_000:]


def main() -> None:
    suite = Suite(__file__, paths="more tables, as CSV files with the label in the last column")
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in BUNDLED}
    for path in suite.options.paths:
        frame = pd.read_csv(path)
        tables[path.stem] = frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1])[0]
    MixtureClassifier().fit(*tables["wine"])  # compile
    for name, (X, y) in tables.items():
        cross_validate(suite, name, X, y)

    for name in list(LARGE)[: 1 if suite.quick else None]:
        X, y, new, truth = generate(*LARGE[name])
        seconds, model = clock(partial(MixtureClassifier(random_state=0).fit, X, y))
        case, theirs = f"60,000 rows, 30 classes, {name}", apply(qda, (True, 0.01), X, y, new)
        suite.amount(f"{case}: fit", seconds, "s", 60)
        note = f"QDA, standardised and shrunk by 0.01: {100 * np.mean(theirs != truth):.2f}%"
        suite.amount(f"{case}: error", 100 * np.mean(model.predict(new) != truth), "%", note=note)
    suite.save()


if __name__ == "__main__":
    main()
