"""Whether new rows, or their answers, have moved far from those of the training table.

A column's *profile* holds the shares of rows that are missing, and at or under each of its quantiles, or of
each category. It has moved if some share has changed by a lot, and by more than chance allows under the
Dvoretzky-Kiefer-Wolfowitz inequality. A profile is a plain dict, so that it can be saved with a model.
"""

from typing import Any

import numpy as np
import pandas as pd

QUANTILES = np.linspace(0, 1, 21)
FAR = 0.15  # a change in a share: what a shift of 0.4 standard deviations gives
SIGNIFICANCE = 0.001

Profile = dict[str, Any]


def profile(column: pd.Series) -> Profile:
    numeric, values = column.dtype.kind == "f", column.dropna()
    points = (values.quantile(QUANTILES) if numeric else values.value_counts().index).tolist()
    return {
        "numeric": numeric,
        "points": points,
        "shares": _shares(column, numeric, points),
        "rows": len(column),
    }


def _shares(column: pd.Series, numeric: bool, points: list[Any]) -> np.ndarray:
    """The share of missing cells, the share outside all that was seen, and then one for each point."""
    values = column.dropna()
    if numeric:
        seen, shares = values.between(points[0], points[-1]), [values.le(point).mean() for point in points]
    else:
        seen, shares = values.isin(points), values.value_counts(normalize=True).reindex(points, fill_value=0)
    return np.array([column.isna().mean(), 1 - seen.mean(), *shares])


def movement(column: pd.Series, then: Profile) -> str:
    """How the column has moved from the profile, in words, or "" if it has not moved far."""
    before, now = then["shares"], _shares(column, then["numeric"], then["points"])
    change, sizes = np.abs(now - before), np.full(len(now), max(column.count(), 1))
    sizes[0] = len(column)
    chance = np.sqrt(np.log(2 / SIGNIFICANCE) / 2 * (1 / sizes + 1 / then["rows"]))
    moved = change > np.maximum(chance, FAR)
    moved[1] |= now[1] == 1  # even a file of one row can show that
    if not moved.any():
        return ""
    if then["numeric"] and moved[1:].any():
        (low, middle, high), old = column.quantile([0, 0.5, 1]), then["points"]
        return (
            f"its median is {middle:g} (from {low:g} to {high:g}), "
            f"and was {np.median(old):g} (from {old[0]:g} to {old[-1]:g})"
        )
    i = 1 if moved[1] else np.where(moved, change, 0).argmax()
    what = ["missing", "of categories never seen", *map(repr, then["points"])][i]
    return f"{now[i]:.0%} of rows are {what}, where {before[i]:.0%} were"
