"""The one trainer: Adam (Kingma and Ba 2015) on any criterion, its rate falling along half a cosine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixlib.classify import validation
from mixlib.classify.criteria import Criterion
from mixlib.classify.gradient import Objective
from mixlib.classify.model import Model
from mixlib.jit import Array, kernel, one_blas_thread

NEGLIGIBLE = 1e-4  # most rows are far from most classes, and skipping them is lost in the batches' noise


@kernel
def _adam(parameters: Array, gradient: Array, mean: Array, square: Array, rate: float, steps: int) -> None:
    rate *= math.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    for i in range(len(parameters)):
        mean[i] += 0.1 * (gradient[i] - mean[i])
        square[i] += 0.001 * (gradient[i] ** 2 - square[i])
        parameters[i] -= rate * mean[i] / (math.sqrt(square[i]) + 1e-9)


@dataclass(frozen=True)
class Trainer:
    criterion: Criterion
    priors: Array
    epochs: int
    batches: int  # in an epoch; not their size, so that a fold trains for as many steps as the whole table
    learning_rate: float
    learn_transform: bool = False

    def row_weights(self, codes: Array) -> Array:
        """What gives each class its prior's share of these rows."""
        return self.priors[codes] * len(codes) / np.bincount(codes)[codes]

    def assess(self, scores: Array, codes: Array) -> validation.Fit:
        return validation.assess(scores, codes, self.row_weights(codes))

    def run(
        self, model: Model, X: Array, codes: Array, rng: np.random.Generator
    ) -> Iterator[tuple[Model, float]]:
        """The model after each epoch, and that epoch's mean loss."""
        objective = Objective(model, self.criterion, self.priors, self.learn_transform)
        mean, square = np.zeros((2, len(objective.parameters)))
        weights, batches, step = self.row_weights(codes), min(self.batches, len(X)), 0
        for _ in range(self.epochs):
            loss = 0.0
            with one_blas_thread(X.size):
                for rows in np.array_split(rng.permutation(len(X)), batches):
                    loss += (
                        objective(X.take(rows, axis=0), codes[rows], weights[rows], NEGLIGIBLE)
                        * len(rows)
                        / len(X)
                    )
                    rate = self.learning_rate * (1 + math.cos(math.pi * step / (self.epochs * batches))) / 2
                    step += 1
                    _adam(objective.parameters, objective.gradient, mean, square, rate, step)
                model = objective.model()
            yield model, loss
