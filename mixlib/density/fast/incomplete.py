"""The E-step for rows with missing cells (Ghahramani and Jordan 1994).

Take a component with precision matrix L, a row's deviation z from its mean, and the row's observed and
missing columns o and m. With g = L[m, o] z[o], the missing part is Gaussian, with

    mean = -L[m, m]^-1 g        covariance = L[m, m]^-1,

and the density of the observed part alone is exactly

    log p(x[o]) = log p(mean) - (z[o]' L[o, o] z[o] - g' L[m, m]^-1 g + log det L[m, m] - |m| log 2 pi) / 2.

Only L[m, m] is inverted, which is small. So each row may have its own pattern of missing cells.
"""

import math
from functools import reduce

import numpy as np

from mixlib.density.fast.factors import LOG_TWO_PI
from mixlib.jit import Array, in_pieces, inner_kernel, kernel

NEGLIGIBLE = float(np.finfo(float).epsneg)  # a responsibility that adds nothing to a sum
SLOWER = 10  # than the same multiply-adds in the kernels for complete rows, roughly


@inner_kernel
def _condition(precision: Array, missing: Array, z: Array, work: Array) -> float:
    """log p(x[o]) - log p(mean) for a full precision. Completes z, and leaves -L[m, m]^-1 in `work`.

    It is Goodnight's (1979) sweep of the matrix [[L[m, m], g], [g', z' L z]] on its first |m| pivots.
    """
    m, d = len(missing), len(z)
    product = work[-1]  # L z, with zeros for the missing part of z
    product.fill(0.0)
    for i, deviation in enumerate(z):
        for j in range(np.uint64(d)):
            product[j] += precision[i, j] * deviation
    work[m, m] = 0.0
    for j in range(d):
        work[m, m] += z[j] * product[j]
    for a in range(m):
        work[a, m] = work[m, a] = product[missing[a]]
        for b in range(m):
            work[a, b] = precision[missing[a], missing[b]]

    log_determinant = 0.0
    for p in range(m):
        pivot = max(work[p, p], NEGLIGIBLE * precision[missing[p], missing[p]])
        log_determinant += math.log(pivot)
        for a in range(m + 1):
            if a != p:
                ratio = work[a, p] / pivot
                for b in range(m + 1):
                    work[a, b] -= ratio * work[p, b]
                work[a, p] = ratio
        for a in range(m + 1):
            work[p, a] = work[a, p] if a != p else -1 / pivot
    for a in range(m):
        z[missing[a]] = -work[a, m]
    return (m * LOG_TWO_PI - log_determinant - work[m, m]) / 2


@inner_kernel
def _condition_diagonal(precision: Array, missing: Array, z: Array) -> float:
    """The same where columns are independent, so that the missing ones just drop out."""
    exponent = 0.0
    for j in range(len(z)):
        exponent += precision[0, j] * z[j] ** 2
    for j in missing:
        exponent += math.log(precision[0, j]) - LOG_TWO_PI
    return -exponent / 2


@inner_kernel
def _add_moments(share: float, z: Array, missing: Array, precision: Array, work: Array, sums: Array) -> None:
    """Add a completed row to one component's `sums`, with the covariance of its missing part."""
    sums[0, 0] += share
    for i in range(len(z)):
        weighted = share * z[i]
        sums[1, i] += weighted
        if len(precision) == 1:
            sums[2, i] += weighted * z[i]
        for j in range(np.uint64(len(z) if len(precision) > 1 else 0)):
            sums[2 + i, j] += weighted * z[j]
    for a, i in enumerate(missing):
        if len(precision) == 1:
            sums[2, i] += share / precision[0, i]
        for b in range(len(missing) if len(precision) > 1 else 0):
            sums[2 + i, missing[b]] -= share * work[a, b]


@kernel
def _sweep(
    X: Array,
    weights: Array,
    offsets: Array,
    means: Array,
    precisions: Array,
    log_density: Array,
    shares: Array,
    moments: Array,
) -> None:
    """Fill in `log_density`, and `shares` if it has columns. Complete X, and add it to `moments`."""
    k, r, d = precisions.shape
    z, joint = np.empty((k, d)), np.empty(k)
    work = np.empty((k, d + 2, d + 1) if r > 1 else (k, 1, 1))
    for i, x in enumerate(X):
        missing = np.flatnonzero(np.isnan(x))
        for c in range(k):
            for j in range(d):
                z[c, j] = 0.0 if math.isnan(x[j]) else x[j] - means[c, j]
            if r > 1:
                joint[c] = offsets[c] + _condition(precisions[c], missing, z[c], work[c])
            else:
                joint[c] = offsets[c] + _condition_diagonal(precisions[c], missing, z[c])
        odds = np.exp(joint - joint.max())
        mass = odds.sum()
        log_density[i] = joint.max() + math.log(mass)

        x[missing] = 0.0
        for c in range(k):
            share = odds[c] / mass
            if shares.size:
                shares[i, c] = share
            for m in missing:
                x[m] += share * (means[c, m] + z[c, m])
            if share > NEGLIGIBLE and weights[i] != 0:
                _add_moments(share * weights[i], z[c], missing, precisions[c], work[c], moments[c])


def sweep(
    X: Array, weights: Array, terms: tuple[Array, ...], responsibilities: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The E-step on rows X with missing cells, for the mixture whose `Mixture.terms` are given.

    Returns the rows' log-densities, their responsibilities if asked for, the rows with each missing cell at
    its conditional mean, and their expected moments under `weights`, laid out as in `kernels`.
    """
    centre, transform, offsets, means, factors = terms
    k, r, d = factors.shape
    if transform.size:  # cells are missing from the table's own columns, so work in those
        means = np.linalg.solve(transform, means.T).T.copy()
        factors = factors @ transform if r > 1 else factors.mT * transform
    precisions = factors.mT @ factors if factors.shape[1] > 1 else factors**2
    X, log_density, shares = X - centre, np.empty(len(X)), np.empty((len(X), k if responsibilities else 0))

    def piece(a: int, b: int) -> Array:
        moments = np.zeros((k, 2 + precisions.shape[1], d))
        _sweep(X[a:b], weights[a:b], offsets, means, precisions, log_density[a:b], shares[a:b], moments)
        return moments

    moments = reduce(np.add, in_pieces(piece, len(X), SLOWER * len(X) * precisions.size))
    if transform.size:
        first, second = moments[:, 1:2] @ transform.T, transform @ moments[:, 2:] @ transform.T
        second = second if r > 1 else second.diagonal(axis1=1, axis2=2)[:, None]
        moments = np.concatenate([moments[:, :1], first, second], axis=1)
    return log_density, shares, X + centre, moments
