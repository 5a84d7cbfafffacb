"""Kernels that give each row its cheapest answer: the partition Z(mu) of Jrad et al. (2009), section 2.

A row x belongs to the region Z_i(mu) of the option with the least

    lambda_i(x, mu) = sum_j P_j P(x | w_j) (c_ij + mu . alpha_ij).

Dividing by P(x) changes no choice, so the kernels take posteriors, and `cost` holds c_ij + mu . alpha_ij.

A *cell* is a way for a row to turn out, such as "option i, when the class is j". The arguments are:

    posteriors  (rows, N)  what the answer is chosen by
    tilts       (rows,)    a number u in [0, 1] that tells apart rows that would tie
    cost, slope (cells,)   a row pays cost + u slope in each cell
    cells       (rows, N)  the answers: the cell that each row falls in under each class
"""

import numpy as np

from mixlib.jit import Array, kernel


@kernel
def choose_listed(posteriors: Array, tilts: Array, cost: Array, slope: Array, cells: Array) -> None:
    """Try every option. Cell i N + j is option i under class j."""
    n = posteriors.shape[1]
    for row, u in enumerate(tilts):
        best, least = 0, np.inf
        for first in range(0, len(cost), n):
            lambda_i = 0.0
            for j in range(n):
                lambda_i += posteriors[row, j] * (cost[first + j] + u * slope[first + j])
            if lambda_i < least:
                best, least = first, lambda_i
        for j in range(n):
            cells[row, j] = best + j


@kernel
def choose_ranked(posteriors: Array, tilts: Array, cost: Array, slope: Array, cells: Array) -> None:
    """Try the best set of each size. Cell j: class j is missed. Cell N + s - 1: a set of s holds the class.

    With a_j > 0 for a miss and b_s for a hit, the best set of size s holds the largest p_j (a_j - b_s).
    b_1 = 0, and from 2 to N - 1 each size costs the same `growth` more than the one before, at most b_2.

    Few classes need ranking, and few sizes trying. A class is worth its place in a set if it saves more than
    `growth` times the probability that the set holds. That probability is at most 1. It is at least
    max(p_j a_j) / max(a_j) if the set beats all single classes, and 1 - b_N / min(a_j) if it beats
    no decision.
    """
    n = posteriors.shape[1]
    miss, order = np.empty(n), np.empty(n, np.uint64)  # unsigned indices spare a test for wrapping around
    growth = cost[n + 2] - cost[n + 1] if n - 1 > 2 else cost[n + 1]
    dearest, cheapest = (cost + slope)[:n].max(), cost[:n].min()
    for row, u in enumerate(tilts):
        p, total, top = posteriors[row], 0.0, 0.0
        for j in range(np.uint64(n)):
            miss[j] = p[j] * (cost[j] + u * slope[j])
            total, top = total + p[j], max(top, miss[j])
        rejection = total * (cost[-1] + u * slope[-1])
        entry = min(top, growth * max(top / dearest, total - rejection / cheapest))
        count, left_out = 0, 0.0
        for j in range(np.uint64(n)):
            order[count] = cells[row, j] = j
            count += miss[j] >= entry
            left_out += miss[j] * (miss[j] < entry)

        size, least = min(count, n - 1), np.inf
        while size:
            hit = cost[n + size - 1] + u * slope[n + size - 1]
            for i in range(1, count):  # insertion sort by saving, since little moves from size to size
                j, at = order[i], i
                while at and miss[order[at - 1]] - hit * p[order[at - 1]] < miss[j] - hit * p[j]:
                    order[at], order[at - 1], at = order[at - 1], j, at - 1
            # Misses are summed, never subtracted from a total: a huge multiplier would magnify the rounding.
            value = left_out
            for i in range(np.uint64(count)):
                value += hit * p[order[i]] if i < size else miss[order[i]]
            if value <= least:
                least = value
                for i in range(np.uint64(count)):
                    cells[row, order[i]] = n + size - 1 if i < size else order[i]
            # Once every member is surely worth its place, only a single class can do better.
            last = order[size - 1]
            size = 1 if size > 2 and miss[last] - hit * p[last] > growth * total else size - 1
        if rejection < least:
            cells[row] = len(cost) - 1


@kernel
def tally(posteriors: Array, tilts: Array, weights: Array, cells: Array, mass: Array) -> None:
    """Add the probability that falls in each cell to mass[0], and that times the tilt to mass[1]."""
    for row, u in enumerate(tilts):
        for j in range(posteriors.shape[1]):
            share = weights[row] * posteriors[row, j]
            mass[0, cells[row, j]] += share
            mass[1, cells[row, j]] += share * u
