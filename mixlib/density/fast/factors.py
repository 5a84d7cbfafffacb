"""From a mixture's weights and covariances to the offsets and factors that the kernels take."""

import math

import numpy as np

from mixlib.jit import Array, inner_kernel, kernel

LOG_TWO_PI = math.log(2 * math.pi)
ROUNDING = 1e-13  # of a variance: what elimination can leave of it by rounding alone
INDEFINITE = -1e-8  # of a variance: a pivot below this is no rounding
HUGE = 1e100  # a product within this of 1 can take one more factor


@inner_kernel
def factorise_into(weights: Array, covariances: Array, blur: Array, offsets: Array, factors: Array) -> None:
    """`factorise`, for a loop that has the arrays already."""
    k, r, d = covariances.shape
    for c in range(k):
        for i in range(r):
            for j in range(d):
                factors[c, i, j] = covariances[c, i, j]
        offset, product = -d * LOG_TWO_PI / 2, weights[c]
        for j in range(d):
            row = min(j, r - 1)
            pivot, variance = factors[c, row, j], covariances[c, row, j]
            pivot = max(pivot, blur[j], ROUNDING * variance if pivot > INDEFINITE * variance else 0.0)
            factors[c, row, j] = 1.0
            if r > 1:  # Gaussian elimination in place leaves the inverse factor below the diagonal
                for i in range(j + 1, d):
                    ratio = factors[c, i, j] / pivot
                    factors[c, i, j] = 0.0
                    for m in range(d):
                        factors[c, i, m] -= ratio * factors[c, j, m]
                for m in range(j + 1, d):
                    factors[c, j, m] = 0.0
            scale = 1 / math.sqrt(pivot)
            if not 1 / HUGE < product < HUGE:  # one log serves many columns
                offset, product = offset + math.log(product), 1.0
            product *= scale
            for m in range(0 if r > 1 else j, j + 1):
                factors[c, row, m] *= scale
                offset -= blur[m] * factors[c, row, m] ** 2 / 2
        offsets[c] = offset + math.log(product)


@kernel
def factorise(weights: Array, covariances: Array, blur: Array) -> tuple[Array, Array]:
    """The kernels' offsets (k,) and factors (k, r, d) for covariances (k, r, d).

    With `blur` (d,), the offsets give each component's expected log-density after noise of
    those variances is added to the row. No pivot is allowed to round to less than its blur, or to
    vanish in the rounding of a variance that one wild row has swollen.
    """
    offsets, factors = np.empty(len(covariances)), np.empty(covariances.shape)
    factorise_into(weights, covariances, blur, offsets, factors)
    return offsets, factors
