"""Columns that are constant, or a linear function of others. They would make every covariance singular."""

import numpy as np

from mixlib.density.columns import centre_and_spread, sorted_sample
from mixlib.density.holdout import distinct_rows
from mixlib.jit import Array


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
    sample = sorted_sample(X)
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
