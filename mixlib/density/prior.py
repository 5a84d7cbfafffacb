"""The one prior on covariances (Fraley and Raftery 2007).

It is conjugate, and worth v rows whose covariance is P. A component of n rows with the scatter matrix S gets

    covariance = (S + v P) / (n + v).

So a component of few rows takes the shape P, one of many keeps its own, and v = 0 is the textbook estimate.
"""

import math

import numpy as np

from mixlib.jit import Array, inner_kernel


@inner_kernel
def shrink(covariances: Array, weights: Array, total: float, v: float, P: Array) -> None:
    """Apply the prior, in place, to textbook covariances (k, r, d) of n = `weights * total` rows each.

    P is (r, d), where r is 1 for diagonal covariances and d for full ones.
    """
    for c in range(len(weights) if v > 0 else 0):
        n = weights[c] * total
        for i, j in np.ndindex(P.shape):
            covariances[c, i, j] = (n * covariances[c, i, j] + v * P[i, j]) / (n + v)


@inner_kernel
def typical_covariance(weights: Array, factors: Array, P: Array) -> None:
    """Set the diagonal of P (r, d) to the variances of a mixture's typical component.

    Each is a column's variance given the other columns, in the geometric mean over the components. Unlike
    the table's own covariance, that is narrow enough to leave thin or distant clusters as they are.
    """
    k, r, d = factors.shape
    for j in range(d):
        log_precision = 0.0
        for c in range(k):
            precision = 0.0
            for i in range(r):
                precision += factors[c, i, j] ** 2
            log_precision += weights[c] * math.log(precision)
        P[min(j, r - 1), j] = math.exp(-log_precision)
