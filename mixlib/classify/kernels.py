"""One class's share of a training step, on a batch that is packed once for all classes."""

import numpy as np

from mixlib.density.fast.kernels import (
    BLOCK,
    accumulate,
    add_products,
    log_joint,
    multiply,
    new_strips,
    normalise,
)
from mixlib.jit import Array, kernel
from mixlib.simd import LANES, load, repeat, store


@kernel
def forward(
    batch: Array,
    centre: Array,
    transform: Array,
    offsets: Array,
    means: Array,
    factors: Array,
    Z: Array,
    shares: Array,
    log_density: Array,
) -> None:
    """Fill in the transformed strips Z (`batch` itself, if no transform), `shares` and `log_density`."""
    ones = np.ones((1, LANES))
    for s in range(len(batch)):
        if len(transform):
            multiply(transform, batch[s], centre, Z[s])
        log_joint(Z[s : s + 1], offsets, means, factors, shares[s : s + 1])
        normalise(shares[s : s + 1], ones, log_density[s : s + 1])


@kernel
def _gather(strips: Array, rows: Array, out: Array) -> None:
    """Copy LANES of the given rows of `strips` into each strip of `out`."""
    d, source, starts = strips.shape[1], strips.reshape(-1), np.empty(LANES, np.uint64)
    for s in range(len(out)):
        for i in range(LANES):
            starts[i] = rows[s, i] // LANES * d * LANES + rows[s, i] % LANES
        for j in range(np.uint64(d)):
            for i in range(LANES):
                out[s, j, i] = source[starts[i] + j * np.uint64(LANES)]


@kernel
def backward(
    batch: Array,
    Z: Array,
    shares: Array,
    weights: Array,
    centre: Array,
    means: Array,
    factors: Array,
    moments: Array,
    by_transform: Array,
) -> None:
    """Add the rows whose `weights` are not zero to `moments`.

    Unless it is empty, add to `by_transform` the derivative of their weighted log-densities too. That is
    the sum of (the derivative with respect to z) (x - centre)', for diagonal components.
    """
    k, d = means.shape
    rows, kept, n = np.zeros((len(Z), LANES), np.int64), np.zeros((len(Z), LANES)), 0
    for i in range(len(weights)):
        if weights[i] != 0:
            rows.flat[n], kept.flat[n] = i, weights[i]
            n += 1
    rows = rows[: -(-n // LANES)]
    buffers = new_strips(BLOCK, d), new_strips(BLOCK, d), new_strips(BLOCK, k)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        used = len(block)
        z, scratch, weighted = buffers[0][:used], buffers[1][:used], buffers[2][:used]
        _gather(Z, block, z)
        _gather(shares, block, weighted)
        for s in range(used):
            for c in range(k):
                store(weighted, (s, c, 0), load(weighted, (s, c, 0)) * load(kept, (start + s, 0)))
        accumulate(z, weighted, means, scratch, moments)
        if len(by_transform):
            for s in range(used):
                for j in range(d):
                    value, slope = load(z, (s, j, 0)), repeat(0.0)
                    for c in range(k):
                        slope += load(weighted, (s, c, 0)) * ((means[c, j] - value) * factors[c, 0, j] ** 2)
                    store(z, (s, j, 0), slope)
            _gather(batch, block, scratch)
            triangular = len(centre) < 0  # a literal False would have numba compile the kernel again
            add_products(z, scratch, centre, by_transform, triangular)
