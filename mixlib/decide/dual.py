"""The search for the multipliers: cutting planes on the Lagrangian dual.

At multipliers, or *prices*, mu >= 0, each row takes its cheapest answer. That partition Z(mu) attains the
inner minimum of Jrad et al.'s eq. 1, the dual function

    min_Z L(Z, mu) = c(Z(mu)) + mu . (e(Z(mu)) - gamma),

which is concave in mu, and a lower bound on the loss of any rule that keeps the limits. Each rule tried is
a plane above it. A tiny linear program, the master, finds the top of those planes within a box,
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
EXACT = 1e-13  # the relative error of a sum over many rows, and so the least gap worth seeking
ROUNDING = 1e-12  # a risk this far over its limit is rounding, not a breach
# The next five set only the speed, and were chosen on the cases of benchmarks/solver.py.
FEW = 1500  # rows too few to be worth sampling or setting aside
THINNING = 15  # rows for each one in the sample that places the box
SURE_ROWS = 0.3  # draws spread over all rows alike, for each one that goes by uncertainty
ZOOM = 3  # the factor by which the box widens or narrows
WIDEST = 10.0  # the box's reach, relative to each price
MOST_PLANES = 1000  # for each limit: a guard against cycling, far above the dozens that it takes


class WeightedRows:
    """Rows whose posteriors are taken as true. With weights that sum to 1, a sum over them is an integral."""

    def __init__(self, problem: Problem, posteriors: Array, weights: Array) -> None:
        self.problem, self.posteriors, self.weights = problem, posteriors, weights
        largest = abs(problem.table).max(axis=1)
        self.units = np.where(largest > 0, largest, 1)
        self.table = problem.table / self.units[:, None]
        # From a risk to these units. A risk within class j is a mean over all rows, divided by P_j.
        self.scale = np.array([1 if j < 0 else weights @ posteriors[:, j] for j in problem.within])
        self.scale = self.scale / self.units[1:]
        self.slope = TILT * unrelated(len(problem.names)) @ self.table[1:]
        self.settled = np.zeros(self.table.shape[1] + 1)  # the mass of the rows set aside

    def __len__(self) -> int:
        return len(self.posteriors)

    def cost(self, prices: Array) -> Array:
        """c_ij + mu . alpha_ij: each cell's loss, plus each constraint's cost at that constraint's price."""
        return self.table[0] + prices @ self.table[1:]

    def choose(self, prices: Array, tilted: bool) -> tuple[Array, Array]:
        return self.problem.choose(self.posteriors, self.cost(prices), self.slope * tilted, self.weights)

    def totals(self, prices: Array, tilted: bool = True) -> tuple[Array, float]:
        """The loss c(Z) and risks e(Z) of the partition Z(mu), and what its rows paid for the tilt."""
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
        """About n rows that stand for all. Uncertain rows carry the risks, so they are drawn more often."""
        certainty = np.einsum("ij,ij->i", self.posteriors, self.posteriors)
        uncertainty = self.weights * np.maximum(1 - certainty, 0)
        chance = uncertainty + self.weights * (SURE_ROWS * uncertainty.sum() + ROUNDING)
        ends = np.cumsum(chance)
        index, times = np.unique(ends.searchsorted((np.arange(n) + 0.5) / n * ends[-1]), return_counts=True)
        drawn = self._take(index)
        drawn.weights *= times * ends[-1] / (n * chance[index])
        return drawn

    def _take(self, index: Array) -> Self:
        part = copy(self)
        part.posteriors, part.weights = self.posteriors.take(index, axis=0), self.weights[index]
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
    rows: WeightedRows  # stand for all, at prices within the box


class Dual:
    """Maximises the dual on some rows. It remembers its planes, so other limits are quick to try."""

    def __init__(self, rows: WeightedRows, tilted: bool) -> None:
        self.rows = rows
        self.nest = [_Box(0, np.inf, 1 / len(rows.table), rows)]  # each box lies within the one before
        self.centre = np.zeros(len(rows.table) - 1)
        self.reach = WIDEST  # of the box around the centre
        self.restart(tilted)

    def restart(self, tilted: bool) -> None:
        self.tilted = tilted
        self.tried: list[Array] = []  # the prices of each rule,
        self.totals = np.empty((0, len(self.rows.table)))  # its loss and risks,
        self.heights = np.empty(0)  # and its loss with the tilt

    def approach(self, limits: Array) -> Self:
        """Start from the optimum of a sample, if there are many rows."""
        if len(self.rows) > 2 * FEW:
            size = max(FEW, len(self.rows) // THINNING)
            pilot = Dual(self.rows.sample(size), self.tilted).approach(limits)
            self.centre, self.reach = pilot.maximise(limits, 1e-5).prices, 1.5 / size**0.5
        return self

    def maximise(self, limits: Array, gap: float = EXACT) -> Optimum:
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
        for _ in range(MOST_PLANES * (1 + k)):
            noise = 1e-14 + EXACT * (abs(best) + float(self.centre @ abs(limits)))
            tolerance = gap + 4 * noise
            weights, duals = _simplex(columns, np.concatenate([high, -low, self.heights]), basis, noise)
            prices, top = (-duals[:k]).clip(low, high), duals[k]
            # What the dual might gain if the box were twice as wide.
            widths = np.concatenate([high - low, np.minimum(low, high - low), np.zeros(len(self.tried))])
            pull = widths[basis] @ np.where(weights > ROUNDING / 2, weights, 0)
            if top - best <= max(tolerance, pull / 4) or (prices == trial).all():
                # Prices that grow without end mean that the limits can't be kept.
                if pull <= gap or self.centre.max() > (1e6 if best > 1 + TILT * k else 1e14):
                    break
                reach *= ZOOM
                low, high = self._box(reach, widen=True)
                continue
            worth_narrowing = len(self.nest[-1].rows) > FEW and reach > TILT
            if worth_narrowing and (abs(prices - self.centre) < (high - low) / (2 * ZOOM)).all():
                reach /= ZOOM
                low, high = self._box(reach)
            # With many limits the master's top leaps about, so go part of the way while that lowers it.
            trial = step * prices + (1 - step) * self.centre
            value = self._try(trial, limits)
            column = np.append(self.totals[-1, 1:] - limits, 1)
            columns = np.column_stack([columns, column])
            if value > best:
                best, self.centre = value, trial
            lowered = self.heights[-1] + prices @ column[:k] < top - tolerance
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
        radius = min(reach, WIDEST) * (self.centre + 0.1)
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
