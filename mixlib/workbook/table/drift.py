"""Whether new rows, or their answers, have moved far from those of the training table.

Both are summed up by shares of rows: those that are missing, and those at each level or under each training
value. They have moved if some share has changed by a lot, and by more than chance allows under the
Dvoretzky-Kiefer-Wolfowitz inequality.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixlib.jit import Array

FAR = 0.15  # a change in a share: what a shift of 0.4 standard deviations gives
SIGNIFICANCE = 0.001


def movement(now: Array, then: Array, n_rows: int, levels: Sequence[Any] = (), slack: float = 0) -> str:
    """How the values have moved, in words, or "" if not far. `then` is a sample of `n_rows` training values.

    They are numbers, or else positions in `levels`. Any share is expected to change by up to `slack`.
    """
    if not len(now):
        return ""
    new, old = (np.sort(values[~np.isnan(values)]) for values in (now, then))
    if len(new) and len(old) and not levels:
        under = [np.searchsorted(values, old, "right") / len(values) for values in (new, old)]
        all_outside = not ((old[0] <= new) & (new <= old[-1])).any()  # even one row can show that
        if all_outside or np.abs(under[0] - under[1]).max() > slack + _least_change(len(new), n_rows):
            return f"its median is {_spread(new)}, and was {_spread(old)}"
    names = ["missing or new" if levels else "missing", *map(repr, levels)]
    after, before = (_shares(values, len(levels)) for values in (now, then))
    i = np.abs(after - before).argmax()
    if abs(after[i] - before[i]) > slack + _least_change(len(now), n_rows):
        return f"{after[i]:.0%} of rows are {names[i]}, where {before[i]:.0%} were"
    return ""


def _least_change(n_new: int, n_old: int) -> float:
    return max(FAR, np.sqrt(np.log(2 / SIGNIFICANCE) / 2 * (1 / n_new + 1 / n_old)))


def _shares(values: Array, n_levels: int) -> Array:
    at_level = pd.Series(values).value_counts().reindex(range(n_levels), fill_value=0)
    return np.array([np.isnan(values).sum(), *at_level]) / len(values)


def _spread(ordered: Array) -> str:
    return f"{np.median(ordered):g} (from {ordered[0]:g} to {ordered[-1]:g})"
