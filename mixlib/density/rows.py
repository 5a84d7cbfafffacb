"""A table's rows, laid out once for the many sweeps of a fit."""

import math
from functools import cached_property

import numpy as np

from mixlib.checks import has_missing
from mixlib.density import incomplete, kernels
from mixlib.density.mixture import IDENTITY, TINY, row_cost
from mixlib.jit import WORTH_A_THREAD, Array, in_pieces, run_in_pieces
from mixlib.simd import LANES

PACKING_COST = 20  # of a cell, in multiply-adds


def merge_copies(X: Array, subjects: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """One row for each subject, and its weight. Those average 1, since a copy is no further evidence."""
    totals = np.bincount(subjects, weights)
    chosen = np.empty(len(totals), np.intp)
    chosen[subjects] = np.arange(len(X))
    return X[chosen], totals * (len(totals) / totals.sum())


class PackedRows:
    """Weighted rows. The complete ones, `X`, are packed for the kernels, and the others are kept apart."""

    def __init__(self, X: Array, weights: Array, centre: Array, transform: Array = IDENTITY) -> None:
        self.centre, self.transform, self.weight = centre, transform, float(weights.sum())
        self.incomplete: tuple[Array, Array] | None = None
        if has_missing(X):
            gaps = np.isnan(X).any(axis=1)
            self.incomplete = X[gaps], weights[gaps]
            X, weights = X[~gaps], weights[~gaps]
        self.weights = np.zeros((math.ceil(len(X) / LANES), LANES))
        self.weights.ravel()[: len(X)] = weights
        self.X, self.strips = X, kernels.new_strips.py_func(len(self.weights), X.shape[1])
        run_in_pieces(
            lambda a, b: kernels.pack(X[a * LANES : b * LANES], centre, transform, self.strips[a:b]),
            len(self.strips),
            len(X) * (PACKING_COST * X.shape[1] + transform.size),
        )

    def cost(self, covariances: Array) -> int:
        """Of a sweep, in multiply-adds."""
        slow_rows = len(self.incomplete[0]) if self.incomplete else 0
        return (self.weights.size + incomplete.SLOWER * slow_rows) * row_cost(covariances)

    def sweep(self, offsets: Array, means: Array, factors: Array, tied: bool = False) -> tuple[float, Array]:
        """The weighted log-likelihood and the moments, on all threads. Pieces are added in a fixed order."""
        if tied and not self.incomplete and self.cost(factors) > WORTH_A_THREAD:
            return self._sweep_tied(offsets, means, factors[0])
        pieces = in_pieces(
            lambda a, b: kernels.sweep(self.strips[a:b], self.weights[a:b], offsets, means, factors),
            len(self.strips),
            self.cost(factors),
        )
        log_likelihood, moments = next(pieces)
        for more in pieces:
            log_likelihood += more[0]
            moments += more[1]
        if self.incomplete:
            X, weights = self.incomplete
            terms = self.centre, self.transform, offsets, means, factors
            log_density, _, _, expected = incomplete.sweep(X, weights, terms)
            log_likelihood += (weights * log_density).sum()
            moments += expected
        return log_likelihood, moments

    def _sweep_tied(self, offsets: Array, means: Array, factor: Array) -> tuple[float, Array]:
        """Where components share a covariance, one whitening of the rows serves them all.

        Only the sum of their scatters is needed then: the rows' whole scatter, less that between the means.
        """
        (k, d), weights = means.shape, self.weights.ravel()[: len(self.X)]
        white = PackedRows(self.X, weights, self.centre, factor)
        log_likelihood, diagonal = white.sweep(offsets, means @ factor.T, np.ones((k, 1, d)))
        mass, first = diagonal[:, :1, :1], np.linalg.solve(factor, diagonal[:, 1].T).T[:, None]
        shifts = first / np.maximum(mass, TINY)
        moved = means[:, None] + shifts
        within = self.scatter - (mass * moved.mT * moved).sum(axis=0)
        second = mass * (within / self.weight + shifts.mT * shifts)
        return log_likelihood, np.concatenate([diagonal[:, :1], first, second], axis=1)

    @cached_property
    def scatter(self) -> Array:
        """About the centre."""
        centred = self.X - self.centre
        return (centred.T * self.weights.ravel()[: len(centred)]) @ centred
