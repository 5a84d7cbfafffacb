"""One class's share of a training step, on a batch that is packed once for all classes.

EM's sweep would pack and transform the rows again for each class, and once more for the moments. Those are
most of a step's work, so these kernels call the sweep's parts, and keep the strips between the two passes.
"""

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

Strips = tuple[Array, Array, Array]  # the batch, its transformed rows Z, and their responsibilities


@kernel
def forward(strips: Strips, terms: tuple[Array, ...], log_density: Array) -> None:
    """Fill in Z, the responsibilities and `log_density`. With no transform, Z is the batch itself."""
    (batch, Z, shares), (centre, transform, offsets, means, factors) = strips, terms
    for s in range(len(batch)):
        if len(transform):
            multiply(transform, batch[s], centre, Z[s])
        log_joint(Z[s : s + 1], offsets, means, factors, shares[s : s + 1])
    normalise(shares, np.ones(log_density.shape), log_density)


@kernel
def _take(strips: Array, rows: Array) -> Array:
    """Strips of the given rows, which come LANES at a time."""
    d, cells, out = strips.shape[1], strips.reshape(-1), new_strips(len(rows), strips.shape[1])
    for s, starts in enumerate((rows // LANES * d * LANES + rows % LANES).astype(np.uint64)):
        for j in range(np.uint64(d)):
            for i in range(LANES):
                out[s, j, i] = cells[starts[i] + j * np.uint64(LANES)]
    return out


@kernel
def backward(
    strips: Strips, terms: tuple[Array, ...], weights: Array, moments: Array, by_transform: Array
) -> None:
    """Add the rows whose `weights` are not zero to `moments`.

    Unless it is empty, add to `by_transform` the derivative of their weighted log-densities too. That is
    the sum of (the derivative with respect to z) (x - centre)', for diagonal components.
    """
    (batch, Z, shares), (centre, _, _, means, factors) = strips, terms
    kept = np.flatnonzero(weights)
    padding = np.zeros(-len(kept) % LANES, np.int64)  # fills the last strip with row 0, at no weight
    rows = np.append(kept, padding).reshape(-1, LANES)
    row_weights = np.append(weights[kept], padding).reshape(-1, 1, LANES)
    for start in range(0, len(rows), BLOCK):  # a block stays in cache
        block = rows[start : start + BLOCK]
        z, weighted = _take(Z, block), _take(shares, block)
        weighted *= row_weights[start : start + BLOCK]  # in place, to stay on its cache line
        accumulate(z, weighted, means, new_strips(len(z), len(centre)), moments)
        if len(by_transform):
            for s, j in np.ndindex(z.shape[:2]):
                value, slope = load(z, (s, j, 0)), repeat(0.0)
                for k in range(len(means)):
                    slope += load(weighted, (s, k, 0)) * ((means[k, j] - value) * factors[k, 0, j] ** 2)
                store(z, (s, j, 0), slope)
            triangular = len(centre) < 0  # a literal False would have numba compile the kernel again
            add_products(z, _take(batch, block), centre, by_transform, triangular)
