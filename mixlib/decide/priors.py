"""Priors: the classes' shares where a rule will be used, which may not be their shares of the sample.

Jrad et al. write each risk as sum_j P_j r_j, where r_j is a rate within class j and the priors P_j are known.
A sample shows each r_j whatever its own shares s_j. So a row of class j counts P_j / s_j times, and by Bayes'
rule its posterior of class j is multiplied by that too.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from mixlib.decide.problem import SUM_TOLERANCE, UNSEEN, class_index
from mixlib.decide.recalibration import Recalibration
from mixlib.jit import Array

PRIOR_VARIANCE = 10  # of each log factor and of the log power, which easy rows would leave undecided


def check_priors(priors: Any, labels: list[Any]) -> Array:
    """An array in the order of the sorted `labels`, from a list in that order or a mapping by label."""
    shares = priors
    if hasattr(priors, "items"):
        given = {class_index(label, labels, "priors"): share for label, share in priors.items()}
        shares = [given.get(j, np.nan) for j in range(len(labels))]
    shares = np.asarray(shares)
    is_valid = shares.dtype.kind in "fiu" and shares.shape == (len(labels),) and (shares > 0).all()
    if not is_valid or abs(shares.sum() - 1) > SUM_TOLERANCE:
        raise ValueError(
            f"priors must give each of {labels} a share above 0, with a sum of 1, not {priors!r}."
        )
    return shares / shares.sum()


def row_weights(classes: Array, priors: Array | None) -> Array:
    """P_j / s_j for each row, and 1 for an unseen label. They are NaN if some class has no rows."""
    if priors is None:
        return np.ones(len(classes))
    counts = np.bincount(classes[classes != UNSEEN], minlength=len(priors))
    by_class = priors * counts.sum() / (counts if counts.all() else np.nan)
    return np.append(by_class, 1)[classes]


def shift_to(priors: Array, posteriors: Array, classes: Array) -> Recalibration:
    """What turns these rows' posteriors into those under the priors.

    The classifier may have learned under any shares. So a power and a factor for each class are first fitted
    to the labels, by likelihood. That gives the posteriors under the sample's shares, which are known.
    """
    logs, truth = np.log(posteriors[classes != UNSEEN]), np.eye(len(priors))[classes[classes != UNSEEN]]

    def loss(steps: Array) -> tuple[float, Array]:
        scaled = np.exp(steps[0]) * logs
        fitted = log_softmax(scaled + steps[1:], axis=1)
        residuals = np.exp(fitted) - truth
        gradient = np.append((residuals * scaled).sum(), residuals.sum(axis=0))
        return steps @ steps / PRIOR_VARIANCE / 2 - (fitted * truth).sum(), steps / PRIOR_VARIANCE + gradient

    power, *factors = np.exp(minimize(loss, np.zeros(1 + len(priors)), jac=True, method="L-BFGS-B").x)
    shares = (truth.sum(axis=0) + 1 / len(priors)) / (len(truth) + 1)  # a class may have no rows here
    return Recalibration(0.0, float(power), factors * priors / shares)
