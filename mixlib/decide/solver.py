"""The rule of least loss that keeps a problem's limits (Jrad et al. 2009, eq. 1).

`dual` finds the multipliers, and with them the least loss of any rule, even one that answers at random.
The optimum does answer at random on rows that tie, and there may be many: a pair ties with total rejection
wherever the third posterior is 0. Our rule is a function of the row alone. To split ties, each row's prices
are tilted by a tiny amount that depends smoothly on its posteriors. Equal rows can't be split, so the
limits are tightened until a rule keeps the real ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from mixlib.checks import check_weights
from mixlib.decide.dual import ROUNDING, Dual, Rows
from mixlib.decide.problem import Problem, check_posteriors
from mixlib.jit import Array


class InfeasibleError(ValueError):
    """No rule was found that keeps the limits. `nearest_limits` can be kept; they are in the same order."""

    def __init__(self, message: str, nearest_limits: Array | None = None) -> None:
        super().__init__(message)
        self.nearest_limits = nearest_limits


@dataclass(frozen=True, eq=False)
class Rule:
    """A decision rule. `loss` and `risks` are its own, on the rows that it was solved for.

    `lower_bound` is the dual value at `multipliers`: no rule that keeps the limits has a smaller loss.
    """

    problem: Problem
    multipliers: Array
    loss: float
    risks: Array
    lower_bound: float
    cost: Array = field(repr=False)  # of each cell: the multipliers, moved just enough to keep the limits
    slope: Array = field(repr=False)

    def predict_set(self, posteriors: ArrayLike) -> Array:
        """bool (rows, N): the classes in each row's answer."""
        return self.problem.as_sets(self.predict_option(posteriors))

    def predict_option(self, posteriors: ArrayLike) -> Array:
        """Each row's index into the problem's `options`, or its set where the problem lists none."""
        return self.problem.answer(
            check_posteriors(posteriors, self.problem.n_classes), self.cost, self.slope
        )


def solve(problem: Problem, posteriors: ArrayLike, sample_weight: ArrayLike | None = None) -> Rule:
    """The best rule for rows with these posteriors (rows, N), taken as true. Raises `InfeasibleError`."""
    posteriors = check_posteriors(posteriors, problem.n_classes)
    if not len(posteriors):
        raise ValueError("posteriors has no rows.")
    weights = check_weights(sample_weight, len(posteriors))
    weights /= weights.sum()
    rows = Rows(problem, posteriors, posteriors, weights)
    shares = problem.shares(weights @ posteriors) if (problem.within >= 0).any() else 1.0
    if not np.all(shares):
        raise ValueError(f"The {problem.names[np.argmin(shares)]} can't be limited: that class has no rows.")
    scale = shares / rows.units[1:]  # from a risk to the units of `rows`

    return keep_or_refuse(problem, lambda limits: _search(rows, limits, scale))


def keep_or_refuse(problem: Problem, search: Callable[[Array], tuple[Rule, Array]]) -> Rule:
    """`search(limits)` gives a rule and the limits that it needs. Raise if they are looser."""
    nearest = problem.limits
    rule, needed = search(nearest)
    if (needed <= nearest).all():
        return rule
    while (needed > nearest).any():  # only offer limits that the search does keep
        digit = 10 ** (np.floor(np.log10(np.maximum(abs(needed), 1e-8))) - 3)
        rounded = np.array([float(f"{x:.4g}") for x in np.ceil(needed / digit) * digit + 0.0])
        nearest = np.where(needed > nearest, np.maximum(rounded, needed), nearest)
        needed = search(nearest)[1]
    raise InfeasibleError(
        f"No rule was found that keeps {problem.describe(problem.limits)}. "
        f"The nearest limits that can be kept are {problem.describe(nearest)}.",
        nearest,
    )


def _search(rows: Rows, limits: Array, scale: Array) -> tuple[Rule, Array]:
    """The best rule found, or failing that the nearest, and the limits that it needs."""
    limits = limits * scale
    multipliers = prices = np.zeros(len(limits))
    if binding := len(limits) > 0:
        dual = Dual(rows, tilted=False).approach(limits)
        optimum = dual.maximise(limits)
    # If some rule has less loss than the optimum, so has the Bayes rule, which must then break a limit.
    if not binding or dual.totals[:, 0].min() > optimum.value - 1e-9:
        totals = rows.totals(prices, tilted=False)[0]
        bound, binding = totals[0], bool((totals[1:] > limits + ROUNDING).any())
    if binding:
        prices, totals = _round(dual, limits)
        # At a limit of 0 the multiplier is huge, and even the ROUNDING allowed has a price.
        multipliers = optimum.prices
        bound = optimum.value - multipliers @ (totals[1:] - limits).clip(0, ROUNDING)
    unit = rows.units[0]
    figures = multipliers * unit * scale, float(totals[0] * unit), totals[1:] / scale, float(bound * unit)
    rule = Rule(rows.problem, *figures, rows.cost(prices), rows.slope * binding)
    return rule, (totals[1:] - ROUNDING) / scale


def _round(dual: Dual, limits: Array) -> tuple[Array, Array]:
    """The prices and totals of a deterministic rule near the optimum that `dual` has found."""
    dual.restart(tilted=True)
    dual.reach /= 4
    floor, margin = dual.rows.table[1:].min(axis=1), np.zeros(len(limits))
    for _ in range(40):
        optimum = dual.maximise(np.maximum(limits - margin, np.minimum(floor, limits)))
        excess = np.maximum(optimum.mixed[:, 1:] - limits - ROUNDING, 0)
        least = excess[excess.sum(axis=1).argmin()]
        if not least.any() or optimum.value > 1.01:
            break
        margin += least + margin * (least > 0)
    excess = np.maximum(dual.totals[:, 1:] - limits - ROUNDING, 0).sum(axis=1)
    best = np.lexsort((dual.totals[:, 0], excess))[0]
    return dual.tried[best], dual.totals[best]
