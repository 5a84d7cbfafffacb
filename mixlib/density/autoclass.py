"""AutoClass (Cheeseman and Stutz 1996): a Bayesian search for the number of diagonal components.

Each try starts from some size J, climbs to a maximum of the posterior, and lets starved components
die. Tries are ranked by the Cheeseman-Stutz approximation of the evidence,

    log p(X | J) = log p(X, z | J) + log p(X | theta) - log p(X, z | theta),

where z is the rows' weighted assignment and theta the fitted parameters. Priors and constants are those
of the model `single_normal_cn` in NASA's AutoClass C 3.3.6, whose score this one equals.

Chen et al. pick a size "by rank and clustering stability", and define neither. Here a try is stable
if a fresh start of its size puts at least STABLE of the rows in the same clusters, and the stable
size is that of the best-ranked stable try. Those fresh starts are then ranked with the other tries.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln
from tqdm import tqdm

from mixlib.checks import check_amount, check_count, check_per_column, require_memory
from mixlib.density import columns, em, holdout
from mixlib.density.base import MixtureDensity
from mixlib.density.mixture import IDENTITY, Mixture, Rows, factorise
from mixlib.density.redundancy import Redundancy
from mixlib.jit import Array

START_SIZES = (2, 3, 5, 7, 10, 15, 25)
START_VARIANCE = 0.3  # the least, as a share of the column's
STABLE = 0.75
LEAST_ROWS = 2.1  # a component with no more than this dies


class Try(NamedTuple):
    start_size: int
    mixture: Mixture
    score: float
    trace: Array  # the log-likelihood in each cycle
    agreement: float = math.nan  # with another try of its size


@dataclass
class Model:
    """AutoClass's priors for one table, whose rows are centred on their mean."""

    rows: Rows
    error: Array  # of measurement, for each column
    reach: Array  # half of each column's range: the prior's deviation for means

    def __post_init__(self) -> None:
        self.sigma_min = 5 * self.error
        self.reach = np.maximum(self.reach, 1.1 * self.sigma_min)  # a prior on sigma needs an interval

    def statistics(self, moments: Array, about: Array) -> tuple[Array, Array, Array]:
        """Each component's weight (J, 1), mean and clipped variance (J, d)."""
        w = np.maximum(moments[:, 0, :1], 1e-300)
        shift = moments[:, 1] / w
        return w, about + shift, np.clip(moments[:, 2] / w - shift**2, self.sigma_min**2, self.reach**2)

    def parameters(self, w: Array, xbar: Array, s2: Array) -> tuple[Array, Array, Array]:
        """The posterior's weights, means and covariances."""
        rho = s2 / ((w + 1) * self.reach**2)
        return (w[:, 0] + 1 / len(w)) / (w.sum() + 1), (1 - rho) * xbar, (s2 * w / (w + 1))[:, None]

    def expect(self, weights: Array, means: Array, covariances: Array) -> tuple[float, Array]:
        offsets, factors = factorise(weights, covariances, 0 * self.error)
        log_likelihood, moments = self.rows.sweep(offsets, means, factors)
        return log_likelihood + self.rows.weight * np.log(self.error).sum(), moments

    def score(self, weights: Array, means: Array, covariances: Array) -> float:
        """The Cheeseman-Stutz score of these parameters."""
        log_likelihood, moments = self.expect(weights, means, covariances)
        w, xbar, s2 = self.statistics(moments, means)
        w = np.maximum(w, 1.001) if len(w) > 1 else np.maximum(w, 2)
        n, j, v = self.rows.weight, len(w), covariances[:, 0]
        fit = np.log(2 * np.pi * v) + (s2 + (xbar - means) ** 2) / v
        complete = w[:, 0] @ np.log(weights) - (w * fit).sum() / 2  # its w log(error) cancels the marginal's
        marginal = (
            gammaln((w - 1) / 2)
            - w / 2 * np.log(np.pi * w)
            - (w - 1) / 2 * np.log(s2)
            - (xbar / self.reach) ** 2 / 2
            - np.log(2**1.5 * self.reach * np.log(self.reach / self.sigma_min))
        ).sum()
        if j > 1:
            marginal += (
                gammaln(j - 1) - gammaln(n + j - 1) + (gammaln(w + 1 - 1 / j) - gammaln(1 - 1 / j)).sum()
            )
        return float(marginal + gammaln(j + 1) + log_likelihood - complete)

    def climb(self, pairs: Array, spread: Array, max_iter: int, tol: float) -> Try:
        """One try. Each component starts on a pair of rows (J, 2, d), but is not let be very narrow."""
        n, means = self.rows.weight, pairs.mean(axis=1)
        variances = np.maximum(pairs.var(axis=1, keepdims=True), START_VARIANCE * spread**2)
        w, xbar, s2 = self.statistics(self.expect(np.ones(len(pairs)), means, variances)[1], means)
        trace, since_death = np.empty(max_iter), 0
        for cycle in range(max_iter):
            alive = w[:, 0] > max(LEAST_ROWS, 0.001 * n / len(w))
            alive[w.argmax()] = True
            if not alive.all():
                w, xbar, s2, since_death = w[alive], xbar[alive], s2[alive], cycle
            parameters = self.parameters(w, xbar, s2)
            trace[cycle], moments = self.expect(*parameters)
            w, xbar, s2 = self.statistics(moments, parameters[1])
            if w.min() > LEAST_ROWS and em.has_converged(trace[since_death : cycle + 1], tol * n):
                break
        mixture = Mixture(*parameters, self.rows.centre, IDENTITY)
        return Try(len(pairs), mixture, self.score(*parameters), trace[: cycle + 1])


def agreement(first: Array, second: Array) -> float:
    """The share of rows in matching clusters, under the best matching of two clusterings."""
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(first))


class AutoClass(MixtureDensity):
    """The best-scoring diagonal mixture among `n_tries` tries, those that test stability, and one Gaussian.

    `error` is the error of measurement: a number, one for each column, or "auto" for a hundredth of
    each column's spread or a tenth of its rounding step, whichever is more.

    After `fit`: `n_components_` (the best-scoring size), `score_`, `stable_size_`, `tries_` (a table
    in order of rank) and `traces_` (the log-likelihood in each cycle of each try, in that order).
    """

    covariance_type = "diag"

    def __init__(
        self,
        n_tries: int = 40,
        *,
        error: Any = "auto",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_tries = n_tries
        self.error = error
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, X: Array, step: Array) -> Mixture:
        n_tries, max_iter = check_count(self.n_tries, "n_tries"), check_count(self.max_iter, "max_iter")
        tol, rng = check_amount(self.tol, "tol"), np.random.default_rng(self.random_state)
        require_memory(8 * max_iter * (n_tries + 1), f"{n_tries:,} tries of {max_iter:,} cycles")
        kept = Redundancy(X).kept
        points, weights = holdout.distinct_rows(np.ascontiguousarray(X[:, kept]))
        points, weights = holdout.without_strays(points, weights, LEAST_ROWS)
        spread = np.maximum(columns.centre_and_spread(points)[1], step[kept])
        rows = Rows(points, weights, np.average(points, axis=0, weights=weights))
        error = check_per_column(self.error, "error", len(kept), "auto")
        error = np.maximum(spread / 100, step[kept] / 10) if error is None else error[kept]
        model = Model(rows, error, np.ptp(points, axis=0) / 2)

        def climb(size: int) -> Try:
            return model.climb(
                points[rng.choice(len(points), (size, 2))] - rows.centre, spread, max_iter, tol
            )

        def clusters(found: Try) -> Array:
            return found.mixture.evaluate(points, responsibilities=True)[1].argmax(axis=1)

        tries = [climb(1)]
        for i in tqdm(range(n_tries), desc="AutoClass", unit=" tries", disable=not self.verbose):
            tries.append(climb(START_SIZES[i] if i < len(START_SIZES) else _next_size(tries, rng)))
            tries.sort(key=_rank)

        for rank, found in enumerate(tries.copy()):  # it ends, at the latest, with the single Gaussian
            self.stable_size_ = len(found.mixture.weights)
            fresh = climb(self.stable_size_)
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
        return em.widen(tries[0].mixture, X, kept, columns.rounding_variance(step), full=False)


def _rank(found: Try) -> float:
    return -round(found.score, 4)  # rounding noise breaks no tie


def _next_size(ranked: list[Try], rng: np.random.Generator) -> int:
    """A draw from the log-normal fitted to the starting sizes of the ten best tries."""
    logs = np.log([found.start_size for found in ranked if found.start_size > 1][:10])
    return max(2, round(math.exp(rng.normal(logs.mean(), logs.std()))))
