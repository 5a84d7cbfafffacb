"""The one trainer. It finds Chen et al.'s

    A* = argmin_A F(A)                                                                           (eq. 6)

for any criterion F. The paper uses gradient descent. Here it is Adam (Kingma and Ba 2015) on batches of
rows, with a rate that falls along half a cosine.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from mixlib.classify.criteria import Criterion
from mixlib.classify.gradient import Objective
from mixlib.classify.model import Model
from mixlib.classify.validation import row_weights
from mixlib.jit import Array, kernel, one_blas_thread

NEGLIGIBLE = 1e-4  # most rows are far from most classes, and skipping them is lost in the batches' noise
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-9  # Adam's constants, under Kingma and Ba's names


@kernel
def _adam(parameters: Array, gradient: Array, mean: Array, square: Array, rate: float, steps: int) -> None:
    rate *= math.sqrt(1 - BETA_2**steps) / (1 - BETA_1**steps)
    for i in range(len(parameters)):
        mean[i] += (1 - BETA_1) * (gradient[i] - mean[i])
        square[i] += (1 - BETA_2) * (gradient[i] ** 2 - square[i])
        parameters[i] -= rate * mean[i] / (math.sqrt(square[i]) + EPSILON)


@dataclass(frozen=True)
class Trainer:
    criterion: Criterion
    priors: Array
    epochs: int
    batches: int  # in an epoch; not their size, so that a fold trains for as many steps as the whole table
    learning_rate: float
    learn_transform: bool = False

    def run(
        self, model: Model, X: Array, codes: Array, rng: np.random.Generator
    ) -> Iterator[tuple[Model, float]]:
        """The model after each epoch, and that epoch's mean loss."""
        objective = Objective(model, self.criterion, self.priors, self.learn_transform)
        batches = min(self.batches, len(X))
        step = self.stepper(objective, X, codes, self.epochs * batches)
        for epoch in range(1, self.epochs + 1):
            with one_blas_thread(X.size), np.errstate(all="ignore"):  # what overflows is reported below
                order = np.array_split(rng.permutation(len(X)), batches)
                loss = sum(len(rows) * step(rows) for rows in order) / len(X)
                try:
                    model = objective.model()
                    np.asarray_chkfinite(model.scores(X[:1]))  # every parameter is in every row's scores
                except ValueError as error:  # which a singular matrix raises too
                    raise ValueError(
                        f"Training diverged in epoch {epoch}. Lower learning_rate from "
                        f"{self.learning_rate:g}, or check what {self.criterion!r} gives."
                    ) from error
            yield model, loss

    def stepper(self, objective: Objective, X: Array, codes: Array, n_steps: int) -> Callable[[Array], float]:
        """A function that takes the next step on the rows that it is given, and returns their loss."""
        mean, square = np.zeros((2, len(objective.parameters)))
        weights, steps = row_weights(codes, self.priors), count()

        def step(rows: Array) -> float:
            loss, taken = objective(X.take(rows, axis=0), codes[rows], weights[rows], NEGLIGIBLE), next(steps)
            rate = self.learning_rate * (1 + math.cos(math.pi * taken / n_steps)) / 2
            _adam(objective.parameters, objective.gradient, mean, square, rate, taken + 1)
            return loss

        return step
