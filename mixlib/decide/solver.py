"""The rule of least loss that keeps a problem's limits (Jrad et al. 2009, eq. 1).

`dual` finds the multipliers, and with them the least loss of any rule, even one that answers at random.
The optimum does answer at random on rows that tie, and there may be many: a pair ties with total rejection
wherever the third posterior is 0. Our rule is a function of the row alone. To split ties, each row's prices
are tilted by a tiny amount that depends smoothly on its posteriors. Equal rows can't be split, so the
limits are tightened until a rule keeps the real ones.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from mixlib.checks import check_weights
from mixlib.decide.dual import ROUNDING, Dual, Rows
from mixlib.decide.problem import Problem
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
        checked = self.problem.check_posteriors(posteriors)
        return self.problem.as_sets(self.problem.answer(checked, self.cost, self.slope))


def solve(problem: Problem, posteriors: ArrayLike, sample_weight: ArrayLike | None = None) -> Rule:
    """The best rule for rows with these posteriors (rows, N), taken as true. Raises `InfeasibleError`."""
    posteriors = problem.check_posteriors(posteriors)
    if not len(posteriors):
        raise ValueError("posteriors has no rows.")
    weights = check_weights(sample_weight, len(posteriors))
    weights /= weights.sum()
    rows = Rows(problem, posteriors, posteriors, weights)
    shares = problem.shares(weights @ posteriors) if (problem.within >= 0).any() else 1.0
    if not np.all(shares):
        raise ValueError(f"The {problem.names[np.argmin(shares)]} can't be limited: that class has no rows.")
    scale = shares / rows.units[1:]  # from a risk to the units of `rows`

    rule, over = _search(rows, problem.limits, scale)
    if not over.any():
        return rule
    nearest = problem.limits
    while over.any():  # only offer limits that a search does keep
        digit = 10 ** (np.floor(np.log10(np.maximum(abs(rule.risks), ROUNDING))) - 3)
        rounded = [float(f"{x:.4g}") for x in np.ceil(rule.risks / digit) * digit]
        nearest = np.where(over, rounded, nearest)
        rule, over = _search(rows, nearest, scale)
    asked, offered = (
        ", ".join(f"{name} <= {x:g}" for name, x in zip(problem.names, limits, strict=True))
        for limits in (problem.limits, nearest)
    )
    message = f"No rule was found that keeps {asked}. The nearest limits that can be kept are {offered}."
    raise InfeasibleError(message, nearest)


def _search(rows: Rows, limits: Array, scale: Array) -> tuple[Rule, Array]:
    """The best rule found, or failing that the nearest, and which limits it breaks."""
    limits = limits * scale
    multipliers = prices = np.zeros(len(limits))
    totals = rows.totals(prices, tilted=False)[0]
    bound, binding = totals[0], (totals[1:] > limits + ROUNDING).any()
    if binding:
        dual = Dual(rows, tilted=False)
        optimum = dual.maximise(limits)
        multipliers, bound = optimum.prices, optimum.value
        prices, totals = _round(dual, limits)
    unit = rows.units[0]
    figures = multipliers * unit * scale, float(totals[0] * unit), totals[1:] / scale, float(bound * unit)
    return Rule(rows.problem, *figures, rows.cost(prices), rows.slope * binding), totals[
        1:
    ] > limits + ROUNDING


def _round(dual: Dual, limits: Array) -> tuple[Array, Array]:
    """The prices and totals of a deterministic rule near the optimum that `dual` has found."""
    dual.restart(tilted=True)
    dual.reach /= 8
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
