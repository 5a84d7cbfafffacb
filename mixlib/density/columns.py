"""What a table's own values say of its units, rounding, redundancy and repeats.

Every floor, bandwidth and fold in mixlib comes from here, so none is in absolute units.
"""

from collections.abc import Iterator

import numpy as np

from mixlib.jit import Array

SAMPLE = 512  # evenly spaced rows, enough for a quantile


def _sorted_sample(X: Array) -> Array:
    """(d, at most SAMPLE), each column of X sorted."""
    sample = np.array(X[:: -(-len(X) // SAMPLE)].T, order="C")
    sample.sort()
    return sample


def centre_and_spread(X: Array) -> tuple[Array, Array]:
    """Each column's median, and a standard deviation that outliers don't move. It is 0 for a constant."""
    sample = _sorted_sample(X)
    n = sample.shape[1]
    centre, spread = sample[:, n // 2].copy(), (sample[:, n - 1 - n // 10] - sample[:, n // 10]) / 2.56
    for j in np.flatnonzero(spread == 0):
        spread[j] = (X[:, j] - centre[j]).std()
    return centre, spread


def resolution(X: Array) -> Array:
    """The step (d,) below which differences in a column mean nothing. Always positive.

    It is the gap between levels for a rounded column, and about a thousandth of a cluster's
    width for any other. A constant column borrows from the rest.
    """
    sample = _sorted_sample(X)
    gaps = np.diff(sample, append=np.inf)
    gaps[gaps == 0] = np.inf
    gaps.sort()
    distinct = (gaps < np.inf).sum(axis=1)
    step = gaps[np.arange(len(gaps)), distinct // 4]  # not the least gap: a filled-in value would set it
    step *= np.where(4 * distinct < sample.shape[1], 1, (distinct + 1) / 1000)
    for j in np.flatnonzero(distinct == 0):
        step[j] = np.ptp(X[:, j])
    if not step.all():
        step[step == 0] = np.exp(np.log(step[step > 0]).mean()) if step.any() else 1e-3
    return step


def rounding_variance(step: Array) -> Array:
    return step**2 / 12


def _distinct_columns(X: Array) -> Array:
    """A mask of the columns that are neither constant, nor within 1% a linear function of earlier ones."""
    centre, spread = centre_and_spread(X)
    keep = spread > 0
    if not keep.any():
        return ~keep
    gram = np.zeros((keep.sum() + 1,) * 2)
    for start in range(0, len(X), 8192):
        rows = (X[start : start + 8192, keep] - centre[keep]) / spread[keep]
        rows = np.column_stack([np.ones(len(rows)), rows])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)  # or one far row would make all columns alike
        gram += rows.T @ rows
    size, free = gram.diagonal().copy(), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        free[j] = gram[j, j] > 1e-4 * size[j]
        if free[j]:
            gram[j + 1 :, j + 1 :] -= np.outer(gram[j + 1 :, j], gram[j, j + 1 :] / gram[j, j])
    if not free.all() and free.sum() < len(distinct_rows(X)[0]):  # with few rows, any column looks redundant
        keep[keep] = free[1:]
    return keep


def _written_precision(X: Array) -> Array:
    """The step to which each column's values were written: in decimals, single precision or double."""
    sample = _sorted_sample(X)
    size = abs(sample[:, [0, -1]]).max(axis=1)
    with np.errstate(over="ignore"):
        step = size * np.where((sample.astype(np.float32) == sample).all(axis=1), 1e-7, 1e-14)
    for decimals in range(9, -1, -1):
        step[(sample.round(decimals) == sample).all(axis=1) & (1e-14 * size < 10.0**-decimals)] = (
            10.0**-decimals
        )
    return step


class Redundancy:
    """Which columns carry information of their own.

    A column that is nearly a linear function of the others is `kept` only if what remains of it is more
    than the rounding of the values as they were written.
    """

    def __init__(self, X: Array) -> None:
        self.clear = _distinct_columns(X)
        self.kept, self.origin = self.clear.copy(), X[0].copy()
        self.slopes, self.intercepts = np.empty((self.clear.sum(), 0)), np.empty(0)
        if not self.clear.all():
            rows = X[:: -(-len(X) // 20_000)] - self.origin
            known = np.column_stack([rows[:, self.clear], np.ones(len(rows))])
            size = abs(known).max(axis=0) + 1e-300
            rule = np.linalg.lstsq(known / size, rows[:, ~self.clear])[0] / size[:, None]
            self.slopes, self.intercepts = rule[:-1], rule[-1]
            step = _written_precision(X)
            rounding = np.sqrt(step[~self.clear] ** 2 + step[self.clear] ** 2 @ self.slopes**2)
            self.kept[~self.clear] = (X[:, ~self.clear] - self._predicted(X)).std(axis=0) > rounding

    def _predicted(self, X: Array) -> Array:
        return self.origin[~self.clear] + self.intercepts + (X - self.origin)[:, self.clear] @ self.slopes

    def reduce(self, X: Array) -> Array:
        """The kept columns, a nearly redundant one as its remainder, which a floor would else drown."""
        if self.clear.all():
            return X
        if (self.kept != self.clear).any():
            X = X.copy()
            X[:, ~self.clear] -= self._predicted(X)
        return np.ascontiguousarray(X[:, self.kept])

    def restore(self, reduced: Array) -> Array:
        X = np.zeros((len(reduced), len(self.kept)))
        X[:, self.kept] = reduced
        X[:, ~self.clear] += self._predicted(X)
        return X


def independent(X: Array) -> Array:
    return Redundancy(X).kept


def row_groups(X: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, in sorted order, and the set that each row is in."""
    order = np.argsort(X[:, 0], kind="stable")
    first = X[order, 0]
    is_new = np.append(True, first[1:] != first[:-1])
    if not is_new.all():
        order = np.lexsort(X.T[::-1])
        is_new[1:] = (X[order[1:]] != X[order[:-1]]).any(axis=1)
    group = np.empty(len(X), np.intp)
    group[order] = is_new.cumsum() - 1
    return order[is_new], group


def distinct_rows(X: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Each distinct row once, sorted, with its weight. A table repeated whole is no more evidence."""
    first, group = row_groups(X)
    counts = np.bincount(group, weights)
    return X[first], counts / counts.min()


def tame(X: Array) -> Array:
    """A mask of the rows that are no wild outliers. One such row would decide any sum of squares."""
    centre, spread = centre_and_spread(X)
    near = (abs(X - centre) <= 100 * spread).all(axis=1)
    return near | (near.mean() < 0.5)


def folds(X: Array, n_folds: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Training and held-out indices into distinct rows X. Only tame rows are held out."""
    fold = np.where(tame(X), rng.permutation(len(X)) % n_folds, -1)
    for f in np.unique(fold[fold >= 0]) if len(X) > 1 else ():
        yield np.flatnonzero(fold != f), np.flatnonzero(fold == f)


def lead(better: Array, worse: Array) -> float:
    """By how many standard errors the first of two paired held-out losses is lower."""
    gain = worse - better
    return float(gain.mean() / (gain.std() / np.sqrt(len(gain)) + 1e-9))
