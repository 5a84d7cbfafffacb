"""Values that lie apart from the rest of their column, and those among them that stand for an empty cell.

A *detached* value is told by the gap between it and the rest. The gap is measured in *tails*: the distance
from the rest's outermost value to its nearest quartile, which is about two standard deviations for a Gaussian
column, and far more for a skewed one.

- A value that occurs OFTEN is detached if the gap is over one tail, and one that occurs half as often if it
  is over two. Gaps are natural among few distinct values, so it must be over WILD / their number too.
  A conventional code counts as occurring once more than it does. Below zero, in a column that is otherwise
  never negative, it needs no gap: -999 is no income, however widely incomes vary.
- A value that occurs once is *wild* if the gap is over WILD tails. It would decide any sum of squares, so it
  is left out of the fit. In a new row it is an outlier like any other.

Being detached doesn't make a value missing: it may be a real zero, a cap or a tax band. Only a *code* is
missing, which is one that `missing_values` lists or, under "auto", a detached value that is conventional.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import USERS_FRAME
from mixlib.jit import Array

WILD = 50  # tails: about 100 standard deviations, which no tail reaches by chance
OFTEN = 5  # times; set so that the heavy tails of public tables raise few false alarms
MOST_DETACHED = 3  # at each end of a column, as in -999, -998 and -997
SHORTEST_TAIL = 10  # distinct values; the span of fewer would often be short by chance
INTEGER_TYPES = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64
EXTREMES = {float(end) for kind in INTEGER_TYPES for end in (np.iinfo(kind).min, np.iinfo(kind).max) if end}
BEYOND_INTEGERS = 1e19


Values = dict[int, list[Any]]  # by the column's position


def listed(missing_values: Any) -> tuple[Any, ...]:
    """The values that this parameter lists."""
    if missing_values is None or is_auto(missing_values):
        return ()
    if np.ndim(missing_values) != 1:
        raise ValueError(f"missing_values must be 'auto', a list of values or None, not {missing_values!r}.")
    return tuple(missing_values)


def is_auto(missing_values: Any) -> bool:
    return isinstance(missing_values, str) and missing_values == "auto"


def is_conventional(value: float) -> bool:
    """Whether it is all nines, an integer type's extreme, or beyond them all."""
    digits = np.format_float_positional(abs(value), precision=4, trim=".")  # as far as float32 holds 999.9
    return set(digits) == set("9.") or value in EXTREMES or abs(value) >= BEYOND_INTEGERS


def find_codes(X: Array, missing_values: Any, names: Sequence[Any] | None) -> Values:
    """The values that stand for an empty cell. A warning names any that were not listed."""
    if not is_auto(missing_values):
        return {j: list(listed(missing_values)) for j in range(X.shape[1]) if listed(missing_values)}
    codes = {j: own for j, apart in find_detached(X)[0].items() if (own := [*filter(is_conventional, apart)])}
    announce("Taken for missing, unless you set missing_values", codes, names)
    return codes


def find_detached(X: Array) -> tuple[Values, Values]:
    """The detached values that recur or are conventional, and the wild ones."""
    usual: Values = {}
    wild: Values = {}
    for j, column in enumerate(X.T):
        levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        for end in np.s_[:], np.s_[::-1]:
            if apart := _beyond_a_gap(levels[end], counts[end] // np.gcd.reduce(counts)):
                is_wild = counts[end][: len(apart)].max() == counts.min() and not is_conventional(apart[-1])
                (wild if is_wild else usual).setdefault(j, []).extend(apart)
    return usual, wild


def _beyond_a_gap(levels: Array, counts: Array) -> list[float]:
    """Those of a column's distinct values, sorted from one end, that are detached at that end."""
    # No more than one in OFTEN, so that a few distinct values are not cut into two equal clusters.
    for cut in range(min(MOST_DETACHED, max(len(levels) // OFTEN, 1), len(levels) - 2), 0, -1):
        rest, n = levels[cut:], counts[cut - 1] + is_conventional(levels[cut - 1])
        quartile = rest[min(max(len(rest) // 4, SHORTEST_TAIL), len(rest) - 1)]
        gap = (levels[cut - 1] - rest[0]) / (rest[0] - quartile)
        by_sign = levels[cut - 1] < 0 <= rest[0] < rest[-1] and len(rest) > SHORTEST_TAIL
        if gap > max(1, WILD / len(rest), OFTEN / n if n > 1 else WILD) or (
            by_sign and all(map(is_conventional, levels[:cut]))
        ):
            return levels[:cut].tolist()
    return []


def without(X: Array, values: Values) -> Array:
    """X with these values as NaN. The array that was given is left as it is."""
    X = X.copy() if values else X
    for j, own in values.items():
        X[pd.Index(X[:, j]).isin(own), j] = np.nan
    return X


def announce(what: str, values: Values, names: Sequence[Any] | None) -> None:
    found = [
        f"{x:g} in column {j if names is None else names[j]!r}" for j, own in values.items() for x in own
    ]
    if found:
        warnings.warn(f"{what}: {', '.join(found)}.", stacklevel=USERS_FRAME)
