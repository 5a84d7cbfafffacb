"""Tables as they come: text, empty cells, fill values, skew and subjects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from sklearn.base import clone

from mixlib import GaussianMixture, MixtureClassifier
from mixlib.classify import validation
from mixlib.prepare.categories import MOST_LEVELS
from mixlib.prepare.warp import Warp

DENSITIES = pytest.mark.parametrize("density", [None, GaussianMixture()], ids=["default", "given"])


def blobs(seed, n=600):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 4)) + 3 * np.eye(3, 4, -1)[y], y


def fit(X, y, density=None, **settings):
    return MixtureClassifier(density, random_state=0, **settings).fit(X, y)


def mixed(seed, n=600):
    """The class is the colour, unless the flag reverses it. The number says nothing."""
    rng = np.random.default_rng(seed)
    colour, flag = rng.choice(["red", "green", "blue"], n), rng.random(n) < 0.5
    table = pd.DataFrame({"colour": colour, "size": rng.normal(size=n), "flag": flag})
    return table, (colour == "red") ^ flag


@DENSITIES
@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_text_and_booleans_are_categories(density, dtype):
    (table, y), (fresh, truth) = mixed(0), mixed(1)
    model = fit(table.astype({"colour": dtype}), y, density and GaussianMixture(3))
    assert model.score(fresh, truth) > 0.99
    assert model.columns_.all()
    assert pickle.loads(pickle.dumps(model)).score(fresh, truth) > 0.99
    assert_array_equal(model.predict(fresh[["size", "colour", "flag"]]), model.predict(fresh))


def test_an_array_of_objects_is_a_table_too():
    table, y = mixed(0)
    rows = table.to_numpy()
    assert_array_equal(fit(rows, y).predict_proba(rows), fit(table, y).predict_proba(table))


def test_a_table_of_categories_alone_has_no_far_rows():
    table, y = mixed(0)
    model = fit(table[["colour", "flag"]], y)
    posteriors, typicality = model.proba_and_typicality(table[["colour", "flag"]])
    assert_array_equal(posteriors.argmax(axis=1), y)
    assert np.ptp(typicality) == 0
    assert model.score(*model.sample(200)) > 0.95


def test_samples_have_the_tables_columns_and_levels():
    model = fit(*mixed(0))
    drawn, labels = model.sample(1000)
    assert list(drawn) == ["colour", "size", "flag"] and set(drawn["colour"]) == {"red", "green", "blue"}
    assert np.mean(((drawn["colour"] == "red") ^ drawn["flag"]) == labels) > 0.9


@pytest.mark.parametrize("often_missing", [False, True])
def test_a_new_level_is_a_missing_one(often_missing):
    table, y = mixed(0)
    table.loc[table.index[: 50 * often_missing], "colour"] = None
    model, rows = fit(table, y), table.tail(5)
    new, empty = (
        model.predict_proba(rows.assign(colour=["red", *4 * [level]])) for level in ("mauve", np.nan)
    )
    assert_array_equal(new, empty)
    assert abs(new - model.predict_proba(rows)).max() > 0.1
    assert_array_equal(model.predict_proba(rows.assign(colour="mauve")[-1:]), empty[-1:])
    with pytest.raises(ValueError, match="'mauve' in the column 'colour'"):
        model.predict(rows.assign(colour="mauve"))


def test_thousands_of_levels_cost_few_columns():
    X, y = blobs(0, 4000)
    codes = np.random.default_rng(1).integers(1500, size=len(X)).astype(str)
    table = (
        pd.DataFrame(X).assign(code="c" + codes, name="n" + np.arange(len(X)).astype(str)).rename(columns=str)
    )
    model = fit(table, y, criterion="likelihood")
    assert model.densities_[0].means_.shape[1] <= 4 + MOST_LEVELS + 1
    assert model.columns_.tolist() == [True] * 5 + [False]
    assert model.score(table, y) > 0.88


def test_dates_are_refused_by_name():
    table, y = mixed(0)
    with pytest.raises(ValueError, match="'day' holds dates"):
        fit(table.assign(day=pd.date_range("2020", periods=len(y))), y)


@DENSITIES
def test_an_empty_row_gets_the_priors_and_an_empty_column_is_left_out(density):
    table, y = mixed(0)
    model = fit(table.assign(none=np.nan), y, density, criterion="margin", early_stopping=False, max_iter=3)
    empty = pd.DataFrame({"colour": [None], "size": [np.nan], "flag": [None], "none": [1.0]})
    assert_allclose(model.predict_proba(empty), [model.priors_])
    assert model.columns_.tolist() == [True, True, True, False]


@DENSITIES
@pytest.mark.parametrize("fill", [-999, 1e20, 9.97e36])
def test_fill_values_and_masked_cells_are_empty_cells(density, fill):
    X, y = blobs(0)
    gaps = np.random.default_rng(1).random(X.shape) < 0.15
    filled, empty = np.where(gaps, fill, X), np.where(gaps, np.nan, X)
    with pytest.warns(UserWarning, match="Taken for missing"):
        model = fit(filled, y, density)
    expected = fit(empty, y, density).predict_proba(empty)
    assert_array_equal(model.predict_proba(filled), expected)
    masked = np.ma.masked_array(X, gaps)
    assert_array_equal(fit(masked, y, density).predict_proba(masked), expected)
    assert model.score(*blobs(1, 3000)) > 0.88


@DENSITIES
def test_being_missing_can_settle_the_class(density):
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 2
    X[y == 1, 0] = np.nan
    assert fit(X[:200], y[:200], density).score(X[200:], y[200:]) > 0.99


@pytest.mark.parametrize("kind", ["whole", "skewed"])
def test_the_class_can_lie_in_the_difference_of_two_columns(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    first = rng.integers(365, size=2000) if kind == "whole" else rng.lognormal(size=2000)
    gap = y if kind == "whole" else 0.15 * y + rng.normal(0, 0.03, 2000)
    X = np.column_stack([first, first + gap])
    assert fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.98


@pytest.mark.filterwarnings("ignore:Taken for missing")
@pytest.mark.parametrize("skew", [lambda X: np.exp(2 * X), lambda X: 1e6 - np.exp(X)], ids=["right", "left"])
def test_skewed_columns_give_the_error_of_their_logarithms(skew):
    (X, y), (fresh, truth) = blobs(0, 1000), blobs(1, 3000)
    assert fit(skew(X), y).score(skew(fresh), truth) > fit(X, y).score(fresh, truth) - 0.01


def test_a_warp_is_inverted_with_its_jacobian_and_keeps_far_rows_far():
    X, y = blobs(0)
    X[:, :2] = np.exp(X[:, :2])
    warp, rows = Warp.learn(X, y), np.vstack([X, 10 * X, -10 * X]) + 1e-3
    assert warp.columns.tolist() == [0, 1]
    assert_allclose(warp.inverse(warp(rows)), rows, atol=1e-9)
    slopes = (warp(rows + 1e-6) - warp(rows - 1e-6)) / 2e-6
    assert_allclose(warp.log_jacobian(rows), np.log(slopes).sum(axis=1), atol=1e-5)
    assert abs(warp(np.full((1, 4), 1e6))).min() > 1e3


def test_densities_and_samples_are_in_the_tables_own_units():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    model = fit(1000 * rng.lognormal(y)[:, None], y)
    assert model.choices_.warp
    grid = np.linspace(-2e3, 3e5, 200_000)
    assert_allclose(trapezoid(np.exp(model.class_log_density(grid[:, None])), grid, axis=0), 1, atol=1e-3)
    points = np.array([[300.0], [1000], [5000]])
    truth = stats.lognorm.logpdf(points, 1, scale=1000 * np.exp([0, 1]))
    assert_allclose(model.class_log_density(points), truth, atol=0.25)
    drawn, labels = model.sample(4000)
    assert stats.kstest(drawn[labels == 1, 0], stats.lognorm(1, scale=1000 * np.e).cdf).statistic < 0.05


def test_a_missing_cell_is_integrated_out_of_the_class_density():
    X, y = blobs(0)
    X = np.exp(X[:, :2] / 2)
    X[np.flatnonzero(y == 0)[:60], 1] = np.nan
    model, grid = fit(X, y), np.linspace(-10, 200, 100_000)
    assert model.table_.n_hints == 1
    joint = np.exp(model.class_log_density(np.column_stack([np.ones(len(grid)), grid])))
    assert_allclose(
        np.exp(model.class_log_density([[1, np.nan]])[0]), trapezoid(joint, grid, axis=0), rtol=1e-3
    )


@DENSITIES
def test_typicality_does_not_depend_on_which_cells_are_missing(density):
    (X, y), (fresh, truth) = blobs(0), blobs(1, 3000)
    units = [1e-6, 1, 1e6, 1]
    model, fresh = fit(X * units, y, density), fresh * units
    posteriors, complete = model.proba_and_typicality(fresh)
    assert_array_equal(posteriors, model.predict_proba(fresh))
    assert_allclose(complete, model.class_log_density(fresh))
    fresh[:, 1:3] = np.nan
    own = range(len(truth)), truth
    assert model.proba_and_typicality(fresh)[1][own].mean() == pytest.approx(complete[own].mean(), abs=0.15)
    assert model.proba_and_typicality([[1e-4, np.nan, np.nan, 0]])[1].max() < complete.max(axis=1).min()


def test_subjects_keep_the_search_from_learning_them_by_heart():
    rng, subjects = np.random.default_rng(0), np.repeat(range(30), 20)
    X = rng.normal(size=(30, 5))[subjects] + rng.normal(0, 0.1, (600, 5))
    y, strangers = subjects % 2, rng.normal(size=(500, 5))  # the class has nothing to do with the columns
    blind, told = fit(X, y), MixtureClassifier(random_state=0).fit(X, y, groups=subjects.astype(str))
    assert told.predict_proba(strangers).max(axis=1).mean() < 0.7
    assert blind.predict_proba(strangers).max(axis=1).mean() > 0.85
    with pytest.raises(ValueError, match="each of 600 rows"):
        told.fit(X, y, groups=subjects[1:])


def test_a_class_of_one_subject_stays_in_training_with_that_subjects_other_rows():
    subjects, codes = np.repeat(range(20), 5), np.arange(100) % 2
    codes[:2] = 2
    splits, _ = validation.split(codes, subjects, np.full(3, 1 / 3), np.random.default_rng(0))
    for train, test in splits:
        assert 0 in subjects[train] and not set(subjects[train]) & set(subjects[test])


@pytest.mark.parametrize("density", [None, GaussianMixture(1, "diag")], ids=["default", "given"])
def test_with_choices_repeats_a_fit_without_folds_even_if_a_class_is_absent(density, monkeypatch):
    X, y = blobs(0)
    X = np.exp(X @ (np.eye(4) + 0.5) / 2)
    model = fit(X, y, density, criterion="margin", priors=[0.5, 0.3, 0.2])
    monkeypatch.delattr(validation, "deal")
    again = clone(model.with_choices()).fit(X, y)
    assert again.choices_ == model.choices_ and again.temperature_ == model.temperature_
    assert abs(again.predict_proba(X) - model.predict_proba(X)).mean() < 0.01
    assert_allclose(model.with_choices().fit(X[y > 0], y[y > 0]).priors_, [0.6, 0.4])
