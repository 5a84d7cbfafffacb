"""ConstrainedClassifier: its limits on new rows, its hard inputs, and scikit-learn's conventions."""

import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixlib import ConstrainedClassifier
from mixlib.classify import MixtureClassifier
from mixlib.decide import (
    Constraint,
    DecisionProblem,
    InfeasibleError,
    calibration,
    class_selective,
)
from mixlib.density import GaussianMixture
from mixlib.folds import deal

CENTRES = np.array([[0, 0], [2.5, 0], [1, 2.5]])
CALIBRATIONS = "cv", "holdout", "plug-in"


def draw(n, seed, priors=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=priors)
    return CENTRES[y] + rng.normal(size=(n, 2)), y


def truth(X):
    return softmax(-((X[:, None] - CENTRES) ** 2).sum(axis=2) / 2, axis=1)


X, Y = draw(900, 0)
NEW_X, NEW_Y = draw(20_000, 1)


class Overconfident(ClassifierMixin, BaseEstimator):
    """The true posteriors, sharpened and biased."""

    def fit(self, X, y):
        self.classes_ = np.arange(3)
        return self

    def predict_proba(self, X):
        return softmax(4 * np.log(truth(X)) + [2, 0, 0], axis=1)


def fitted(estimator=None, *limits, data=(X, Y), **settings):
    estimator = LDA() if estimator is None else estimator
    return ConstrainedClassifier(estimator, *limits, random_state=0, **settings).fit(*data)


def true_risks(model):
    return naive.outcome(model.problem_, model.predict_set(NEW_X), truth(NEW_X))[1:]


@pytest.mark.parametrize("kind, least, most", [("cv", 35, 49), ("holdout", 35, 49), ("plug-in", 0, 2)])
def test_both_limits_hold_about_as_often_as_promised(kind, least, most):
    frozen = FrozenEstimator(Overconfident().fit(X, Y))
    models = [fitted(frozen, 0.05, 0.1, 0.8, kind, data=draw(600, [2, i])) for i in range(50)]
    risks = np.array([true_risks(model) for model in models])
    assert least <= (risks <= [0.05, 0.1]).all(axis=1).sum() <= most
    assert risks[:, 0].mean() > 0.03  # the limit is used, not hidden from


@pytest.mark.parametrize(
    "estimator", [GaussianNB(), MixtureClassifier(GaussianMixture())], ids=["nb", "mixture"]
)
def test_the_default_cv_keeps_both_limits_over_repeated_sets(estimator):
    """At a true share of 90%, under 31 of 40 has a chance of 0.5%."""
    models = [fitted(estimator, 0.05, 0.1, data=draw(450, [6, i])) for i in range(40)]
    risks = np.array([true_risks(model) for model in models])
    assert (risks <= [0.05, 0.1]).all(axis=1).sum() >= 31
    assert (risks.mean(axis=0) > [0.03, 0.05]).all()


def test_holdout_rules_owe_nothing_to_the_test_rows(monkeypatch):
    """Whatever those rows hold, the same rules are tried in the same order, and the last to pass is taken."""
    tried, judge = [], calibration._judge

    def spy(rule, rows):
        if len(rows.labels) == 450:  # the design rows are one more
            tried[-1].append(rule.cost)
        return judge(rule, rows)

    monkeypatch.setattr(calibration, "_judge", spy)
    same = draw(901, 0)
    test = deal(np.arange(901), 2, np.random.default_rng(0)) == 1
    other = [same[0].copy(), same[1].copy()]
    other[0][test], other[1][test] = draw(450, 3, [0.5, 0.3, 0.2])
    other[1][test.argmax()] = 7  # nor may a label that only they have change the rules
    for data in same, other:
        tried.append([])
        model = ConstrainedClassifier(LDA(), 0.05, 0.1, calibration="holdout", random_state=0)
        model.set_params(max_class_error={0: 0.06}).fit(*data, groups=np.arange(901))
        risks = model.report(data[0][test], data[1][test])[:3]
        assert_allclose(risks["value"], model.rule_.risks)
        counts = np.round(risks["value"] * risks["rows"])
        assert stats.binom.cdf(counts, risks["rows"], risks["limit"]).max() <= 0.1
        assert_array_equal(tried[-1][-2], model.rule_.cost)
    shared = min(map(len, tried))
    assert shared > 10
    assert_array_equal(tried[0][:shared], tried[1][:shared])


@pytest.mark.parametrize("kind", CALIBRATIONS[:2])
@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(random_state=0), KNeighborsClassifier(3), make_pipeline(
        FunctionTransformer(lambda X: np.tile(X, 300)), GaussianNB())],
    ids=["one-hot", "tied", "saturated"],
)  # fmt: skip
def test_tied_and_saturated_posteriors_keep_the_limits(estimator, kind):
    model = fitted(estimator, 0.12, 0.15, 0.99, kind)
    assert (true_risks(model) <= [0.12, 0.15]).all()
    sets = model.predict_set(NEW_X[:60])
    assert (sets.sum(axis=1) == 1).any()
    assert_array_equal(np.vstack([model.predict_set(row[None]) for row in NEW_X[:60]]), sets)


@pytest.mark.parametrize("names", [["b", "c", "a"], [3, 7, -1], [True, False, False]])
def test_labels_come_back_as_given(names):
    names = np.array(names)
    model = fitted(None, 0.1, data=(X, names[Y]), max_class_error={names[0].item(): 0.02}, confidence=0.99)
    assert_array_equal(model.classes_, np.unique(names))
    assert model.predict(CENTRES).tolist() == names.tolist()
    missed = ~model.predict_set(NEW_X[NEW_Y == 0])[:, model.classes_ == names[0]]
    assert 0 < missed.mean() <= 0.02
    assert model.report(NEW_X, names[NEW_Y]).loc[f"error in class {names[0]}", "value"] == missed.mean()


def test_a_frontier_scores_its_rows_once(monkeypatch):
    model, calls = fitted(FrozenEstimator(LDA().fit(*draw(300, 5))), 0.1), []
    monkeypatch.setattr(LDA, "predict_proba", lambda self, X: calls.append(len(X)) or truth(X))
    model.frontier(NEW_X, NEW_Y, [0.05, 0.1, 0.2])
    assert calls == [len(NEW_X)]


def test_with_limits_is_a_fit_with_those_limits_and_leaves_the_original_alone():
    model = fitted(None, 0.1, 0.2)
    before, tighter = model.predict_set(NEW_X), model.with_limits(max_error=0.02)
    assert tighter.estimator_ is model.estimator_ and model.max_error == 0.1
    assert_array_equal(model.predict_set(NEW_X), before)
    assert_array_equal(tighter.predict_set(NEW_X), fitted(None, 0.02, 0.2).predict_set(NEW_X))
    table = model.frontier(NEW_X, NEW_Y, [0.02, 0.1])
    assert (
        table.loc[0.02, "loss"] == tighter.report(NEW_X, NEW_Y).loc["loss", "value"] > table.loc[0.1, "loss"]
    )
    with pytest.raises(ValueError, match="calibration"):
        model.with_limits(calibration="holdout")


@pytest.mark.parametrize("kind", CALIBRATIONS)
@pytest.mark.parametrize("limits", [(0.25, 0.4), (0.9, 0.9), (None, None), (1, 1)])
def test_loose_limits_have_no_price(kind, limits):
    assert not fitted(None, *limits, calibration=kind).rule_.multipliers.any()


@pytest.mark.parametrize("kind", CALIBRATIONS)
def test_no_indistinctness_means_one_class_or_no_decision(kind):
    assert set(fitted(None, 0.05, 0, calibration=kind).predict_set(NEW_X).sum(axis=1)) == {1, 3}


def test_report_has_exact_intervals():
    model = fitted(None, 0.05, 0.1)
    report, sets = model.report(NEW_X[:500], NEW_Y[:500]), model.predict_set(NEW_X[:500])
    held, size = sets[np.arange(500), NEW_Y[:500]], sets.sum(axis=1)
    for name, count in {"error": ~held, "indistinct": held & (size == 2), "rejected": size == 3}.items():
        interval = stats.binomtest(count.sum(), 500).proportion_ci()
        assert_allclose(report.loc[name, ["value", "low", "high"]], [count.mean(), *interval])
    assert report.loc["loss", "value"] == pytest.approx(np.where(held, (size - 1) / 2, 1).mean())
    assert report["limit"].dropna().tolist() == [0.05, 0.1]


def referral(max_error, max_cost):
    """Name a class, or ask a nurse or a doctor. Both name no class, and only the doctor is always right."""
    error = np.vstack([1 - np.eye(3), np.full(3, 0.1), np.zeros(3)])
    cost = np.outer([0, 0, 0, 1, 5], np.ones(3))
    limits = [Constraint("error", error, max_error), Constraint("cost", cost, max_cost)]
    return DecisionProblem(np.vstack([np.eye(3), np.ones((2, 3))]), error + cost / 100, limits)


@pytest.mark.parametrize("kind", CALIBRATIONS[:2])
def test_a_problem_of_the_users_own(kind):
    model = fitted(problem=referral(0.1, 1.0), calibration=kind, data=draw(4000, 4))
    assert set(model.predict_option(NEW_X)) >= {0, 1, 2, 4}
    report = model.report(NEW_X, NEW_Y)
    assert (report["value"] <= report["limit"])[["error", "cost"]].all()
    with pytest.raises(InfeasibleError, match="nearest") as caught:
        model.with_limits(problem=referral(0.02, 0.3))
    report = model.with_limits(problem=referral(*caught.value.nearest_limits)).report(NEW_X, NEW_Y)
    assert (report["value"] <= report["limit"])[["error", "cost"]].all()
    with pytest.raises(ValueError, match="in its problem"):
        model.with_limits(max_error=0.05)


@pytest.mark.parametrize("kind", CALIBRATIONS)
@pytest.mark.parametrize("wrap", ["plain", "pipeline", "frozen"])
def test_a_far_row_gets_no_decision(kind, wrap):
    estimator = MixtureClassifier(GaussianMixture())
    if wrap != "plain":  # of rows that aren't vectors
        estimator = make_pipeline(FunctionTransformer(lambda X: X[:, 0]), StandardScaler(), estimator)
    shape = (-1, 2) if wrap == "plain" else (-1, 1, 2)
    if wrap == "frozen":
        estimator = FrozenEstimator(estimator.fit(NEW_X.reshape(shape), NEW_Y))
    model = fitted(estimator, 0.3, calibration=kind, data=(X.reshape(shape), Y))
    assert model.predict_set(np.reshape([[12.0, -3], [-1e6, 0]], shape)).all()
    assert model.predict_set(NEW_X.reshape(shape)).all(axis=1).mean() < 0.001


def test_too_few_rows():
    frozen = FrozenEstimator(LDA().fit(X, Y))
    with pytest.raises(ValueError, match="takes 299 calibration rows, and there are 298.*0.01001"):
        fitted(frozen, 0.01, 0.2, 0.95, data=(NEW_X[:298], NEW_Y[:298]))
    assert fitted(frozen, 0.01, 0.2, 0.95, data=(NEW_X[:299], NEW_Y[:299])).rule_.risks[0] == 0
    with pytest.raises(ValueError, match="takes 299 calibration rows, and there are 250"):
        fitted(None, 0.01, None, 0.95, "holdout", data=(X[:500], Y[:500]))


def test_a_class_without_calibration_rows():
    frozen, rows = FrozenEstimator(LDA().fit(X, Y)), (X[Y < 2], Y[Y < 2])
    model = fitted(frozen, data=rows)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.report(NEW_X[NEW_Y < 2], NEW_Y[NEW_Y < 2]).loc["error", "value"] <= 0.05
    with pytest.raises(ValueError, match="error in class 2 can't be limited"):
        model.with_limits(max_class_error={2: 0.1})


@pytest.mark.parametrize("kind", CALIBRATIONS)
def test_a_class_of_one_row(kind):
    model = fitted(LogisticRegression(), calibration=kind, data=(X, np.append(Y[:-1], -5)))
    assert model.predict_set(X).shape == (900, len(model.classes_))
    assert -5 in model.classes_ or kind == "holdout"


@pytest.mark.parametrize("kind", CALIBRATIONS)
@pytest.mark.parametrize("row", [70, 71, 72, 73])
def test_a_bad_value_is_named_by_its_own_row(kind, row):
    bad = X.copy()
    bad[row, 1] = np.inf
    with pytest.raises(ValueError, match=f"column 1, row {row}"):
        fitted(MixtureClassifier(GaussianMixture()), calibration=kind, data=(bad, Y))


def test_a_useless_classifier_rejects_everything_and_says_so():
    with pytest.warns(UserWarning, match="rejecting everything"):
        model = fitted(DecisionTreeClassifier(), 0.01, 0.01, data=(X, np.roll(Y, 1)))
    assert model.predict_set(NEW_X).all()


def test_free_rejection_is_named_as_a_reason_for_no_decisions():
    with pytest.warns(UserWarning, match="raise the cost of rejection"):
        model = ConstrainedClassifier(LDA(), 0.3, reject_cost=0, random_state=0).fit(X, Y)
    assert model.predict_set(NEW_X).all()


def test_two_hundred_classes():
    rng = np.random.default_rng(5)
    centres, y = rng.normal(size=(200, 6)) * 2.5, np.arange(6000) % 200
    rows = centres[y] + rng.normal(size=(6000, 6))
    report = fitted(None, 0.05, 0.3, data=(rows[:2000], y[:2000])).report(rows[2000:], y[2000:])
    assert (report["value"] <= report["limit"])[["error", "indistinct"]].all()
    assert report.loc["rejected", "value"] < 0.3


def test_defaults_with_a_data_frame_a_pickle_and_a_search():
    frame = pd.DataFrame(X[:200], columns=["a", "b"], index=np.arange(200)[::-1])
    labels = pd.Series(np.array(list("xyz"))[Y[:200]], frame.index, "category")
    model = ConstrainedClassifier(random_state=0).fit(frame, labels)
    assert isinstance(model.estimator_, MixtureClassifier) and list(model.feature_names_in_) == ["a", "b"]
    copy = pickle.loads(pickle.dumps(model)).with_limits(max_error=0.05)
    assert_array_equal(copy.predict_set(frame), model.predict_set(frame))

    pipeline = make_pipeline(
        StandardScaler(), ConstrainedClassifier(LogisticRegression(), 0.2, random_state=0)
    )
    search = GridSearchCV(pipeline, {"constrainedclassifier__estimator__C": [0.01, 1]}, cv=2)
    assert search.fit(frame, labels).best_score_ > 0.7


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"max_error": 5}, "max_error is 5.*0.05"),
        ({"max_error": 0}, "No number of rows"),
        ({"confidence": 90}, "confidence"),
        ({"calibration": "bootstrap"}, "calibration"),
        ({"max_class_error": {"cat": 0.1}}, "'cat'.*not among"),
        ({"max_class_error": [0.1]}, "max_class_error must be a number or map"),
        ({"max_rejected": 30}, "max_rejected is 30"),
        ({"error_cost": {"cat": 2}}, "error_cost names 'cat'"),
        ({"error_cost": {0: 0}}, "error_cost must be"),
        ({"reject_cost": -1}, "reject_cost"),
        ({"problem": class_selective(3, 0.1), "max_error": 0.05}, "either"),
        ({"problem": class_selective(3, 0.1), "reject_cost": 1}, "either"),
        ({"problem": class_selective(3, 0.1, classes=[2, 1, 0])}, "the labels are"),
        ({"problem": class_selective(4, 0.1)}, "4 classes"),
        ({"problem": class_selective(3, 0.1), "max_error": 0.2}, "either"),
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"estimator": FrozenEstimator(LDA().fit(X, Y + 1))}, "label 0"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ConstrainedClassifier(**{"estimator": LDA(), **settings}).fit(X, Y)


# The checks' tables have as few as ten rows, which can't support the default limit of 5%.
@parametrize_with_checks(
    [ConstrainedClassifier(LogisticRegression(), 0.6, calibration=kind) for kind in CALIBRATIONS]
)
@pytest.mark.filterwarnings("ignore:These rows support no rule")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_fitted_model_can_change_to_a_problem():
    model = fitted(None, 0.1).with_limits(max_error=None, problem=class_selective(3, 0.08))
    assert_array_equal(model.predict_set(NEW_X), fitted(None, 0.08).predict_set(NEW_X))
