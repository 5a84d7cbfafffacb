"""Held-out rows, and how well class scores predict them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from mixlib.folds import deal, distinct_rows, simplest_within_one_error
from mixlib.jit import Array

FOLDS = 5
ENOUGH = 5000  # held-out rows; a large table reaches them in fewer folds
LOG_TEMPERATURES = -2, 9  # the range that is searched
TOLERANCE = 0.03  # in the log of the temperature, which then moves no posterior by 0.01
PRIOR_VARIANCE = 10  # of the log of the temperature, which would else fall without end on easy rows
LEAST_POSTERIOR = 1e-5  # bounds what one wild row can cost


class Assessment(NamedTuple):
    """The temperature that suits some scores, and each held-out row's weighted losses under it."""

    temperature: float
    brier: Array
    wrong: Array


@dataclass(frozen=True)
class HeldOut:
    """The classes of some held-out rows, with the weight and the subject of each."""

    codes: Array
    weights: Array
    subjects: Array | None = None

    def judge(self, scores: Array, offsets: Array | float = 0.0) -> Assessment:
        """Fit the T of softmax(scores / T + offsets) by likelihood, then score those posteriors."""
        truth = np.arange(len(self.codes)), self.codes

        def loss(log_temperature: float) -> float:
            own = softmax(scores / math.exp(log_temperature) + offsets, axis=1)[truth]
            log_likelihood = float(self.weights @ np.log(own + LEAST_POSTERIOR))
            return log_temperature**2 / (2 * PRIOR_VARIANCE) - log_likelihood

        found = minimize_scalar(loss, bounds=LOG_TEMPERATURES, options={"xatol": TOLERANCE})
        temperature = math.exp(found.x)
        posteriors = softmax(scores / temperature + offsets, axis=1)
        wrong = posteriors.argmax(axis=1) != self.codes
        posteriors[truth] -= 1
        return Assessment(temperature, self.weights * (posteriors**2).sum(axis=1), self.weights * wrong)

    def simplest(self, assessments: list[Assessment]) -> int:
        """The first that is within one standard error of the best Brier score."""
        return simplest_within_one_error([assessment.brier for assessment in assessments], self.subjects)


def row_weights(codes: Array, priors: Array) -> Array:
    """What gives each class its prior's share of these rows."""
    return priors[codes] * len(codes) / np.bincount(codes)[codes]


Splits = list[tuple[Array, Array]]  # each fold's training rows and held-out rows


def in_standard_order(X: Array, codes: Array, subjects: Array | None) -> Array:
    """The rows in sorted order, and only once if the whole table is repeated, so that neither matters."""
    numbers = distinct_rows(np.column_stack([X, codes] if subjects is None else [X, codes, subjects]))[1]
    return np.argsort(numbers, kind="stable")[:: np.gcd.reduce(np.bincount(numbers))]


def split(codes: Array, subjects: Array, priors: Array, rng: np.random.Generator) -> tuple[Splits, HeldOut]:
    """Folds, and their held-out rows end to end. Every class stays in every fold's training rows."""
    fold = deal(subjects, FOLDS, rng, codes)
    while lone := [c for c in range(len(priors)) if np.ptp(own := fold[codes == c]) == 0 and own[0] >= 0]:
        fold[np.isin(subjects, subjects[np.isin(codes, lone)])] = -1
    used = np.unique(fold[fold >= 0])[: math.ceil(FOLDS * ENOUGH / len(codes))]
    splits = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in used]
    # With one subject for each class, there is nothing to hold out.
    splits = splits or [(np.arange(len(codes)), np.arange(len(codes)))]
    held = np.concatenate([test for _, test in splits])
    renumbered = np.unique(subjects[held], return_inverse=True)[1]
    return splits, HeldOut(codes[held], row_weights(codes, priors)[held], renumbered)
