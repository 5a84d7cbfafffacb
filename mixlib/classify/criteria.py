"""Discriminative criteria: a loss on the class scores s = log lambda + t log p, and its derivative."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from mixlib.classify.model import SATURATED, pseudo_probability
from mixlib.jit import Array


@dataclass(frozen=True)
class Criterion:
    """What `MixtureClassifier` minimises after EM. A subclass supplies `__call__`.

    Parameters
    ----------
    sharpness : float, default=2.0
        The starting t, in units of one over the deviation of a class's own log p. The smaller it is, the
        more rows lie near enough to a boundary to move it.

    Attributes
    ----------
    learns_t : bool
        Whether each class's t is trained too.

    Examples
    --------
    >>> class Linear(Criterion):
    ...     def __call__(self, scores, truth, priors):
    ...         return -scores[truth], -1.0 * truth
    >>> Linear()(np.array([[2.0, 0.0]]), np.array([[True, False]]), np.array([0.5, 0.5]))[0]
    array([-2.])
    """

    sharpness: float = 2.0
    learns_t: ClassVar[bool] = False

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        """Each row's loss (n,) and its derivative (n, classes). `truth` marks each row's class."""
        raise NotImplementedError


@dataclass(frozen=True)
class MCE(Criterion):
    """Minimum classification error (Juang, Chou and Lee 1997): a sigmoid of the best rival's lead.

        loss = 1 / (1 + exp(s_own - max s_rival))

    Parameters
    ----------
    sharpness : float, default=2.0
        As in `Criterion`.

    Examples
    --------
    >>> MCE()(np.array([[1.0, 1.0]]), np.array([[True, False]]), np.array([0.5, 0.5]))[0]
    array([0.5])
    """

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        rivals = np.where(truth, -np.inf, scores)
        loss = expit(rivals.max(axis=1) - (scores * truth).sum(axis=1))
        direction = np.eye(len(priors))[rivals.argmax(axis=1)] - truth
        return loss, (loss * (1 - loss))[:, None] * direction


@dataclass(frozen=True)
class MMP(Criterion):
    """Max-min posterior pseudo-probabilities (Chen et al. 2009), summed over the classes.

    Each class pushes its f (eq. 4) towards 1 on its own m rows x^, and towards 0 on the n others x-:

        F(A) = (1 / m) sum_i [f(x^_i; A) - 1]^2 + (1 / n) sum_i [f(x-_i; A)]^2                   (eq. 5)

    Dividing a row's term by the share of rows like it makes the mean over rows equal to those two means.
    If the classifier is given `priors`, the other classes count in those proportions in the second mean.

    Parameters
    ----------
    sharpness : float, default=0.5
        As in `Criterion`.

    Examples
    --------
    F is 0 where each row's own f is 1 and the others are 0.

    >>> MMP()(np.array([[50.0, -50.0]]), np.array([[True, False]]), np.array([0.5, 0.5]))[0].round(9)
    array([0.])
    """

    sharpness: float = 0.5
    learns_t: ClassVar[bool] = True

    def terms(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        """Each class's part (n, classes) of each row's loss, and its derivative."""
        f = pseudo_probability(scores)
        share = np.where(truth, priors, 1 - priors)  # m or n, over m + n
        f_by_score = (1 - f) * np.exp(np.minimum(scores, SATURATED))
        return (f - truth) ** 2 / share, 2 * (f - truth) / share * f_by_score

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        losses, derivative = self.terms(scores, truth, priors)
        return losses.sum(axis=1), derivative


@dataclass(frozen=True)
class Margin(Criterion):
    """Cross-entropy of the softmax of the scores, with a margin taken off the true class's.

        loss = log(1 + sum_rivals exp(s_rival - s_own + margin))

    Parameters
    ----------
    sharpness : float, default=2.0
        As in `Criterion`.
    margin : float, default=1.0
        How far the true class's score should lead.

    Examples
    --------
    >>> Margin()(np.array([[1.0, 0.0]]), np.array([[True, False]]), np.array([0.5, 0.5]))[0].round(3)
    array([0.693])
    """

    margin: float = 1.0

    def __call__(self, scores: Array, truth: Array, priors: Array) -> tuple[Array, Array]:
        scores = scores - self.margin * truth
        posteriors = softmax(scores, axis=1)
        log_total = scores.max(axis=1) - np.log(posteriors.max(axis=1))
        return log_total - (scores * truth).sum(axis=1), posteriors - truth


CRITERIA = {"mce": MCE(), "mmp": MMP(), "margin": Margin()}
