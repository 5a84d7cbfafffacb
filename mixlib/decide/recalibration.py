"""Softening posteriors that are too sure of themselves, so that the solver can rank the rows by them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.jit import Array, by_rows

FLOORS = 1e-100, 1e-30, 1e-12, 1e-6, 1e-4, 1e-3, 1e-2, 0.1  # from a density's tail to a tree's vote
LOG_POWERS = -7, 3  # powers from 0.001, for saturated posteriors, to 20, for timid ones
LEAST = 1e-12  # no posterior is left at 0, where no multiplier could make its class worth naming


@dataclass(frozen=True)
class Recalibration:
    """q is proportional to factor x (p + floor) ^ power. The floor takes certainty from a 1."""

    floor: float
    power: float
    factors: Array | None = None  # for each class; None is 1 for all

    def __call__(self, posteriors: Array) -> Array:
        return by_rows(self._apply, posteriors)

    def _apply(self, posteriors: Array) -> Array:
        q = (posteriors + self.floor) ** self.power
        q += LEAST * q.shape[1] ** -self.power
        if self.factors is not None:
            q *= self.factors
        q /= (q @ np.ones(q.shape[1]))[:, None]
        return q

    @classmethod
    def fit(cls, posteriors: Array, classes: Array) -> Self:
        """By likelihood. One row's worth of label is spread over all classes, in case none is mistaken."""
        n, spread = len(classes), 1 / (len(classes) + 2)

        def best_power(floor: float) -> tuple[float, float, float]:
            logs = np.log(posteriors + floor)
            logs -= logs.max(axis=1, keepdims=True)
            own = (1 - spread) * logs[np.arange(n), classes].mean() + spread * logs.mean()
            found = minimize_scalar(
                lambda t: np.log(np.exp(np.exp(t) * logs) @ np.ones(logs.shape[1])).mean() - np.exp(t) * own,
                bounds=LOG_POWERS,
                options={"xatol": 1e-3},
            )
            return found.fun, floor, float(np.exp(found.x))

        return cls(*min(map(best_power, FLOORS))[1:])
