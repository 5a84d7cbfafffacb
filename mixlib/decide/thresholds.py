"""Many limits on single classes, each kept by a threshold on that class's probability.

The path of rules ends at the first of its limits to fail, which wastes what the others have to spare, and
the solver's time grows quickly with their number. But the price of a class limit does little more than lower
the probability at which that class enters an answer. So each limit finds that probability by its own binomial
test, and a class that reaches it joins whatever the rule answers. That can only lower the other errors.

The tests share delta by Bonferroni's inequality. Counts are whole, so a test spends less than it is offered,
and the next is offered the rest. That depends only on the numbers of subjects, so the proof still holds.
"""

from bisect import bisect_right

import numpy as np
from scipy.stats import binom

from mixlib.decide.bounds import count_and_trials, p_value
from mixlib.decide.calibration import Labelled, require_subjects
from mixlib.decide.problem import Problem
from mixlib.decide.rows import ROUNDING
from mixlib.decide.selective import ClassSelective
from mixlib.jit import Array

MANY = 5  # class limits; with fewer, the path does as well, since it also counts on rejection to keep them


def has_many_class_limits(problem: Problem) -> bool:
    """And no limit that a larger answer could break."""
    others = {name for name, j in zip(problem.names, problem.within, strict=True) if j < 0}
    return isinstance(problem, ClassSelective) and (problem.within >= 0).sum() >= MANY and others <= {"error"}


def class_thresholds(problem: Problem, rows: Labelled, confidence: float) -> tuple[Array, float]:
    """Each class's threshold on `rows.raw`, and the confidence that the other limits must then have."""
    require_subjects(problem, rows.labels, rows.subjects, confidence, proved=False)
    classes, limits = problem.within[problem.within >= 0], problem.limits[problem.within >= 0]
    n = np.array([len(np.unique(rows.subjects[rows.labels == j])) for j in classes])
    least = p_value(0, n, limits)  # what each test needs, even to pass with no mistake
    thresholds, spare = np.full(problem.n_classes, np.inf), 1 - confidence - least.sum()
    for i, j in enumerate(classes):
        level = least[i] + spare / (len(problem.limits) - i)
        if rows.coins is not None and limits[i] < 1:
            level = max(binom.cdf(binom.ppf(level, n[i], limits[i]) - 1, n[i], limits[i]), least[i])
        spare -= level - least[i]
        thresholds[j] = _threshold(rows, j, limits[i], level + ROUNDING)
    return thresholds, 1 - spare


def _threshold(rows: Labelled, j: int, limit: float, level: float) -> float:
    """The highest that passes. With no proof to keep, it goes part of the way to the first that fails."""
    scores, subjects = np.asarray(rows.raw)[rows.labels == j, j], rows.subjects[rows.labels == j]

    # A few misses say little of how a subject's rows depend on each other. Half of the scores say more.
    effective = count_and_trials(1.0 * (scores < np.median(scores)), subjects)[1]

    def p_at(threshold: float) -> float:
        count, trials = count_and_trials(1.0 * (scores < threshold), subjects, rows.coins)
        n = min(trials, effective)
        p_values = p_value(np.array([count, count * n / trials]), np.array([trials, n]), np.array(limit))
        return p_values.max() if threshold else 0.0  # at 0 the class is never missed

    candidates = np.unique([0, *scores, np.inf])
    last = bisect_right(candidates, level, key=p_at) - 1
    low, high = candidates[last], candidates[min(last + 1, len(candidates) - 1)]
    if rows.coins is not None or high == np.inf:
        return low
    part = (level - p_at(low)) / (p_at(high) - p_at(low))
    return low ** (1 - part) * high**part
