"""AutoClass (Cheeseman and Stutz 1996): a Bayesian search for the number of diagonal components.

This is Chen et al.'s Table 1. Its inner loop is `climb`, and its outer loop is `AutoClass._fit`. The model
and the score that ranks the tries are in `evidence`.

Chen et al. pick a size "by rank and clustering stability", and define neither. Here a try is stable
if a fresh start of its size puts at least STABLE of the rows in the same clusters, and the stable
size is that of the best-ranked stable try. Those fresh starts are then ranked with the other tries.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from mixlib.checks import DOUBLE, check_amount, check_count, check_per_column, require_memory
from mixlib.density import em
from mixlib.density.clusters import MixtureDensity
from mixlib.density.evidence import AutoClassModel
from mixlib.density.fast.rows import PackedRows, merge_copies
from mixlib.density.mixture import IDENTITY, Mixture
from mixlib.folds import copies_as_subjects
from mixlib.jit import Array, Progress

# From AutoClass C.
START_SIZES = (2, 3, 5, 7, 10, 15, 25)
BEST_TRIES = 10  # whose sizes guide the later ones
LEAST_ROWS, LEAST_SHARE = 2.1, 0.001  # a component dies with no more rows, or no more of an equal share
# Ours.
START_VARIANCE = 0.3  # the least, as a share of the column's; narrower starts scored under AutoClass C's
STABLE = 0.75
ERROR_PER_SPREAD, ERROR_PER_STEP = 0.01, 0.1  # the second makes sigma_min half of a step
SCORE_DECIMALS = 4  # so that rounding noise breaks no tie


class Try(NamedTuple):
    start_size: int
    mixture: Mixture
    score: float
    trace: Array  # the log-likelihood in each cycle
    agreement: float = math.nan  # with another try of its size


def climb(model: AutoClassModel, pairs: Array, spread: Array, max_iter: int, tol: float) -> Try:
    """One try. Each component starts on a pair of rows (J, 2, d), and those that starve die."""
    n = model.rows.weight
    variances = np.maximum(pairs.var(axis=1, keepdims=True), START_VARIANCE * spread**2)
    _, (w, xbar, s2) = model.expect(np.ones(len(pairs)), pairs.mean(axis=1), variances)
    trace, since_death = np.empty(max_iter), 0
    for cycle in range(max_iter):
        alive = w[:, 0] > max(LEAST_ROWS, LEAST_SHARE * n / len(w))
        alive[w.argmax()] = True
        if not alive.all():
            w, xbar, s2, since_death = w[alive], xbar[alive], s2[alive], cycle
        parameters = model.maximise(w, xbar, s2)  # Table 1, step 1
        trace[cycle], (w, xbar, s2) = model.expect(*parameters)  # step 2
        if w.min() > LEAST_ROWS and em.has_converged(trace[since_death : cycle + 1], tol * n, em.PATIENCE):
            break
    mixture = Mixture(*parameters, model.rows.centre, IDENTITY)
    return Try(len(pairs), mixture, model.score(*parameters), trace[: cycle + 1])


def agreement(first: Array, second: Array) -> float:
    """The share of rows in matching clusters, under the best matching of two clusterings."""
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(first))


class AutoClass(MixtureDensity):
    """The best-scoring diagonal mixture among `n_tries` tries, those that test stability, and one Gaussian.

    Parameters
    ----------
    n_tries : int
    error : float, array of shape (d,) or "auto"
        Each column's error of measurement. No deviation falls below five times this. "auto" is a hundredth of
        the column's spread or a tenth of its rounding step, whichever is more.
    max_iter : int
        The most cycles in a try.
    tol : float
        A try ends when the gain still to come in mean log-likelihood is under this.
    missing_values : "auto", list or None
        The values that stand for an empty cell, besides NaN. "auto" takes those that lie apart from the rest
        of their column and are conventional: all nines, an integer type's extreme, or 1e19 and over.
    random_state : int, Generator, RandomState or None
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    n_components_, weights_, means_, covariances_, precisions_
        Those of the best-scoring try, as in a diagonal `GaussianMixture`.
    score_, n_iter_ : float, int
        Its score, as `mixlib.density.evidence` writes it, and its cycles.
    stable_size_ : int
        The size of the best-scoring try that a fresh start repeats.
    tries_ : DataFrame
        Every try, in order of rank.
    traces_ : list of arrays
        The log-likelihood in each cycle of each try, in that order.
    fill_values_ : dict
        The values, such as -999, that are taken for missing cells, by the position of their column.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(np.repeat([[0, 0], [8, 8]], 100, axis=0))
    >>> search = AutoClass(random_state=0).fit(X)
    >>> search.n_components_, search.stable_size_
    (2, 2)
    """

    covariance_type = "diag"

    def __init__(
        self,
        n_tries: int = 40,
        *,
        error: Any = "auto",
        max_iter: int = 200,
        tol: float = 1e-3,
        missing_values: Any = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_tries = n_tries
        self.error = error
        self.max_iter = max_iter
        self.tol = tol
        self.missing_values = missing_values
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Array, step: Array) -> Mixture:
        n_tries, max_iter = check_count(self.n_tries, "n_tries"), check_count(self.max_iter, "max_iter")
        tol, rng = check_amount(self.tol, "tol"), np.random.default_rng(self.random_state)
        require_memory(DOUBLE * max_iter * (n_tries + 1), f"{n_tries:,} tries of {max_iter:,} cycles")
        columns, kept = self.preparation_, self.preparation_.kept
        error = check_per_column(self.error, "error", len(kept), "auto")
        if error is None:
            error = np.maximum(ERROR_PER_SPREAD * columns.spread, ERROR_PER_STEP * step)

        searched = X[:, kept]
        points, weights = merge_copies(searched, copies_as_subjects(searched))
        mean = np.nansum(weights * points.T, axis=1) / np.sum(weights * ~np.isnan(points.T), axis=1)
        centred = np.nan_to_num(points - mean)
        model = AutoClassModel(PackedRows(points, weights, mean), error[kept], np.ptp(centred, axis=0) / 2)

        def attempt(size: int) -> Try:
            return climb(
                model, centred[rng.choice(len(points), (size, 2))], columns.spread[kept], max_iter, tol
            )

        def clusters(found: Try) -> Array:
            return found.mixture.evaluate(points, responsibilities=True)[1].argmax(axis=1)

        tries = [attempt(1)]
        for i in Progress(range(n_tries), desc="AutoClass", unit=" tries", disable=not self.verbose):
            tries.append(attempt(START_SIZES[i] if i < len(START_SIZES) else _next_size(tries, rng)))
            tries.sort(key=_rank)

        for rank, found in enumerate(tries.copy()):  # it ends, at the latest, with the single Gaussian
            self.stable_size_ = len(found.mixture.weights)
            fresh = attempt(self.stable_size_)
            share = agreement(clusters(found), clusters(fresh))
            tries[rank] = found._replace(agreement=share)
            tries.append(fresh._replace(agreement=share))
            if share >= STABLE:
                break
        tries.sort(key=_rank)
        self.score_ = tries[0].score
        self.traces_, self.n_iter_ = [found.trace for found in tries], len(tries[0].trace)
        self.tries_ = pd.DataFrame(
            {
                "start_size": [found.start_size for found in tries],
                "size": [len(found.mixture.weights) for found in tries],
                "cycles": [len(found.trace) for found in tries],
                "score": [found.score for found in tries],
                "agreement": [found.agreement for found in tries],
            },
            index=pd.RangeIndex(1, len(tries) + 1, name="rank"),
        )
        return em.widen(tries[0].mixture, X, columns, full=False)


def _rank(found: Try) -> float:
    return -round(found.score, SCORE_DECIMALS)


def _next_size(ranked: list[Try], rng: np.random.Generator) -> int:
    """A draw from the log-normal fitted to the starting sizes of the best tries."""
    logs = np.log([found.start_size for found in ranked if found.start_size > 1][:BEST_TRIES])
    return max(2, round(math.exp(rng.normal(logs.mean(), logs.std()))))
