"""Columns that are empty, constant, or a linear function of others. They make every covariance singular."""

import numpy as np

from mixlib.folds import distinct_rows
from mixlib.jit import Array

NEARLY = 0.01  # of a column's standard deviation: a smaller remainder makes it dependent
EXACTLY = 1e-7  # and one smaller than this is the rounding of single precision
SAMPLE = 1000  # rows, beyond two for each column, in which dependence is sought
EXPLAINED = 0.3  # of a missing cell's variance: a total tells that much of each of up to three equal parts


class Redundancy:
    """Which columns of X carry information of their own.

    A column is *dependent* if a regression on the `independent` ones leaves almost nothing of it. It is
    still `kept` if that remainder is more than floating-point error, since the answer may lie there, as in
    the time between a start and an end. Given each column's resolution `step`, the remainder must be
    more than the columns' rounding too.

    This is lossless. A dependent cell becomes its remainder only in a row that has the cells to compute that.
    In any other row it goes to work out the cells that are missing.
    """

    def __init__(self, X: Array, step: Array | None = None) -> None:
        varies = np.fmax.reduce(X) > np.fmin.reduce(X)
        self.origin = np.where(varies, 0, np.fmax.reduce(X))
        self.independent, self.kept = varies.copy(), varies.copy()
        self.slopes = np.zeros((varies.sum(), (~varies).sum()))
        self.deviations = np.ones(len(varies))

        sample, order = _complete_part(X[:: max(len(X) // (SAMPLE + 2 * X.shape[1]), 1)], varies)
        self.origin[order] = sample[:, order].mean(axis=0)
        sample = np.where(np.isin(range(len(varies)), order), sample - self.origin, 0) / np.sqrt(len(sample))
        lengths = np.linalg.norm(sample, axis=0)
        self.deviations[lengths > 0] = lengths[lengths > 0]
        # The diagonal of R is the length of what the earlier columns leave of each.
        remainders = abs(np.diagonal(np.linalg.qr(sample[:, order], mode="r")))
        self.independent[order] = remainders >= NEARLY * lengths[order]
        if (varies & ~self.independent).any():
            self._regress(X, sample, step)

    def _regress(self, X: Array, sample: Array, step: Array | None) -> None:
        """Find the slopes from a centred sample, and keep the columns that leave more than noise in X."""
        own, others = self.independent, ~self.independent
        standard, noise = sample[:, own] / self.deviations[own], EXACTLY * self.deviations[others]
        effects = np.linalg.lstsq(standard, sample[:, others])[0]
        # A column that does less than the remainder is not needed, so a gap in it must cost nothing.
        effects *= abs(effects) > np.linalg.norm(sample[:, others] - standard @ effects, axis=0) + noise / 2
        self.slopes = effects / self.deviations[own, None]
        if step is not None:
            noise += np.sqrt(step[others] ** 2 + step[own] ** 2 @ self.slopes**2)
        self.kept[others] = np.fmax.reduce(abs(X[:, others] - self._predicted(X))) > 2 * noise

    def _predicted(self, X: Array) -> Array:
        """The other columns, from the independent ones. NaN where a cell that is needed is missing."""
        known = (X - self.origin)[:, self.independent]
        predicted = self.origin[~self.independent] + np.nan_to_num(known) @ self.slopes
        return np.where(np.isnan(known) @ abs(self.slopes) > 0, np.nan, predicted)

    def complete(self, X: Array) -> Array:
        """X with the missing cells that its dependent cells tell, each at its least-squares value."""
        effects = self.deviations[self.independent, None] * self.slopes / self.deviations[~self.independent]
        sources = np.flatnonzero(self.independent)[effects.any(axis=1)]
        totals = np.flatnonzero(~self.independent)[effects.any(axis=0)]
        if not np.isnan(X[:, sources]).any():
            return X
        effects, X = effects[np.ix_(effects.any(axis=1), effects.any(axis=0))], X.copy()
        Z = (X - self.origin) / self.deviations
        excess = np.nan_to_num(Z[:, totals] - np.nan_to_num(Z[:, sources]) @ effects)
        patterns, numbers = np.unique(np.isnan(X[:, [*sources, *totals]]), axis=0, return_inverse=True)
        for i, gaps in enumerate(patterns):
            equations = effects * np.outer(gaps[: len(sources)], ~gaps[len(sources) :])
            inverse, rows = np.linalg.pinv(equations), np.flatnonzero(numbers == i)
            told = np.diagonal(equations @ inverse) > EXPLAINED
            cells = sources[told]
            X[np.ix_(rows, cells)] = self.origin[cells] + self.deviations[cells] * (
                excess[rows] @ inverse[:, told]
            )
        return X

    def reduce(self, X: Array) -> Array:
        """The kept columns, a dependent one as its remainder, which a variance floor would else drown."""
        if self.independent.all():
            return X
        reduced = np.array(self.complete(X))
        if (self.kept != self.independent).any():
            reduced[:, ~self.independent] -= self._predicted(X)
        return np.ascontiguousarray(reduced[:, self.kept])

    def restore(self, reduced: Array) -> Array:
        """The inverse of `reduce`."""
        X = np.zeros((len(reduced), len(self.kept)))
        X[:, self.kept] = reduced
        X[:, ~self.independent] += self._predicted(X)
        return X


def _complete_part(X: Array, varies: Array) -> tuple[Array, Array]:
    """Rows, and the columns in which they are complete: as many as leave two rows for each.

    In fewer rows, any column would look dependent. The columns are in order, from the one with fewest gaps.
    """
    X = X[distinct_rows(X)[0]]
    order = np.flatnonzero(varies)[np.argsort(np.isnan(X[:, varies]).sum(axis=0), kind="stable")]
    complete = np.logical_and.accumulate(~np.isnan(X[:, order]), axis=1)
    enough = complete.sum(axis=0) > 2 * np.arange(1, len(order) + 1)
    return X[complete[:, enough].all(axis=1)], order[enough]
