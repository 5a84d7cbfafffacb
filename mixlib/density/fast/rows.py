"""A table's rows, laid out once for the many sweeps of a fit."""

import math
from functools import cached_property

import numpy as np

from mixlib.checks import has_missing
from mixlib.density.fast import incomplete, kernels
from mixlib.density.mixture import IDENTITY, TINY, row_cost
from mixlib.jit import WORTH_A_THREAD, Array, in_pieces, run_in_pieces
from mixlib.simd import LANES, PARTS, WIDE

LARGE = 2**26  # bytes
UNPACKED_SWEEPS = 16  # measured: what they lose without a packed copy is what its fresh memory costs
PACKING_COST = 20  # of a cell, in multiply-adds
NO_STRIPS = np.empty((0, 0, LANES))


def merge_copies(X: Array, subjects: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """One row for each subject, and its weight. Those average 1, since a copy is no further evidence."""
    totals = np.bincount(subjects, weights)
    chosen = np.empty(len(totals), np.intp)
    chosen[subjects] = np.arange(len(X))
    return X[chosen], totals * (len(totals) / totals.sum())


class PackedRows:
    """Weighted rows. The complete ones, `X`, are packed for the kernels, and the others are kept apart.

    The packed copy of a LARGE table waits until UNPACKED_SWEEPS sweeps have run, so a short fit makes none.
    """

    def __init__(self, X: Array, weights: Array, centre: Array, transform: Array = IDENTITY) -> None:
        self.centre, self.transform, self.weight = centre, transform, float(weights.sum())
        self.incomplete: tuple[Array, Array] | None = None
        if has_missing(X):
            gaps = np.isnan(X).any(axis=1)
            self.incomplete = X[gaps], weights[gaps]
            X, weights = X[~gaps], weights[~gaps]
        self.X, self.weights = X, np.zeros((math.ceil(len(X) / WIDE) * PARTS, LANES))
        self.weights.ravel()[: len(X)] = weights
        self.wait = UNPACKED_SWEEPS if X.nbytes > LARGE and not transform.size else 0

    @cached_property
    def strips(self) -> Array:
        X, centre, transform = self.X, self.centre, self.transform
        strips = kernels.new_strips.py_func(len(self.weights), X.shape[1])
        run_in_pieces(
            lambda a, b: kernels.pack(X[a * LANES : b * LANES], centre, transform, strips[a:b]),
            len(strips),
            len(X) * (PACKING_COST * X.shape[1] + transform.size),
        )
        return strips

    def cost(self, covariances: Array) -> int:
        """Of a sweep, in multiply-adds."""
        slow_rows = len(self.incomplete[0]) if self.incomplete else 0
        return (self.weights.size + incomplete.SLOWER * slow_rows) * row_cost(covariances)

    def sweep(self, offsets: Array, means: Array, factors: Array, tied: bool = False) -> tuple[float, Array]:
        """The weighted log-likelihood and the moments, on all threads. Pieces are added in a fixed order."""
        if tied and not self.incomplete and self.cost(factors) > WORTH_A_THREAD:
            return self._sweep_tied(offsets, means, factors[0])
        self.wait -= 1
        strips = self.strips if self.wait < 0 else NO_STRIPS

        def piece(first: int, last: int) -> tuple[float, Array]:
            a, b = first * PARTS, last * PARTS  # so that a piece has the same rows at either vector width
            unpacked = None if self.wait < 0 else (self.X[a * LANES : b * LANES], self.centre, self.transform)
            return kernels.sweep(strips[a:b], self.weights[a:b], offsets, means, factors, unpacked)

        pieces = in_pieces(piece, len(self.weights) // PARTS, self.cost(factors))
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
