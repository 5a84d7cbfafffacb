"""The search for the multipliers: cutting planes on the Lagrangian dual.

At prices mu >= 0 each row takes its cheapest answer. That rule's loss + mu . (risks - limits) is the dual
value, a lower bound on the loss of any rule that keeps the limits, and concave in mu. Each rule tried is
also a plane above the dual. A tiny linear program, the master, finds the top of those planes within a box,
and the next rule is tried there. When the top meets the best value seen, the optimum is proved.

A row whose answer is the same at several prices keeps it everywhere between them. So a sample of the rows
places the box, and only the rows that can change inside it are visited again.

Here the loss and each risk are in units that make their largest cost 1.
"""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from mixlib.decide.problem import Problem, unrelated
from mixlib.jit import Array

TILT = 1e-3  # how far a row's own prices may lie above the rule's, to split rows that tie
ROUNDING = 1e-12  # a risk this far over its limit is rounding, not a breach
FEW = 1500  # rows too few to be worth sampling or setting aside


class Rows:
    """Weighted rows that answer by their posteriors, and are scored against `truth`."""

    def __init__(self, problem: Problem, posteriors: Array, truth: Array, weights: Array) -> None:
        self.problem, self.posteriors, self.truth, self.weights = problem, posteriors, truth, weights
        largest = abs(problem.table).max(axis=1)
        self.units = np.where(largest > 0, largest, 1)
        self.table = problem.table / self.units[:, None]
        self.slope = TILT * unrelated(len(problem.names)) @ self.table[1:]
        self.settled = np.zeros(self.table.shape[1] + 1)  # the mass of the rows set aside

    def __len__(self) -> int:
        return len(self.posteriors)

    def cost(self, prices: Array) -> Array:
        return self.table[0] + prices @ self.table[1:]

    def choose(self, prices: Array, tilted: bool) -> tuple[Array, Array]:
        slope = self.slope * tilted
        return self.problem.choose(self.posteriors, self.cost(prices), slope, self.truth, self.weights)

    def totals(self, prices: Array, tilted: bool = True) -> tuple[Array, float]:
        """The loss and risks of the rule at `prices`, and what its rows paid for the tilt."""
        mass = self.settled + self.choose(prices, tilted)[1]
        return self.table @ mass[:-1], mass[-1] * tilted

    def between(self, corners: Array) -> Self:
        """The same totals from fewer rows, for tilted prices in the convex hull of `corners`."""
        codes, mass = self.choose(corners[0], True)
        changes = np.zeros(len(self), bool)
        for corner in corners[1:]:
            changes |= codes != self.problem.choose(self.posteriors, self.cost(corner), self.slope)[0]
        rest = self._take(np.flatnonzero(changes))
        rest.settled = self.settled + mass - rest.choose(corners[0], True)[1]
        return rest

    def sample(self, n: int) -> Self:
        """About n rows that stand for all. Doubtful rows carry the risks, so they are drawn more often."""
        certainty = np.einsum("ij,ij->i", self.posteriors, self.posteriors)
        doubt = self.weights * np.maximum(1 - certainty, 0)
        chance = doubt + self.weights * (0.3 * doubt.sum() + 1e-9)
        ends = np.cumsum(chance)
        index, times = np.unique(ends.searchsorted((np.arange(n) + 0.5) / n * ends[-1]), return_counts=True)
        drawn = self._take(index)
        drawn.weights *= times * ends[-1] / (n * chance[index])
        return drawn

    def _take(self, index: Array) -> Self:
        part = copy(self)
        part.posteriors, part.weights = self.posteriors.take(index, axis=0), self.weights[index]
        part.truth = part.posteriors if self.truth is self.posteriors else self.truth.take(index, axis=0)
        return part


@dataclass(frozen=True, eq=False)
class Optimum:
    prices: Array
    value: float  # of the dual; above 1, it proves that the limits can't be kept
    mixed: Array  # the loss and risks of the rules whose random mixture attains it


class _Box(NamedTuple):
    low: Array | float
    high: Array | float
    reach: float
    rows: Rows  # stand for all, at prices within the box


class Dual:
    """Maximises the dual on some rows. It remembers its planes, so other limits are quick to try."""

    def __init__(self, rows: Rows, tilted: bool) -> None:
        self.rows = rows
        self.nest = [_Box(0, np.inf, 1 / len(rows.table), rows)]  # each box lies within the one before
        self.centre = np.zeros(len(rows.table) - 1)
        self.reach = 10.0  # of the box around the centre, relative to each price
        self.restart(tilted)

    def restart(self, tilted: bool) -> None:
        self.tilted = tilted
        self.tried: list[Array] = []  # the prices of each rule,
        self.totals = np.empty((0, len(self.rows.table)))  # its loss and risks,
        self.heights = np.empty(0)  # and its loss with the tilt

    def approach(self, limits: Array) -> Self:
        """Start from the optimum of a sample, if there are many rows."""
        if len(self.rows) > 2 * FEW:
            size = max(FEW, len(self.rows) // 15)
            pilot = Dual(self.rows.sample(size), self.tilted).approach(limits)
            self.centre, self.reach = pilot.maximise(limits, 1e-5).prices, 1.5 / size**0.5
        return self

    def maximise(self, limits: Array, gap: float = 1e-13) -> Optimum:
        """Stops when the dual is known to within `gap`."""
        k, reach = len(limits), self.reach
        low, high = self._box(reach)
        best = self._try(self.centre, limits)
        # The master mixes the rules tried. It may overstep a limit at the box's high price, or leave it slack
        # at the low one. Its first 2k columns do that, and its last row makes the weights sum to 1.
        slacks = np.vstack([np.hstack([-np.eye(k), np.eye(k)]), np.zeros(2 * k)])
        columns = np.hstack([slacks, np.vstack([(self.totals[:, 1:] - limits).T, np.ones(len(self.tried))])])
        basis = np.append(np.arange(k) + k * (columns[:k, -1] < 0), columns.shape[1] - 1)
        trial = self.centre
        step = short = min(1.0, 3 / k)
        for _ in range(2000 + 200 * k):
            noise = 1e-14 + 1e-13 * (abs(best) + float(self.centre @ abs(limits)))
            weights, duals = _simplex(columns, np.concatenate([high, -low, self.heights]), basis, noise)
            prices, top = (-duals[:k]).clip(low, high), duals[k]
            # What the dual might gain if the box were twice as wide.
            widths = np.concatenate([high - low, np.minimum(low, high - low), np.zeros(len(self.tried))])
            pull = widths[basis] @ np.where(weights > ROUNDING / 2, weights, 0)
            if top - best <= max(gap + 4 * noise, pull / 4) or (prices == trial).all():
                # Prices that grow without end mean that the limits can't be kept.
                if pull <= gap or self.centre.max() > (1e6 if best > 1 + TILT * k else 1e14):
                    break
                reach *= 3
                low, high = self._box(reach, widen=True)
                continue
            worth_narrowing = len(self.nest[-1].rows) > FEW and reach > TILT
            if worth_narrowing and (abs(prices - self.centre) < (high - low) / 6).all():
                reach /= 3
                low, high = self._box(reach)
            # With many limits the master's top leaps about, so go part of the way while that lowers it.
            trial = step * prices + (1 - step) * self.centre
            value = self._try(trial, limits)
            column = np.append(self.totals[-1, 1:] - limits, 1)
            columns = np.column_stack([columns, column])
            if value > best:
                best, self.centre = value, trial
            lowered = self.heights[-1] + prices @ column[:k] < top - gap - 4 * noise
            step = short if lowered else min(1.0, 2 * step)
        self.reach = min(reach, 0.5)
        return Optimum(self.centre, best, self.totals[basis[(basis >= 2 * k) & (weights > 0)] - 2 * k])

    def _try(self, prices: Array, limits: Array) -> float:
        prices = off_kink(prices) if self.tilted else prices
        totals, paid = self.nest[-1].rows.totals(prices, self.tilted)
        self.tried.append(prices)
        self.totals = np.concatenate([self.totals, totals[None]])
        self.heights = np.append(self.heights, totals[0] + paid)
        return float(self.heights[-1] + prices @ (totals[1:] - limits))

    def _box(self, reach: float, widen: bool = False) -> tuple[Array, Array]:
        """A box around the centre. The rows that can't change within it are set aside."""
        radius = min(reach, 10) * (self.centre + 0.1)
        outer = self.nest[0 if widen else -1]
        low, high = np.maximum(self.centre - radius, outer.low), np.minimum(self.centre + radius, outer.high)
        while (low < self.nest[-1].low).any() or (high > self.nest[-1].high).any():
            self.nest.pop()
        if len(self.nest[-1].rows) > FEW and reach < self.nest[-1].reach / 2:
            # A simplex holds the box with k + 1 corners, not 2^k. It starts lower, to undo the tilt.
            edges = len(low) * np.diag(high - low + TILT)
            corners = low - TILT + np.vstack([0 * low, edges])
            self.nest.append(_Box(low, high, reach, self.nest[-1].rows.between(corners)))
        return low, high


def off_kink(prices: Array) -> Array:
    """Step off the dual's kinks, where a row's answer would hang on its last bit."""
    return prices + 1e-11 * (1 + prices) * unrelated(2 * len(prices))[len(prices) :]


def _simplex(columns: Array, cost: Array, basis: Array, noise: float) -> tuple[Array, Array]:
    """Minimise cost . x with columns x = (0, ..., 0, 1) and x >= 0. Returns x[basis] and the dual solution.

    `basis` starts feasible and is updated in place. A new plane takes a pivot or two, some microseconds,
    where a call to SciPy's solver would start afresh and take longer than a pass over 100,000 rows.
    """
    target = np.zeros(len(basis))
    target[-1] = 1
    for pivots_left in range(50 * len(basis), -1, -1):
        lu, swaps, _ = dgetrf(columns[:, basis])
        weights, duals = dgetrs(lu, swaps, target)[0], dgetrs(lu, swaps, cost[basis], trans=1)[0]
        gain = duals @ columns - cost
        gain[basis] = 0
        enter = gain.argmax()
        if gain[enter] <= noise or not pivots_left:
            break
        change = dgetrs(lu, swaps, columns[:, enter])[0]
        falls = np.flatnonzero(change > 1e-11 * abs(change).max())
        if not len(falls):
            break
        basis[falls[((np.maximum(weights[falls], 0) + 1e-16) / change[falls]).argmin()]] = enter
    return weights, duals
