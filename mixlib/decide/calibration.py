"""Choosing the multipliers by labels, so that the limits hold on new rows.

Fitted posteriors are too sure of themselves, so the rule that is best for them breaks its limits. Here they
only shape the rules, and labels decide which one is taken:

1. `Recalibration` softens the posteriors.
2. The *design* rows fix a sequence of rules, from safest to boldest. Each is the solver's answer for a
   multiple of some working limits, which are aimed so that all the counts reach their bounds together.
3. The *test* rows walk the sequence, and stop before the first rule whose counts don't show every limit kept.

When the test rows played no part in the classifier or the sequence, this is Learn-then-Test (Angelopoulos et
al. 2021). To return a bad rule, the walk must pass the first bad one, which is one fixed rule, so one test
at level 1 - confidence covers all rules and limits. When out-of-fold rows play both parts, the limits
share that level between them, and the result is measured, not proved. See docs/guarantee.md.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from mixlib.decide.bounds import Bounds, require_rows
from mixlib.decide.dual import FEW, Dual, Rows, off_kink
from mixlib.decide.problem import ClassSelective, Problem
from mixlib.decide.solver import Rule, keep_or_refuse
from mixlib.jit import Array

MULTIPLES = 0.02, 0.15, 0.5, 0.8, 0.92, 1.0, 1.1, 1.3, 1.7, 2.5, 5, 20, 1000  # of the working limits
STEPS = 16  # rules from one multiple to the next


@dataclass(frozen=True)
class Recalibration:
    """q is proportional to (p + floor) ^ power. The floor gives doubt back to posteriors of exactly 1."""

    floor: float
    power: float

    def __call__(self, posteriors: Array) -> Array:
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

    def scored(self, problem: Problem) -> tuple[Rows, Array]:
        """The rows, to be scored by their labels, and how many each constraint is measured on."""
        truth = np.zeros_like(self.posteriors)
        truth[np.arange(len(truth)), self.labels] = 1
        rows = Rows(problem, self.posteriors, truth, np.ones(len(truth)))
        if problem.no_decision is not None:
            rows.weights[self.far] = 0
            rows.settled[:-1] = problem.mass(problem.no_decision, truth[self.far].sum(axis=0, keepdims=True))
        return rows, problem.shares(np.bincount(self.labels, minlength=problem.n_classes))


def barred(problem: Problem) -> Array:
    """Which limits are kept by ruling options out: at a price of 1, an indistinct set is never cheapest."""
    indistinct = np.array([name == "indistinct" for name in problem.names], bool)
    return indistinct & (problem.limits == 0) & isinstance(problem, ClassSelective)


def check_rows(problem: Problem, labels: Array, confidence: float, proved: bool) -> None:
    """Refuse limits that test rows with these labels can't support."""
    n = problem.shares(np.bincount(labels, minlength=problem.n_classes))
    require_rows(problem, problem.limits + barred(problem), n, confidence, together=not proved)


def calibrate(problem: Problem, design: Labelled, test: Labelled, confidence: float) -> Rule | None:
    """The boldest rule that `test` supports, with its loss and risks there. None means: reject every row."""
    check_rows(problem, test.labels, confidence, proved=test is not design)
    walk = _Walk(problem, design, test, 1 - confidence)
    if not _can_reject_all(problem):
        return keep_or_refuse(problem, walk.search)
    rule, needed = walk.search(problem.limits)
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


class _Walk:
    """Steps 2 and 3. Only `search` may read `self.test` or `self.n`: the proof rests on that."""

    def __init__(self, problem: Problem, design: Labelled, test: Labelled, doubt: float) -> None:
        self.problem, self.doubt, self.proved = problem, doubt, test is not design
        self.design, self.n_design = design.scored(problem)
        self.test, self.n = test.scored(problem) if self.proved else (self.design, self.n_design)
        self.size = len(test.labels)
        self.bounds = Bounds(self.design.table[1:])
        weights = np.full(len(self.design), 1 / len(self.design))
        believed = Rows(problem, design.posteriors, design.posteriors, weights)
        self.believed = believed.sample(FEW) if len(believed) > FEW else believed

    def search(self, limits: Array) -> tuple[Rule, Array]:
        """The last rule to pass, or the first if it fails, and the limits that it needs."""
        units, bounds, n = self.design.units, self.bounds, self.n
        scaled = (limits + barred(self.problem)) / units[1:]
        dual = Dual(self.believed, tilted=True)
        working, shared = self._aim(dual, scaled)
        doubt = self.doubt if self.proved else shared
        allowed = bounds.allowed(scaled, n, doubt)
        kept, needed = None, limits
        for prices, totals in self._score(self._stations(dual, working)):
            counts = bounds.count(totals[1:], n)
            if (counts > allowed + 1e-6).any():
                if kept is None:  # ask for a little more than it needs, so that few searches follow
                    kept, shown = (prices, totals), bounds.upper(1.02 * counts, n, doubt) * units[1:]
                    needed = np.where(
                        counts > allowed + 1e-6, np.maximum(shown, np.nextafter(limits, 1e300)), limits
                    )
                break
            kept = prices, totals
        assert kept is not None
        prices, totals = kept
        rule = Rule(
            self.problem,
            multipliers=prices * units[0] / units[1:] * n / self.size,
            loss=float(totals[0] * units[0] / self.size),
            risks=totals[1:] * units[1:] / np.maximum(n, 1),
            lower_bound=np.nan,
            cost=self.design.cost(prices),
            slope=self.design.slope,
        )
        return rule, needed

    def _aim(self, dual: Dual, limits: Array) -> tuple[Array, Array]:
        """Working limits at which the design rows' labels meet the bounds, and each one's share of doubt."""
        bounds, m = self.bounds, len(self.design)
        n = np.maximum(np.round(self.n_design * self.size / m), 1)  # as the design rows foretell it
        rate, least = bounds.rate(limits), bounds.least_doubt(limits, n)
        stakes, believed_per_seen = np.ones(len(limits)), np.ones(len(limits))
        for rounds_left in range(4, -1, -1):
            # A margin costs its price times a standard error, so the doubt is spent where that is large.
            share = 0.9 * stakes / stakes.sum() + 0.1 / max(len(limits), 1)
            doubt = least + max(self.doubt - least.sum(), 0) * share
            aim = (np.maximum(bounds.allowed(limits, n, np.minimum(doubt, 0.5)), 0) + 0.5) / self.size
            working = np.where(rate < 1, aim * believed_per_seen, 1e3)
            if rounds_left:
                prices = self._prices(dual, working)[0]
                believed = bounds.count(self.believed.totals(prices)[0][1:] * m, self.n_design)
                seen = bounds.count(self.design.totals(prices)[0][1:], self.n_design)
                believed_per_seen = (believed + 1) / (seen + 1)
                stakes = (prices * bounds.span + 1e-9) * np.sqrt(n * rate * (1 - rate) + 1e-9)
        return working, doubt

    def _prices(self, dual: Dual, rates: Array) -> tuple[Array, bool]:
        """The solver's prices if the posteriors were true, and whether it could keep the limits."""
        if not len(rates):
            return rates, True
        limits = self.bounds.least + self.bounds.span * np.minimum(rates, 1)
        optimum = dual.maximise(np.where(barred(self.problem), 0, limits), gap=1e-10)
        return np.maximum(off_kink(optimum.prices), barred(self.problem)), optimum.value < 1.01

    def _stations(self, dual: Dual, working: Array) -> Iterator[Array]:
        """Prices from the safest to the boldest. If limits conflict, they start at the least that can be."""
        low, high = MULTIPLES[0], MULTIPLES[-1]
        prices, feasible = self._prices(dual, low * working)
        if not feasible:
            for _ in range(12):
                middle = (low * high) ** 0.5
                trial, feasible = self._prices(dual, middle * working)
                low, high, prices = (low, middle, trial) if feasible else (middle, high, prices)
            low = high
        yield prices
        for multiple in MULTIPLES:
            if multiple > low:
                yield self._prices(dual, multiple * working)[0]
        yield 1.0 * barred(self.problem)

    def _score(self, stations: Iterator[Array]) -> Iterator[tuple[Array, Array]]:
        """Each rule of the sequence, with its totals on the test rows."""
        start = next(stations)
        yield start, self.test.totals(start)[0]
        for end in stations:
            rows = self.test.between(np.array([start, end]))
            for step in np.arange(1, STEPS + 1) / STEPS:
                # Even steps in 1 / (1 + price), which is the doubt at which a row is rejected.
                a, b = (1 - step) / (1 + start.sum()), step / (1 + end.sum())
                prices = (a * start + b * end) / (a + b)
                yield prices, rows.totals(prices)[0]
            start = end
