"""Telling the columns that give away a row's place in the file.

In a table that is sorted by class, such a column gives the class away, in held-out rows too, and then fails
on new rows. It can't be told from a measurement that the table was sorted by. Leaving it out is the safe
reading of the two: the report names it, and `keep` overrules that.
"""

import re

import numpy as np
import pandas as pd

from mixlib.prepare.column import LEVELS, Column

MANY_VALUES = 15  # fewer could be months, years or grades that the table is sorted by
NEARLY_ALL = 0.9
NEAR = 0.1  # of a class's rows: by chance, about one pair of its rows in five lies that close
NAME = r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^(subject|patient|participant|speaker)$)|[a-z]I[Dd]$"


def gives_place_away(values: pd.Series, labels: pd.Series) -> str:
    """The evidence, in words, or "". `values` has no missing cell."""
    n, distinct, runs = len(values), values.nunique(), _runs(values)
    is_sorted = NEARLY_ALL * len(_runs(labels)) <= max(labels.nunique(), n / MANY_VALUES)
    if re.search(NAME, str(values.name)) and (is_sorted or distinct >= NEARLY_ALL * n):
        return "its name says so"
    if distinct < MANY_VALUES:
        return ""
    if NEARLY_ALL * len(runs) <= distinct <= n / 2:
        return "each value fills one run of rows"
    if values.dtype == "category":
        return "most rows have a text of their own" if values.duplicated(keep=False).mean() < 0.5 else ""
    if _counts_rows(values) or all(_counts_rows(own) for _, own in values.groupby(labels)):
        return "it numbers the rows"
    if (values % 1).any() and not is_sorted:  # likelier a measurement, and here the place tells no class
        return ""
    steps = np.abs(np.diff(np.argsort(runs.to_numpy(), kind="stable")))  # in the file, to the next value up
    in_order = np.mean(steps <= 1 + NEAR * len(runs) / labels.nunique()) >= NEARLY_ALL
    return "its values run in order down the file" if in_order and distinct > len(runs) / 2 else ""


def _runs(values: pd.Series) -> pd.Series:
    """One value for each run of equal ones."""
    return values[values.ne(values.shift())]


def _counts_rows(values: pd.Series) -> bool:
    """Whether they are most of the whole numbers from a to b, about once each, in any order."""
    return not (values % 1).any() and values.nunique() >= max(NEARLY_ALL * len(values), np.ptp(values) / 2)


def may_name_subjects(values: pd.Series, labels: pd.Series, gives_place: bool) -> bool:
    """Whether it repeats, and is an identifier, is named as one, or has many values with one class each."""
    classes = labels[values.duplicated(keep=False)].groupby(values, observed=True).nunique()
    settles_class = len(classes) >= max(MANY_VALUES, NEARLY_ALL * values.nunique()) and classes.max() == 1
    return len(classes) > 1 and bool(gives_place or settles_class or re.search(NAME, str(values.name)))


def may_name_rows(column: Column, n_rows: int) -> bool:
    """Whether nearly all of its training cells were distinct whole numbers or texts."""
    if column.kind == LEVELS and column.novelty < NEARLY_ALL:
        return False
    # Among very many texts, the schema forgets those that occur once, and the sample has NaN for them.
    sample = column.sample if column.kind == LEVELS else column.sample[~np.isnan(column.sample)]
    distinct = np.unique(sample, equal_nan=False)
    return len(distinct) > NEARLY_ALL * min(len(column.sample), n_rows) and not (distinct % 1 > 0).any()
