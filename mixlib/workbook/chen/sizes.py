"""Chen et al.'s Table 1 with every size tried, so that each published size has its chance.

Sizes are ranked, and judged stable or not, as `mixlib.density.autoclass` says.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from mixlib.density import AutoClass, principal_axes
from mixlib.density.autoclass import ERROR_PER_SPREAD, STABLE, AutoClassModel, climb, stability, stable_size
from mixlib.density.fast.rows import PackedRows
from mixlib.jit import Array
from mixlib.workbook.chen.threads import on_threads

LARGEST = 12  # the paper's largest is 9
RESTARTS = 3
SEEDS = range(5)
OTHER_ERRORS = 0.001, 0.1, 0.17  # from 0.2 no component can be narrower than its class
SOME_DIGITS = 0, 8
LEVELS = ["error", "seed", "digit"]


def try_sizes(
    rows: Array,
    seed: int | list[int],
    largest: int = LARGEST,
    restarts: int = RESTARTS,
    error: float = ERROR_PER_SPREAD,
) -> pd.DataFrame:
    """AutoClass on one class's rows, turned to their principal axes, from each size up to `largest`.

    `error` is each column's error of measurement, over its deviation. For each starting size, the table has
    the best restart's final "size", "cycles" and "score", and the others' "agreement" with it.
    """
    Z = (rows - rows.mean(axis=0)) @ principal_axes(rows)
    spread, rng, defaults = Z.std(axis=0), np.random.default_rng(seed), AutoClass()
    packed = PackedRows(Z, np.ones(len(Z)), np.zeros(len(spread)))
    model = AutoClassModel(packed, error * spread, np.ptp(Z, axis=0) / 2)
    found = {}
    for size in range(1, largest + 1):
        starts = Z[rng.choice(len(Z), (restarts, size, 2))]
        tries = [climb(model, pairs, spread, defaults.max_iter, defaults.tol) for pairs in starts]
        tries.sort(key=lambda one: -one.score)
        found[size] = {
            "size": len(tries[0].mixture.weights),
            "cycles": len(tries[0].trace),
            "score": tries[0].score,
            "agreement": stability(tries, Z),
        }
    return pd.DataFrame.from_dict(found, orient="index").rename_axis("start")


def try_classes(
    X: Array, y: Array, seed: int, largest: int = LARGEST, restarts: int = RESTARTS
) -> list[pd.DataFrame]:
    """`try_sizes` for each class, with random starts of its own."""
    return on_threads(lambda c: try_sizes(X[y == c], [seed, c], largest, restarts), range(y.max() + 1))


def vary(X: Array, y: Array) -> pd.DataFrame:
    """The tables of `try_sizes` for every digit under each of SEEDS, and for two under OTHER_ERRORS."""
    tables = {
        (ERROR_PER_SPREAD, seed, c): tries
        for seed in SEEDS
        for c, tries in enumerate(try_classes(X, y, seed))
    }
    for error, c in product(OTHER_ERRORS, SOME_DIGITS):
        tables[error, 0, c] = try_sizes(X[y == c], [0, c], error=error)
    return pd.concat(tables, names=LEVELS)


def part_of_vary(X: Array, y: Array) -> pd.DataFrame:
    """The first rows of `vary`'s table under each error of measurement."""
    errors = ERROR_PER_SPREAD, *OTHER_ERRORS
    tables = {(error, 0, 0): try_sizes(X[y == 0], [0, 0], largest=4, error=error) for error in errors}
    return pd.concat(tables, names=LEVELS)[["size", "score", "agreement"]]


def standing(tries: pd.DataFrame, sizes: Sequence[int]) -> pd.DataFrame:
    """How each digit's size in `sizes` fares over the seeds, in tries indexed by seed, digit and start."""
    ranks = tries["score"].groupby(["seed", "digit"]).rank(ascending=False).astype(int)
    choices, columns = tries.groupby(["digit", "seed"]).apply(stable_size), {}
    for digit, size in enumerate(sizes):
        rank, agreements = ranks[:, digit, size], tries["agreement"][:, digit, size]
        columns[digit] = {
            "size": size,
            "its best rank": rank.min(),
            "its worst rank": rank.max(),
            "seeds where it is stable": (agreements >= STABLE).sum(),
            "seeds that choose it": (choices[digit] == size).sum(),
        }
    return pd.DataFrame(columns).rename_axis(columns="digit")
