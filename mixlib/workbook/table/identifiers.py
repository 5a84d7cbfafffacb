"""Telling row numbers and identifiers from measurements.

In a table that is sorted by class, an identifier gives the class away, in held-out rows too, and then fails
on new rows. So it is sought by its values as well as its name, allowing for gaps and repeats.
"""

import re

import numpy as np
import pandas as pd
from scipy.stats import chi2

MANY_VALUES = 15  # fewer could be months, years or grades that the table is sorted by
NEARLY_ALL = 0.9
FEW_ROWS = 5  # to each value of a text column: too few to learn a category from
LONG_CODE = 7  # digits; prices and pressures can all have six
SIGNIFICANCE = 1e-5  # small, because a wide table has many columns to raise a false alarm

NAME = r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^(subject|patient|participant|speaker)$)|[a-z]I[Dd]$"
VAGUE_NAME = r"(?i)(^|[\W_])(index|key|row|no|nr)\.?$|^(column|unnamed:) \d+$"  # could also be a measurement


def identifier_kind(name: str, values: pd.Series) -> str:
    """The evidence that a column is an identifier, in words, or "". `values` has no missing cell."""
    n, distinct, is_text = len(values), values.nunique(), values.dtype == object
    if not is_text and (values % 1).any():
        return ""
    if re.search(NAME, name) or (re.search(VAGUE_NAME, name) and distinct >= NEARLY_ALL * n):
        return "its name says so"
    if distinct < min(MANY_VALUES, max(n, FEW_ROWS - 1)):
        return ""
    runs = values.ne(values.shift()).sum()
    if NEARLY_ALL * runs <= distinct <= n / 2:
        return "each value fills one run of rows"
    if is_text:
        if distinct > n / FEW_ROWS:
            return "few rows share any one text"
        is_code = values.str.fullmatch(r"\D+\d.*").mean() >= NEARLY_ALL
        return "it holds many numbered codes" if is_code else ""
    steps = np.sign(values.diff()).value_counts()
    if max(steps.get(1, 0), steps.get(-1, 0)) >= NEARLY_ALL * (runs - 1):
        return "its whole numbers run in order down the file"
    digits = np.unique(np.floor(np.log10(values.abs() + 0.5)) + 1)
    if len(digits) == 1 and digits[0] >= LONG_CODE and distinct >= NEARLY_ALL * n:
        return "its numbers are long, and all of one length"
    return "it uses whole numbers more evenly than chance would" if _is_dealt_evenly(values) else ""


def _is_dealt_evenly(values: pd.Series) -> bool:
    """Whether neighbouring whole numbers occur too nearly equally often, as 1 to n do in any order.

    For a measurement, their counts a and b are about Poisson, so (a - b)^2 has the mean a + b or more.
    """
    counts = values.value_counts()
    lower = counts.index.union(counts.index - 1).sort_values()[1:-1]
    a, b = (counts.reindex(lower + step, fill_value=0).to_numpy() for step in (0, 1))
    dispersion = ((a - b) ** 2).sum() / (a + b).sum()
    # Halved, since neighbouring differences share a count.
    freedom = counts.sum() ** 2 / (counts**2).sum() / 2
    return bool(chi2.cdf(dispersion * freedom, freedom) < SIGNIFICANCE)
