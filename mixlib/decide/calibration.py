"""Choosing the multipliers by labels, so that the limits hold on new rows.

Fitted posteriors are too sure of themselves, so the rule that is best for them breaks its limits. Here they
only shape the rules. The solver turns any *working* limits into a rule, and a fixed grid of working limits
gives one *path* of rules, from the safest to the boldest. Labelled rows then give each rule a p-value for
each limit (see `bounds`), to set against delta = 1 - confidence.

- Cross-validation takes the rule of least loss whose p-values, on out-of-fold rows, sum to at most delta.
  Those rows also shaped the path, so the confidence is measured, not proved.
- Holdout is Learn-then-Test (Angelopoulos et al. 2021). Fresh *test* rows walk the path in order, and stop
  before the first rule with a p-value over delta. To end on a bad rule they must pass the first bad one,
  which the *design* rows fixed, so one test at level delta covers every rule and limit.

docs/guarantee.md has the proof and its assumptions.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from mixlib.decide.bounds import count_and_trials, p_value, scale_of, upper_bound, weighted
from mixlib.decide.dual import Dual, off_kink
from mixlib.decide.priors import row_weights
from mixlib.decide.problem import ANSWERED, UNSEEN, Problem
from mixlib.decide.rows import ROUNDING, WeightedRows
from mixlib.decide.solver import Rule, keep_or_refuse, round_up
from mixlib.jit import Array

# Where each rule aims, in standard errors from the limits: a tenth apart near -1.7, where rules stop passing
# at the usual confidences, and ever wider out to -30 and 6.
GRID = -1.7 + 0.7 * np.sinh(np.arange(-4.4, 3.2, 0.15))
# The next three were chosen for the least loss on development sets from the two toy problems.
LAG = {"cv": 1, "holdout": 4}  # standard errors: wider where the first limit to fail ends the walk
PSEUDO_COUNT = 10  # added to two counts before their ratio is taken, to steady it
FEWEST_ROWS = 2  # a rule that may give fewer answers of some kind than this gives none
GAP = 1e-8  # of the dual: small enough to split tied rows, whose prices differ by `rows.TILT`
HEADROOM = 1.02  # on a count, in offering limits that can be kept, so that few searches follow


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows that can judge a rule."""

    posteriors: Array
    labels: Array  # class indices, or UNSEEN
    far: Array  # which rows get no decision whatever their posteriors
    subjects: Array  # numbered from 0
    coins: Array | None = None  # for the proof: see `count_and_trials`
    raw: Array | None = None  # the posteriors before any recalibration, on which `thresholds` are set
    forced: Array | None = None  # the classes that those thresholds put in each row's answer
    priors: Array | None = None  # under which the rows are weighted

    @property
    def weights(self) -> Array:
        return row_weights(self.labels, self.priors)

    def joined(self, other: "Labelled") -> "Labelled":
        by_row = "posteriors", "labels", "far", "subjects", "raw"
        return replace(self, **{x: np.concatenate([getattr(self, x), getattr(other, x)]) for x in by_row})


class _Judged(NamedTuple):
    """A rule with its loss and risks on some labelled rows, and each risk's count, trials and p-value."""

    rule: Rule
    counts: Array
    trials: Array
    p_values: Array
    scales: Array  # under priors: see `bounds`. The trials are divided by them
    answered: float  # the share of rows that get a decision


def calibrate(
    problem: Problem, design: Labelled, test: Labelled, confidence: float, proved: bool
) -> Rule | None:
    """The best rule that the labels support, with its loss and risks on them. None means: reject all.

    If `proved`, `test` holds rows that nothing has seen. If not, it holds the design rows again, as the
    estimator that will answer sees them: it was fitted on them, so they can only veto a rule.
    """
    delta = 1 - confidence
    require_subjects(problem, test.labels, test.subjects, confidence, proved, test.priors)

    def search(limits: Array) -> tuple[Rule, Array]:
        """A rule, and the limits that it needs: those given, unless no rule passed."""
        path = list(_path(problem.with_limits(limits), design, LAG["holdout" if proved else "cv"]))
        chosen, passed = (_learn_then_test if proved else _cross_validate)(path, test, delta)
        if passed:
            return chosen.rule, limits
        least, span = _range(problem)
        share, scales = delta / (1 if proved else len(limits)), chosen.scales
        bound = np.minimum(scales * upper_bound(HEADROOM * chosen.counts, scales * chosen.trials, share), 1)
        return chosen.rule, np.where(chosen.p_values > 0, np.maximum(least + span * bound, limits), limits)

    if not _can_reject_all(problem):
        return keep_or_refuse(problem, search)
    rule, needed = search(problem.limits)
    if (needed <= problem.limits).all() and not rule.predict_set(test.posteriors).all():
        return rule
    warnings.warn(
        f"These rows support no rule with {problem.describe(problem.limits)} that costs less than "
        "rejecting everything, so no row gets a decision. Loosen the limits, raise the cost of rejection, "
        "or use more rows or a better classifier.",
        stacklevel=5,
    )
    return None


def _path(problem: Problem, design: Labelled, lag: float) -> Iterator[_Judged]:
    """The solver's rules on the design rows, from the safest to the one that ignores the limits.

    Each step of the GRID sets a target for each risk, and asks the solver for a rule that meets them.
    The posteriors misjudge the risks, so it is given *working* limits: the targets, times the ratio of
    expected to counted costs under the last rule. Where a target allows hardly any indistinct or rejected
    answers, that kind of answer is *barred*: it is priced so that no row takes it.
    """
    limits, (least, span) = _tested(problem), _range(problem)
    design = replace(design, priors=None) if np.isnan(design.weights).any() else design  # it only shapes
    rows = WeightedRows(problem, design.posteriors, design.weights / len(design.far)).sample()
    # The posteriors leave out unseen labels. Charge every row for the odds of one, and refund it to the rows
    # that get no decision, which are in the last cell. Otherwise the solver would only enlarge its sets.
    odds = (design.labels == UNSEEN).sum() / max((design.labels != UNSEEN).sum(), 1)
    charge = odds * problem.spared_by_rejection()
    rows.table[:, -1] -= charge / rows.units
    dual = Dual(rows, tilted=True, prices=np.zeros(len(limits)))

    def rule_at(prices: Array, barred: Array) -> tuple[_Judged, Array]:
        """These prices' rule, judged by the design rows, and its ratio of expected to counted costs."""
        multipliers = np.where(prices > GAP, prices, 0) * rows.units[0] * rows.scale
        # No cell costs more than 1 plus the prices, so one whose own price is higher is never chosen.
        prices = np.where(barred, (2 + prices.sum()) * (1 + odds), prices)
        judged = _judge(
            Rule(problem, multipliers, np.nan, limits, np.nan, rows.cost(prices), rows.slope), design
        )
        decided = np.where(problem.within == ANSWERED, max(judged.answered, ROUNDING), 1)
        believed = (rows.totals(prices)[0][1:] / rows.scale + charge[1:] - limits * (1 - decided)) / decided
        return judged, (judged.trials * np.maximum(believed - least, 0) / span + PSEUDO_COUNT) / (
            judged.counts + PSEUDO_COUNT
        )

    barred = forbidden = problem.avoidable & (problem.limits == 0)
    last, ratio = bayes = rule_at(dual.prices, barred)
    for position in GRID if len(limits) else ():
        targets = _targets(limits, last.trials, last.rule.multipliers * span * ~barred, position, lag)
        barred = forbidden | problem.avoidable & (targets * last.trials < FEWEST_ROWS)
        working = np.select([barred, limits == 1], [0, 1], np.minimum(targets * ratio, 1))
        # In the solver's form of a selective error, a row with no decision costs the limit itself.
        working += (problem.within == ANSWERED) * (limits - working) * (1 - last.answered)
        dual.maximise((least + span * working - charge[1:]) * rows.scale, GAP)
        dual.move_box(reach=0.5)  # the next step's prices will be near
        last, ratio = rule_at(off_kink(dual.prices), barred)
        yield last
    yield bayes[0]


def _targets(limits: Array, trials: Array, prices: Array, position: float, lag: float) -> Array:
    """The risks that lie `position` standard errors from their limits, on a log scale.

    A margin of one standard error costs its limit's price times that error. A limit whose margin is cheap
    stays up to `lag` standard errors further in, so that it is seldom the one to fail.
    """
    relative_error = np.sqrt((1 - limits) / (limits * np.maximum(trials, 1)))
    margin_cost = prices * limits * relative_error + ROUNDING
    cheapness = 1 - margin_cost / margin_cost.max()
    return limits * np.exp((position - lag * cheapness) * relative_error)


def _cross_validate(path: list[_Judged], refitted: Labelled, delta: float) -> tuple[_Judged, bool]:
    """The rule of least loss that passes, or else the nearest to passing; and whether it passed."""
    # The last is the Bayes rule. If that passes, another can seem better only by chance.
    for judged in [path[-1], *sorted(path, key=lambda judged: judged.rule.loss)]:
        if judged.p_values.sum() <= delta and _judge(judged.rule, refitted).p_values.sum() <= delta:
            return judged, True
    safest = path[_safest(path)]
    return max(safest, _judge(safest.rule, refitted), key=lambda judged: judged.p_values.sum()), False


def _learn_then_test(path: list[_Judged], test: Labelled, delta: float) -> tuple[_Judged, bool]:
    """The last rule before the first to fail, or else the first; and whether it passed."""
    ahead = path[_safest(path) :]
    tested = (_judge(judged.rule, test) for judged in ahead)
    passed = list(takewhile(lambda judged: (judged.p_values <= delta).all(), tested))
    return (passed[-1], True) if passed else (_judge(ahead[0].rule, test), False)


def _safest(path: list[_Judged]) -> int:
    """Which rule is the most standard errors inside all its limits: the first, unless they conflict."""
    limits = _tested(path[0].rule.problem)
    counts, trials = np.array([v.counts for v in path]), np.array([v.trials for v in path])
    excess = (counts - trials * limits) / np.sqrt(trials * limits * (1 - limits) + ROUNDING)
    return int(excess.max(axis=1, initial=-np.inf, where=limits < 1).argmin())


def _judge(rule: Rule, rows: Labelled) -> _Judged:
    problem, weights = rule.problem, rows.weights
    answers = answer(problem, rule, rows.posteriors, rows.far, rows.forced)
    (loss, *costs), (least, span) = problem.costs(answers, rows.labels), _range(problem)
    risks, counts, trials, scales = np.zeros((4, len(costs)))
    for k, among in enumerate(problem.measured_on(answers, rows.labels)):
        cost, own = costs[k][among], weights[among]
        risks[k], scales[k] = cost @ own / max(own.sum(), ROUNDING), scale_of(own)
        rescaled = weighted((cost - least[k]) / span[k], own)
        counts[k], trials[k] = count_and_trials(rescaled, rows.subjects[among], rows.coins)
    rule = replace(rule, loss=float(np.average(loss, weights=weights)), risks=risks)
    answered = np.average(~problem.as_sets(answers).all(axis=1), weights=weights)
    return _Judged(
        rule, counts, trials / scales, _p_values(problem, counts, trials, scales), scales, answered
    )


def _p_values(problem: Problem, counts: Any, trials: Array, scales: Array) -> Array:
    limits = _tested(problem)
    return p_value(counts, trials, np.where(limits < 1, limits / scales, 1))


def answer(
    problem: Problem, rule: Rule | None, posteriors: Array, far: Array, forced: Array | None = None
) -> Array:
    """The rule's answers, with no decision for the rows that are far. No rule means no decision for any."""
    if rule is None:
        return np.repeat(np.asarray(problem.no_decision), len(far), axis=0)
    answers = problem.answer(posteriors, rule.cost, rule.slope)
    if problem.no_decision is not None:
        answers[far] = problem.no_decision
    return answers if forced is None else answers | forced


def require_subjects(
    problem: Problem,
    labels: Array,
    subjects: Array,
    confidence: float,
    proved: bool,
    priors: Array | None = None,
) -> None:
    """Refuse limits that these rows could not support even without one mistake.

    If `proved`, each limit may use all of delta. If not, they share it.
    """
    n = np.array([len(np.unique(subjects if j < 0 else subjects[labels == j])) for j in problem.within])
    if priors is not None and (absent := [x for j, x in enumerate(problem.labels) if j not in labels]):
        raise ValueError(f"Under priors every class needs calibration rows, and there are none for {absent}.")
    scales = np.where(problem.within < 0, scale_of(row_weights(labels, priors)), 1)
    limits, delta, faultless = _tested(problem) / scales, 1 - confidence, _p_values(problem, 0, n, scales)
    if (faultless.max(initial=0) if proved else faultless.sum()) <= delta:
        return
    k = faultless.argmax()
    claim = f"{problem.names[k]} <= {problem.limits[k]:g}"
    if n[k] == 0:
        raise ValueError(f"The {problem.names[k]} can't be limited: there are no calibration rows for it.")
    if limits[k] == 0:
        raise ValueError(f"No number of rows can show that {claim}. Choose a limit above 0.")
    if not proved:  # what the other limits leave, or an equal share if that is more
        delta = max(delta - (faultless.sum() - faultless[k]), delta / len(n))
    needed = np.ceil(np.log(delta) / np.log1p(-limits[k]))
    least, span = _range(problem)
    supported = round_up(least[k] + span[k] * scales[k] * upper_bound(0, n[k], delta))
    unit = "rows" if len(np.unique(subjects)) == len(subjects) else "subjects (groups, or distinct rows)"
    raise ValueError(
        f"Too few {unit.split()[0]}: {claim} at confidence {confidence:g} takes {needed:.0f} calibration "
        f"{unit}, and there are {n[k]}. They support a limit of {supported:g} or more."
    )


def _can_reject_all(problem: Problem) -> bool:
    if problem.no_decision is None:
        return False
    classes = np.arange(problem.n_classes)
    costs = problem.costs(np.repeat(problem.no_decision, len(classes), axis=0), classes)[1:]
    return bool((costs.max(axis=1) <= problem.limits).all())


def _range(problem: Problem) -> tuple[Array, Array]:
    """Each constraint's least cost, and the span from there to its largest."""
    span = np.ptp(problem.table[1:], axis=1)
    return problem.table[1:].min(axis=1), np.where(span > 0, span, 1)


def _tested(problem: Problem) -> Array:
    """The limits, for costs rescaled to [0, 1]. One that no rule can break is 1."""
    least, span = _range(problem)
    safe = problem.avoidable & (problem.limits == 0) | (problem.limits >= problem.table[1:].max(axis=1))
    return np.where(safe, 1, np.maximum((problem.limits - least) / span, 0))
