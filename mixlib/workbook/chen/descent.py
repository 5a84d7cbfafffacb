"""Plain gradient descent, as Chen et al. name it: one constant rate, on the parameters of eq. 9.

    A~ <- A~ - rate dF/dA~,    A~ = {lambda~, t~, w~_k, mu_k, Sigma~_k}

Unlike mixlib's trainer it has no momentum, no schedule and no scaling of steps, and skips no row's gradient.
It takes the same batches, since the paper doesn't say how many rows make a step.
"""

from collections.abc import Callable

import numpy as np

from mixlib.classify.gradient import Objective
from mixlib.classify.train import Trainer
from mixlib.jit import Array


def descend(objective: Objective, rate: float) -> None:
    """One step down the gradient that `objective` holds, turned from its own coordinates to the paper's."""
    step, slope = objective.step, objective.slope
    step["weights"] -= rate * slope["weights"]
    step["spreads"] -= rate * slope["spreads"]
    step["means"] -= rate * slope["means"] / objective.mean_unit**2  # it counts means in deviations
    step["lambda"] -= rate * slope["lambda"]
    if objective.learn_t:  # its step in t scales log lambda too, and the paper's doesn't
        carried = objective.growth() * objective.start.log_lambda
        step["t"] -= rate * (slope["t"] - carried * slope["lambda"])
        step["lambda"] += carried - objective.growth() * objective.start.log_lambda


class PlainDescent(Trainer):
    def stepper(self, objective: Objective, X: Array, codes: Array, n_steps: int) -> Callable[[Array], float]:
        def step(rows: Array) -> float:
            loss = objective(X[rows], codes[rows], np.ones(len(rows)))
            descend(objective, self.learning_rate)
            return loss

        return step
