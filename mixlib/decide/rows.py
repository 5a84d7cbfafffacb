"""Rows whose posteriors are taken as true, and the loss and risks of the partition Z(mu) on them.

Here the loss and each risk are in units that make their largest cost 1.
"""

from copy import copy
from typing import Self

import numpy as np

from mixlib.decide.choose import tally
from mixlib.decide.problem import Problem, tilts_of, unrelated
from mixlib.jit import Array

TILT = 1e-3  # how far a row's own prices may lie above the rule's, to split rows that tie
ROUNDING = 1e-12  # a risk this far over its limit is rounding, not a breach
# The next two were chosen on the cases of benchmarks/solver.py.
FEW = 1500  # rows that are enough to stand for all, and too few to be worth setting any aside
SURE_ROWS = 0.3  # draws spread over all rows alike, for each one that goes by uncertainty


class WeightedRows:
    """With weights that sum to 1, a sum over these rows is an integral."""

    def __init__(self, problem: Problem, posteriors: Array, weights: Array) -> None:
        self.problem, self.posteriors, self.weights = problem, posteriors, weights
        self.tilts = tilts_of(posteriors)
        largest = abs(problem.table).max(axis=1)
        self.units = np.where(largest > 0, largest, 1)
        self.table = problem.table / self.units[:, None]
        # From a risk to these units. A risk within class j is a mean over all rows, divided by P_j.
        self.scale = (
            np.array([1 if j < 0 else weights @ posteriors[:, j] for j in problem.within]) / self.units[1:]
        )
        self.slope = TILT * unrelated(len(problem.names)) @ self.table[1:]
        self.settled = np.zeros((2, len(self.slope)))  # the `tally` of the rows set aside

    def cost(self, prices: Array) -> Array:
        """c_ij + mu . alpha_ij: each cell's loss, plus each constraint's cost at that constraint's price."""
        return self.table[0] + prices @ self.table[1:]

    def cells(self, prices: Array, tilted: bool = True) -> Array:
        return self.problem.choose(self.posteriors, self.tilts, self.cost(prices), self.slope * tilted)

    def totals(self, prices: Array, tilted: bool = True) -> tuple[Array, float]:
        """The loss c(Z) and risks e(Z) of the partition Z(mu), and what its rows paid for the tilt."""
        mass = self.settled.copy()
        tally(self.posteriors, self.tilts, self.weights, self.cells(prices, tilted), mass)
        return self.table @ mass[0], self.slope @ mass[1] * tilted

    def between(self, low: Array, high: Array) -> Self:
        """The same totals from fewer rows, for prices in this box.

        A row whose answer is the same at several prices keeps it everywhere between them, so it is set aside.
        A simplex holds the box with k + 1 corners, not 2^k. It starts lower, to undo the tilt.
        """
        cells, changes = self.cells(low - TILT), np.zeros(len(self.weights), bool)
        for edge in len(low) * np.diag(high - low + TILT):
            changes[np.flatnonzero(cells != self.cells(low - TILT + edge)) // cells.shape[1]] = True
        rest = self._take(np.flatnonzero(changes))
        tally(self.posteriors, self.tilts, self.weights * ~changes, cells, rest.settled)
        return rest

    def sample(self) -> Self:
        """Up to FEW rows that stand for all. Uncertain rows carry the risks, and are drawn more often."""
        if len(self.weights) <= FEW:
            return self
        uncertainty = self.weights * np.maximum(
            1 - np.einsum("ij,ij->i", self.posteriors, self.posteriors), 0
        )
        chance = uncertainty + self.weights * (SURE_ROWS * uncertainty.sum() + ROUNDING)
        ends = np.cumsum(chance)
        index, times = np.unique(
            ends.searchsorted((np.arange(FEW) + 0.5) / FEW * ends[-1]), return_counts=True
        )
        drawn = self._take(index)
        drawn.weights *= times * ends[-1] / (FEW * chance[index])
        return drawn

    def _take(self, index: Array) -> Self:
        part = copy(self)
        part.posteriors, part.tilts = self.posteriors.take(index, axis=0), self.tilts[index]
        part.weights, part.settled = self.weights[index], self.settled.copy()
        return part
