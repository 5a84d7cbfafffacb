"""Discriminative criteria: a loss on the class scores s = log lambda + t log p, and its derivative."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from mixlib.classify.model import pseudo_probability, softmax
from mixlib.jit import Array


@dataclass(frozen=True)
class Criterion:
    """`sharpness` sets the starting t, in units of one over the deviation of a class's own log p."""

    sharpness: float = 2.0
    learns_t: ClassVar[bool] = False

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        """Each row's loss (n,) and its derivative (n, classes). `truth` marks each row's class."""
        raise NotImplementedError


@dataclass(frozen=True)
class MCE(Criterion):
    """Minimum classification error (Juang, Chou and Lee 1997): a sigmoid of the best rival's lead."""

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        rivals = np.where(truth, -np.inf, scores)
        loss = expit(rivals.max(axis=1) - (scores * truth).sum(axis=1))
        direction = np.eye(len(priors))[rivals.argmax(axis=1)] - truth
        return loss, (loss * (1 - loss))[:, None] * direction


@dataclass(frozen=True)
class MMP(Criterion):
    """Max-min posterior pseudo-probabilities: Chen et al.'s eq. 5, summed over the classes.

    Each class pushes f towards 1 on its own m rows, and towards 0 on the n others. Dividing a row's
    term by the share of rows like it makes the mean over rows equal to the equation's two means.
    """

    sharpness: float = 0.5
    learns_t: ClassVar[bool] = True

    def terms(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        """Each class's part (n, classes) of each row's loss, and its derivative."""
        f = pseudo_probability(scores)
        miss = (f - truth) / np.where(truth, priors, 1 - priors)
        return miss * (f - truth), 2 * miss * (1 - f) * np.exp(np.minimum(scores, 10))

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        losses, derivative = self.terms(scores, truth, priors)
        return losses.sum(axis=1), derivative


@dataclass(frozen=True)
class Margin(Criterion):
    """Cross-entropy of the softmax of the scores, with `margin` taken off the true class's."""

    margin: float = 1.0

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        scores = scores - self.margin * truth
        posteriors = softmax(scores)
        log_total = scores.max(axis=1) - np.log(posteriors.max(axis=1))
        return log_total - (scores * truth).sum(axis=1), posteriors - truth


CRITERIA = {"mce": MCE(), "mmp": MMP(), "margin": Margin()}
