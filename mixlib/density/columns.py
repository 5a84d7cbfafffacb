"""What a table's own values say of its units and rounding.

Every floor and bandwidth in mixlib comes from here, so none is in absolute units.
"""

import numpy as np

from mixlib.jit import Array

SAMPLE = 512  # evenly spaced rows, enough for a quantile
REACH = 100.0  # spreads from the median, beyond which a value is wild
FILL_REACH = 1e5  # and beyond which it is likely a fill value, whose square leaves the rest few digits


def sorted_sample(X: Array) -> Array:
    """(d, at most SAMPLE), each column of X sorted."""
    sample = np.array(X[:: -(-len(X) // SAMPLE)].T, order="C")
    sample.sort()
    return sample


def centre_and_spread(X: Array) -> tuple[Array, Array]:
    """Each column's median, and a standard deviation that outliers don't move. It is 0 for a constant."""
    sample = sorted_sample(X)
    n = sample.shape[1]
    centre, spread = sample[:, n // 2].copy(), (sample[:, n - 1 - n // 10] - sample[:, n // 10]) / 2.56
    for j in np.flatnonzero(spread == 0):
        spread[j] = (X[:, j] - centre[j]).std()
    return centre, spread


def resolution(X: Array) -> Array:
    """The step (d,) below which differences in a column mean nothing. Always positive.

    It is the gap between levels for a rounded column, and about a thousandth of a cluster's
    width for any other. A constant column borrows from the rest.
    """
    sample = sorted_sample(X)
    gaps = np.diff(sample, append=np.inf)
    gaps[gaps == 0] = np.inf
    gaps.sort()
    distinct = (gaps < np.inf).sum(axis=1)
    step = gaps[np.arange(len(gaps)), distinct // 4]  # not the least gap: a filled-in value would set it
    step *= np.where(4 * distinct < sample.shape[1], 1, (distinct + 1) / 1000)
    for j in np.flatnonzero(distinct == 0):
        step[j] = np.ptp(X[:, j])
    if not step.all():
        step[step == 0] = np.exp(np.log(step[step > 0]).mean()) if step.any() else 1e-3
    return step


def rounding_variance(step: Array) -> Array:
    return step**2 / 12


def tame(X: Array, reach: float = REACH) -> Array:
    """A mask of the rows that are no wild outliers. One such row would decide any sum of squares."""
    centre, spread = centre_and_spread(X)
    near = (abs(X - centre) <= reach * spread).all(axis=1)
    return near | (near.mean() < 0.5)
