"""The paper's plug-in rule, and the risks of any answers on a toy problem's grid."""

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from mixlib.decide import class_selective, solve
from mixlib.jit import Array

if TYPE_CHECKING:
    from mixlib.workbook.toys.problem import Toy

CLASSES = np.array([1, 2, 3])
OPTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]], bool)


def risks_of(sets: Array, mass: Array) -> dict[str, float]:
    # Written from the paper's definitions, not from the solver's costs, so that each checks the other.
    sets = np.asarray(sets, bool)
    size, held, total = sets @ np.ones(3), (mass * sets) @ np.ones(3), mass @ np.ones(3)
    error = float((total - held).sum())
    indistinct = float(held @ (size == 2))
    rejected = float(total @ (size == 3))
    loss = error + 0.5 * indistinct + rejected
    return {"error": error, "indistinct": indistinct, "rejected": rejected, "loss": loss}


def _posteriors(log_density: Array) -> tuple[Array, Array]:
    """With equal priors: p(class | x) and p(x). Where every density is 0, the classes tie."""
    values = np.maximum(log_density.T, -1e300, order="C")
    top = values.max(axis=0)
    values = np.exp(values - top)
    total = values.sum(axis=0)
    return np.ascontiguousarray((values / total).T), np.exp(top) * total / 3


class PaperRule:
    """The plug-in rule: it trusts the given densities, and integrates over them to find its multipliers.

    `class_log_density` maps points to (rows, 3). The priors are known. `rule` is the solver's result, and
    `sets` holds the answers at the toy's `points`.
    """

    classes_ = CLASSES

    def __init__(self, toy: "Toy", class_log_density: Callable[[Array], Array]) -> None:
        self.toy, self.class_log_density = toy, class_log_density
        self._posteriors, density = _posteriors(class_log_density(toy.points))
        self._weights = density * toy.areas
        self._solve(toy.max_error, toy.max_indistinct)

    def _solve(self, max_error: float, max_indistinct: float) -> Self:
        self.rule = solve(class_selective(3, max_error, max_indistinct), self._posteriors, self._weights)
        self.sets = self.rule.predict_set(self._posteriors)
        return self

    def with_limits(self, max_error: float, max_indistinct: float) -> Self:
        return copy(self)._solve(max_error, max_indistinct)

    def believed(self) -> dict[str, float]:
        """The risks that the rule would have, were its densities true."""
        return risks_of(self.sets, self._posteriors * (self._weights / self._weights.sum())[:, None])

    def posteriors(self, X: Array) -> Array:
        return _posteriors(self.class_log_density(X))[0]

    def predict_set(self, X: Array) -> Array:
        return self.rule.predict_set(self.posteriors(X))
