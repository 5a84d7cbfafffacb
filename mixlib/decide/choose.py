"""Kernels that give each row its cheapest answer.

A *cell* is a way for a row to turn out, such as "option i, when the class is j". Both kernels take:

    posteriors  (rows, N)  what the answer is chosen by
    cost, slope (cells,)   a row pays cost + u slope in each cell, where u = posteriors . key
    key         (N,)       unrelated numbers in [0, 1], so that u tells apart rows that would tie
    truth       (rows, N)  what the answer is scored against, with `weights`; no rows means don't score
    sets        (rows, N)  receives the answers; no rows means don't keep them
    codes       (rows,)    receives a number that identifies the answer
    mass        (cells+1,) accumulates the weight that falls in each cell, then the total paid to `slope`
"""

import numpy as np

from mixlib.jit import Array, kernel


@kernel
def choose_listed(
    posteriors: Array,
    cost: Array,
    slope: Array,
    key: Array,
    truth: Array,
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
            price = 0.0
            for j in range(n):
                price += posteriors[row, j] * (cost[first + j] + u * slope[first + j])
            if price < least:
                best, least = first, price
        codes[row] = best // n
        if len(truth):
            for j in range(n):
                share = weights[row] * truth[row, j]
                mass[best + j] += share
                mass[-1] += share * u * slope[best + j]


@kernel
def choose_ranked(
    posteriors: Array,
    cost: Array,
    slope: Array,
    key: Array,
    truth: Array,
    weights: Array,
    sets: Array,
    codes: Array,
    mass: Array,
) -> None:
    """Try the best set of each size. Cell j: class j is missed. Cell N + s - 1: a set of s holds the class.

    With a_j >= 1 for a miss and b_s for a hit, the best set of size s holds the largest p_j (a_j - b_s).
    b_1 = 0, b_N = 1, and from 2 to N - 1 each size costs 1 / (N - 1) more than the one before.
    """
    n = len(key)
    order, held = np.empty(n, np.int64), np.empty(n, np.int64)
    p, miss = np.empty(n), np.empty(n)
    cheapest_miss, one_ranking, tilted = np.inf, True, 0.0
    for j in range(n):
        cheapest_miss = min(cheapest_miss, cost[j])
        one_ranking &= cost[j] == cost[0] and slope[j] == slope[0]
    for row in range(len(posteriors)):
        u = total = 0.0
        for j in range(n):
            p[j] = posteriors[row, j]
            u += p[j] * key[j]
            total += p[j]
        # Misses are summed, never subtracted from a total: a huge multiplier would magnify the rounding.
        least, top, first = 0.0, 0.0, 0
        for j in range(n):
            miss[j] = p[j] * (cost[j] + u * slope[j])
            least += min(miss[j], top)
            first = j if miss[j] > top else first
            top = max(miss[j], top)
        size, held[0] = 1, first
        if total < least:
            size, least = n, total

        if n > 2 and total * (cost[n + 1] + u * slope[n + 1]) < least:  # else no larger set can be cheaper
            # A class earns a place only if missing it costs more than enlarging the set does.
            entry = (total - least / cheapest_miss) / (n - 1)
            count, missed, kept = 0, 0.0, 0.0
            for j in range(n):
                order[count] = j
                inside = miss[j] >= entry
                count += inside
                missed += 0.0 if inside else miss[j]
            outside = missed
            for s in range(count, 1, -1):
                hit = cost[n + s - 1] + u * slope[n + s - 1]
                if s == count or not one_ranking:
                    discount = 0.0 if one_ranking else hit
                    for i in range(1, count):  # insertion sort: little moves from one size to the next
                        j, at = order[i], i
                        worth = miss[j] - discount * p[j]
                        while at and miss[order[at - 1]] - discount * p[order[at - 1]] < worth:
                            order[at] = order[at - 1]
                            at -= 1
                        order[at] = j
                    missed, kept = outside, 0.0
                    for i in range(count):
                        kept += p[order[i]] if i < s else 0.0
                        missed += 0.0 if i < s else miss[order[i]]
                else:
                    kept -= p[order[s]]
                    missed += miss[order[s]]
                if s < n and missed + hit * kept < least:
                    size, least = s, missed + hit * kept
                    for i in range(0 if one_ranking else s):
                        held[i] = order[i]
            for i in range(size if one_ranking and 1 < size < n else 0):
                held[i] = order[i]

        for j in range(n):
            p[j] = size == n  # from here on, p marks the classes in the answer
        for i in range(size if size < n else 0):
            p[held[i]] = 1.0
        code = 0.0
        for j in range(n):
            code += p[j] * key[j]
        codes[row] = code
        if len(sets):
            for j in range(n):
                sets[row, j] = p[j] > 0
        if len(truth):
            hits = paid = 0.0
            for j in range(n):
                share = weights[row] * truth[row, j]
                hits += share * p[j]
                mass[j] += share * (1 - p[j])
                paid += share * (1 - p[j]) * slope[j]
            mass[n + size - 1] += hits
            tilted += u * (paid + hits * slope[n + size - 1])
    mass[-1] += tilted
