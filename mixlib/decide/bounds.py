"""What labelled rows can show about a risk.

A risk is a mean cost. With the costs rescaled to [0, 1], the rows are summed up as a *count* k in n
independent *trials*. If the risk were over its limit gamma, the chance of so low a count would be at most

    P(Binomial(n, gamma) <= k),

which is the p-value. The same tail gives Clopper and Pearson's (1934) bounds on the risk.

Under priors, rows have weights. The costs are then multiplied by each weight over the largest, so that they
stay in [0, 1], and the limit is divided by the *scale*: the largest weight over the mean. The trials now have
unequal chances, but such a count is no more spread out than the binomial one (Hoeffding 1956).
"""

from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv

from mixlib.jit import Array


def scale_of(weights: Array) -> float:
    return float(weights.max() / weights.mean()) if len(weights) else 1.0


def weighted(costs: Array, weights: Array) -> Array:
    return costs * weights / weights.max(initial=0)


def count_and_trials(costs: Array, subjects: Array, coins: Array | None = None) -> tuple[float, float]:
    """k and n for rows with these costs in [0, 1]. Rows of one subject may depend on each other.

    The rate k / n is the larger of the mean over rows and the mean over subjects, so that a limit holds
    for both. If each subject has one row, n is the number of rows. Otherwise:

    - Without `coins`, n is the effective size (Korn and Graubard 1998): the number of independent rows whose
      mean would vary as much as the subjects' totals say that this one does. It is an estimate.
    - With `coins`, a uniform number for each subject, each subject is one trial. It counts 1 if its mean cost
      is over its coin. That count is exactly binomial, and k is no smaller, so the p-value is valid.
    """
    sizes = np.bincount(subjects)
    present = np.flatnonzero(sizes)
    totals, sizes = np.bincount(subjects, costs)[present], sizes[present]
    if not len(present):
        return 0, 0
    over_rows, means, n = costs.mean(), totals / sizes, float(len(present))
    rate = max(over_rows, means.mean())
    if coins is not None:
        rate = max(rate, (means > coins[present]).mean())
    elif n < len(costs) and n > 1 and 0 < over_rows < 1:
        variance = np.var(totals - over_rows * sizes, ddof=1) * n / len(costs) ** 2
        n = len(costs) / max(1, variance * len(costs) / (over_rows * (1 - over_rows)))
    return rate * n, n


def p_value(count: Any, n: Any, limit: Array) -> Array:
    """P(Binomial(n, limit) <= count), for counts that need not be whole. No rule can break a limit of 1."""
    tail = np.where(count < n, betainc(n - count, count + 1, 1 - limit), 1)
    return np.where(limit < 1, tail, 0)


def upper_bound(count: Any, n: Any, delta: float) -> Array:
    """The limit whose p-value is `delta`."""
    return np.where(count < n, betaincinv(count + 1, n - count, 1 - delta), 1)


def interval(costs: Array, weights: Array, subjects: Array, possible: Any, delta: float) -> list[float]:
    """The weighted mean of costs among those `possible`, and bounds that each miss with chance delta."""
    if not len(costs):
        return [np.nan, min(possible), max(possible)]
    least, span, scale = min(possible), max(possible) - min(possible) or 1, scale_of(weights)
    rate = weighted((costs - least) / span, weights)
    # The bound from below is one from above on what the costs fall short of their most.
    short, high = (float(upper_bound(*count_and_trials(x, subjects), delta)) for x in (1 - rate, rate))
    ends = np.minimum(scale * np.array([1 - short, high]), 1)
    return [np.average(costs, weights=weights), *(least + span * ends)]
