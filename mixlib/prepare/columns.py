"""What a table's own values say of its columns.

Every variance floor and bandwidth in mixlib comes from here, so none is in absolute units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixlib.jit import Array, kernel
from mixlib.prepare.missing import Values, announce, find_codes, find_detached, is_auto, without
from mixlib.prepare.redundancy import Redundancy

SAMPLE = 512  # evenly spaced rows, enough for a quantile
CAREFUL_SAMPLE = 20_000  # before a search, beside which it costs nothing
DECILE = 10
DECILE_RANGE = 2.56  # from the first decile of a Gaussian to its last, in standard deviations
ROWS_PER_LEVEL = 4  # with more on average, a column is rounded and not continuous
WIDEST_STEP = 10  # spreads; a value that must reach further is an outlier, however common
UNIFORM = 12  # a uniform distribution's variance is its squared width over this
CONSTANT_STEP = 1e-3  # of the other columns' spread; any width would do, since all rows share it


@dataclass(frozen=True)
class Columns:
    """Each array has an entry for each column.

    centre   The median.
    spread   A standard deviation that outliers don't move.
    step     The resolution, below which differences mean nothing. It is the step of a rounded column, next to
             nothing for a continuous one, and much of the range of one that is mostly zero.
    empty    Whether the column has no values. Such a column is ignored in new rows too.
    kept     Whether it can tell clusters apart, being neither empty, constant nor redundant.
    fills    The values that stand for missing cells.
    """

    centre: Array
    spread: Array
    step: Array
    empty: Array
    kept: Array
    fills: Values = field(default_factory=dict)

    @property
    def blur(self) -> Array:
        """The variance of rounding to `step`, up to the column's own."""
        return np.minimum(self.step**2 / UNIFORM, self.spread**2)

    @property
    def judging_blur(self) -> Array:
        """Twice that variance, in full. Fits that are compared under it gain nothing by following steps."""
        return 2 * self.step**2 / UNIFORM

    def apply(self, X: Array) -> Array:
        """New rows, with the cells that this table took for missing as NaN."""
        X = without(X, self.fills)
        return np.where(self.empty, np.nan, X) if self.empty.any() else X


def prepare(
    X: Array, missing_values: Any, names: Sequence[Any] | None = None
) -> tuple[Array, Columns, Values]:
    """For an estimator that chooses its own size or width: the rows, their columns, and detached values.

    A real value that is detached stays in the rows, but has no say in its column's scale.
    """
    fills = find_codes(X, missing_values, names)
    detached, wild = find_detached(X := without(X, fills))
    if is_auto(missing_values):
        announce("Left out of the fit as wild, unless you set missing_values", wild, names)
        X = without(X, wild)
    columns = measure(without(X, detached), CAREFUL_SAMPLE)
    redundancy = Redundancy(X, columns.step)
    kept = redundancy.kept if redundancy.kept.any() else ~redundancy.kept
    return redundancy.complete(X), replace(columns, kept=kept, fills=fills), detached


def measure(X: Array, n_rows: int = SAMPLE) -> Columns:
    """The scale and resolution of each column of X, which may have missing cells. All count as kept."""
    sample = np.array(X[:: math.ceil(len(X) / n_rows)].T, order="C")
    sample.sort()
    centre, spread, step = measures = _measure_sorted(sample)
    for j in np.flatnonzero(step == 0):  # the sample may have missed a column's few other values
        measures[:, j] = _measure_sorted(np.sort(X[:, j])[None])[:, 0]
    empty, constant = np.isnan(centre), step == 0
    if constant.any():
        centre[empty] = 0
        spread[constant] = 1 if constant.all() else np.exp(np.log(spread[~constant]).mean())
        step[constant] = CONSTANT_STEP * spread[constant]
    return Columns(centre, spread, step, empty, np.ones(len(step), bool))


def by_weight(X: Array, weights: Array) -> Array:
    """The rows to `measure` in a weighted table. Under whole weights, they are those of the repeated rows."""
    ends = np.cumsum(weights * max(len(X) / weights.sum(), 1))
    positions = np.arange(0, ends[-1] - 0.5, np.ceil(ends[-1] / SAMPLE))
    return X[ends.searchsorted(positions, side="right").clip(max=len(X) - 1)]


@kernel
def _measure_sorted(columns: Array) -> Array:
    """The centre, spread and step (3, d) of sorted columns (d, n). A constant one has a step of 0."""
    measures = np.zeros((3, len(columns)))
    for j, column in enumerate(columns):
        n = len(column)
        while n > 1 and math.isnan(column[n - 1]):
            n -= 1
        values = column[:n]
        measures[0, j] = values[n // 2]
        if values[0] < values[-1]:
            deciles = values[n - 1 - n // DECILE] - values[n // DECILE]
            measures[1, j] = deciles / DECILE_RANGE if deciles > 0 else values.std()
            measures[2, j] = min(_resolution(values), WIDEST_STEP * measures[1, j])
    return measures


@kernel
def _resolution(values: Array) -> float:
    """`Columns.step` for sorted values: the reach of the commonest value, or a typical one if several tie.

    In an otherwise continuous column, a value reaches as far as it takes to gather as many other rows as it
    has. In a rounded one all values are common, so it gathers only as many as its majority, and at least two.
    """
    n = len(values)
    edges = np.empty(n + 1, np.intp)  # where each run of equal values starts
    levels = most = edges[0] = 0
    for i in range(1, n + 1):
        if i == n or values[i] > values[i - 1]:
            levels += 1
            edges[levels] = i
            most = max(most, i - edges[levels - 1])
    rounded = levels * ROWS_PER_LEVEL < n - most
    gathered = min(max(most - (n - most), 2) if rounded else most, n - most)
    log_reach, tied = 0.0, 0
    for level in range(levels):
        below, above = edges[level] - 1, edges[level + 1]
        if above - edges[level] == most:
            value, reach = values[edges[level]], 0.0
            for _ in range(gathered):
                down = value - values[below] if below >= 0 else math.inf
                up = values[above] - value if above < n else math.inf
                reach = min(down, up)
                below, above = (below - 1, above) if down < up else (below, above + 1)
            log_reach, tied = log_reach + math.log(reach), tied + 1
    return math.exp(log_reach / tied)
