"""The time of the default `ConstrainedClassifier().fit`, against the same call round histogram boosting.

Each is timed once, in turn, on at most 3,000 rows of each table, whose text columns are categorical for both.
Then come generated tables with many rows, and with many levels.
"""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier
from tables import PATHS, read_tables
from timing import Suite, clock

from mixlib import ConstrainedClassifier, MixtureClassifier
from mixlib.jit import Array


def generate(n: int, d: int = 50) -> tuple[Array, Array]:
    """Ten overlapping classes of one to three correlated Gaussians, with half of the columns skewed."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n)
    X, parts = np.empty((n, d)), 3 * y + rng.integers(1 + y % 3)
    for part in np.unique(parts):
        centre, shape = rng.normal(0, 3.5 / np.sqrt(d), d), np.eye(d) + rng.normal(0, 1.5 / d, (d, d))
        X[parts == part] = centre + rng.normal(size=((parts == part).sum(), d)) @ shape
    X[:, ::2] = np.exp(X[:, ::2] / 2)
    return X, y


def fit(X: Array | pd.DataFrame, y: Array, estimator: object = None) -> ConstrainedClassifier:
    return ConstrainedClassifier(estimator, random_state=0).fit(X, y)


def main() -> None:
    suite, times = Suite(__file__, paths=PATHS), []
    warnings.filterwarnings("ignore", "Taken for missing")
    X, y = generate(1000, 5)
    X[::50, 0] = np.nan
    fit(X, y, MixtureClassifier(early_stopping=False, max_iter=1))  # compile
    for name, (table, y) in read_tables(suite.options.paths).items():
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        times.append(
            [clock(partial(fit, table, y, peer))[0] for peer in (None, HistGradientBoostingClassifier())]
        )
        suite.ratio(name, "boosting", *times[-1], None)
    suite.ratio(f"Geometric mean of {len(times)} tables", "boosting", *gmean(times), 1)

    small, large = (clock(partial(fit, *generate(n)))[0] for n in (10_000, 100_000))
    case = "100,000 rows, 50 columns, 10 classes"
    suite.amount(f"{case}: fit", large, "s", 60)
    suite.amount(f"{case}: over a tenth of the rows", large / small, "times", 12)
    tracemalloc.start()
    fit(*generate(100_000))
    suite.amount(f"{case}: peak of allocations", tracemalloc.get_traced_memory()[1] / 2**30, "GiB", 2)
    tracemalloc.stop()

    X, y = generate(20_000, 10)
    table = pd.DataFrame(X).rename(columns=str).assign(code=(np.arange(len(X)) % 5000).astype(str))
    suite.amount(
        "20,000 rows, 10 numbers and a text of 5,000 levels: fit", clock(partial(fit, table, y))[0], "s"
    )
    suite.save()


if __name__ == "__main__":
    main()
