"""The one way to hold rows out, and the one rule for choosing between fits by their held-out losses.

A *subject* is a set of rows that depend on each other: one patient's visits, or the copies of one row.
A subject's rows stay in one fold, or each would vouch for the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixlib.jit import Array

FEW_LEVELS = 20  # a column with no more distinct values is discrete, however few its rows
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


def copies_as_subjects(X: Array) -> Array:
    """Each row's subject, numbered from 0, in a table that names none: copies of a row share theirs.

    Equal rows are not copies where chance would give them. As in the birthday problem, that is where every
    column is discrete, and m rows drawn from the columns independently would hold an equal pair, m being
    the number of distinct rows.
    """
    first, numbers = distinct_rows(X)
    if len(first) == len(X):
        return numbers
    equal_pairs = len(first) ** 2 / 2
    for column in X[first].T:
        shares = np.unique(column, return_counts=True)[1] / len(first)
        equal_pairs *= float(shares @ shares)
        if equal_pairs < 1 or len(shares) > max(len(first) / 2, FEW_LEVELS):
            return numbers
    return np.argsort(np.argsort(numbers, kind="stable"))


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
