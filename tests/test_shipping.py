"""A model that exists already: its scores, the priors of its use, and the limits that its users set."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import binom
from sklearn import config_context
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier

import mixlib
from mixlib import ConstrainedClassifier, class_selective, solve
from mixlib.workbook.cli import main

PRIORS = [0.1, 0.3, 0.6]
NAMES = np.array(["cat", "dog", "eel"])


def rows(n, seed, shares=None, k=3, gap=1.8):
    """Unit Gaussians, their labels, and their true posteriors under equal shares."""
    rng = np.random.default_rng(seed)
    y = rng.choice(k, n, p=shares)
    X = rng.normal(size=(n, k)) + gap * np.eye(k)[y]
    return X, y, softmax(gap * X, axis=1)


def given(**options):
    return ConstrainedClassifier("precomputed", **{"random_state": 0} | options)


def errors(sets, y):
    return ~sets[np.arange(len(y)), y]


@pytest.mark.parametrize("calibration", ["cv", "holdout", "plug-in"])
def test_scores_answer_as_the_frozen_model_that_gave_them(calibration):
    network = LogisticRegression().fit(*rows(500, 0)[:2])
    (X, y, _), new = rows(800, 1), rows(500, 2)[0]
    frozen = ConstrainedClassifier(FrozenEstimator(network), calibration=calibration, random_state=0)
    model = given(calibration=calibration).fit(network.predict_proba(X), y)
    assert (model.predict_set(network.predict_proba(new)) == frozen.fit(X, y).predict_set(new)).all()


def test_scores_are_found_by_name_and_at_half_precision():
    _, y, p = rows(800, 0)
    expected, frame = given().fit(p, y).predict_set(p), pd.DataFrame(p, columns=NAMES)
    model = given().fit(frame[["eel", "cat", "dog"]], NAMES[y])
    assert (model.predict_set(frame[["dog", "eel", "cat"]]) == expected).all()
    assert (given().fit(p.astype(np.float16), y).predict_set(p.astype(np.float16)) == expected).mean() > 0.99


@pytest.mark.parametrize(
    ("change", "cause"),
    [(np.log, "sum"), (lambda p: p[:, :2], "one column"), (lambda p: p[:, 0], "a column for each class")],
)
def test_what_is_no_probability_is_refused(change, cause):
    _, y, p = rows(200, 0)
    with pytest.raises(ValueError, match=cause):
        given().fit(change(p), y)


@pytest.mark.parametrize("calibration", ["cv", "holdout", "plug-in"])
def test_priors_give_bayes_posteriors_and_keep_the_limit(calibration):
    (_, y, p), (_, truth, new) = rows(6000, 0), rows(60_000, 1, PRIORS)
    model = given(priors=PRIORS, calibration=calibration).fit(p, y)
    bayes = new * PRIORS / (new @ PRIORS)[:, None]
    assert abs(model.predict_proba(new) - bayes).mean() < 0.02
    assert (
        0.035 < errors(model.predict_set(new), truth).mean() < (0.055 if calibration == "plug-in" else 0.05)
    )
    later = given(calibration=calibration).fit(p, y).with_limits(priors=dict(enumerate(PRIORS)))
    assert (later.predict_set(new) == model.predict_set(new)).all()


def test_a_report_is_weighted_to_the_priors_and_splits_each_class_in_four():
    (_, y, p), (_, truth, new) = rows(1500, 0), rows(3000, 1)
    model = given(priors=PRIORS, max_error=0.03).fit(p, y)
    report, sets = model.report(new, truth)["value"], model.predict_set(new)
    wrong, size = errors(sets, truth), sets.sum(axis=1)
    outcomes = {"error": wrong, "right": ~wrong & (size == 1), "indistinct": ~wrong & (size == 2)}
    for name, outcome in (outcomes | {"rejected": size == 3}).items():
        by_class = [outcome[truth == j].mean() for j in range(3)]
        assert [report[f"{name} in class {j}"] for j in range(3)] == pytest.approx(by_class)
        assert name == "right" or report[name] == pytest.approx(np.dot(by_class, PRIORS))
    assert report["selective error"] == pytest.approx(report["error"] / (1 - report["rejected"]))


@pytest.mark.parametrize(
    "priors", [[0.5, 0.5], [10, 30, 60], [0, 0.4, 0.6], {0: 0.5, 1: 0.5}, {7: 1}, "equal"]
)
def test_bad_priors_are_refused_by_name(priors):
    _, y, p = rows(200, 0)
    with pytest.raises(ValueError, match="priors"):
        given(priors=priors).fit(p, y)


def test_the_inner_classifiers_priors_are_kept():
    (X, y, _), new = rows(1500, 0), rows(20_000, 1, PRIORS)[0]
    model = ConstrainedClassifier(LinearDiscriminantAnalysis(priors=PRIORS), random_state=0).fit(X, y)
    assert model.predict_proba(new).mean(axis=0) == pytest.approx(PRIORS, abs=0.02)


def test_the_selective_rule_has_the_loss_of_a_linear_program():
    p, limit = rows(300, 0)[2], 0.03
    options = np.array([[(code >> j) & 1 for j in range(3)] for code in range(1, 8)])
    size, wrong = options.sum(axis=1), 1 - p @ options.T
    loss, excess = wrong + (1 - wrong) * 0.4 * (size - 1) / 2, wrong - limit * (size < 3)
    one_each = np.kron(np.eye(len(p)), np.ones(7))
    best = linprog(loss.ravel() / len(p), excess.reshape(1, -1), 0, one_each, np.ones(len(p))).fun
    rule = solve(class_selective(3, max_selective_error=limit, reject_cost=0.4), p)
    sets = rule.predict_set(p)
    assert (1 - (p * sets).sum(axis=1))[~sets.all(axis=1)].mean() <= limit + 1e-12
    assert rule.lower_bound == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("calibration", ["cv", "holdout"])
@pytest.mark.parametrize("priors", [None, PRIORS])
def test_the_error_among_answers_is_kept_without_rejecting_all(calibration, priors):
    (_, truth, new), found = rows(40_000, 100, priors), []
    limits = {"max_error": None, "max_selective_error": 0.05, "max_indistinct": 0, "priors": priors}
    for _, y, p in (rows(3000, seed) for seed in range(20)):
        sets = given(calibration=calibration, **limits).fit(p, y).predict_set(new)
        answered = ~sets.all(axis=1)
        found.append([errors(sets, truth).sum() / max(answered.sum(), 1), answered.mean()])
    error, answered = np.transpose(found)
    assert (error <= 0.05).sum() >= 16  # at a confidence of 90%, fewer has a chance of 4%
    assert error.mean() > 0.03
    assert answered.mean() > 0.45


def test_every_limit_holds_beside_the_others_with_groups():
    (_, y, p), (_, truth, new) = rows(6000, 0), rows(60_000, 1, PRIORS)
    limits = {
        "max_error": 0.06,
        "max_selective_error": 0.05,
        "max_class_error": {0: 0.1},
        "max_rejected": 0.4,
    }
    model = given(priors=PRIORS, error_cost={0: 3}, reject_cost=0.6, **limits).fit(p, y, np.arange(6000) // 3)
    report = model.report(new, truth).dropna(subset="limit")
    assert len(report) == 4
    assert (report["value"] <= report["limit"]).all()


@pytest.mark.parametrize("calibration", ["cv", "holdout"])
@pytest.mark.parametrize("max_error", [None, 0.05])
def test_many_class_limits_cost_no_more_than_thresholds(calibration, max_error):
    (_, y, p), (_, truth, new) = rows(3000, 0, k=10, gap=3), rows(50_000, 1, k=10, gap=3)
    sets = given(calibration=calibration, max_error=max_error, max_class_error=0.1).fit(p, y).predict_set(new)
    own = [np.sort(p[y == j, j]) for j in range(10)]
    plain = new >= [x[int(binom.ppf(0.01, len(x), 0.1)) - 1] for x in own]
    loss = [np.where(errors(s, truth), 1, (s.sum(axis=1) - 1) / 9).mean() for s in (sets, plain)]
    assert loss[0] <= 1.1 * loss[1]
    assert pd.Series(errors(sets, truth)).groupby(truth).mean().max() <= 0.1
    assert errors(sets, truth).mean() <= (max_error or 1)


@pytest.mark.parametrize("calibration", ["cv", "holdout"])
def test_distances_answer_as_the_rows_that_gave_them(calibration):
    (X, y, _), new = rows(600, 0), rows(300, 1)[0]
    plain, pairwise = (
        ConstrainedClassifier(
            KNeighborsClassifier(15, metric=metric), 0.1, None, 0.9, calibration, random_state=0
        )
        for metric in ("euclidean", "precomputed")
    )
    assert (pairwise.fit(cdist(X, X), y).predict_set(cdist(new, X)) == plain.fit(X, y).predict_set(new)).all()


def test_near_copies_get_a_warning_unless_a_search_routes_their_groups():
    X, y, _ = rows(200, 0)
    groups = np.arange(200).repeat(4)
    X, y = X[groups] + 0.01 * np.random.default_rng(0).normal(size=(800, 3)), y[groups]
    model = ConstrainedClassifier(LogisticRegression(), 0.1, random_state=0)
    with pytest.warns(UserWarning, match="near copies"):
        model.fit(X, y)
    with config_context(enable_metadata_routing=True), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        search = GridSearchCV(
            model.set_fit_request(groups=True), {}, scoring=mixlib.set_scorer, cv=GroupKFold(2)
        )
        search.fit(X, y, groups=groups)
    assert len(np.unique(search.best_estimator_.design_rows_.subjects)) == 200


def test_a_frozen_model_with_labels_of_another_type_names_them():
    X, y, _ = rows(400, 0, k=20)
    with pytest.raises(ValueError, match="not among the estimator's classes"):
        ConstrainedClassifier(FrozenEstimator(LogisticRegression().fit(X, y))).fit(X, y.astype(str))


@pytest.mark.parametrize("named", [True, False])
def test_the_command_answers_and_scores_a_file_of_scores(named, tmp_path, monkeypatch, capsys):
    (_, y, p), (_, truth, new) = rows(1000, 0), rows(400, 1)
    model = given(priors=PRIORS, max_selective_error=0.1)
    mixlib.save(model.fit(pd.DataFrame(p, columns=NAMES) if named else p, NAMES[y]), tmp_path / "rule.mixlib")
    assert (mixlib.load(tmp_path / "rule.mixlib").predict_set(new) == model.predict_set(new)).all()
    file = pd.DataFrame(new, columns=NAMES)[["eel", "cat", "dog"]].assign(animal=NAMES[truth])
    file.to_csv(tmp_path / "scores.csv", index=False)
    command = ["predict", "rule.mixlib", "scores.csv", "--out", "answers.csv"]
    monkeypatch.chdir(tmp_path)
    main(command)
    alone = model.predict_set(new).sum(axis=1) == 1
    answers = pd.read_csv(tmp_path / "answers.csv")["answer"]
    assert (answers[alone] == NAMES[model.predict_set(new).argmax(axis=1)][alone]).all()
    assert f"  error: {model.report(new, NAMES[truth]).loc['error', 'value']:.3f}" in "".join(
        capsys.readouterr()
    )


def test_an_array_is_refused_where_its_order_is_in_doubt():
    _, y, p = rows(300, 0)
    frame = pd.DataFrame(p, columns=NAMES)[["eel", "cat", "dog"]]
    with pytest.raises(ValueError, match="not in sorted order"):
        given().fit(frame, NAMES[y]).predict_set(frame.to_numpy())


def test_a_report_refuses_labels_of_another_type():
    _, y, p = rows(300, 0)
    with pytest.raises(ValueError, match="another type"):
        given().fit(p, y).report(p, y.astype(str))


@pytest.mark.parametrize(("shares", "has_moved"), [([0.8, 0.15, 0.05], False), (None, True)])
def test_a_file_is_compared_with_the_mix_of_the_priors(shares, has_moved, tmp_path, capsys):
    _, y, p = rows(1500, 0)
    mixlib.save(given(priors=[0.8, 0.15, 0.05]).fit(p, NAMES[y]), tmp_path / "rule.mixlib")
    pd.DataFrame(rows(1000, 1, shares)[2], columns=NAMES).to_csv(tmp_path / "new.csv", index=False)
    main(["predict", str(tmp_path / "rule.mixlib"), str(tmp_path / "new.csv")])
    assert ("have moved" in "".join(capsys.readouterr())) == has_moved


def test_many_class_limits_hold_over_the_rows_of_unequal_subjects():
    def study(n_subjects, sizes, rng):
        subject = np.arange(n_subjects).repeat(rng.choice(sizes, n_subjects))
        y, noise = rng.integers(6, size=n_subjects)[subject], rng.normal(size=(n_subjects, 6))[subject]
        return softmax(noise + 0.4 * rng.normal(size=noise.shape) + 2 * np.eye(6)[y], axis=1), y, subject

    rng = np.random.default_rng(0)
    new, truth, _ = study(60_000, [1], rng)
    model = given(max_error=None, max_class_error=0.1)
    answers = (model.fit(*study(700, [1, 1, 1, 20], rng)).predict_set(new) for _ in range(40))
    worst = np.array([pd.Series(errors(sets, truth)).groupby(truth).mean().max() for sets in answers])
    assert (worst > 0.1).sum() <= 7  # at a confidence of 90%, more has a chance of 4%
    assert worst.mean() > 0.02  # about 40 subjects of a class count, so one miss is 0.025


@pytest.mark.parametrize("form", [str.title, "p_{}".format, "P({})".format])
def test_names_that_nearly_match_the_classes_are_found_and_others_refused(form):
    _, y, p = rows(300, 0)
    frame, model = pd.DataFrame(p, columns=list(map(form, NAMES))).iloc[:, ::-1], given().fit(p, NAMES[y])
    assert (model.predict_set(frame) == model.predict_set(p)).all()
    assert (given().fit(frame, NAMES[y]).predict_set(frame) == model.predict_set(p)).all()
    with pytest.raises(ValueError, match="must be named by the classes"):
        model.predict_set(frame.set_axis(["x", "y", "z"], axis=1))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_the_numbers_of_columns_are_not_taken_for_labels_that_are_text(form):
    _, y, p = rows(600, 0, k=12, gap=4)
    labels = np.sort(np.arange(12).astype(str))
    assert (given().fit(form(p), labels[y]).predict(form(p)) == labels[p.argmax(axis=1)]).all()


def test_the_command_counts_subjects_as_the_model_did(tmp_path, capsys):
    _, y, p = rows(600, 0)
    model = given().fit(p, NAMES[y], pd.Series(range(600), name="patient"))
    mixlib.save(model, tmp_path / "rule.mixlib")
    file = (
        pd.DataFrame(p, columns=NAMES).assign(kind=NAMES[y], patient=range(600)).loc[np.arange(60).repeat(9)]
    )
    file.to_csv(tmp_path / "new.csv", index=False)
    main(["predict", str(tmp_path / "rule.mixlib"), str(tmp_path / "new.csv")])
    error = model.report(file[NAMES], file["kind"], file["patient"]).loc["error"]
    assert f"(95%: {error.low:.3f} to {error.high:.3f})" in "".join(capsys.readouterr())
