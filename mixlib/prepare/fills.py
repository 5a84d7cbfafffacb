"""Fill values, such as -999 or a 0 among blood pressures, which stand for missing cells.

They are told by the gap between them and the rest of their column. The gap is measured in *tails*: the
distance from the rest's outermost value to its nearest quartile, which is about two standard deviations for
a Gaussian column, and far more for a skewed one.

- A value that occurs OFTEN is a fill value if the gap is over one tail, and one that occurs half as often if
  it is over two. Gaps are natural among few distinct values, so it must be over WILD / their number too.
- A value that occurs once is wild if the gap is over WILD tails. It would decide any sum of squares, so it is
  left out of the fit. In a new row it is an outlier like any other.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixlib.checks import USERS_FRAME
from mixlib.jit import Array

WILD = 50  # tails: about 100 standard deviations, which no tail reaches by chance
OFTEN = 5  # times; set so that the heavy tails of public tables raise few false alarms
QUARTILE = 4
MOST_CODES = 3  # at each end of a column, as in -999, -998 and -997
LEVELS_PER_CODE = 5  # so that a few distinct values are not cut into two equal clusters
SHORTEST_TAIL = 10  # distinct values; the span of fewer would often be short by chance

Fills = dict[int, list[float]]  # by the column's position


def find_fills(X: Array, names: Sequence[Any] | None = None) -> tuple[Array, Fills]:
    """X with its fill values and wild values as NaN, and the fill values. A warning lists both."""
    extremes = np.concatenate([np.fmin.reduce(X), np.fmax.reduce(X)]).tolist()
    detached: Fills = {}
    fills: Fills = {}
    for j, column in enumerate(X.T):
        levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for end in np.s_[:], np.s_[::-1]:
            for value, recurs in _detached(levels[end], counts[end], extremes):
                detached.setdefault(j, []).append(value)
                if recurs:
                    fills.setdefault(j, []).append(value)
    if detached:
        found = "; ".join(
            f"{', '.join(f'{value:g}' for value in values)} in column {j if names is None else names[j]!r}"
            for j, values in detached.items()
        )
        message = f"Taken for missing, being far from the rest of their columns: {found}."
        warnings.warn(message, stacklevel=USERS_FRAME)
    return without_fills(X, detached), fills


def without_fills(X: Array, fills: Fills) -> Array:
    """X with these values as NaN. The array that was given is left as it is."""
    if fills:
        X = X.copy()
    for j, values in fills.items():
        X[np.isin(X[:, j], values), j] = np.nan
    return X


def _detached(levels: Array, counts: Array, extremes: list[float]) -> list[tuple[float, bool]]:
    """Those of a column's distinct values, sorted from one end, that lie beyond a gap, and if each recurs."""

    def times(i: int) -> int:
        """How often a value occurs, here and at the ends of other columns. Repeating a table adds nothing."""
        return counts[i] // np.gcd.reduce(counts) + max(extremes.count(levels[i]) - 1, 0)

    most = min(MOST_CODES, max(len(levels) // LEVELS_PER_CODE, 1), len(levels) - 2)
    for cut in range(most, 0, -1):
        rest = levels[cut:]
        quartile = rest[min(max(len(rest) // QUARTILE, SHORTEST_TAIL), len(rest) - 1)]
        gap = (levels[cut - 1] - rest[0]) / (rest[0] - quartile)
        if gap > max(1, WILD / len(rest)) and gap > (OFTEN / n if (n := times(cut - 1)) > 1 else WILD):
            return [(float(levels[i]), times(i) > 1) for i in range(cut)]
    return []
