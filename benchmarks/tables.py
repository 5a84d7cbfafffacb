"""The Brier score of `MixtureClassifier()` over that of the best of three peers, on tables as they come.

The peers are logistic regression, a random forest and histogram boosting, with their defaults, after median
imputation, scaling and one-hot encoding. All see the same three folds of at most 3,000 rows. 0.01 is added to
both scores, so that a table that every method gets right doesn't decide the mean.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import Suite

from mixlib import MixtureClassifier
from mixlib.jit import Array

PATHS = "tables, as CSV files with the label in the column `class`, or else in the last"
BUNDLED = "iris", "wine", "breast_cancer", "digits"  # used if no path is given
DEVELOPMENT = {"car", "credit", "hpc", "leaves", "penbased", "pima", "sonar", "spambase"}
MOST_ROWS = 3000
PEERS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "a random forest": RandomForestClassifier(random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
}


def read_tables(paths: list[Path]) -> dict[str, tuple[pd.DataFrame, Array]]:
    frames = {path.name.split(".")[0]: pd.read_csv(path) for path in paths}
    frames = frames or {name: getattr(datasets, f"load_{name}")(as_frame=True).frame for name in BUNDLED}
    tables = {}
    for name, frame in frames.items():
        X = frame.sample(MOST_ROWS, random_state=0) if len(frame) > MOST_ROWS else frame
        y = X.pop("class" if "class" in X else X.columns[-1])
        tables[name] = X, np.unique(y, return_inverse=True)[1]
    return tables


def encoded(peer: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, peer)


def brier(model: Any, X: pd.DataFrame, y: Array) -> float:
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    posteriors = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    return ((posteriors - np.eye(y.max() + 1)[y]) ** 2).sum(axis=1).mean()


def main() -> None:
    suite, ratios, boosting = Suite(__file__, paths=PATHS), {}, []
    warnings.filterwarnings("ignore", "Taken for missing")
    for name, (X, y) in read_tables(suite.options.paths).items():
        ours = brier(MixtureClassifier(random_state=0), X, y)
        theirs = {label: brier(encoded(peer), X, y) for label, peer in PEERS.items()}
        best = min(theirs, key=theirs.get)
        ratios[name] = (ours + 0.01) / (theirs[best] + 0.01)
        boosting.append((theirs["boosting"] + 0.01) / (theirs[best] + 0.01))
        case = f"{name}{' (development)' * (name in DEVELOPMENT)}: Brier ratio"
        suite.amount(case, ratios[name], "", 2, f"{ours:.3f} against {theirs[best]:.3f} for {best}")
    for half, developed in ("development", True), ("other", False):
        if some := [ratio for name, ratio in ratios.items() if (name in DEVELOPMENT) == developed]:
            suite.amount(f"Geometric mean of the {len(some)} {half} tables", gmean(some), "")
    note = f"Boosting alone has {gmean(boosting):.2f}"
    suite.amount(f"Geometric mean of all {len(ratios)} tables", gmean(list(ratios.values())), "", 0.95, note)
    suite.save()


if __name__ == "__main__":
    main()
