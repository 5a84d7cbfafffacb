"""Kernels that give each row its cheapest answer: the partition Z(mu) of Jrad et al. (2009), section 2.

A row x belongs to the region Z_i(mu) of the option with the least

    lambda_i(x, mu) = sum_j P_j P(x | w_j) (c_ij + mu . alpha_ij).

Dividing by P(x) changes no choice, so the kernels take posteriors, and `cost` holds c_ij + mu . alpha_ij.

A *cell* is a way for a row to turn out, such as "option i, when the class is j". Both kernels take:

    posteriors  (rows, N)  what the answer is chosen by
    cost, slope (cells,)   a row pays cost + u slope in each cell, where u = posteriors . key
    key         (N,)       unrelated numbers in [0, 1], so that u tells apart rows that would tie
    weights     (rows,)    of each row in `mass`; no rows means don't add to it
    sets        (rows, N)  receives the answers; no rows means don't keep them
    codes       (rows,)    receives a number that identifies the answer
    mass        (cells+1,) accumulates the weight that falls in each cell, then the total paid to `slope`
"""

from typing import Any

import numpy as np

from mixlib.jit import Array, kernel


@kernel
def choose_listed(
    posteriors: Array,
    cost: Array,
    slope: Array,
    key: Array,
    weights: Array,
    sets: Array,
    codes: Array,
    mass: Array,
) -> None:
    """Try every option. Cell i N + j is option i under class j. The code is i, and `sets` is not written."""
    n = len(key)
    for row in range(len(posteriors)):
        u = 0.0
        for j in range(n):
            u += posteriors[row, j] * key[j]
        best, least = 0, np.inf
        for first in range(0, len(cost), n):
            lambda_i = 0.0
            for j in range(n):
                lambda_i += posteriors[row, j] * (cost[first + j] + u * slope[first + j])
            if lambda_i < least:
                best, least = first, lambda_i
        codes[row] = best // n
        for j in range(n if len(weights) else 0):
            share = weights[row] * posteriors[row, j]
            mass[best + j] += share
            mass[-1] += share * u * slope[best + j]


@kernel
def choose_ranked(
    posteriors: Array,
    cost: Array,
    slope: Array,
    key: Array,
    weights: Array,
    sets: Array,
    codes: Array,
    mass: Array,
) -> None:
    """Try the best set of each size. Cell j: class j is missed. Cell N + s - 1: a set of s holds the class.

    With a_j > 0 for a miss and b_s for a hit, the best set of size s holds the largest p_j (a_j - b_s).
    b_1 = 0, and from 2 to N - 1 each size costs the same amount more than the one before, at most b_2.
    """
    n: Any = np.uint64(len(key))  # unsigned indices spare a test for wrapping around
    zero, one = n - n, n // n
    order, held, last_held = np.empty(n, np.uint64), np.empty(n, np.uint64), np.full(n, -1)
    miss = np.empty(n)
    cheapest_miss, one_ranking, tilted = np.inf, True, 0.0
    for j in range(n):
        cheapest_miss = min(cheapest_miss, cost[j])
        one_ranking &= cost[j] == cost[0] and slope[j] == slope[0]
    pair, everything = n + one, n + n - one  # the cells of these sets
    growth = cost[pair + one] - cost[pair] if pair + one < everything else cost[pair]
    for row in range(len(posteriors)):
        u = total = 0.0
        for j in range(n):
            u += posteriors[row, j] * key[j]
            total += posteriors[row, j]
        # Misses are summed, never subtracted from a total: a huge multiplier would magnify the rounding.
        least, top, first = 0.0, 0.0, zero
        for j in range(n):
            worth = miss[j] = posteriors[row, j] * (cost[j] + u * slope[j])
            least += min(worth, top)
            first = j if worth > top else first
            top = max(worth, top)
        rejection = total * (cost[everything] + u * slope[everything])
        size, held[0] = one if least <= rejection else n, first
        least = min(least, rejection)

        # No set of several classes costs less than the cheapest cell that it can fall in.
        if n > 2 and total * min(cheapest_miss, cost[pair] + u * slope[pair]) < least:
            # A class earns a place only if missing it costs more than enlarging the set does.
            entry, count, outside = (total - least / cheapest_miss) * growth, zero, 0.0
            for j in range(n):
                order[count] = j
                count += np.uint64(miss[j] >= entry)
                outside += miss[j] * (miss[j] < entry)
            s = largest = min(count, n - one)
            while s > one:
                hit = cost[n + s - one] + u * slope[n + s - one]
                if s == largest or not one_ranking:
                    discount = 0.0 if one_ranking else hit
                    for i in range(one, count):  # insertion sort: little moves from one size to the next
                        j, at = order[i], i
                        worth = miss[j] - discount * posteriors[row, j]
                        while (
                            at and miss[order[at - one]] - discount * posteriors[row, order[at - one]] < worth
                        ):
                            order[at] = order[at - one]
                            at -= one
                        order[at] = j
                    missed, kept = outside, 0.0
                    for i in range(count):
                        kept += posteriors[row, order[i]] * (i < s)
                        missed += miss[order[i]] * (i >= s)
                else:
                    kept -= posteriors[row, order[s]]
                    missed += miss[order[s]]
                if missed + hit * kept < least:
                    for i in range(s if not one_ranking or not one < size < n else zero):
                        held[i] = order[i]
                    size, least = s, missed + hit * kept
                s -= one

        codes[row] = 0
        for i in range(size if size < n else zero):
            last_held[held[i]] = row
            codes[row] += key[held[i]]
        if len(sets):
            for j in range(n):
                sets[row, j] = (size == n) | (last_held[j] == row)
        if len(weights):
            hits = paid = 0.0
            for j in range(n):
                share = weights[row] * posteriors[row, j]
                lost = share * ((size < n) & (last_held[j] != row))
                hits += share - lost
                mass[j] += lost
                paid += lost * slope[j]
            mass[n + size - one] += hits
            tilted += u * (paid + hits * slope[n + size - one])
    mass[-1] += tilted
