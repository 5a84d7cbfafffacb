import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import stats

from mixlib import ConstrainedClassifier
from mixlib.classify import MixtureClassifier
from mixlib.density import GreedyMixture
from mixlib.workbook.toys import OPTIONS, PROBLEMS, PaperRule, learn, load_toy, mean_and_interval, study


@pytest.fixture(params=PROBLEMS)
def toy(request):
    return load_toy(request.param)


def test_each_class_has_a_third_of_the_mass(toy):
    assert toy.mass.sum(axis=0) == pytest.approx(1 / 3, abs=1e-5)


def test_the_grid_gives_a_known_probability_across_a_straight_edge():
    toy = load_toy("gamma")
    left = toy.mass[toy.points[:, 0] < 6, 1].sum()
    assert left == pytest.approx(stats.gamma.cdf(6, 8) / 3, abs=3e-4)


def test_theory_matches_a_much_finer_square_grid(toy):
    # The figures that data/toy-problems.toml gives for 1600 x 1600 points.
    loss, multipliers = {"trimodal": (0.1323, [1.34, 0.18]), "gamma": (0.2288, [1.49, 0.31])}[toy.name]
    risks = toy.assess(toy.theory.sets)
    assert [risks["loss"], risks["lagrangian"], toy.theory.rule.loss] == pytest.approx(3 * [loss], abs=3e-4)
    assert [risks["error"], risks["indistinct"]] == pytest.approx(
        [toy.max_error, toy.max_indistinct], abs=3e-4
    )
    assert toy.theory.rule.multipliers == pytest.approx(multipliers, abs=0.01)


def test_assessment_matches_counting_on_a_large_sample(toy):
    rule = PaperRule(toy, learn(toy.name, "gmm", 50).class_log_density)
    X, y = toy.sample(50_000, 1)
    sets = rule.predict_set(X)
    held, size = sets[np.arange(len(y)), y - 1], sets.sum(axis=1)
    risks = toy.assess(rule.sets)
    counted = [np.mean(~held), np.mean(held & (size == 2)), np.mean(size == 3)]
    assert [risks["error"], risks["indistinct"], risks["rejected"]] == pytest.approx(counted, abs=0.003)
    assert risks["lagrangian"] > toy.theory.rule.lower_bound


def test_fixed_answers_have_their_closed_form_risks(toy):
    mu = toy.theory.rule.multipliers
    for option, error, indistinct, loss in [(0, 2 / 3, 0, 2 / 3), (3, 1 / 3, 2 / 3, 2 / 3), (6, 0, 0, 1)]:
        risks = toy.assess(np.tile(OPTIONS[option], (len(toy.points), 1)))
        lagrangian = loss + mu @ [error - toy.max_error, indistinct - toy.max_indistinct]
        assert (risks["loss"], risks["lagrangian"]) == pytest.approx((loss, lagrangian), abs=1e-4)


def test_the_plug_in_rule_keeps_its_limits_on_its_own_densities(toy):
    learned = learn(toy.name, "parzen", 50)
    rule = PaperRule(toy, learned.class_log_density).with_limits(0.03, 0.08)
    errors = [1 - rule.predict_set(d.sample(30_000)[0])[:, j].mean() for j, d in enumerate(learned.densities)]
    assert rule.believed()["error"] == pytest.approx(0.03, abs=3e-4)
    assert np.mean(errors) == pytest.approx(0.03, abs=0.002)


def test_estimators_share_a_learning_set_and_nothing_else_does():
    first = learn("gamma", "gmm", 20, index=1).X
    assert np.array_equal(first, learn("gamma", "parzen", 20, index=1).X)
    for other in learn("gamma", "gmm", 20, index=0, seed=1), learn("gamma", "gmm", 30, index=1):
        assert not np.isin(first, other.X).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load_toy("gamma", 1e-5), "over the limit"),
        (lambda: load_toy("gamma", 0), "step must be"),
        (lambda: load_toy("bimodal"), "'trimodal', 'gamma'"),
        (lambda: learn("gamma", "gmm", 3), "at least 10"),
        (lambda: load_toy("gamma").assess(OPTIONS), "each of the grid's points"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_table_is_the_same_on_a_dask_cluster():
    request = PROBLEMS, {20: 2, 40: 1}, 0, [0.05]
    serial = study(*request)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster) as client, joblib.parallel_config(backend="dask"):
        spread = study(*request)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert len(serial) == 12
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)


def test_the_classifiers_plug_in_calibration_is_the_papers_rule(toy):
    classifier = MixtureClassifier(GreedyMixture(), random_state=0)
    model = ConstrainedClassifier(classifier, toy.max_error, toy.max_indistinct, calibration="plug-in")
    model.fit(*toy.sample(100, 0))
    paper = PaperRule(toy, model.estimator_.class_log_density)
    assert model.rule_.multipliers == pytest.approx(paper.rule.multipliers, abs=0.1)
    differ = (model.predict_set(toy.points) != paper.sets).any(axis=1)
    assert toy.mass[differ].sum() < 0.03  # it integrates by sampling, and rejects far rows


def test_a_stretch_changes_parzens_rule_but_not_the_mixtures():
    trials = study(["gamma"], {50: 1}, steps=[0.05], stretches=[1, 3])
    moved = trials.groupby("estimator")["lagrangian"].agg(np.ptp)
    assert moved["gmm"] < 1e-6 and moved["parzen"] > 0.003


def test_a_stretched_estimate_is_a_density_in_the_problems_own_units():
    toy = load_toy("trimodal")
    learned = learn("trimodal", "parzen", 50, stretch=3)
    assert toy.areas @ np.exp(learned.class_log_density(toy.points)) == pytest.approx(1, abs=1e-4)


def test_a_problem_takes_other_limits():
    toy = load_toy("gamma", 0.05, (0.03, None))
    risks = toy.assess(toy.theory.sets)
    assert [risks["error"], risks["indistinct"]] == pytest.approx([0.03, 0.15], abs=1e-3)


def test_the_interval_of_a_mean_is_students():
    values = pd.Series([0.1, 0.4, -0.2, 0.3])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_and_interval(values).tolist() == pytest.approx([0.15, *expected])
