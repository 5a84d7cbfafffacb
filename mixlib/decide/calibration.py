"""Choosing the multipliers by labels, so that the limits hold on new rows.

Fitted posteriors are too sure of themselves, so the rule that is best for them breaks its limits. Here they
only shape the rules. `Recalibration` softens them, the solver turns any *working* limits into a rule, and a
rule *passes* if its counts on labelled rows are within binomial bounds. The *doubt* is 1 - confidence.

Cross-validation seeks the best rule that passes on out-of-fold labels. The limits share the doubt. The
estimator that answers is not the one that was judged, so the confidence is measured, not proved.

Learn-then-Test (Angelopoulos et al. 2021) fixes a sequence of rules on *design* rows, from safest to boldest.
Fresh *test* rows walk it, and stop before the first rule that fails. To return a bad rule they must pass the
first bad one, which is one fixed rule, so one test with all the doubt covers every rule and limit.

docs/guarantee.md has the details.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.decide.bounds import Bounds, barred, require_rows
from mixlib.decide.dual import FEW, Dual, Rows, off_kink
from mixlib.decide.problem import Problem
from mixlib.decide.solver import Rule, keep_or_refuse
from mixlib.jit import Array, by_rows

STATIONS = -100.0, -12, -6, -3, -2, -1, 0, 1, 2, 3, 5, 10, 40.0  # standard errors from the aim
ROUNDS = 20  # of the search on out-of-fold labels
STEPS = 11  # rules from one station to the next


@dataclass(frozen=True)
class Recalibration:
    """q is proportional to (p + floor) ^ power. The floor gives doubt back to posteriors of exactly 1."""

    floor: float
    power: float

    def __call__(self, posteriors: Array) -> Array:
        return by_rows(self._apply, posteriors)

    def _apply(self, posteriors: Array) -> Array:
        q = posteriors + self.floor
        q **= self.power
        q += 1e-12 * q.shape[1] ** -self.power
        q /= (q @ np.ones(q.shape[1]))[:, None]
        return q

    @classmethod
    def fit(cls, posteriors: Array, labels: Array) -> Self:
        """By likelihood. One row's worth of doubt is added to the labels, in case none is mistaken."""
        n, doubt = len(labels), 1 / (len(labels) + 2)

        def best_power(floor: float) -> tuple[float, float, float]:
            logs = np.log(posteriors + floor)
            logs -= logs.max(axis=1, keepdims=True)
            own = (1 - doubt) * logs[np.arange(n), labels].mean() + doubt * logs.mean()
            ones = np.ones(logs.shape[1])
            found = minimize_scalar(
                lambda t: np.log(np.exp(np.exp(t) * logs) @ ones).mean() - np.exp(t) * own,
                bounds=(-7, 3),
                options={"xatol": 1e-3},
            )
            return found.fun, floor, float(np.exp(found.x))

        return cls(*min(map(best_power, (1e-100, 1e-30, 1e-12, 1e-6, 1e-4, 1e-3, 1e-2, 0.1)))[1:])


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows that their classifier was not fitted on."""

    posteriors: Array
    labels: Array  # class indices
    far: Array  # which rows get no decision whatever their posteriors


def calibrate(
    problem: Problem, design: Labelled, test: Labelled, confidence: float, proved: bool
) -> Rule | None:
    """The boldest rule that the labels support, with its loss and risks on them. None means: reject all.

    If `proved`, `test` holds rows that nothing has seen. If not, it holds the design rows again, as the
    estimator that will answer sees them: it was refitted on them, so they can only veto a rule.
    """
    require_rows(problem, test.labels, confidence, proved)
    designer = _Judge(problem, design)
    judge = designer if test is design else _Judge(problem, test)

    def search(limits: Array) -> tuple[Rule, Array]:
        """A rule, and the limits that it needs: those given, unless no rule passed."""
        family = _Family(designer, 1 - confidence)
        scaled = (limits + barred(problem)) / judge.rows.units[1:]
        found = (_learn_then_test if proved else _cross_validate)(family, judge, scaled)
        return found.rule(judge if proved else designer, limits)

    if not _can_reject_all(problem):
        return keep_or_refuse(problem, search)
    rule, needed = search(problem.limits)
    passed = (needed <= problem.limits).all()
    if passed and not all(rule.predict_set(rows).all() for rows in np.split(test.posteriors, [100])):
        return rule
    warnings.warn(
        f"These rows support no rule that keeps {problem.describe(problem.limits)} except rejecting "
        "everything, so no row gets a decision. Loosen the limits, or use more rows or a better classifier.",
        stacklevel=4,
    )
    return None


def _can_reject_all(problem: Problem) -> bool:
    if problem.no_decision is None:
        return False
    by_class = [problem.mass(problem.no_decision, row[None]) for row in np.eye(problem.n_classes)]
    return bool((np.array(by_class) @ problem.table[1:].T <= problem.limits).all())


class _Judge:
    """Labelled rows, which count a rule's costs. `n` is how many of them each constraint is measured on."""

    def __init__(self, problem: Problem, labelled: Labelled) -> None:
        self.size = len(labelled.labels)
        truth = 1.0 * (labelled.labels[:, None] == np.arange(problem.n_classes))
        self.rows = Rows(problem, labelled.posteriors, truth, np.ones(self.size))
        if problem.no_decision is not None:
            self.rows.weights[labelled.far] = 0
            self.rows.settled[:-1] = problem.mass(problem.no_decision, (labelled.far @ truth)[None])
        self.n, self.bounds = problem.shares(truth.sum(axis=0)), Bounds(self.rows.table[1:])

    def counts(self, prices: Array, rows: Rows | None = None) -> Array:
        totals = (self.rows if rows is None else rows).totals(prices)[0]
        return self.bounds.count(totals[1:], self.n) - 1e-6  # so that rounding fails no rule


@dataclass(frozen=True, eq=False)
class _Found:
    prices: Array
    counts: Array
    allowed: Array
    doubt: Array | float

    def rule(self, judge: _Judge, limits: Array) -> tuple[Rule, Array]:
        rows, n = judge.rows, judge.n
        loss, *risks = rows.totals(self.prices)[0] * rows.units
        multipliers = self.prices.round(9) * rows.units[0] / rows.units[1:] * n / judge.size
        figures = multipliers, float(loss / judge.size), np.array(risks) / np.maximum(n, 1), np.nan
        # Ask for a little more than the counts need, so that few searches follow.
        shown = judge.bounds.upper(1.02 * self.counts, n, self.doubt) * rows.units[1:]
        needed = np.where(
            self.counts > self.allowed, np.maximum(shown, limits + 1e-9 * rows.units[1:]), limits
        )
        return Rule(rows.problem, *figures, rows.cost(self.prices), rows.slope), needed


class _Family:
    """The solver's rules on the design rows, indexed by *working* limits: rates, were the posteriors true."""

    def __init__(self, judge: _Judge, doubt: float) -> None:
        problem, posteriors = judge.rows.problem, judge.rows.posteriors
        self.judge, self.doubt, self.barred = judge, doubt, barred(problem)
        believed = Rows(problem, posteriors, posteriors, np.full(judge.size, 1 / judge.size))
        self.believed = believed.sample(FEW) if len(believed) > FEW else believed
        self.dual = Dual(self.believed, tilted=True)

    def prices(self, working: Array) -> tuple[Array, bool]:
        """The rule for these limits, and whether it keeps them."""
        if not len(working):
            return working, True
        limits = self.judge.bounds.least + self.judge.bounds.span * np.minimum(working, 1)
        optimum = self.dual.maximise(np.where(self.barred, 0, limits), gap=1e-10)
        return np.where(self.barred, 1, off_kink(optimum.prices)), optimum.value < 1.01

    def believes(self, prices: Array) -> Array:
        """The rule's loss and risks, were the posteriors true."""
        return self.believed.totals(prices)[0]

    def aim(self, limits: Array, size: int) -> tuple[Array, Array]:
        """Working limits at which `size` such rows would just pass, and each limit's share of the doubt."""
        judge, bounds = self.judge, self.judge.bounds
        n = np.maximum(np.round(judge.n * size / judge.size), 1)
        rate, least = bounds.rate(limits), bounds.doubt(limits, n, 0)
        stakes, believed_per_seen = np.ones(len(limits)), np.ones(len(limits))
        for rounds_left in range(3, -1, -1):
            # A margin costs its price times a standard error, so the doubt is spent where that is large.
            share = 0.9 * stakes / stakes.sum() + 0.1 / max(len(limits), 1)
            doubt = least + max(self.doubt - least.sum(), 0) * share
            allowed = np.maximum(bounds.allowed(limits, n, np.minimum(doubt, 0.5)), 0)
            working = np.where(rate < 1, (allowed + 0.5) / size * believed_per_seen, 1e3)
            if rounds_left:
                prices = self.prices(working)[0]
                believed = bounds.count(self.believes(prices)[1:] * judge.size, judge.n)
                believed_per_seen = (believed + 1) / (judge.counts(prices) + 1)
                stakes = (prices * bounds.span + 1e-9) * np.sqrt(n * rate * (1 - rate) + 1e-9)
        return working, doubt


def _cross_validate(family: _Family, refitted: _Judge, limits: Array) -> _Found:
    """Raise each working limit while its count passes, and lower it while not. The best rule to pass."""
    judge, judges = family.judge, {family.judge, refitted}
    working, doubt = family.aim(limits, judge.size)
    allowed = judge.bounds.allowed(limits, judge.n, doubt)
    for k in np.argsort(-doubt):  # counts are whole, so some doubt is left over: offer it to each in turn
        doubt = judge.bounds.doubt(limits, judge.n, allowed)
        doubt[k] += family.doubt - doubt.sum()
        allowed = judge.bounds.allowed(limits, judge.n, doubt)
    step, last, tried = 0.5 / np.sqrt(allowed + 2), np.zeros(len(limits)), []
    for done in range(3 * ROUNDS):
        prices = family.prices(working)[0]
        counts = np.max([each.counts(prices) for each in judges], axis=0)
        excess = np.maximum(counts - allowed, 0)
        tried.append((excess.sum(), family.believes(prices)[0], _Found(prices, counts, allowed, doubt)))
        least, _, best = min(tried, key=lambda trial: trial[:2])
        if not least and (done >= ROUNDS or prices.sum() < 1e-6):
            break
        move = np.where(excess > 0, -1, done < ROUNDS)  # once the rounds are used up, only down, and faster
        turned = (move * last < 0) & (done < ROUNDS)
        step = np.clip(step * np.where(turned, 0.5, np.where(last * move, 1.5, 1)), 0.005, 1)
        working, last = np.minimum(working * np.exp(move * step), 1), move
    return best


def _learn_then_test(family: _Family, judge: _Judge, limits: Array) -> _Found:
    """Walk a sequence that owes nothing to `judge` but its size. The last rule to pass, or else the first."""
    allowed, kept = judge.bounds.allowed(limits, judge.n, family.doubt), None
    for start, end in pairwise(_stations(family, limits, judge.size)):
        rows = judge.rows.between(np.array([start, end]))
        for step in np.linspace(0, 1, STEPS):
            # Uneven steps, since prices can fall by a large factor.
            a, b = (1 - step) / (1 + start.sum()) ** 0.5, step / (1 + end.sum()) ** 0.5
            prices = a / (a + b) * start + b / (a + b) * end
            found = _Found(prices, judge.counts(prices, rows), allowed, family.doubt)
            if (found.counts > allowed).any():
                return kept or found
            kept = found
    return found


def _stations(family: _Family, limits: Array, size: int) -> Iterator[Array]:
    """Prices from the safest to the boldest, for working limits some standard errors from the aim."""
    working, doubt = family.aim(limits, size)
    prices = family.prices(working)[0]
    seen, worth = np.maximum(family.judge.counts(prices), 0) + 1, np.maximum(prices, 1) * working
    spread = np.maximum(np.sqrt((1 + family.judge.size / size) / seen), 0.03)  # of the aim, relatively
    # The first limit to fail ends the walk, so those that matter less trail the one that matters most:
    # by up to two standard errors, or by what a tenth of the loss so far would buy.
    lag = 1 - doubt / doubt.max(initial=0)

    def at(z: float, loss: float = 0) -> tuple[Array, bool]:
        trailing = np.maximum(1 - lag * abs(loss) / 10 / worth, 0.3)
        factor = np.exp(np.maximum(spread * (z - 2 * lag), -4))
        return family.prices(working * np.where(lag > 0.5, np.minimum(factor, trailing), factor))

    low, high = STATIONS[0], STATIONS[-1]
    prices, feasible = at(low, 1)
    if not feasible:  # the limits conflict: start from the tightest that can be kept together
        lag[:] = 0
        for _ in range(12):
            middle = (low + high) / 2
            trial, feasible = at(middle)
            low, high, prices = (low, middle, trial) if feasible else (middle, high, prices)
        low = high
    yield prices
    ahead, loss = [z for z in reversed(STATIONS) if z > low], family.believes(prices)[0]
    while ahead:
        prices = at(ahead[-1], loss)[0]
        bolder = family.believes(prices)[0]
        if loss - bolder > abs(loss) / 5 and ahead[-1] - low > 0.02:  # too far apart: stop in between
            ahead.append((low + ahead[-1]) / 2)
        else:
            low, loss = ahead.pop(), bolder
            yield prices
    yield 1.0 * family.barred
