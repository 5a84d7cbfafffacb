"""Holding rows out, and comparing fits on them. Equal rows count as one, or each would vouch for its copy."""

import numpy as np

from mixlib.density.columns import REACH, tame
from mixlib.jit import Array


def row_groups(X: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, in sorted order, and the set that each row is in."""
    order = np.argsort(X[:, 0], kind="stable")
    first = X[order, 0]
    is_new = np.append(True, first[1:] != first[:-1])
    if not is_new.all():
        order = np.lexsort(X.T[::-1])
        is_new[1:] = (X[order[1:]] != X[order[:-1]]).any(axis=1)
    group = np.empty(len(X), np.intp)
    group[order] = is_new.cumsum() - 1
    return order[is_new], group


def distinct_rows(X: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Each distinct row once, sorted, with its weight. A table repeated whole is no more evidence."""
    first, group = row_groups(X)
    counts = np.bincount(group, weights)
    return X[first], counts / counts.min()


def without_strays(X: Array, weights: Array, least: float, reach: float = REACH) -> tuple[Array, Array]:
    """Drop wild rows that are fewer than the `least` that a component takes. They would wreck another."""
    near = tame(X, reach)
    return (X[near], weights[near]) if 0 < (~near).sum() < least else (X, weights)


def folds(X: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """The fold that holds out each of the distinct rows X. It is -1 for a wild row, or the only one."""
    return np.where(tame(X) & (len(X) > 1), rng.permutation(len(X)) % n_folds, -1)


def lead(better: Array, worse: Array) -> float:
    """By how many standard errors the first of two paired held-out losses is lower."""
    gain = worse - better
    mean = gain.sum() / len(gain)
    return float(mean / (np.sqrt(((gain - mean) ** 2).sum()) / len(gain) + 1e-9))
