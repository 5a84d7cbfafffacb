"""One class's share of a training step, on a batch that is packed once for all classes."""

import numpy as np

from mixlib.density.kernels import BLOCK, accumulate, add_products, log_joint, multiply, new_strips, normalise
from mixlib.jit import Array, kernel
from mixlib.simd import LANES, load, repeat, store


@kernel
def forward(
    batch: Array,
    transform: Array,
    offsets: Array,
    means: Array,
    factors: Array,
    Z: Array,
    shares: Array,
    log_density: Array,
) -> None:
    """Fill in the transformed strips Z (`batch` itself, if no transform), `shares` and `log_density`."""
    scratch, ones = new_strips(2, Z.shape[1]), np.ones((1, LANES))
    for s in range(len(batch)):
        if len(transform):
            multiply(transform, batch[s], Z[s], len(transform) < 0)
        log_joint(Z[s : s + 1], offsets, means, factors, scratch, shares[s : s + 1])
        normalise(shares[s : s + 1], ones, log_density[s : s + 1])


@kernel
def _gather(strips: Array, rows: Array, out: Array) -> None:
    """Copy the given rows of `strips` into the lanes of `out`, then zeros."""
    d, source, target = strips.shape[1], strips.reshape(-1), out.reshape(-1)
    for j in range(d):
        store(out, (len(out) - 1, j, 0), 0.0)
    for i in range(len(rows)):
        a, b = rows[i] // LANES * d * LANES + rows[i] % LANES, i // LANES * d * LANES + i % LANES
        for j in range(0, d * LANES, LANES):
            target[np.uint64(b + j)] = source[np.uint64(a + j)]


@kernel
def backward(
    batch: Array,
    Z: Array,
    shares: Array,
    weights: Array,
    least: float,
    centre: Array,
    means: Array,
    factors: Array,
    moments: Array,
    by_transform: Array,
) -> None:
    """Add the rows whose `weights` exceed `least` in size to `moments`.

    Unless it is empty, add to `by_transform` the derivative of their weighted log-densities too. That is
    the sum of (the derivative with respect to z) (x - centre)', for diagonal components.
    """
    k, d = means.shape
    rows, n = np.empty(len(weights), np.int64), 0
    for i in range(len(weights)):
        rows[n] = i
        n += abs(weights[i]) > least
    buffers = new_strips(BLOCK, d), new_strips(BLOCK, d), new_strips(BLOCK, k)
    for start in range(0, n, BLOCK * LANES):
        block = rows[start : min(n, start + BLOCK * LANES)]
        used = -(-len(block) // LANES)
        z, scratch, weighted = buffers[0][:used], buffers[1][:used], buffers[2][:used]
        _gather(Z, block, z)
        _gather(shares, block, weighted)
        for i in range(len(block)):
            for c in range(k):
                weighted[i // LANES, c, i % LANES] *= weights[block[i]]
        accumulate(z, weighted, means, scratch, moments)
        if len(by_transform):
            for s in range(used):
                for j in range(d):
                    value, slope = load(z, (s, j, 0)), repeat(0.0)
                    for c in range(k):
                        slope += load(weighted, (s, c, 0)) * ((means[c, j] - value) * factors[c, 0, j] ** 2)
                    store(z, (s, j, 0), slope)
            _gather(batch, block, scratch)
            add_products(z, scratch, centre, by_transform, len(centre) < 0)
