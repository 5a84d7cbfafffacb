"""The solver against the full linear program, brute force and closed forms."""

import itertools
import pickle

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax

from mixlib.decide import Constraint, DecisionProblem, InfeasibleError, class_selective, solve

KINDS = "smooth", "zeros", "votes", "saturated"


def posteriors(kind, n, n_classes, rng):
    p = softmax(rng.normal(size=(n, n_classes)) * (12 if kind == "saturated" else 2), axis=1)
    if kind == "zeros":  # a set of all the other classes ties with rejection
        p[np.arange(n), p.argmin(axis=1)] = 0
    if kind == "votes":
        p = rng.multinomial(5, p).astype(float)
    return p / p.sum(axis=1, keepdims=True)


def listed(n, max_error, max_indistinct, by_class=None, priors=None):
    """The class-selective problem, with every subset written out."""
    options = np.array(list(itertools.product([False, True], repeat=n))[1:])
    size = options.sum(axis=1, keepdims=True)
    constraints = [
        Constraint("error", ~options, max_error),
        Constraint("indistinct", options & (size > 1) & (size < n), max_indistinct),
    ]
    for j, limit in (by_class or {}).items():
        constraints.append(Constraint(f"class {j}", ~options * (np.arange(n) == j) / priors[j], limit))
    return DecisionProblem(options, np.where(options, (size - 1) / (n - 1), 1), constraints)


def optimum(problem, p, weights):
    """The linear program's result, in units of one row."""
    n, weighted = len(p), p * (weights / weights.mean())[:, None]
    loss, *risks = ((weighted @ m.T).ravel() for m in [problem.loss, *(c.costs for c in problem.constraints)])
    one_each = sparse.kron(sparse.eye(n), np.ones((1, len(problem.options))))
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(loss, risks, n * problem.limits, one_each, np.ones(n), options=tight)


def random_problem(p, rng, whole_costs):
    """Limits a little above the risks of a random rule, with costs of either sign."""
    shape = rng.integers(2, 8), p.shape[1]
    loss, *costs = (rng.integers(-1, 3, shape) if whole_costs else rng.normal(size=shape) for _ in range(4))
    rule = rng.integers(shape[0], size=len(p))
    constraints = [
        Constraint(f"c{k}", c, (p * c[rule]).sum(axis=1).mean() + 0.1) for k, c in enumerate(costs)
    ]
    return DecisionProblem(rng.random(shape) < 0.5, loss, constraints)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_any_problem_meets_the_linear_program(kind, seed):
    rng = np.random.default_rng(seed)
    p, weights = posteriors(kind, 120, rng.integers(3, 6), rng), rng.uniform(0.5, 1.5, 120)
    problem = random_problem(p, rng, whole_costs=seed % 2)
    rule = solve(problem, p, weights)
    assert rule.lower_bound == pytest.approx(optimum(problem, p, weights).fun / 120, abs=1e-8)

    chosen = rule.predict_option(p)
    tables = [problem.loss, *(c.costs for c in problem.constraints)]
    loss, *risks = (np.average((p * table[chosen]).sum(axis=1), weights=weights) for table in tables)
    assert_allclose([rule.loss, *rule.risks], [loss, *risks], atol=1e-12)
    assert (risks <= problem.limits + 1e-11).all()
    assert_array_equal(rule.predict_set(p), problem.options[chosen])

    lagrangian = p @ np.tensordot([1, *rule.multipliers], tables, 1).T
    dual = np.average(lagrangian.min(axis=1), weights=weights) - rule.multipliers @ problem.limits
    assert rule.lower_bound == pytest.approx(dual, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_ranking_finds_what_listing_every_subset_finds(kind, seed):
    rng = np.random.default_rng(seed)
    n = 2 + seed % 5
    p, weights = posteriors(kind, 80, n, rng), rng.random(80)
    limits = *rng.uniform(0.005, 0.2, 2), {j: rng.uniform(0.005, 0.1) for j in range(seed % 3)}
    every = listed(n, *limits, np.average(p, axis=0, weights=weights))
    rule = solve(class_selective(n, *limits), p, weights)
    assert rule.lower_bound == pytest.approx(optimum(every, p, weights).fun / 80, abs=1e-7)
    for problem in every, rule.problem:
        outcome = naive.outcome(problem, rule.predict_set(p), p, weights)
        assert_allclose([rule.loss, *rule.risks], outcome, atol=1e-12)
    assert (rule.risks <= every.limits + 1e-11).all()


@pytest.mark.parametrize("kind", KINDS[:2])
def test_setting_rows_aside_changes_nothing(kind):
    rng = np.random.default_rng(0)
    p, weights = posteriors(kind, 3500, 3, rng), rng.exponential(size=3500)
    best = optimum(listed(3, 0.04, 0.15), p, weights)
    for problem in class_selective(3, 0.04, 0.15), listed(3, 0.04, 0.15):
        rule = solve(problem, p, weights)
        assert rule.lower_bound == pytest.approx(best.fun / 3500, abs=1e-9)
        assert_allclose(rule.multipliers, -best.ineqlin.marginals, atol=1e-5)
        assert 0 <= rule.loss - rule.lower_bound < 10 / 3500
        assert_allclose(naive.outcome(problem, rule.predict_set(p), p, weights)[1:], rule.risks, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [2, 3, 4, 9])
@pytest.mark.parametrize("spread", [0, 0.3, 3])
def test_the_ranked_kernel_prunes_no_set_that_is_cheapest(kind, n, spread):
    rng = np.random.default_rng(n)
    p, options = posteriors(kind, 300, n, rng), listed(n, 1, 1).options
    size = options.sum(axis=1, keepdims=True)
    for growth, surcharge in np.exp(rng.normal(-3, 1.5, (10, 2))):
        miss, hit = np.exp(rng.normal(0, spread, n)), growth * np.arange(n) + surcharge * (np.arange(n) > 0)
        hit[-1] = rng.exponential()
        cost = np.append(miss, hit)
        cells = class_selective(n).choose(p, np.zeros(len(p)), cost, 0 * cost)
        cheapest = (p @ np.where(options, hit[size - 1], miss).T).min(axis=1)
        assert_allclose((p * cost[cells]).sum(axis=1), cheapest, atol=1e-14)


def test_many_class_limits_on_many_rows_meet_their_bound():
    p = posteriors("smooth", 2000, 8, np.random.default_rng(10))
    rule = solve(class_selective(8, max_class_error=0.05), p)
    loss, *risks = naive.outcome(rule.problem, rule.predict_set(p), p)
    assert max(risks) <= 0.05 + 1e-11
    assert 0 <= loss - rule.lower_bound < 8 / 2000


def test_a_tie_among_many_rows_is_split_and_the_split_carries_over():
    rng = np.random.default_rng(1)
    p, fresh = (posteriors("zeros", 50_000, 3, rng) for _ in range(2))
    rule = solve(class_selective(3, 0.02, 0.15), p)
    assert rule.multipliers[1] == pytest.approx(0.5)  # where a pair costs what rejection does
    assert 0.1499 < rule.risks[1] <= 0.15 + 1e-12
    assert rule.loss - rule.lower_bound < 3e-4
    assert_allclose(naive.outcome(rule.problem, rule.predict_set(fresh), fresh)[1:], rule.risks, atol=0.006)


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_depends_on_its_row_alone_and_not_on_the_last_bit(kind):
    rng = np.random.default_rng(2)
    p = posteriors(kind, 200, 4, rng)
    rule = solve(class_selective(4, 0.02, 0.1), p)
    sets = rule.predict_set(p)
    assert_array_equal(np.vstack([rule.predict_set(row[None]) for row in p]), sets)
    assert_array_equal(rule.predict_set(p * (1 + 2e-16 * rng.integers(-1, 2, p.shape))), sets)
    assert_array_equal(pickle.loads(pickle.dumps(rule)).predict_set(np.asfortranarray(p)), sets)


def test_threads_change_nothing():
    p, most, rules = posteriors("smooth", 60_000, 3, np.random.default_rng(3)), numba.get_num_threads(), []
    for threads in 1, most:
        numba.set_num_threads(threads)
        rules.append(solve(class_selective(3, 0.05, 0.1), p))
    assert_array_equal(rules[0].cost, rules[1].cost)


def test_weights_are_repeated_rows():
    rng = np.random.default_rng(4)
    p, times, problem = (
        posteriors("smooth", 100, 3, rng),
        rng.integers(4, size=100),
        class_selective(3, 0.1, 0.1),
    )
    weighted, repeated = solve(problem, p, times), solve(problem, p.repeat(times, axis=0))
    assert weighted.lower_bound == pytest.approx(repeated.lower_bound, abs=1e-11)


def test_the_units_of_the_costs_change_nothing():
    p, plain = posteriors("smooth", 200, 3, np.random.default_rng(5)), listed(3, 0.05, 0.1)
    scaled = [
        Constraint(c.name, c.costs * s, c.limit * s)
        for c, s in zip(plain.constraints, [1e-9, 1e9], strict=True)
    ]
    a, b = solve(plain, p), solve(DecisionProblem(plain.options, 1e6 * plain.loss, scaled), p)
    assert_allclose(b.multipliers, a.multipliers * [1e15, 1e-3], rtol=1e-6)
    assert_array_equal(a.predict_set(p), b.predict_set(p))


@pytest.mark.parametrize("problem", [class_selective(3), class_selective(3, 0.9, 0.9), listed(3, 1, 1)])
def test_loose_limits_give_the_bayes_rule(problem):
    p, every = posteriors("smooth", 300, 3, np.random.default_rng(6)), listed(3, 1, 1)
    rule = solve(problem, p)
    assert not rule.multipliers.any()
    assert rule.loss == rule.lower_bound
    assert_array_equal(rule.predict_set(p), every.options[(p @ every.loss.T).argmin(axis=1)])


@pytest.mark.parametrize("kind", KINDS)
def test_tightening_never_lowers_the_least_loss(kind):
    p, limits = posteriors(kind, 300, 3, np.random.default_rng(7)), [0.3, 0.1, 0.03, 0.01, 0.001]
    bounds = np.array([[solve(class_selective(3, e, i), p).lower_bound for e in limits] for i in limits])
    assert np.diff(bounds, axis=0).min() > -1e-10 and np.diff(bounds, axis=1).min() > -1e-10
    assert bounds[-1, -1] > bounds[0, 0]


def test_limits_of_zero():
    p = np.array([[1, 0, 0], [0.6, 0.4, 0], [0.9, 0.1 - 1e-7, 1e-7]])
    assert solve(class_selective(3, 0), p).predict_set(p).sum(axis=1).tolist() == [1, 2, 3]
    assert solve(class_selective(3, 0, 0), p).predict_set(p).sum(axis=1).tolist() == [1, 3, 3]


def test_two_classes_give_chows_rule():
    q = (np.arange(1000) + 0.5) / 1000
    rule = solve(class_selective(2, 0.04, 0), np.c_[q, 1 - q])
    # Answering where the doubt is under t makes an error of t^2.
    assert_array_equal(rule.predict_set(np.c_[q, 1 - q]).all(axis=1), abs(q - 0.5) < 0.3)


def test_two_hundred_classes_with_limits_on_some():
    p = softmax(np.random.default_rng(8).normal(size=(600, 200)) * 6, axis=1)
    rule = solve(class_selective(200, 0.05, 0.4, {7: 0.01, 150: 0.005}), p)
    sets = rule.predict_set(p)
    assert (p[:, 150] * ~sets[:, 150]).sum() / p[:, 150].sum() == pytest.approx(rule.risks[3])
    assert (rule.risks <= rule.problem.limits + 1e-11).all()
    assert 0 <= rule.loss - rule.lower_bound < 0.01


def test_impossible_limits_are_refused_with_the_nearest_that_are_not():
    p, eye = posteriors("smooth", 300, 3, np.random.default_rng(9)), np.eye(3)
    problem = DecisionProblem(eye, 1 - eye, [Constraint("error", 1 - eye, 0.01), Constraint("idle", eye, 1)])
    with pytest.raises(InfeasibleError, match="error <= 0.01.*nearest.*error <= 0.2") as caught:
        solve(problem, p)
    nearest = pickle.loads(pickle.dumps(caught.value)).nearest_limits
    assert_allclose(nearest, [1 - p.max(axis=1).mean(), 1], atol=1e-4)
    assert solve(problem.with_limits(nearest), p).risks[0] <= nearest[0]


def test_limits_that_only_a_random_rule_keeps_are_refused():
    halves = [Constraint("first", [[1, 1], [0, 0]], 0.5), Constraint("second", [[0, 0], [1, 1]], 0.5)]
    with pytest.raises(InfeasibleError) as caught:
        solve(DecisionProblem(np.eye(2), 1 - np.eye(2), halves), [[0.5, 0.5]] * 10)
    assert sorted(caught.value.nearest_limits) == [0.5, 1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_ranking_takes_any_costs_and_a_limit_on_rejection(kind, seed):
    rng = np.random.default_rng(seed)
    n = 2 + seed % 5
    p, error_cost, reject_cost = (
        posteriors(kind, 80, n, rng),
        np.exp(rng.normal(0, 2, n)),
        np.exp(rng.normal(-1)),
    )
    options = listed(n, 1, 1).options
    size = options.sum(axis=1, keepdims=True)
    limits = [
        Constraint("indistinct", options & (size > 1) & (size < n), 0.1),
        Constraint("rejected", options & (size == n), 0.3),
        Constraint("first", ~options, 0.05, within=0),
    ]
    every = DecisionProblem(
        options, np.where(options, reject_cost * (size - 1) / (n - 1), error_cost), limits
    )
    costs = {"error_cost": dict(enumerate(error_cost)), "reject_cost": reject_cost}
    ranked = solve(class_selective(n, None, 0.1, {0: 0.05}, max_rejected=0.3, **costs), p)
    first = Constraint("first", ~options * (np.arange(n) == 0) / p[:, 0].mean(), 0.05)
    plain = DecisionProblem(options, every.loss, [*limits[:2], first])
    for rule in ranked, solve(every, p):
        assert rule.lower_bound == pytest.approx(optimum(plain, p, np.ones(80)).fun / 80, abs=1e-7)
        assert_allclose([rule.loss, *rule.risks], naive.outcome(plain, rule.predict_set(p), p), atol=1e-11)
        assert (rule.risks <= plain.limits + 1e-11).all()


def test_costs_by_hand():
    sets = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0], [1, 1, 1]], bool)
    problem, truth = class_selective(3, 1, 1, {1: 1}), np.eye(3)[[0, 1, 1, 2, 2]]
    expected = [3.5 / 5, 0.4, 0.2, 0.5]
    assert_allclose(naive.outcome(problem, sets, truth), expected)
    assert_allclose(problem.costs(sets, truth.argmax(axis=1)).sum(axis=1) / [5, 5, 5, 2], expected)


EYE = np.eye(2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: class_selective(3, 5), "max_error is 5.*0.05"),
        (lambda: class_selective(3, 0.1, np.nan), "max_indistinct is nan"),
        (lambda: class_selective(3, 0.1).with_limits([5]), "max_error is 5"),
        (lambda: class_selective(1), "n_classes"),
        (lambda: class_selective(10**12), "memory"),
        (lambda: class_selective(3, max_class_error={3: 0.1}), "names 3"),
        (lambda: solve(class_selective(2, max_class_error={1: 0.1}), [[1, 0]]), "class 1.*no rows"),
        (lambda: solve(class_selective(2), [[0.5, 0.5], [0.5, 0.3]]), "row 1 sums to 0.8"),
        (lambda: solve(class_selective(2), [[1.5, -0.5]]), "least value is -0.5"),
        (lambda: solve(class_selective(2), [[np.nan, 1]]), "row 0 sums to nan"),
        (lambda: solve(class_selective(3), EYE), r"shape \(rows, 3\)"),
        (lambda: solve(class_selective(2), EYE[:0]), "no rows"),
        (lambda: solve(class_selective(2), EYE, [1, -1]), "sample_weight"),
        (lambda: DecisionProblem([[0.5, 1]], [[0, 1]]), "booleans"),
        (lambda: DecisionProblem(EYE, [[0, 1]]), "loss must have shape"),
        (lambda: DecisionProblem(EYE, EYE, [Constraint("cost", EYE + np.inf, 1)]), "'cost' must be finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
