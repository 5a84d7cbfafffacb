"""Columns that are empty, constant, or a linear function of others. They make every covariance singular."""

import numpy as np

from mixlib.jit import Array

NEARLY = 0.01  # of a column's standard deviation: a smaller remainder makes it dependent
EXACTLY = 1e-7  # and one smaller than this is the rounding of single precision
SAMPLE = 1000  # rows, beyond two for each column, in which dependence is sought


class Redundancy:
    """Which columns of X carry information of their own.

    A column is *dependent* if a regression on the `independent` ones leaves almost nothing of it. It is
    still `kept` if that remainder is more than floating-point error, since the answer may lie there, as in
    the time between a start and an end. Given each column's resolution `step`, the remainder must be
    more than the columns' rounding too.
    """

    def __init__(self, X: Array, step: Array | None = None) -> None:
        varies = np.fmax.reduce(X) > np.fmin.reduce(X)
        self.origin = np.where(varies, 0, np.fmax.reduce(X))
        self.independent, self.kept = varies.copy(), varies.copy()
        self.slopes = np.zeros((varies.sum(), (~varies).sum()))

        sample = X[:: max(len(X) // (SAMPLE + 2 * X.shape[1]), 1)]
        sample = sample[~np.isnan(sample[:, varies]).any(axis=1)]
        if not varies.any() or len(np.unique(sample.sum(axis=1, where=varies))) <= 2 * varies.sum():
            return  # in so few rows, any column looks dependent
        self.origin[varies] = sample[:, varies].mean(axis=0)
        sample = np.where(varies, sample - self.origin, 0)
        lengths = np.linalg.norm(sample, axis=0)
        # The diagonal of R is the length of what the earlier columns leave of each.
        remainders = abs(np.diagonal(np.linalg.qr(sample[:, varies], mode="r")))
        self.independent[varies] = remainders >= NEARLY * lengths[varies]
        dependent = varies & ~self.independent
        if not dependent.any():
            return

        units = np.where(lengths > 0, lengths, 1)[self.independent]
        slopes = np.linalg.lstsq(sample[:, self.independent] / units, sample[:, ~self.independent])[0]
        self.slopes = slopes / units[:, None]
        noise = EXACTLY * lengths[~self.independent] / np.sqrt(len(sample))
        if step is not None:
            noise += np.sqrt(step[~self.independent] ** 2 + step[self.independent] ** 2 @ self.slopes**2)
        largest = np.fmax.reduce(abs(X[:, ~self.independent] - self._predicted(X)))
        self.kept[~self.independent] = largest > 2 * noise

    def _predicted(self, X: Array) -> Array:
        """The other columns, from the independent ones. A constant is known even where those are missing."""
        predicted = (X - self.origin)[:, self.independent] @ self.slopes
        return self.origin[~self.independent] + np.where(self.slopes.any(axis=0), predicted, 0)

    def reduce(self, X: Array) -> Array:
        """The kept columns, a dependent one as its remainder, which a variance floor would else drown."""
        if self.independent.all():
            return X
        if (self.kept != self.independent).any():
            X = X.copy()
            X[:, ~self.independent] -= self._predicted(X)
        return np.ascontiguousarray(X[:, self.kept])

    def restore(self, reduced: Array) -> Array:
        """The inverse of `reduce`."""
        X = np.zeros((len(reduced), len(self.kept)))
        X[:, self.kept] = reduced
        X[:, ~self.independent] += self._predicted(X)
        return X
