"""Making skewed and heavy-tailed columns more Gaussian, by Johnson's (1949) transform

    z = asinh((x - origin) / scale).

It is linear within a scale of its origin, and logarithmic beyond. So an origin at a column's least value
mends a long right tail, one at its greatest a long left tail, and one at its median both. Outside the range
of the training rows z goes on in a straight line, so that a far row stays far.

As in Box and Cox (1964), each column takes the origin and scale under which it is likeliest, if z is Gaussian
within each class. Both come from the column's own values, so its units don't matter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mixlib.jit import Array

SAMPLE = 1000  # evenly spaced rows, enough for two parameters
# Scales are these quantiles of the distances from the origin. A smaller one would only isolate tied values.
QUANTILES = 0.02, 0.15, 0.5
LEAST_GAIN = 4  # in log-likelihood: twice what Akaike's criterion asks for two parameters
NONE = partial(np.empty, 0, int)


@dataclass(frozen=True)
class Warp:
    """The transform of the given `columns`, whose training values ran from `low` to `high`."""

    columns: Array = field(default_factory=NONE)
    origin: Array = field(default_factory=NONE)
    scale: Array = field(default_factory=NONE)
    low: Array = field(default_factory=NONE)
    high: Array = field(default_factory=NONE)

    @classmethod
    def learn(cls, X: Array, codes: Array) -> "Warp":
        """For the columns of X, which may have missing cells. `codes` numbers each row's class."""
        low, high, stride = np.fmin.reduce(X), np.fmax.reduce(X), math.ceil(len(X) / SAMPLE)
        X, members = X[::stride], codes[::stride] == np.unique(codes)[:, None]
        present = ~np.isnan(X)
        in_class, n = np.maximum(members @ present.astype(float), 1), present.sum(axis=0)

        def log_likelihood(Z: Array, slopes: Array) -> Array:
            residuals = Z - members.T @ (members @ np.where(present, Z, 0) / in_class)
            squares = (residuals**2).sum(axis=0, where=present)
            return np.log(slopes).sum(axis=0, where=present) - n * np.log(squares) / 2

        origins, scales, likelihoods = [], [], []
        with np.errstate(
            all="ignore"
        ):  # a column that is constant in the sample gains NaN, and stays as it is
            for origin in low, _quantiles(X, [0.5])[0], high:
                for scale in _quantiles(np.where(origin == X, np.nan, abs(X - origin)), QUANTILES):
                    units = (X - origin) / scale
                    likelihoods.append(log_likelihood(np.arcsinh(units), 1 / (scale * np.sqrt(1 + units**2))))
                    origins.append(origin)
                    scales.append(scale)
            gains = np.nan_to_num(likelihoods - log_likelihood(X - low, np.ones(X.shape)), posinf=0)
        columns = np.flatnonzero(gains.max(axis=0) > LEAST_GAIN)
        best = gains.argmax(axis=0)[columns], columns
        return cls(columns, np.array(origins)[best], np.array(scales)[best], low[columns], high[columns])

    def __call__(self, X: Array) -> Array:
        if not self.columns.size:
            return X
        Z, x = X.copy(), X[:, self.columns]
        inside = np.clip(x, self.low, self.high)
        Z[:, self.columns] = self._curve(inside) + (x - inside) * self._slope(inside)
        return Z

    def inverse(self, Z: Array) -> Array:
        X, z = Z.copy(), Z[:, self.columns]
        inside = np.clip(z, self._curve(self.low), self._curve(self.high))
        x = self.origin + self.scale * np.sinh(inside)
        X[:, self.columns] = x + (z - inside) / self._slope(x)
        return X

    def log_jacobian(self, X: Array) -> Array:
        """log p(x) - log p(z) for each row, over the cells that it has."""
        return np.nansum(np.log(self._slope(np.clip(X[:, self.columns], self.low, self.high))), axis=1)

    def _curve(self, x: Array) -> Array:
        return np.arcsinh((x - self.origin) / self.scale)

    def _slope(self, x: Array) -> Array:
        return 1 / np.hypot(x - self.origin, self.scale)


def _quantiles(X: Array, shares: Sequence[float]) -> Array:
    """Like `np.nanquantile` down the columns, which is slow and warns of an empty one."""
    ranks = np.outer(shares, (~np.isnan(X)).sum(axis=0)).astype(int)
    return np.take_along_axis(np.sort(X, axis=0), ranks, axis=0)
