"""The one way to hold rows out, and the one rule for choosing between fits by their held-out losses.

A *subject* is a set of rows that depend on each other: one patient's visits, or the copies of one row.
A subject's rows stay in one fold, or each would vouch for the others.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import USERS_FRAME
from mixlib.jit import Array

FEW_LEVELS = 20  # a column with no more distinct values is discrete, however few its rows
UNEVEN = 0.2  # the change from one gap between values to the next: 0 on a grid, and about 1 at random
DEPENDENCE = 4  # times the twins that independent columns give; correlated ratings give about twice
UNSEEN = 0.01  # of new rows; a table that leaves fewer unseen shows all its cells, whatever the class
MOST_TWINS = 3  # with more, too few rows are without one to count them by
COMMONER = 10  # times; random oversampling makes no row so much commoner than the rest
TIE = 1e-9  # mean losses that differ by less differ by rounding


def distinct_rows(X: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, in sorted order, and the number of each row's set."""
    order = np.argsort(X[:, 0], kind="stable")
    is_new = np.append(True, np.diff(X[order, 0]) > 0)
    if not is_new.all():
        X = np.where(np.isnan(X), np.inf, X)  # so that empty cells equal each other
        order = np.lexsort(X.T[::-1])
        is_new[1:] = (X[order[1:]] != X[order[:-1]]).any(axis=1)
    numbers = np.empty(len(X), np.intp)
    numbers[order] = is_new.cumsum() - 1
    return order[is_new], numbers


def copies_as_subjects(X: Array, classes: Array | None = None) -> Array:
    """Each row's subject, numbered from 0, in a table that names none: copies of a row share theirs.

    This takes the safe reading of two. A class's equal rows are copies, unless chance would give them.
    """
    classes = np.zeros(len(X)) if classes is None else classes
    distinct, numbers = distinct_rows(X)
    if len(distinct) == len(X):
        return numbers
    first, numbers = distinct_rows(np.column_stack([numbers, classes]))
    counts, rows, classes = np.bincount(numbers), X[first], classes[first]
    # Where one column tells most rows apart, the question is only whether chance repeats its values.
    keys = [column for column in rows.T if len(np.unique(column)) > max(len(distinct) / 2, FEW_LEVELS)]
    is_fine, is_dense = any(_is_fine(key, counts) for key in keys), np.sum(counts == 1) < UNSEEN * len(X)
    each = np.empty_like(counts)  # how many of each set of equal rows make one subject
    for own in classes == np.unique(classes)[:, None]:
        by_chance = float(not is_fine) if keys else _twins(X[distinct] if is_dense else rows[own])
        each[own] = _copies(counts[own], by_chance)
        if not keys and not own.all() and np.median(each[own]) > 2:  # here the other reading is plausible too
            warnings.warn(
                "A class repeats its discrete rows far more than chance explains, so they count as copies. "
                "If they are separate observations, pass groups=np.arange(len(y)).",
                stacklevel=USERS_FRAME,
            )
    which = pd.Series(numbers).groupby(numbers).cumcount() // each[numbers]
    return distinct_rows(np.column_stack([numbers, which]))[1]


def _is_fine(column: Array, counts: Array) -> bool:
    """Whether chance would hardly repeat its values: most occur once, or they lie on no grid."""
    values, places = np.unique(column, return_inverse=True)
    gaps = np.diff(values)
    return np.median(np.bincount(places, counts)) == 1 or np.nanmedian(abs(np.diff(gaps)) / gaps[1:]) > UNEVEN


def _twins(rows: Array) -> float:
    """As in the birthday problem, the equals that each row would have if the columns were independent."""
    shares = (np.unique(column, return_counts=True)[1] / len(rows) for column in rows.T)
    return len(rows) * math.prod(float(own @ own) for own in shares)


def _copies(counts: Array, by_chance: float) -> Array | int:
    """How many make one subject, of each of a class's distinct rows, which occur so many times."""
    twins = -np.log((np.sum(counts == 1) + 1) / (len(counts) + 1))  # with t twins each, exp(-t) have none
    if min(twins, MOST_TWINS) > DEPENDENCE * by_chance:
        # Copying repeats many rows alike. One that is far commoner, such as all zeros, is many subjects' own.
        return np.where(counts > COMMONER * np.median(np.sort(counts)[-2 * FEW_LEVELS :]), 1, counts)
    return np.gcd.reduce(counts) if 2 * len(counts) > FEW_LEVELS else 1  # a whole class may be repeated


def number_groups(groups: Any, n_rows: int) -> Array:
    """Each row's subject, numbered from 0."""
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups must name the subject of each of {n_rows} rows, not {np.shape(groups)}.")
    subjects = pd.factorize(pd.Series(groups))[0]
    if subjects.min() < 0:
        raise ValueError(f"The group of row {subjects.argmin()} is missing (NaN or None).")
    return subjects


def deal(subjects: Array, n_folds: int, rng: np.random.Generator, classes: Array | None = None) -> Array:
    """Each row's fold. Subjects are shuffled, sorted by class, and dealt round the folds like cards.

    `subjects` and `classes` are numbered from 0. A subject with several classes counts for the rarest.
    """
    order = rng.permutation(subjects.max() + 1)
    if classes is not None:
        rank = np.argsort(np.argsort(np.bincount(classes), kind="stable"))  # 0 for the rarest class
        rarest = np.full(len(order), len(rank))
        np.minimum.at(rarest, subjects, rank[classes])
        order = order[np.argsort(rarest[order], kind="stable")]
    return np.argsort(order)[subjects] % n_folds


def simplest_within_one_error(losses: Sequence[Array], subjects: Array | None = None) -> int:
    """The one-standard-error rule (Breiman et al. 1984): the first fit that the best doesn't clearly beat.

    `losses` has each fit's loss on every held-out row, from the simplest fit on. The standard error is that
    of the fit's paired difference from the best, with each subject as one observation.
    """
    totals = np.array([loss if subjects is None else np.bincount(subjects, loss) for loss in losses])
    excess = totals - totals[totals.mean(axis=1).argmin()]
    standard_error = excess.std(axis=1) / np.sqrt(excess.shape[1])
    return int(np.argmax(excess.mean(axis=1) <= standard_error + TIE))
