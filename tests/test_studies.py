"""The limits in a real study: subjects, copies, rare classes, costs, and classifiers as people wrap them."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mixlib import (
    ConstrainedClassifier,
    Constraint,
    DecisionProblem,
    GaussianMixture,
    InfeasibleError,
    MixtureClassifier,
    set_scorer,
    solve,
)
from mixlib.constrained.subjects import number_copies
from mixlib.decide.bounds import count_and_trials, p_value
from mixlib.workbook.triage import clinic, long_tail, screening

each_calibration = pytest.mark.parametrize("kind", ["cv", "holdout"])
X, Y, _ = screening(3000, 0)
NEW_X, NEW_Y, _ = screening(30_000, 1)


def limited(estimator=None, kind="cv", **settings):
    estimator = LDA() if estimator is None else estimator
    return ConstrainedClassifier(estimator, calibration=kind, random_state=0, **settings)


def speakers(n, seed):
    """Ten rows for each speaker, which are so alike that a nearest neighbour gives away their class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    usual = 1.5 * np.eye(2, 4)[y] + rng.normal(size=(n, 4))
    return usual.repeat(10, axis=0) + rng.normal(0, 0.05, (10 * n, 4)), y.repeat(10), np.arange(n).repeat(10)


@each_calibration
def test_with_groups_the_limit_holds_on_new_subjects(kind):
    (rows, y, who), new = speakers(400, 0), speakers(500, 1)
    model = limited(KNeighborsClassifier(100, weights="distance"), kind, max_error=0.1, reject_cost=0.5)
    assert model.fit(rows, y).report(*new).loc["error", "value"] > 0.1
    report = model.fit(rows, y, groups=[f"speaker {i}" for i in who]).report(*new)
    assert report.loc["error", "value"] <= 0.1 and report.loc["single", "value"] > 0.3


def test_too_few_subjects_and_bad_groups():
    rows, y, who = speakers(44, 0)
    with pytest.raises(ValueError, match="Too few subjects.*takes 45 .* there are 44"):
        limited().fit(rows, y, who)
    with pytest.raises(ValueError, match="each of 440 rows"):
        limited().fit(rows, y, who[1:])
    with pytest.raises(ValueError, match="group of row 30 is missing"):
        limited().fit(rows, y, np.where(who == 3, np.nan, who))


def test_groups_reach_the_estimator_and_no_fold_splits_one():
    sizes = []

    class Spy(LDA):
        def fit(self, X, y, groups=None):
            sizes.append(set(np.bincount(groups)) - {0})
            return super().fit(X, y)

    limited(make_pipeline(StandardScaler(), Spy()), max_error=0.2).fit(*speakers(60, 0))
    assert sizes == [{10}] * 6
    limited(GridSearchCV(LDA(), {"tol": [1e-4]}, cv=GroupKFold(2)), max_error=0.2).fit(*speakers(60, 0))


def test_a_report_on_identical_visits_has_the_interval_of_their_subjects():
    model, rows = limited().fit(X, Y), np.arange(2000).repeat(5)
    once, repeated = model.report(NEW_X[:2000], NEW_Y[:2000]), model.report(NEW_X[rows], NEW_Y[rows], rows)
    assert_allclose(repeated.loc["error", ["value", "low", "high"]], once.loc["error"][:3], rtol=1e-3)


@pytest.mark.parametrize("shape", [0.01, 1], ids=["all or nothing", "spread"])
def test_the_proofs_p_value_is_valid_for_any_subjects(shape):
    """Each subject's mean cost has a mean of 0.1, which is the limit, so at most a fifth may pass at 0.2."""
    rng, passed = np.random.default_rng(0), 0
    for _ in range(1500):
        subjects = np.arange(60).repeat(rng.geometric(0.3, 60))
        costs = rng.beta(shape, 9 * shape, 60)[subjects]
        passed += p_value(*count_and_trials(costs, subjects, rng.random(60)), 0.1) <= 0.2
    assert passed <= 300
    assert p_value(*count_and_trials(costs / 10, subjects, np.linspace(0.1, 1, 60)), 0.1) <= 0.2


def test_independent_rows_lose_little_by_being_grouped():
    rng = np.random.default_rng(0)
    _, trials = count_and_trials(1.0 * (rng.random(5000) < 0.1), np.arange(5000) // 10)
    assert 4200 < trials <= 5000
    assert p_value(7, 100, 0.1) == pytest.approx(stats.binom.cdf(7, 100, 0.1))


@each_calibration
def test_oversampled_rows_keep_a_class_limit(kind):
    rows, y, _ = screening(1500, 2, oversampled=True)
    model = limited(KNeighborsClassifier(5), kind, max_error=None, max_class_error={"ill": 0.1})
    new = NEW_X[NEW_Y == "ill"], NEW_Y[NEW_Y == "ill"]
    assert model.fit(rows, y, np.arange(len(y))).report(*new).loc["error", "value"] > 0.1
    assert model.fit(rows, y).report(*new).loc["error", "value"] <= 0.1


@pytest.mark.parametrize(
    "form",
    [
        lambda X: pd.DataFrame({"x": X[:, 0], "text": pd.Series(X[:, 1].astype(str)).where(X[:, 1] > 0)}),
        lambda X: pd.DataFrame(X).astype("category"),
        lambda X: np.ma.masked_greater(np.c_[X, 9 + np.arange(len(X))], 8),
        lambda X: X.reshape(-1, 2, 4),
        lambda X: [{"x": x} for x in X[:, 0]],
        lambda X: [np.resize(row, 2 + (row[0] > 0)) for row in X],
        sparse.csr_array,
        lambda X: sparse.csr_array(np.tile(X, 50)),
    ],
)
def test_copies_are_found_in_any_kind_of_rows(form):
    original = np.append(np.arange(100), [3, 3, 50])
    assert_array_equal(pd.factorize(number_copies(form(X[original]), 103))[0], original)


@pytest.mark.parametrize("kind", ["cv", "holdout", "plug-in"])
def test_the_default_classifier_takes_a_table_as_it_comes(kind):
    def table(rows):
        text = pd.Series(np.where(rows[:, 1] > 1, "high", "low")).where(rows[:, 5] < 1)
        return pd.DataFrame(
            {
                "x": np.where(rows[:, 4] < 1, rows[:, 0], np.nan),
                "text": text,
                "kind": text.astype("category"),
                "z": rows[:, 2],
            }
        )

    model = ConstrainedClassifier(max_error=0.03, confidence=0.99, calibration=kind, random_state=0).fit(
        table(X[:600]), Y[:600]
    )
    values = model.report(table(NEW_X), NEW_Y)["value"]
    assert values["error"] <= (0.05 if kind == "plug-in" else 0.03) and values["single"] > 0.5


def test_masked_cells_are_missing_in_every_fold():
    holes = np.random.default_rng(0).random((600, 8)) < 0.1
    forms = np.ma.array(np.where(holes, X[::-5], X[:600]), mask=holes), np.where(holes, np.nan, X[:600])
    masked, empty = (ConstrainedClassifier(random_state=0).fit(rows, Y[:600]) for rows in forms)
    assert_array_equal(masked.design_rows_.posteriors, empty.design_rows_.posteriors)


def test_rows_that_are_equal_by_chance_count_separately():
    table = pd.DataFrame(np.where(X[:, :3] > 1, "high", "low"))
    model = limited(make_pipeline(OneHotEncoder(), LogisticRegression()), max_error=0.03).fit(table, Y)
    assert len(set(model.design_rows_.subjects)) == len(table)


@each_calibration
@pytest.mark.filterwarnings("ignore")
def test_a_long_tail_keeps_the_limit(kind):
    new = long_tail(3000, 0)
    models = [limited(kind=kind, max_error=0.1).fit(*long_tail(120, [1, i])) for i in range(20)]
    errors = np.array([model.report(*new).loc["error", "value"] for model in models])
    assert (errors > 0.1).sum() <= 5 and errors.mean() > 0.02
    sets = models[0].predict_set(new.X)
    held = (sets & (new.y[:, None] == models[0].classes_)).any(axis=1) | sets.all(axis=1)
    assert errors[0] == pytest.approx(1 - held.mean())


@each_calibration
@pytest.mark.filterwarnings("ignore")
def test_a_frozen_estimator_is_judged_on_the_labels_that_it_never_saw(kind):
    frozen, new = FrozenEstimator(LDA().fit(*long_tail(150, 2)[:2])), long_tail(5000, 0)
    model = limited(frozen, kind, max_error=0.05, confidence=0.99).fit(*long_tail(2000, 3))
    assert np.isin(new.y, model.classes_, invert=True).mean() > 0.05
    assert 0.02 < model.report(*new).loc["error", "value"] <= 0.05


def test_an_estimator_that_is_worse_on_all_rows_keeps_the_limit():
    """With as many rows as columns, a linear discriminant is at its worst."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    rows = 4 * np.eye(2, 100)[y] + rng.normal(size=(4000, 100))
    for part in np.arange(660).reshape(6, 110):
        model = limited(max_error=0.1).fit(rows[part], y[part])
        assert model.report(rows[660:], y[660:]).loc["error", "value"] <= 0.1


def test_a_rare_wide_class_is_not_far():
    rng = np.random.default_rng(0)
    y = np.arange(10_000) % 200 == 0
    rows = rng.normal(size=(10_000, 10)) * np.where(y, 10, 1)[:, None]
    model = limited(MixtureClassifier(GaussianMixture())).fit(rows, y)
    assert model.predict_set(10 * rng.normal(size=(500, 10))).all(axis=1).mean() < 0.05
    assert model.predict_set(100 * rng.normal(size=(500, 10))).all()


def test_costs_give_the_textbook_thresholds():
    """Send home if 10 p < 0.2, treat if 1 - p < 0.2, and refer in between."""
    model = limited(max_error=None, error_cost=pd.Series({"well": 1, "ill": 10}), reject_cost=0.2).fit(X, Y)
    ill, sets = model.predict_proba(NEW_X)[:, 0], model.predict_set(NEW_X)
    assert_array_equal(sets, np.c_[ill > 0.02, ill < 0.8])


@each_calibration
def test_costs_and_limits_combine(kind):
    model = limited(kind=kind, max_error=None, error_cost={"ill": 10}, reject_cost=0.1).fit(X, Y)
    changed = model.with_limits(max_class_error=0.15, max_rejected=0.05, confidence=0.95)
    before, after = model.report(NEW_X, NEW_Y), changed.report(NEW_X, NEW_Y)
    assert before.loc["rejected", "value"] > 0.1 and after.loc["rejected", "value"] > 0.01
    assert after["limit"].count() == 3 and not (after["value"] > after["limit"]).any()
    assert not model.with_limits(max_rejected=0).predict_set(NEW_X).all(axis=1).any()
    with pytest.raises(InfeasibleError) as caught:
        model.with_limits(max_error=0.01, max_rejected=0.01)
    error, rejected = caught.value.nearest_limits
    model.with_limits(max_error=error, max_rejected=rejected)


def test_a_report_shows_every_class_and_kind_of_answer():
    model = limited(max_error=0.02).fit(X, Y)
    y = np.where(np.arange(len(NEW_Y)) < 100, "new", NEW_Y)
    values, sets = model.report(NEW_X, y)["value"], model.predict_set(NEW_X)
    assert values["error in class ill"] == (~sets[y == "ill", 0]).mean() > 0.05
    assert values["error in class new"] == (~sets[:100].all(axis=1)).mean()
    assert values["single"] + values["rejected"] == pytest.approx(1) and values["indistinct"] == 0
    with pytest.raises(ValueError, match="Row 1 has the label"):
        model.report(NEW_X[:2], ["ill", None])


def triage(order):
    def table(rows):
        return pd.DataFrame(rows, ["home", "treat", "refer"], ["well", "ill"])[order]

    missed = Constraint("missed", table([[0, 1], [0, 0], [0, 0]])[::-1], 0.03, within="ill")
    return DecisionProblem(table([[1, 0], [0, 1], [1, 1]]), table([[0, 10], [1, 0], [0.4, 0.4]]), [missed])


@pytest.mark.parametrize("order", [["well", "ill"], ["ill", "well"]])
def test_labelled_costs_are_matched_by_label(order):
    short = limited(max_error=None, max_class_error={"ill": 0.03}, error_cost={"ill": 10}, reject_cost=0.4)
    model = limited(problem=triage(order)).fit(X, Y)
    assert model.rule_.multipliers[0] > 0
    assert (model.predict_set(NEW_X) != short.fit(X, Y).predict_set(NEW_X)).mean() < 0.001
    posteriors = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    assert solve(triage(order), posteriors[order]).loss == solve(triage(order), posteriors.to_numpy()).loss


def test_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="each matrix must be a DataFrame"):
        DecisionProblem(np.eye(2), pd.DataFrame(1 - np.eye(2), columns=["well", "ill"]))
    with pytest.raises(ValueError, match="the labels are"):
        limited(problem=triage(["ill", "well"])).fit(X, Y == "ill")
    with pytest.raises(ValueError, match="within names 'sick'"):
        limited(problem=DecisionProblem(np.eye(2), np.eye(2), [Constraint("", np.eye(2), 1, "sick")])).fit(
            X, Y
        )


class ByPosition(GaussianNB):
    """Like LightGBM, it ignores the names of columns."""

    def fit(self, X, y):
        return super().fit(np.asarray(X), y)

    def predict_proba(self, X):
        return super().predict_proba(np.asarray(X))


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    model = limited(ByPosition()).fit(table, 1 * (Y == "ill"))
    assert_array_equal(model.predict_set(table[list("hgfedcba")]), model.predict_set(table))
    with pytest.raises(ValueError, match="lacks.*'a'"):
        model.predict_set(table.rename(columns={"a": "z"}))


@each_calibration
@pytest.mark.parametrize("row", range(3))
def test_a_part_may_lack_a_class(kind, row):
    y = 2 * (Y == "ill")
    y[row] = 1
    model = limited(ByPosition(), kind).fit(X, y)
    assert (model.predict(NEW_X) == 2 * (NEW_Y == "ill")).mean() > 0.9


def test_a_pipeline_may_end_in_a_sampler_and_scikit_learns_settings_reach_the_folds():
    class Sampler(BaseEstimator):
        """As in imbalanced-learn, a step that acts only in fitting."""

    sampling = Pipeline([("sample", Sampler()), ("classify", LDA().fit(X, Y))])
    assert limited(FrozenEstimator(sampling)).fit(X, Y).score(NEW_X, NEW_Y) > 0.9
    by_name = make_pipeline(StandardScaler(), ColumnTransformer([("some", "passthrough", ["a", "b"])]), LDA())
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config("threading", n_jobs=2):
        limited(by_name).fit(pd.DataFrame(X, columns=list("abcdefgh")), Y)


def test_a_search_scores_the_sets(capsys):
    rows, y, who = clinic(400, 0)
    columns = make_column_transformer(("passthrough", [0]))
    model = limited(make_pipeline(columns, LDA()), verbose=True)
    choices = [make_column_transformer(("passthrough", at)) for at in ([7], [0, 1, 2])]
    search = GridSearchCV(
        model, {"estimator__columntransformer": choices}, scoring=set_scorer, cv=GroupKFold(2)
    )
    assert search.fit(rows, y, groups=who).best_index_ == 1
    sets = search.best_estimator_.predict_set(rows)
    costly = sets.all(axis=1) | ~sets[np.arange(len(y)), 1 * (y == "well")]
    assert set_scorer(search, rows, y) == pytest.approx(-costly.mean())
    assert "Folds" in capsys.readouterr().err
