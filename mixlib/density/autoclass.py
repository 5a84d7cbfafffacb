"""AutoClass (Cheeseman and Stutz 1996): a Bayesian search for the number of diagonal components.

This is Chen et al.'s Table 1. Its inner loop is `climb`, and its outer loop is `AutoClass._fit`. They pick a
size "by rank and clustering stability", and define neither. Here a size is ranked by the score of its best
try. It is stable if its other tries put, on average, at least STABLE of the rows in the same clusters.

The formulas are those of the model `single_normal_cn` in NASA's AutoClass C 3.3.6.
There are N rows and J diagonal components. Each column has an error of measurement e, and lets a deviation
lie between sigma_min = 5 e and sigma_max = s0, half of its range. Means have the prior N(m0, s0^2), where m0
is the column's mean. From a component's weight sum w, weighted mean xbar and clipped variance s2, the most
probable parameters are

    pi = (w + 1/J) / (N + 1)      m = (1 - rho) xbar + rho m0      v = s2 w / (w + 1)
    rho = s2 / ((w + 1) s0^2).

The score is the Cheeseman-Stutz approximation of the evidence. With z the rows' weighted assignment, it is
log p(X, z | J) + log p(X | parameters) - log p(X, z | parameters), or

    score = Dir + ln J! + sum M + LL - LLc
    LL  = sum_rows ln sum_components pi prod_columns e N(x; m, v)
    LLc = sum w ln pi + sum w [ln e - ln(2 PI v) / 2 - (s2 + (xbar - m)^2) / (2 v)]
    M   = lnG((w - 1) / 2) - (w / 2) ln(PI w) - ((w - 1) / 2) ln s2 + w ln e
          - ((xbar - m0) / s0)^2 / 2 - ln s0 - 1.5 ln 2 - ln ln(sigma_max / sigma_min)
    Dir = lnG(J - 1) - lnG(N + J - 1) - J lnG(1 - 1/J) + sum lnG(w + 1 - 1/J),  or 0 for J = 1.

M is summed over components and columns, PI is 3.14159..., and lnG is the log of the gamma function.
So that M stays finite, w is at least LEAST_WEIGHT there, and s0 at least LEAST_INTERVAL times sigma_min.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from mixlib.checks import DOUBLE, check_amount, check_count, check_per_column, require_memory
from mixlib.density import em
from mixlib.density.clusters import MixtureDensity
from mixlib.density.fast.factors import factorise
from mixlib.density.fast.rows import PackedRows, merge_copies
from mixlib.density.mixture import IDENTITY, TINY, Mixture, Parts
from mixlib.folds import copies_as_subjects
from mixlib.jit import Array, Progress

# From AutoClass C.
START_SIZES = (1, 2, 3, 5, 7, 10, 15, 25)  # its own, after the one Gaussian
BEST_TRIES = 10  # whose sizes guide the later ones
LEAST_ROWS, LEAST_SHARE = 2.1, 0.001  # a component dies with no more rows, or no more of an equal share
ERRORS_IN_SIGMA_MIN = 5
# Ours.
LEAST_INTERVAL = 1.1  # sigma_max over sigma_min, since a prior on sigma needs an interval
LEAST_WEIGHT = 1.001  # M has a pole at w = 1
START_VARIANCE = 0.3  # the least, as a share of the column's; narrower starts scored under AutoClass C's
STABLE = 0.75
ERROR_PER_SPREAD = 0.01
ERROR_PER_STEP = 0.5 / ERRORS_IN_SIGMA_MIN  # so that sigma_min is half of a step
SCORE_DECIMALS = 4  # so that rounding noise breaks no tie


class AutoClassModel:
    """The model of one table. Its rows are centred on their mean, so m0 = 0."""

    def __init__(self, rows: PackedRows, error: Array, half_range: Array) -> None:
        self.rows, self.error = rows, error
        self.sigma_min = ERRORS_IN_SIGMA_MIN * error
        self.s0 = self.sigma_max = np.maximum(half_range, LEAST_INTERVAL * self.sigma_min)

    def expect(self, pi: Array, m: Array, v: Array) -> tuple[float, Parts]:
        """Weigh the rows among the components. Returns LL, and w (J, 1), xbar and s2 (J, d)."""
        offsets, factors = factorise(pi, v, np.zeros_like(self.error))
        log_likelihood, moments = self.rows.sweep(offsets, m, factors)
        w = np.maximum(moments[:, 0, :1], TINY)
        shift = moments[:, 1] / w
        s2 = np.clip(moments[:, 2] / w - shift**2, self.sigma_min**2, self.sigma_max**2)
        return log_likelihood + self.rows.weight * np.log(self.error).sum(), (w, m + shift, s2)

    def maximise(self, w: Array, xbar: Array, s2: Array) -> Parts:
        """The most probable pi (J,), m (J, d) and v (J, 1, d)."""
        rho = s2 / ((w + 1) * self.s0**2)
        pi = (w[:, 0] + 1 / len(w)) / (w.sum() + 1)
        return pi, (1 - rho) * xbar, (s2 * w / (w + 1))[:, None]

    def score(self, pi: Array, m: Array, v: Array) -> float:
        """The Cheeseman-Stutz score. The terms w ln e of M and LLc cancel, and are left out."""
        LL, (w, xbar, s2) = self.expect(pi, m, v)
        N, J, v = self.rows.weight, len(w), v[:, 0]
        w = np.maximum(w, LEAST_WEIGHT if J > 1 else 2)
        LLc = w[:, 0] @ np.log(pi) - (w * (np.log(2 * np.pi * v) + (s2 + (xbar - m) ** 2) / v)).sum() / 2
        M = (
            gammaln((w - 1) / 2)
            - w / 2 * np.log(np.pi * w)
            - (w - 1) / 2 * np.log(s2)
            - (xbar / self.s0) ** 2 / 2
            - np.log(self.s0)
            - 1.5 * np.log(2)
            - np.log(np.log(self.sigma_max / self.sigma_min))
        )
        Dir = 0.0
        if J > 1:
            Dir = gammaln(J - 1) - gammaln(N + J - 1) - J * gammaln(1 - 1 / J) + gammaln(w + 1 - 1 / J).sum()
        return float(Dir + gammaln(J + 1) + M.sum() + LL - LLc)


class Try(NamedTuple):
    start_size: int
    mixture: Mixture
    score: float
    trace: Array  # the log-likelihood in each cycle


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


def stability(ranked: list[Try], X: Array) -> float:
    """The mean agreement of the other tries with the first. One Gaussian needs no other to confirm it."""
    best, *others = (found.mixture.evaluate(X, responsibilities=True)[1].argmax(axis=1) for found in ranked)
    alone = 1.0 if len(ranked[0].mixture.weights) == 1 else math.nan
    return float(np.mean([agreement(best, other) for other in others] or alone))


def stable_size(tries: pd.DataFrame) -> int:
    """The best-scoring stable size, in a table with the columns "size", "score" and "agreement"."""
    stable = tries[tries["agreement"] >= STABLE]
    return int(stable["size"].iloc[stable["score"].argmax()])


class AutoClass(MixtureDensity):
    """The best-scoring diagonal mixture among `n_tries` tries and one Gaussian.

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
        Its score, as `mixlib.density.autoclass` writes it, and its cycles.
    stable_size_ : int
        The best-scoring size whose other tries agree with its best. A size that only one try ends at
        doesn't count, so this needs a dozen tries or more.
    tries_ : DataFrame
        Every try, in order of rank. Its "agreement" is that of all tries of its size with their best.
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

        tries: list[Try] = []
        for i in Progress(range(n_tries + 1), desc="AutoClass", unit=" tries", disable=not self.verbose):
            size = START_SIZES[i] if i < len(START_SIZES) else _next_size(tries, rng)
            pairs = centred[rng.choice(len(points), (size, 2))]
            tries.append(climb(model, pairs, columns.spread[kept], max_iter, tol))
            tries.sort(key=lambda found: -round(found.score, SCORE_DECIMALS))

        sizes = [len(found.mixture.weights) for found in tries]
        shares = {
            size: stability([t for t in tries if len(t.mixture.weights) == size], points)
            for size in set(sizes)
        }
        self.score_ = tries[0].score
        self.traces_, self.n_iter_ = [found.trace for found in tries], len(tries[0].trace)
        self.tries_ = pd.DataFrame(
            {
                "start_size": [found.start_size for found in tries],
                "size": sizes,
                "cycles": [len(found.trace) for found in tries],
                "score": [found.score for found in tries],
                "agreement": [shares[size] for size in sizes],
            },
            index=pd.RangeIndex(1, len(tries) + 1, name="rank"),
        )
        self.stable_size_ = stable_size(self.tries_)
        return em.widen(tries[0].mixture, X, columns, full=False)


def _next_size(ranked: list[Try], rng: np.random.Generator) -> int:
    """A draw from the log-normal fitted to the starting sizes of the best tries."""
    logs = np.log([found.start_size for found in ranked if found.start_size > 1][:BEST_TRIES])
    return max(2, round(math.exp(rng.normal(logs.mean(), logs.std()))))
