"""Inputs on which mixture libraries tend to fail, put to every estimator that they can reach."""

import pickle
import signal

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixlib import AutoClass, ConstrainedClassifier, GaussianMixture, GreedyMixture, MixtureClassifier, Parzen

X, LABELS = naive.clusters()
Y = np.where(
    np.arange(len(X)) % 10 == 0, (LABELS + 1) % 3, LABELS
)  # some overlap, so posteriors aren't all 0 or 1
ORTHOGONAL = GaussianMixture(3, "orthogonal")
CLUSTERERS = [GaussianMixture(3), GaussianMixture(3, "diag"), ORTHOGONAL, GreedyMixture(), AutoClass()]
DENSITIES = [*CLUSTERERS, Parzen()]
CLASSIFIERS = [
    MixtureClassifier(),
    MixtureClassifier(GreedyMixture()),
    MixtureClassifier(AutoClass()),
    MixtureClassifier(Parzen()),
    MixtureClassifier(GaussianMixture(2), "mce"),
    MixtureClassifier(GaussianMixture(2, "diag"), "mmp"),
    MixtureClassifier(GaussianMixture(2, "diag"), "margin", learn_transform=True),
]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: " ".join(repr(e).split()))


def fit(estimator, rows, y=Y):
    return clone(estimator).set_params(random_state=0).fit(rows, y)


def answers(estimator, rows, y=Y):
    model = fit(estimator, rows, y)
    return model.predict_proba(rows) if is_classifier(model) else model.score_samples(rows)


def finds(estimator, rows, labels=LABELS):
    return adjusted_rand_score(labels, fit(estimator, rows).predict(rows)) > 0.97


@each(DENSITIES + CLASSIFIERS)
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e8), (1e-6, 0), (1e6, 0), ([1, 1e9], 0)], ids=str)
def test_units_change_only_the_jacobian(estimator, scale, shift):
    if estimator is ORTHOGONAL and np.ndim(scale):  # principal axes do depend on the columns' relative units
        assert finds(estimator, X * scale)
        return
    jacobian = 0 if is_classifier(estimator) else np.log(scale * np.ones(2)).sum()
    assert_allclose(answers(estimator, X * scale + shift) + jacobian, answers(estimator, X), atol=1e-4)


@each(CLUSTERERS)
def test_single_precision_far_from_the_origin(estimator):
    means = fit(estimator, (X + 1e4).astype(np.float32)).means_
    assert_allclose(np.sort(means, axis=0) - 1e4, np.sort(fit(estimator, X).means_, axis=0), atol=1e-2)


@each([*DENSITIES, *CLASSIFIERS[:4]])
def test_the_order_of_rows_changes_nothing(estimator):
    order = np.random.default_rng(0).permutation(len(X))
    assert_allclose(answers(estimator, X[order], Y[order]), answers(estimator, X)[order], atol=1e-6)


@each([GaussianMixture(2), GaussianMixture(2, "orthogonal"), GreedyMixture()])
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4])
@pytest.mark.parametrize("seed", range(4))
def test_long_thin_parallel_clusters(estimator, angle, seed):
    rows, labels = naive.clusters(seed, 200, [(0, 0), (0, 10)])
    rows = rows * [20, 0.1] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    if getattr(estimator, "n_components", None):
        assert finds(estimator, rows, labels)
    else:  # it may spend a component more, but none spans both clusters
        found = fit(estimator, rows).predict(rows)
        assert pd.crosstab(found, labels).min(axis=1).max() == 0
        assert found.max() < 4


@each(DENSITIES + CLASSIFIERS)
@pytest.mark.parametrize("extra", [np.full(len(X), 0.1), X.sum(axis=1)], ids=["constant", "sum"])
def test_a_redundant_column(estimator, extra):
    wider = np.column_stack([X, extra])
    assert np.isfinite(answers(estimator, wider)).all()
    if is_classifier(estimator):
        assert_allclose(answers(estimator, wider), answers(estimator, X))
        drawn = fit(estimator, wider).sample(5)[0]
        assert_allclose(drawn[:, 2], drawn[:, :2].sum(axis=1) if np.ptp(extra) else 0.1, atol=1e-9)
    elif isinstance(estimator, Parzen):
        assert fit(estimator, wider).bandwidth_ == fit(estimator, X).bandwidth_
    else:
        assert finds(estimator, wider)


@each(CLASSIFIERS)
def test_a_column_constant_in_one_class(estimator):
    rows = np.column_stack([X, np.where(LABELS == 0, 0.5, np.random.default_rng(0).normal(size=len(X)))])
    model = fit(estimator, rows, LABELS)
    assert np.isfinite(model.class_log_density(rows)).all()
    assert model.score(rows, LABELS) > 0.99
    assert_allclose(answers(estimator, rows * [1, 1, 1e-7], LABELS), model.predict_proba(rows), atol=1e-4)


@each([GreedyMixture(), AutoClass()])
@pytest.mark.parametrize("step", [1, 2, 3])
def test_rounding_makes_no_spikes(estimator, step):
    assert fit(estimator, np.round(X / step) * step).n_components_ in (3, 4)


def test_rounding_keeps_the_bandwidth():
    assert 0.7 < fit(Parzen(), np.round(X)).bandwidth_ / fit(Parzen(), X).bandwidth_ < 2


@each([*DENSITIES, *CLASSIFIERS[:4]])
def test_every_row_twice(estimator):
    twice = answers(estimator, np.tile(X, (2, 1)), np.tile(Y, 2))
    assert_allclose(twice[: len(X)], answers(estimator, X), atol=1e-3)


@each(DENSITIES)
@pytest.mark.parametrize("distinct", [1, 2])
def test_fewer_distinct_rows_than_components(estimator, distinct):
    rows = np.tile(X[:distinct], (50, 1))
    if isinstance(estimator, GaussianMixture):
        with pytest.warns(UserWarning, match=f"only {distinct} of the 3 components"):
            assert np.isfinite(answers(estimator, rows)).all()
    else:
        assert np.isfinite(answers(estimator, rows)).all()


@pytest.mark.parametrize("criterion", ["likelihood", "mmp"])
@pytest.mark.parametrize("few", [1, 2, 5])
def test_a_class_with_fewer_rows_than_columns(criterion, few):
    rows, labels = naive.clusters(centres=np.eye(3, 12) * 9)
    assert (
        fit(MixtureClassifier(criterion=criterion), rows[: 200 + few], labels[: 200 + few]).score(
            rows, labels
        )
        > 0.95
    )


@each(DENSITIES + CLASSIFIERS)
def test_a_row_a_million_deviations_away(estimator):
    model, far = fit(estimator, X), np.array([[1e6, -1e6]])
    assert np.isfinite(
        model.class_log_density(far) if is_classifier(model) else model.score_samples(far)
    ).all()
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(far).sum() == pytest.approx(1)


@each([*CLASSIFIERS[:5], GreedyMixture(), AutoClass(), GaussianMixture(4)])
def test_a_wild_row_among_those_fitted(estimator):
    model = fit(estimator, np.vstack([X, [1e6, -1e6]]), np.append(LABELS, 0))
    assert adjusted_rand_score(LABELS, model.predict(X)) > 0.95


@each([GaussianMixture(4), GreedyMixture(), AutoClass(), CLASSIFIERS[0], CLASSIFIERS[4]])
@pytest.mark.parametrize("value", [-9999, 99999999, 1e12])
@pytest.mark.parametrize("cells", [np.s_[0], np.s_[0, 1], np.s_[:24, 1]], ids=["row", "cell", "column"])
def test_a_fill_value_spoils_no_other_row(estimator, value, cells):
    order = np.random.default_rng(0).permutation(300)
    clean, labels = (part[order] for part in naive.clusters(centres=8 * np.eye(3, 4)))
    rows = clean.copy()
    rows[cells] = value
    assert adjusted_rand_score(labels, fit(estimator, rows, labels).predict_proba(clean).argmax(axis=1)) > 0.9


@each([GaussianMixture(4), CLASSIFIERS[0]])
@pytest.mark.parametrize("count", [1, 4])
def test_a_fill_value_beyond_all_precision_is_harmless_or_named(estimator, count):
    clean, labels = naive.clusters(centres=8 * np.eye(3, 6))
    rows = clean.copy()
    rows[::75][:count, 1] = 9.97e36
    try:  # which of the two depends on how the processor rounds
        model = fit(estimator, rows, labels)
    except ValueError as error:
        assert "farthest value is 9.97e+36" in str(error)
    else:
        assert adjusted_rand_score(labels, model.predict(clean)) > 0.9


def test_a_collapse_beside_a_fill_value_names_it():
    with pytest.raises(ValueError, match=r"farthest value is 9.97e\+36"):
        fit(GaussianMixture(4, reg_covar=0), np.vstack([X, [0, 9.97e36]]))


@pytest.mark.parametrize("d", [4, 8])
def test_greedy_em_finds_clusters_that_lie_along_one_column(d):
    samples = (naive.clusters(seed, centres=np.outer([0, 9, 18], np.eye(d)[0])) for seed in range(10))
    assert sum(finds(GreedyMixture(), *sample) for sample in samples) >= 8


@each([*DENSITIES, CLASSIFIERS[0]])
@pytest.mark.parametrize("value", [-np.inf, 1e200])
def test_values_that_are_too_large_are_named(estimator, value):
    table = pd.DataFrame(X.copy(), columns=["height", "weight"])
    model = fit(estimator, table)
    table.loc[7, "weight"] = value
    for call in model.fit, model.score:
        with pytest.raises(ValueError, match="column 'weight', row 7"):
            call(table, Y)


@pytest.mark.parametrize(
    "labels", [[*Y[:-1], np.nan], [*map(str, Y[:-1]), np.nan], pd.Series([*map(str, Y[:-1]), None])]
)
def test_a_missing_label_is_named(labels):
    with pytest.raises(ValueError, match="label of row 299 is missing"):
        MixtureClassifier().fit(X, labels)


@each([*DENSITIES, *CLASSIFIERS[::5]])
def test_any_kind_of_array_and_a_pickle_give_the_same_result(estimator):
    whole = np.round(X * 100)
    expected, frozen = answers(estimator, whole.copy()), whole.copy()
    frozen.flags.writeable = False
    for rows in (
        whole.astype(int),
        np.asfortranarray(whole),
        whole.repeat(2, axis=1)[:, ::2],
        frozen,
        pd.DataFrame(whole),
        whole,
    ):
        assert_array_equal(answers(estimator, rows), expected)
        assert_array_equal(rows, frozen)
    model = fit(estimator, whole)
    assert pickle.loads(pickle.dumps(model)).score(whole, Y) == model.score(whole, Y)


def test_pipelines_and_grid_search():
    table = pd.DataFrame(X, columns=["height", "weight"]).sample(frac=1, random_state=0)
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    assert GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}).fit(table).best_index_ == 2
    search = GridSearchCV(MixtureClassifier(Parzen()), {"density__bandwidth": [1e-3, 1.0]})
    assert search.fit(table, Y[table.index]).best_params_ == {"density__bandwidth": 1.0}


@parametrize_with_checks(
    [
        *(GaussianMixture(2, kind, n_init=2) for kind in ("full", "diag", "orthogonal")),
        GreedyMixture(),
        AutoClass(2),
        Parzen(),
        MixtureClassifier(),
        MixtureClassifier(GaussianMixture(1, "diag"), "mmp", max_iter=2),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@each([*DENSITIES, CLASSIFIERS[0], ConstrainedClassifier(CLASSIFIERS[3], 0.3)])
def test_a_failed_fit_leaves_the_estimator_as_it_was(estimator):
    wide, model = np.full((len(X), 50), np.inf), clone(estimator)
    with pytest.raises(ValueError, match="infinite"):
        model.fit(wide, Y)
    with pytest.raises(NotFittedError):
        model.score(X, Y)
    before = model.fit(X, Y).score(X, Y)
    with pytest.raises(ValueError, match="infinite"):
        model.fit(wide, Y)
    assert model.score(X, Y) == before
    with pytest.raises(ValueError, match="50 features"):
        model.score(np.zeros_like(wide), Y)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("delay", [0.02, 0.05, 0.1, 0.15])
def test_ctrl_c_arrives_as_itself(delay):
    rows, endless = (
        np.random.default_rng(0).normal(size=(8000, 30)),
        GaussianMixture(9, tol=0, max_iter=10**5),
    )
    GaussianMixture(2).fit(X)  # compiling takes its own course
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            endless.fit(rows)
    finally:
        signal.signal(signal.SIGALRM, previous)


@each([GreedyMixture(), AutoClass(), GaussianMixture(3)])
@pytest.mark.parametrize("decimals", [2, 3])
def test_a_sum_column_saved_with_few_decimals(estimator, decimals):
    assert finds(estimator, np.column_stack([X, X.sum(axis=1)]).round(decimals))


def test_a_nearly_redundant_column_can_hold_all_the_information():
    rng = np.random.default_rng(0)
    start = 1.7e9 + 3e7 * rng.random(len(X))
    times = np.column_stack([start, start + 10 + 8 * LABELS + rng.normal(size=len(X))])
    model = fit(MixtureClassifier(), times, LABELS)
    assert model.score(times, LABELS) > 0.99
    assert model.score(*model.sample(500)) > 0.99


def test_three_thin_parallel_clusters_are_nearly_always_found():
    samples = (naive.clusters(seed, 200, [(0, 0), (0, 10), (0, 20)]) for seed in range(20))
    turn = np.diag([20, 0.1]) @ [[0.8, 0.6], [-0.6, 0.8]]
    assert sum(finds(GaussianMixture(3), rows @ turn, labels) for rows, labels in samples) >= 17


@pytest.mark.parametrize("seed", range(4))
def test_greedy_em_finds_clusters_among_many_columns_of_noise(seed):
    rows, labels = naive.clusters(seed, 150, 10 * np.eye(3, 20))
    assert finds(GreedyMixture(), rows, labels)


@pytest.mark.parametrize(
    "labels",
    [pd.Series(2**60 + Y, dtype="Int64"), pd.Series(Y > 0, dtype="boolean"), pd.Series(Y, dtype=object)],
)
def test_pandas_labels_come_back_as_given(labels):
    classes = fit(MixtureClassifier(GaussianMixture()), X, labels).classes_.tolist()
    assert list(map(repr, classes)) == list(map(repr, sorted(set(labels.tolist()))))


def test_a_column_of_text_is_named():
    with pytest.raises(ValueError, match="'colour' holds text"):
        GaussianMixture().fit(pd.DataFrame({"size": [1, 2], "colour": ["red", "blue"]}))


@each([GaussianMixture(3), GreedyMixture(), AutoClass(), *CLASSIFIERS[::4]])
def test_progress_is_shown_only_when_asked(estimator, capsys):
    fit(estimator, X)
    assert capsys.readouterr().err == ""
    fit(clone(estimator).set_params(verbose=True), X)
    assert "/s]" in capsys.readouterr().err
