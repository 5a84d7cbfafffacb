"""The rule of least loss that keeps a problem's limits (Jrad et al. 2009, section 2).

A rule is a partition Z of the rows' space into regions Z_i, one for each option. The problem is

    min_Z c(Z)   subject to   e_k(Z) <= gamma_k,  k = 1, ..., K,

with the loss c and risks e_k of `problem`. Its Lagrangian is L(Z, mu) = c(Z) + sum_k mu_k (e_k - gamma_k),
and the best rule is the saddle point

    max_{mu >= 0} min_Z L(Z, mu).                                                                  (1)

`choose` finds the inner minimum, row by row, and `dual` the outer maximum.

The optimum answers at random on rows that tie, and there may be many: a pair ties with total rejection
wherever the third posterior is 0. Our rule is a function of the row alone. To split ties, each row's prices
are tilted by a tiny amount that depends smoothly on its posteriors. Equal rows can't be split, so the
limits are tightened until a rule keeps the real ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context

import numpy as np
from numpy.typing import ArrayLike

from mixlib.checks import check_weights
from mixlib.decide.dual import Dual
from mixlib.decide.problem import Problem
from mixlib.decide.rows import FEW, ROUNDING, TILT, WeightedRows
from mixlib.jit import Array


class InfeasibleError(ValueError):
    """No rule was found that keeps the limits. The message gives the nearest ones that can be kept.

    Attributes
    ----------
    nearest_limits : ndarray (constraints,)
        Limits that can be kept, in the order of the problem's constraints.

    Examples
    --------
    >>> from mixlib import class_selective
    >>> try:
    ...     solve(class_selective(2, max_error=0.1, max_rejected=0), [[0.75, 0.25]])
    ... except InfeasibleError as error:
    ...     print(error.nearest_limits)
    [0.25 0.  ]
    """

    def __init__(self, message: str, nearest_limits: Array | None = None) -> None:
        super().__init__(message)
        self.nearest_limits = nearest_limits


@dataclass(frozen=True, eq=False)
class Rule:
    """A decision rule: the partition Z(mu). `solve` makes one.

    Attributes
    ----------
    problem : Problem
    multipliers : ndarray (constraints,)
        mu, the price of each limit. It is 0 where the limit holds unaided.
    loss : float
    risks : ndarray (constraints,)
        c(Z) and e(Z), on the rows that the rule was solved for.
    lower_bound : float
        The value of eq. 1: no rule that keeps the limits has a smaller loss. NaN for a calibrated rule.

    Examples
    --------
    >>> from mixlib import class_selective
    >>> rule = solve(class_selective(3), [[0.9, 0.1, 0.0]])
    >>> rule.predict_set([[0.9, 0.1, 0.0], [0.49, 0.49, 0.02]]).astype(int)
    array([[1, 0, 0],
           [1, 0, 0]])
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
        return self.problem.answer(self.problem.check(posteriors), self.cost, self.slope)


def solve(problem: Problem, posteriors: ArrayLike, sample_weight: ArrayLike | None = None) -> Rule:
    """Solve eq. 1 for rows whose posteriors are taken as true.

    With estimated posteriors, this is the plug-in rule of Jrad et al.'s section 4.

    Parameters
    ----------
    problem : Problem
        From `class_selective` or `DecisionProblem`.
    posteriors : array (rows, N)
        P(w_j | x), in the order of the problem's classes. A DataFrame is matched to them by label.
    sample_weight : array (rows,), optional
        P(x), up to a factor, where the rows are a grid and not a sample.

    Returns
    -------
    Rule
        It keeps the limits on these rows. If none does, `InfeasibleError` is raised.

    Examples
    --------
    >>> from mixlib import class_selective
    >>> posteriors = [[0.98, 0.01, 0.01], [0.55, 0.44, 0.01]]
    >>> solve(class_selective(3, max_error=0.05), posteriors).predict_set(posteriors).astype(int)
    array([[1, 0, 0],
           [1, 1, 0]])
    """
    posteriors = problem.check(posteriors)
    if not len(posteriors):
        raise ValueError("posteriors has no rows.")
    weights = check_weights(sample_weight, len(posteriors))
    rows = WeightedRows(problem, posteriors, weights / weights.sum())
    if not rows.scale.all():
        raise ValueError(
            f"The {problem.names[rows.scale.argmin()]} can't be limited: that class has no rows."
        )
    return keep_or_refuse(problem, lambda limits: _saddle_point(rows, limits))


def keep_or_refuse(problem: Problem, search: Callable[[Array], tuple[Rule, Array]]) -> Rule:
    """`search(limits)` gives a rule and the limits that it needs. Raise if they are looser."""
    rule, needed = search(nearest := problem.limits)
    if (needed <= nearest).all():
        return rule
    while (needed > nearest).any():  # only offer limits that the search does keep
        nearest = np.where(needed > nearest, [round_up(limit) for limit in needed], nearest)
        needed = search(nearest)[1]
    raise InfeasibleError(
        f"No rule was found that keeps {problem.describe(problem.limits)}. "
        f"The nearest limits that can be kept are {problem.describe(nearest)}.",
        nearest,
    )


def round_up(limit: float) -> float:
    """The next number of four digits, to offer in a message."""
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(str(limit)))


def _saddle_point(rows: WeightedRows, limits: Array) -> tuple[Rule, Array]:
    """The best rule found, or failing that the nearest, and the limits that it needs."""
    limits, unit = limits * rows.scale, float(rows.units[0])
    multipliers = prices = np.zeros(len(limits))
    totals = rows.totals(prices, tilted=False)[0]  # of the Bayes rule
    bound, binding = totals[0], _excess(totals[1:], limits).any()
    if binding:
        dual = Dual(rows.sample(), False, prices)
        if dual.rows is not rows:  # a sample places the box, to within about two standard errors
            dual.maximise(limits, gap=1 / FEW**2)
            dual = Dual(rows, False, dual.prices, reach=2 / FEW**0.5)
        bound, multipliers = dual.maximise(limits)[0], dual.prices
        prices, totals = _round(dual, limits)
        # At a limit of 0 the multiplier is huge, and even the ROUNDING allowed has a price.
        bound -= multipliers @ (totals[1:] - limits).clip(0, ROUNDING)
    figures = (
        multipliers * unit * rows.scale,
        float(totals[0] * unit),
        totals[1:] / rows.scale,
        float(bound * unit),
    )
    rule = Rule(rows.problem, *figures, rows.cost(prices), rows.slope * binding)
    return rule, (totals[1:] - ROUNDING) / rows.scale


def _round(dual: Dual, limits: Array) -> tuple[Array, Array]:
    """The prices and totals of a deterministic rule near the optimum that `dual` has found."""
    dual.restart(tilted=True)
    dual.move_box(min(dual.reach, 0.5), within=True)
    floor, margin = np.minimum(dual.rows.table[1:].min(axis=1), limits), np.zeros(len(limits))
    while margin.max() <= 2:  # costs lie between -1 and 1, so no wider margin can help
        value, mixed = dual.maximise(np.maximum(limits - margin, floor))
        least = min(_excess(mixed, limits), key=np.sum)
        if not least.any() or value > 1 + TILT * len(limits):
            break
        margin += least + margin * (least > 0)
    return min(dual.tried, key=lambda rule: (_excess(rule[1][1:], limits).sum(), rule[1][0]))


def _excess(risks: Array, limits: Array) -> Array:
    return np.maximum(risks - limits - ROUNDING, 0)
