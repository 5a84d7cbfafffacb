"""The one E-step behind EM, greedy EM, AutoClass, Parzen and the discriminative trainer.

Rows are held in strips, of shape (strips, d, LANES), so that a vector holds one column of LANES
rows. They are worked through a block of strips at a time, which keeps the responsibilities in cache:
nothing of size rows x components is ever stored.

A mixture of k components reaches these kernels as three arrays:

    offsets  (k,)        the log of each weighted component at its own mean
    means    (k, d)
    factors  (k, r, d)   what whitens x - mean: 1 / deviation for a diagonal component (r = 1),
                         the inverse of the covariance's Cholesky factor for a full one (r = d)

and its weighted sums leave as `moments` (k, 2 + r, d): the total weight in [k, 0, 0], the sum of
x - mean in [k, 1], and that of its squares or outer products in [k, 2:]. Summing about the current
means loses no digits on data far from the origin.
"""

import math
from typing import Any

import numpy as np

from mixlib.jit import Array, inlined, inner_kernel, kernel
from mixlib.simd import LANES, PARTS, exp, larger, load, log, repeat, store, total

BLOCK = 256 // LANES  # strips
CACHE_LINE = 8  # numbers
TILE = 4  # rows of a matrix whose sums stay in registers
CACHED_COLUMNS = 8  # of a block, which stay in the first cache while every component visits them
CACHED_COMPONENTS = 64  # whose responsibilities for a block fit in the cache
LOWEST = -1e300  # stands for log(0), and can still be subtracted from itself


@kernel
def new_strips(n: int, d: int) -> Array:
    """Uninitialised strips that start on a cache line, since a load across two lines costs double.

    From Python, call `py_func`: NumPy asks the system for huge pages, which halves a large fit's set-up.
    """
    memory = np.empty(n * d * LANES + CACHE_LINE)
    start = -np.int64(memory.ctypes.data) // memory.itemsize % CACHE_LINE
    return memory[start : start + n * d * LANES].reshape(n, d, LANES)


@inlined
def _four_rows(matrix: Array, a: int, strip: Array, centre: Array, columns: int) -> tuple[Any, ...]:
    """Rows a to a + 3 of matrix @ (strip - centre), over so many columns. The last row pads them."""
    last = len(matrix) - 1
    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    sum_a = sum_b = sum_c = sum_d = repeat(0.0)
    for j in range(np.uint64(columns)):
        x = load(strip, (j, 0)) - centre[j]
        sum_a += x * matrix[a, j]
        sum_b += x * matrix[b, j]
        sum_c += x * matrix[c, j]
        sum_d += x * matrix[d, j]
    return sum_a, sum_b, sum_c, sum_d


@inner_kernel
def multiply(matrix: Array, strip: Array, centre: Array, out: Array) -> None:
    """out = matrix @ (strip - centre)."""
    d = len(centre)
    for a in range(0, d, TILE):
        rows = _four_rows(matrix, a, strip, centre, d)
        for i in range(TILE):
            store(out, (min(a + i, d - 1), 0), rows[i])


@inlined
def _plus(x: Any, y: Any) -> tuple[Any, ...]:
    return x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]


@inlined
def _tile(left: Array, a: int, b: int, right: Array, i: int, j: int, centre: Array, part: int) -> Any:
    """Over one part of the strips, the sums of left's columns a and b times right's centred i and j."""
    ai = aj = bi = bj = repeat(0.0)
    centre_i, centre_j = centre[i], centre[j]
    for s in range(part, len(right), PARTS):
        left_a, left_b = load(left, (s, a, 0)), load(left, (s, b, 0))
        right_i, right_j = load(right, (s, i, 0)) - centre_i, load(right, (s, j, 0)) - centre_j
        ai += left_a * right_i
        aj += left_a * right_j
        bi += left_b * right_i
        bj += left_b * right_j
    return ai, aj, bi, bj


@inner_kernel
def add_products(left: Array, right: Array, centre: Array, out: Array, triangular: bool) -> None:
    """out[i, j] += the sum over rows of left[i] (right[j] - centre[j]), in tiles of 2 x 2."""
    d = len(centre)
    for a in range(0, d, 2):
        b = min(a + 1, d - 1)
        for i in range(0, b + 1 if triangular else d, 2):
            j = min(i + 1, d - 1)
            ai, aj, bi, bj = _tile(left, a, b, right, i, j, centre, 0)
            for part in range(1, PARTS):
                ai, aj, bi, bj = _plus((ai, aj, bi, bj), _tile(left, a, b, right, i, j, centre, part))
            # Read all four before writing any: at an odd edge, some of them are one cell.
            tile = out[a, i] + total(ai), out[a, j] + total(aj), out[b, i] + total(bi), out[b, j] + total(bj)
            out[a, i], out[a, j], out[b, i], out[b, j] = tile


@kernel
def pack(X: Array, centre: Array, transform: Array, Z: Array) -> None:
    """Fill the strips Z with transform @ (x - centre), then zeros. An empty transform is the identity."""
    n, d = X.shape
    scratch, origin = new_strips(1, d)[0], np.zeros(d)
    for s in range(len(Z)):
        strip = scratch if len(transform) else Z[s]
        rows = X[s * LANES : min(n, (s + 1) * LANES)]
        for j in range(d if len(rows) < LANES else 0):
            store(strip, (j, 0), 0.0)
        if d > CACHE_LINE:  # read in the order of memory, unless a row is too short for a loop
            for i in range(np.uint64(len(rows))):
                for j in range(np.uint64(d)):
                    strip[j, i] = rows[i, j] - centre[j]
        else:
            for j in range(np.uint64(d)):
                middle = centre[j]
                for i in range(np.uint64(len(rows))):
                    strip[j, i] = rows[i, j] - middle
        if len(transform):
            multiply(transform, strip, origin, Z[s])


@kernel
def packed(X: Array, centre: Array, transform: Array) -> Array:
    """`pack`, into new strips."""
    Z = new_strips(math.ceil(len(X) / LANES), X.shape[1])
    pack(X, centre, transform, Z)
    return Z


@inner_kernel
def log_joint(Z: Array, offsets: Array, means: Array, factors: Array, out: Array) -> None:
    """out[s, k] = the log of weighted component k on strip s."""
    d = Z.shape[1]
    for s in range(len(Z)):
        for k in range(len(means)):
            distance = repeat(0.0)
            if factors.shape[1] > 1:
                for a in range(0, d, TILE):
                    z = _four_rows(factors[k], a, Z[s], means[k], min(a + TILE, d))  # it is triangular
                    for i in range(TILE):  # with a branch here, the rounding would follow the width
                        distance += z[i] * (z[i] * (a + i < d))
            else:
                for j in range(d):
                    white = (load(Z, (s, j, 0)) - means[k, j]) * factors[k, 0, j]
                    distance += white * white
            store(out, (s, k, 0), offsets[k] - 0.5 * distance)


@inner_kernel
def normalise(joint: Array, weights: Array, log_density: Array) -> float:
    """Turn `log_joint`'s output into weighted responsibilities. Returns the weighted log-likelihood."""
    log_likelihood = repeat(0.0)
    for part in range(PARTS):
        weighted_sum = repeat(0.0)
        for s in range(part, len(weights), PARTS):
            top, mass = repeat(LOWEST), repeat(0.0)
            for k in range(joint.shape[1]):
                top = larger(load(joint, (s, k, 0)), top)
            for k in range(joint.shape[1]):
                share = exp(load(joint, (s, k, 0)) - top)
                store(joint, (s, k, 0), share)
                mass += share
            mass = larger(1.0, mass)  # it is less only where every distance overflowed
            weight, value = load(weights, (s, 0)), top + log(mass)
            store(log_density, (s, 0), value)
            weighted_sum += weight * value
            scale = weight / mass
            for k in range(joint.shape[1]):
                store(joint, (s, k, 0), load(joint, (s, k, 0)) * scale)
        log_likelihood += weighted_sum
    return total(log_likelihood)


@inlined
def _pair(Z: Array, shares: Array, k: int, means: Array, i: int, j: int, kept: Array, part: int) -> Any:
    """Over one part of the strips, the first and second moments of columns i and j in component k.

    If `kept` has room, it gets the weighted deviations, and the second moments are left to the caller.
    """
    first_i = first_j = second_i = second_j = repeat(0.0)
    mean_i, mean_j = means[k, i], means[k, j]
    for s in range(part, len(Z), PARTS):
        share = load(shares, (s, k, 0))
        centred_i, centred_j = load(Z, (s, i, 0)) - mean_i, load(Z, (s, j, 0)) - mean_j
        weighted_i, weighted_j = share * centred_i, share * centred_j
        first_i += weighted_i
        first_j += weighted_j
        if len(kept):
            store(kept, (s, i, 0), weighted_i)
            store(kept, (s, j, 0), weighted_j)
        else:
            second_i += weighted_i * centred_i
            second_j += weighted_j * centred_j
    return first_i, first_j, second_i, second_j


@inner_kernel
def accumulate(Z: Array, shares: Array, means: Array, scratch: Array, moments: Array) -> None:
    """Add the strips Z to `moments`, each row counting by its share. `scratch` is as large as Z."""
    d, full = Z.shape[1], len(moments[0, 2:]) > 1
    for k in range(len(means)):
        mass = repeat(0.0)
        for part in range(PARTS):
            own = repeat(0.0)
            for s in range(part, len(Z), PARTS):
                own += load(shares, (s, k, 0))
            mass += own
        moments[k, 0, 0] += total(mass)
    width, kept = (d, scratch) if full else (CACHED_COLUMNS, scratch[:0])
    for start in range(0, d, width):
        for k in range(len(means)):
            for i in range(start, min(start + width, d), 2):
                j = min(i + 1, d - 1)
                sums = _pair(Z, shares, k, means, i, j, kept, 0)
                for part in range(1, PARTS):
                    sums = _plus(sums, _pair(Z, shares, k, means, i, j, kept, part))
                moments[k, 1, i] += total(sums[0])
                moments[k, 1, j] += total(sums[1]) * (j > i)
                if not full:
                    moments[k, 2, i] += total(sums[2])
                    moments[k, 2, j] += total(sums[3]) * (j > i)
            if full:
                add_products(scratch, Z, means[k], moments[k, 2:], full)


@kernel
def workspace(k: int, d: int) -> tuple[Array, Array, Array]:
    """A block's responsibilities, scratch strips and log-densities."""
    return new_strips(BLOCK, k), new_strips(BLOCK, d), np.empty((BLOCK, LANES))


@inner_kernel
def sweep_into(
    Z: Array, weights: Array, offsets: Array, means: Array, factors: Array, work: Any, moments: Array
) -> float:
    """The E-step fused with the sums of the M-step. Adds to `moments`, and returns the log-likelihood."""
    (shares, scratch, log_density), log_likelihood = work, 0.0
    for s in range(0, len(Z), BLOCK):
        block = Z[s : s + BLOCK]
        log_joint(block, offsets, means, factors, shares)
        log_likelihood += normalise(shares, weights[s : s + BLOCK], log_density)
        accumulate(block, shares, means, scratch, moments)
    return log_likelihood


@kernel
def sweep(
    Z: Array, weights: Array, offsets: Array, means: Array, factors: Array, unpacked: tuple[Array, ...] | None
) -> tuple[float, Array]:
    """The weighted log-likelihood, and the moments.

    The rows are the strips Z, unless `unpacked` holds what `packed` takes, to make a block at a time.
    """
    k, r, d = factors.shape
    log_likelihood, moments, work = 0.0, np.zeros((k, 2 + r, d)), workspace(k, d)
    if unpacked is None:
        return sweep_into(Z, weights, offsets, means, factors, work, moments), moments
    for s in range(0, len(weights), BLOCK):
        Z = packed(unpacked[0][s * LANES : (s + BLOCK) * LANES], unpacked[1], unpacked[2])
        log_likelihood += sweep_into(Z, weights[s : s + len(Z)], offsets, means, factors, work, moments)
    return log_likelihood, moments


@kernel
def evaluate(
    X: Array,
    centre: Array,
    transform: Array,
    offsets: Array,
    means: Array,
    factors: Array,
    log_density: Array,
    responsibilities: Array,
) -> None:
    """Fill in each row's log-density, and as many of its responsibilities as that array has columns.

    Rows with missing cells get NaN.
    """
    strips = BLOCK if len(means) <= CACHED_COMPONENTS else 1  # Parzen has a component for each row
    shares, ones, values = new_strips(strips, len(means)), np.ones((strips, LANES)), np.empty((strips, LANES))
    for start in range(0, len(X), strips * LANES):
        rows = X[start : start + strips * LANES]
        Z = packed(rows, centre, transform)
        log_joint(Z, offsets, means, factors, shares)
        normalise(shares, ones[: len(Z)], values)
        for i in range(len(rows)):
            log_density[start + i] = values[i // LANES, i % LANES]
            for c in range(responsibilities.shape[1]):
                responsibilities[start + i, c] = shares[i // LANES, c, i % LANES]
