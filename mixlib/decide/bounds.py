"""What n rows can show about a mean cost.

A cost that takes two values is a binomial count, and the bounds are exact (Clopper and Pearson 1934).
For any other bounded cost, a tail is at most e times the binomial's (Bentkus 2004).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv
from scipy.stats import binom

from mixlib.decide.problem import ClassSelective, Problem
from mixlib.jit import Array


class Bounds:
    """Bounds on the means of some rows of costs. A *count* is a total of costs rescaled to [0, 1]."""

    def __init__(self, table: Array) -> None:
        self.least, self.most = table.min(axis=1), table.max(axis=1)
        self.span = np.where(self.most > self.least, self.most - self.least, 1)
        two_values = ((table == self.least[:, None]) | (table == self.most[:, None])).all(axis=1)
        self.tail = np.where(two_values, 1, np.e)

    def rate(self, limits: Array) -> Array:
        """Limits on the scale of counts. At 1, no rule can break them."""
        return np.where(limits >= self.most, 1, np.maximum((limits - self.least) / self.span, 0))

    def count(self, totals: Array, n: Array) -> Array:
        return (totals - n * self.least) / self.span

    def allowed(self, limits: Array, n: Array, doubt: ArrayLike) -> Array:
        """The largest counts that a risk over its limit gives with probability at most `doubt`."""
        rate, level = self.rate(limits), doubt / self.tail
        return np.where(rate < 1, binom.ppf(level * (1 + 1e-9), n, rate) - 1, n)

    def doubt(self, limits: Array, n: Array, allowed: ArrayLike) -> Array:
        """The doubt that these allowed counts leave. `allowed` and this are inverses."""
        rate = self.rate(limits)
        return np.where(rate < 1, self.tail * binom.cdf(allowed, n, rate), 0)

    def upper(self, counts: Array, n: Array, doubt: ArrayLike) -> Array:
        k = np.ceil(counts - 1e-6)
        return self.least + self.span * np.where(k < n, betaincinv(k + 1, n - k, 1 - doubt / self.tail), 1)

    def lower(self, counts: Array, n: Array, doubt: ArrayLike) -> Array:
        k = np.floor(counts + 1e-6)
        return self.least + self.span * np.where(k > 0, betaincinv(k, n - k + 1, doubt / self.tail), 0)


def barred(problem: Problem) -> Array:
    """Which limits are kept by ruling options out: at a price of 1, an indistinct set is never cheapest."""
    indistinct = np.array([name == "indistinct" for name in problem.names], bool)
    return indistinct & (problem.limits == 0) & isinstance(problem, ClassSelective)


def require_rows(problem: Problem, labels: Array, confidence: float, proved: bool) -> None:
    """Refuse limits that rows with these labels could not support even without one mistake.

    If `proved`, each limit may use all of the doubt, 1 - confidence. If not, they share it.
    """
    n = problem.shares(np.bincount(labels, minlength=problem.n_classes))
    limits, together = problem.limits + barred(problem), not proved
    bounds, doubt = Bounds(problem.table[1:]), 1 - confidence
    least = bounds.doubt(limits, n, 0)
    if (least.sum() if together else least.max(initial=0)) <= doubt:
        return
    k = least.argmax()
    name, rate, tail = problem.names[k], bounds.rate(limits)[k], bounds.tail[k]
    if n[k] == 0:
        raise ValueError(f"The {name} can't be limited: there are no calibration rows for it.")
    if rate == 0:
        raise ValueError(f"No number of rows can show that {name} <= {limits[k]:g}. Choose a limit above 0.")
    # What the other limits leave, or if that is nothing, an equal share.
    left = doubt - together * (least.sum() - least[k])
    level = (left if left > 0 else doubt / together / (least > doubt / 100).sum()) / tail
    rows = np.ceil(np.log(level) / np.log1p(-rate))
    supported = bounds.least[k] + bounds.span[k] * (1 - level ** (1 / n[k]))
    raise ValueError(
        f"Too few rows: {name} <= {limits[k]:g} at confidence {confidence:g} takes {rows:.0f} calibration "
        f"rows, and there are {n[k]:.0f}. They support a limit of {np.ceil(supported * 1e4) / 1e4:g} or more."
    )
