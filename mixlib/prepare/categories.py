"""Turning a column's levels, and its values that are special, into numbers that a Gaussian can describe."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from mixlib.jit import Array

LEAST_ROWS = 3  # that share an indicator; with fewer, a fold would have nothing to learn it from
MOST_LEVELS = 50  # with an indicator each, since a full covariance costs the square of their number
LEFT_OUT = 0.1  # of the rows: if indicators would leave out more, the column is encoded by its classes
SIGNIFICANCE = 0.01  # of Pearson's test that a flag is as common in every class
ENOUGH_ROWS = 10  # of one value; more count no further, so that no one value makes a column of codes
STANDARD_ERRORS = 4  # a wide table has many columns to raise a false alarm


@dataclass(frozen=True)
class Lookup:
    """Numbers for one `column`'s cells: a row of `table` for each of `values`, and a last for any other."""

    column: int
    values: Array
    table: Array

    def __call__(self, X: Array) -> Array:
        return self.table[pd.Index(self.values).get_indexer(X[:, self.column])]

    def nearest(self, encoded: Array) -> Array:
        """The value whose numbers are nearest to each row's, or NaN if that is "any other"."""
        distances = (self.table**2).sum(axis=1) - 2 * encoded @ self.table.T
        return np.append(self.values, np.nan)[np.nanargmin(distances, axis=1)]


def indicators(X: Array, j: int) -> Lookup | None:
    """One for each common level, though two levels need only one. None if they would leave out too much.

    Rare, new and empty cells are one more level, or else they are missing.
    """
    counts = pd.Series(X[:, j]).value_counts().sort_index()
    common = counts[counts >= LEAST_ROWS].nlargest(MOST_LEVELS)
    if counts[counts > 1].sum() - common.sum() > LEFT_OUT * len(X) and len(counts) > LEAST_ROWS:
        return None
    n_levels = len(common) + (len(X) - common.sum() >= LEAST_ROWS)
    table = np.full((len(common) + 1, n_levels - (0 < n_levels <= 2)), np.nan)
    table[:n_levels] = np.eye(n_levels)[:, : table.shape[1]]
    return Lookup(j, common.index.to_numpy(), table)


def class_odds(X: Array, j: int, codes: Array, subjects: Array) -> tuple[Lookup, Array]:
    """Each value as the classes' log odds among its rows (Micci-Barreca 2001), and X's own rows so encoded.

    Those leave out each row's own subject, as a new row's would.
    """
    rows, values = pd.factorize(X[:, j], use_na_sentinel=False)
    truth = pd.get_dummies(codes, dtype=float)
    counts = truth.groupby(rows).sum().to_numpy()
    own = truth.groupby([rows, subjects]).transform("sum").to_numpy()

    def log_odds(counts: Array) -> Array:
        logs = np.log1p(counts / truth.mean().to_numpy())  # with one more row, spread like all the others
        return (logs - logs.mean(axis=1, keepdims=True))[:, 1:]

    return Lookup(j, values, log_odds(np.vstack([counts, 0 * counts[0]]))), log_odds(counts[rows] - own)


def holds_codes(column: Array, codes: Array, subjects: Array) -> bool:
    """Whether equal numbers share a class, but neighbouring ones don't, as a product's number would.

    A subject's repeats of its own number are no evidence.
    """
    if not 2 * LEAST_ROWS <= (n_values := len(np.unique(column))) <= len(column) / LEAST_ROWS:
        return False
    once = ~pd.MultiIndex.from_arrays([column, subjects, codes]).duplicated()
    column, codes = column[once], codes[once]
    if n_values > len(column) / LEAST_ROWS:
        return False
    truth = pd.get_dummies(codes, dtype=float)
    by_value, variance = (truth - truth.mean()).groupby(column), truth.var().sum()
    sizes = by_value.size().to_numpy()
    weights = np.minimum(sizes, ENOUGH_ROWS)
    surplus = np.sqrt(weights[:, None]) * by_value.mean().to_numpy()
    signal = (surplus**2).sum() - variance * (weights / sizes).sum()
    is_clear = signal > STANDARD_ERRORS * variance * np.sqrt(2 * len(sizes))
    return is_clear and (surplus[1:] * surplus[:-1]).sum() < signal / STANDARD_ERRORS


def gap_flags(X: Array, j: int, numbers: Array, codes: Array) -> Lookup:
    """A flag for being missing, and one for each code of that, where the classes differ in it.

    `numbers` is the column with those codes as NaN.
    """
    values = pd.unique(np.append(np.nan, X[np.isnan(numbers), j]))
    which = pd.Index(values).get_indexer(X[:, j])
    empty, flags = which >= 0, np.eye(len(values) + 1)
    flags[:-1, 0] = 1
    telling = [_tells_classes_apart(which[empty] == i, codes[empty]) for i in range(1, len(values))]
    return Lookup(j, values, flags[:, [_tells_classes_apart(empty, codes), *telling, False]])


def _tells_classes_apart(flag: Array, codes: Array) -> bool:
    return flag.sum() >= LEAST_ROWS and chi2_contingency(crosstab(flag, codes).count).pvalue < SIGNIFICANCE
