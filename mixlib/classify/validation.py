"""Held-out rows, and how well class scores predict them."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.classify.model import softmax
from mixlib.density.holdout import lead, row_groups
from mixlib.jit import Array

FOLDS = 5
ENOUGH = 5000  # held-out rows; a large table reaches them in fewer folds


def splits(X: Array, codes: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Stratified training and held-out indices. Equal rows stay together; every class stays in training."""
    first, group = row_groups(X)
    order = rng.permutation(len(first))
    order = order[np.argsort(codes[first[order]], kind="stable")]
    fold = (np.argsort(order) % FOLDS)[group]
    for c in range(codes.max() + 1):
        if np.ptp(fold[codes == c]) == 0:
            fold[codes == c] = -1
    used = np.unique(fold[fold >= 0])[: math.ceil(FOLDS * ENOUGH / len(X))]
    everything = np.arange(len(X))  # with one row for each class, there is nothing to hold out
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in used] or [
        (everything, everything)
    ]


class Fit(NamedTuple):
    temperature: float
    brier: Array  # of each row, times its weight
    wrong: Array


def assess(scores: Array, codes: Array, weights: Array, offsets: Array | float = 0.0) -> Fit:
    """Fit the temperature of softmax(scores / temperature + offsets) to these rows, then score them."""
    rows = np.arange(len(codes))

    def loss(log_temperature: float) -> float:
        own = softmax(scores / math.exp(log_temperature) + offsets)[rows, codes]
        # The floor bounds what one wild row can cost. The penalty settles it when all rows are easy.
        return -np.average(np.log(own + 1e-5), weights=weights) + 1e-5 * log_temperature**2

    coarse = min(np.arange(-1.0, 8.0, 2.0), key=loss)
    temperature = math.exp(
        minimize_scalar(loss, bounds=(max(coarse - 2, -2), coarse + 2), options={"xatol": 0.03}).x
    )
    posteriors = softmax(scores / temperature + offsets)
    wrong = posteriors.argmax(axis=1) != codes
    posteriors[rows, codes] -= 1
    return Fit(temperature, weights * (posteriors**2).sum(axis=1), weights * wrong)


def best_epoch(fits: list[Fit]) -> int:
    """The last epoch that isn't clearly worse than the best, or 0 unless that one beats the start.

    Late epochs have the benefit of the doubt, since the falling rate has settled them.
    """
    best = min(fits, key=lambda fit: fit.brier.mean())
    epoch = max(e for e, fit in enumerate(fits) if lead(best.brier, fit.brier) < 1.5)
    start, end = fits[0], fits[epoch]
    return epoch if lead(end.brier, start.brier) > 0.5 and lead(start.wrong, end.wrong) < 1 else 0
