"""A classifier's table, as it comes, turned into the numbers that its densities see.

Those are, from left to right:

1. the numeric columns, less the redundant ones, with fill values and empty cells as NaN;
2. indicators of the levels of each text, categorical or boolean column;
3. a flag for each numeric column that is missing more often in some classes than in others.

A level that is rare or new is treated as missing. Where missing is common, it is a level of its own.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.utils.validation import validate_data

from mixlib.checks import check_labels, check_rows
from mixlib.jit import Array
from mixlib.prepare.fills import Fills, find_fills, without_fills
from mixlib.prepare.redundancy import Redundancy

LEAST_ROWS = 3  # that share a level or a flag; with fewer, a fold would have nothing to learn it from
SIGNIFICANCE = 0.01  # of Pearson's test that a column is missing as often in every class
MOST_LEVELS = 50  # of one column, since a full covariance costs the square of its indicators


class Categories:
    """The commonest levels of one column, and their indicators. Two levels need only one."""

    def __init__(self, column: pd.Series) -> None:
        counts = column.astype(object).value_counts().sort_index(key=lambda levels: levels.map(str))
        common = counts[counts >= LEAST_ROWS].nlargest(MOST_LEVELS)
        self.levels = pd.Index(common.index, dtype=object)
        n_levels = len(common) + (len(column) - common.sum() >= LEAST_ROWS)
        # A row for each level, then one for missing cells: NaN, unless they are a level too.
        self.indicators = np.full((len(common) + 1, n_levels - (0 < n_levels <= 2)), np.nan)
        self.indicators[:n_levels] = np.eye(n_levels)[:, : self.indicators.shape[1]]

    def decode(self, indicators: Array) -> Array:
        """The level whose indicators are nearest to each row's."""
        distances = (self.indicators**2).sum(axis=1) - 2 * indicators @ self.indicators.T
        return np.append(self.levels, np.nan)[np.nanargmin(distances, axis=1)]


@dataclass(frozen=True)
class Encoding:
    """What one look at a table found. Columns are named by their position."""

    redundancy: Redundancy
    fills: Fills = field(default_factory=dict)
    categories: dict[int, Categories] = field(default_factory=dict)
    flagged: tuple[int, ...] = ()

    @classmethod
    def learn(cls, estimator: Any, X: Any, y: Any) -> tuple["Encoding", Array, Array, Array]:
        """The table, its rows encoded, the sorted labels, and each row's index into them.

        `estimator` learns the number and names of the columns.
        """
        cells = X if isinstance(X, pd.DataFrame) else np.asarray(X)
        may_hold_text = isinstance(X, pd.DataFrame) or (cells.ndim == 2 and cells.dtype.kind in "OU")
        columns = pd.DataFrame(X).items() if may_hold_text else ()
        categories = {j: Categories(c) for j, (name, c) in enumerate(columns) if _is_categorical(name, c)}
        numbers, levels = _split(estimator, X, categories, reset=True)
        numbers, fills = find_fills(numbers, vars(estimator).get("feature_names_in_"))
        classes, codes = check_labels(y, len(numbers))
        gappy = np.flatnonzero(np.isnan(numbers).sum(axis=0) >= LEAST_ROWS).tolist()
        flagged = tuple(j for j in gappy if _tells_classes_apart(np.isnan(numbers[:, j]), codes))
        table = cls(Redundancy(numbers), fills, categories, flagged)
        return table, table._join(numbers, levels), classes, codes

    def encode(self, estimator: Any, X: Any) -> Array:
        """New rows, checked against the columns that `estimator` learned."""
        numbers, levels = _split(estimator, X, self.categories, reset=False)
        return self._join(without_fills(numbers, self.fills), levels)

    def _join(self, numbers: Array, levels: list[Array]) -> Array:
        X = self.redundancy.reduce(numbers)
        if not levels and not self.flagged:
            return X
        indicators = [c.indicators[level] for c, level in zip(self.categories.values(), levels, strict=True)]
        is_empty = (
            np.isnan(X).all(axis=1)
            & np.isnan(numbers[:, self.flagged]).all(axis=1)
            & np.all([level < 0 for level in levels], axis=0)
        )
        X = np.ascontiguousarray(np.hstack([X, *indicators, np.isnan(numbers[:, self.flagged])]))
        X[is_empty] = np.nan
        return X

    def decode(self, X: Array, names: Any) -> Any:
        """Encoded rows in the table's own columns: a DataFrame if any is categorical, or else an array."""
        widths = [self.n_numeric, *(c.indicators.shape[1] for c in self.categories.values())]
        numbers, *indicators, _flags = np.split(X, np.cumsum(widths), axis=1)
        frame = pd.DataFrame(self.redundancy.restore(numbers), columns=names)
        for (j, categories), part in zip(self.categories.items(), indicators, strict=True):
            frame.isetitem(j, categories.decode(part))
        return frame.infer_objects() if self.categories else frame.to_numpy(copy=True)

    @property
    def n_numeric(self) -> int:
        return int(self.redundancy.kept.sum())

    @property
    def kept(self) -> Array:
        """A mask of the table's columns that are used."""
        informative = [j for j, categories in self.categories.items() if categories.indicators.size]
        return self.redundancy.kept | np.isin(range(len(self.redundancy.kept)), informative)


def _tells_classes_apart(missing: Array, codes: Array) -> bool:
    return chi2_contingency(crosstab(missing, codes).count).pvalue < SIGNIFICANCE


def _is_categorical(name: Any, column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        raise ValueError(f"The column {name!r} holds dates or times. Turn them into numbers, such as days.")
    if column.dtype == object:
        return any(isinstance(value, str | bool | np.bool_) for value in column)
    return column.dtype.kind in "bOU"


def _split(
    estimator: Any, X: Any, categories: dict[int, Categories], reset: bool
) -> tuple[Array, list[Array]]:
    """X as numbers with its categorical columns zeroed, and those columns' levels (-1 where missing)."""
    if not categories:
        return check_rows(estimator, X, reset=reset), []
    frame = pd.DataFrame(X).copy(deep=False)
    validate_data(estimator, frame, reset=reset, skip_check_array=True)
    levels = [c.levels.get_indexer(frame.iloc[:, j].astype(object)) for j, c in categories.items()]
    frame.isetitem(list(categories), np.zeros((len(frame), len(categories))))
    return check_rows(estimator, frame, reset=reset), levels
