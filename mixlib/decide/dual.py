"""The search for the multipliers: cutting planes on the Lagrangian dual.

At multipliers, or *prices*, mu >= 0, each row takes its cheapest answer. That partition Z(mu) attains the
inner minimum of Jrad et al.'s eq. 1, the dual function

    min_Z L(Z, mu) = c(Z(mu)) + mu . (e(Z(mu)) - gamma),

which is concave in mu, and a lower bound on the loss of any rule that keeps the limits. Each rule tried is
a plane above it. A tiny linear program, the master, finds the top of those planes within a box,
and the next rule is tried there. When the top meets the best value seen, the optimum is proved, unless it
presses on a wall. Then the box widens. It narrows as the search closes in, since only the rows whose
answers can change within the box need visiting.

The units are those of `rows`, so a value above 1 proves that the limits can't be kept.
"""

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from mixlib.decide.problem import unrelated
from mixlib.decide.rows import FEW, ROUNDING, TILT, WeightedRows
from mixlib.jit import Array

EXACT = 1e-13  # the relative error of a sum over many rows, and so the least gap worth seeking
NUDGE = 1e-11  # of a price: far above its rounding, and far below the tilt
HOPELESS = 1e6  # a price at which the loss no longer counts, in seeking the rule nearest to impossible limits
# The next five were chosen for speed, on the cases of benchmarks/solver.py.
LOW_PRICE = 0.1  # gives the box some width where a price is 0
WIDEST = 1 / LOW_PRICE  # the reach that takes a price from 0 to the largest loss
ZOOM = 3  # the factor by which the box widens or narrows
FEW_LIMITS = 3  # with more, the peak of the planes leaps about
PATIENCE = 0.25  # the box widens once it has less left to offer than this share of what a wider one might add
MOST_STEPS = 1000  # for each limit: a guard against cycling, far above the dozens that it takes


class Dual:
    """Maximises the dual on some rows. It remembers its planes, so other limits are quick to try.

    `prices` are the best so far. The box runs from `low` to `high`, and `reach` is its radius relative to the
    prices. Within it, the rows `near` a change of answer stand for all.
    """

    low: Array
    high: Array
    near: WeightedRows

    def __init__(self, rows: WeightedRows, tilted: bool, prices: Array, reach: float = WIDEST) -> None:
        self.rows, self.prices = rows, prices
        self.move_box(reach)
        self.restart(tilted)

    def restart(self, tilted: bool) -> None:
        """Forget the planes."""
        self.tilted, k = tilted, len(self.prices)
        self.tried: list[tuple[Array, Array]] = []  # each rule's prices, and its loss and risks
        # The master mixes the rules tried. Each has a column, its risks and a 1, and a height, its loss with
        # the tilt. The first 2k columns overstep a limit at the box's high price, or leave it slack at
        # the low one.
        self.columns, self.heights = np.hstack([-np.eye(k + 1, k), np.eye(k + 1, k)]), np.empty(0)

    def maximise(self, limits: Array, gap: float = EXACT) -> tuple[float, Array]:
        """The dual's maximum to within `gap`, and the risks of the rules whose random mixture attains it."""
        k, trial = len(limits), self.prices
        best = self._try(trial, limits)
        basis = np.append(np.arange(k) + k * (self.columns[:k, -1] < limits), self.columns.shape[1] - 1)
        step = short = min(1.0, FEW_LIMITS / k)
        for _ in range(MOST_STEPS * (1 + k)):
            noise = EXACT * (1 + abs(best) + self.prices @ abs(limits))
            peak, top, pull, mixed = self._master(limits, basis, noise)
            if top - best > max(gap + 2 * noise, PATIENCE * pull) and (peak != trial).any():
                closing_in = (abs(peak - self.prices) < (self.high - self.low) / (2 * ZOOM)).all()
                if closing_in and len(self.near.weights) > FEW and self.reach > TILT:
                    self.move_box(self.reach / ZOOM, within=True)
                # With many limits, go only part of the way to the peak, while that lowers it.
                trial = step * peak + (1 - step) * self.prices
                if (value := self._try(trial, limits)) > best:
                    best, self.prices = value, trial
                lowered = self.heights[-1] + peak @ (self.columns[:k, -1] - limits) < top - gap - 2 * noise
                step = short if lowered else min(1.0, 2 * step)
            elif pull > gap and self.prices.max() < (HOPELESS if best > 1 + TILT * k else 1 / EXACT):
                self.move_box(min(ZOOM * self.reach, WIDEST))
            else:
                break
        return best, self.columns[:k, mixed].T

    def _master(self, limits: Array, basis: Array, noise: float) -> tuple[Array, float, float, Array]:
        """The planes' peak in the box, its height, what twice the box might add, and the planes there."""
        k, target, width = len(limits), np.append(limits, 1), self.high - self.low
        cost = np.concatenate([self.high, -self.low, self.heights])
        weights, duals = _simplex(self.columns, target, cost, basis, noise)
        room = np.concatenate([width, np.minimum(self.low, width), np.zeros(len(self.heights))])
        pull = room[basis] @ np.where(weights > ROUNDING / 2, weights, 0)
        return (
            (-duals[:k]).clip(self.low, self.high),
            duals @ target,
            pull,
            basis[(basis >= 2 * k) & (weights > 0)],
        )

    def _try(self, prices: Array, limits: Array) -> float:
        """Add the plane of the rule at these prices, and return the dual's value there."""
        prices = off_kink(prices) if self.tilted else prices
        totals, paid = self.near.totals(prices, self.tilted)
        self.tried.append((prices, totals))
        self.columns = np.column_stack([self.columns, np.append(totals[1:], 1)])
        self.heights = np.append(self.heights, totals[0] + paid)
        return float(self.heights[-1] + prices @ (totals[1:] - limits))

    def move_box(self, reach: float, within: bool = False) -> None:
        """Centre the box on the best prices. `within` the last box, the rows that it set aside stay so."""
        rows, low, high = (self.near, self.low, self.high) if within else (self.rows, 0, np.inf)
        self.reach, radius = reach, reach * (self.prices + LOW_PRICE) + TILT * within
        self.low, self.high = np.maximum(self.prices - radius, low), np.minimum(self.prices + radius, high)
        few_change = len(rows.weights) > FEW and reach * len(radius) < 0.5
        self.near = rows.between(self.low, self.high) if few_change else rows


def off_kink(prices: Array) -> Array:
    """Step off the dual's kinks, where a row's answer would hang on its last bit."""
    return prices + NUDGE * (1 + prices) * unrelated(2 * len(prices))[len(prices) :]


def _simplex(columns: Array, target: Array, cost: Array, basis: Array, noise: float) -> tuple[Array, Array]:
    """Minimise cost . x with columns x = target and x >= 0. Returns x[basis] and the dual solution.

    `basis` starts feasible and is updated in place. A new plane takes a pivot or two, some microseconds,
    where a call to SciPy's solver would start afresh and take longer than a pass over 100,000 rows.
    """
    for pivots_left in range(MOST_STEPS, -1, -1):
        lu, swaps, _ = dgetrf(columns[:, basis])
        weights, duals = dgetrs(lu, swaps, target)[0], dgetrs(lu, swaps, cost[basis], trans=1)[0]
        gain = duals @ columns - cost
        gain[basis] = 0
        enter = gain.argmax()
        if gain[enter] <= noise or not pivots_left:
            break
        # Of the weights that reach 0 together, the one that falls fastest leaves.
        change = dgetrs(lu, swaps, columns[:, enter])[0]
        falls = np.flatnonzero(change > NUDGE * abs(change).max())
        if not len(falls):
            break
        basis[falls[((np.maximum(weights[falls], 0) + np.finfo(float).eps) / change[falls]).argmin()]] = enter
    return weights, duals
