"""Missing cells, fill values and mostly-zero columns, in every density."""

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from mixlib import AutoClass, GaussianMixture, GreedyMixture, Parzen, principal_axes

X, LABELS = naive.clusters(n=200, centres=100 + 8 * np.eye(3, 4, -1))
KINDS = "full", "tied", "diag", "spherical", "orthogonal"
CHOOSERS = [GreedyMixture(), AutoClass(), Parzen()]
DENSITIES = [*(GaussianMixture(3, kind) for kind in KINDS), *CHOOSERS]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=repr)


def fit(estimator, rows):
    return clone(estimator).set_params(random_state=0).fit(rows)


def with_gaps(rows, share, value=np.nan):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, value, rows)


@each(DENSITIES)
def test_a_row_with_a_missing_cell_has_the_density_of_the_others(estimator):
    model, grid = fit(estimator, with_gaps(X[:, :2], 0.1)), np.arange(80, 130, 0.02)
    joint = np.exp(model.score_samples(np.column_stack([np.full(len(grid), 101), grid])))
    assert model.score_samples([[101, np.nan]]) == pytest.approx(np.log(0.02 * joint.sum()), abs=1e-6)
    assert_allclose(model.impute([[101, np.nan]]), [[101, np.average(grid, weights=joint)]])
    assert model.score_samples([[np.nan, np.nan]]) == pytest.approx(0, abs=1e-9)


def test_em_with_missing_cells_follows_its_naive_twin():
    rows, start = with_gaps(X[::10] - 100, 0.3), naive.random_mixture(np.random.default_rng(0), 2, 4, True)
    settings = {"weights_init": start[0], "means_init": start[1], "precisions_init": np.linalg.inv(start[2])}
    with pytest.warns(UserWarning, match="did not converge"):
        model = GaussianMixture(2, reg_covar=0, max_iter=3, **settings).fit(rows)
    for _ in range(3):
        _, shares, completed, conditional = naive.e_step_with_gaps(rows, *start)
        means = np.einsum("nk,nkd->kd", shares / shares.sum(axis=0), completed)
        scatter = (completed - means)[..., None] * (completed - means)[:, :, None] + conditional
        start = shares.mean(axis=0), means, np.einsum("nk,nkij->kij", shares / shares.sum(axis=0), scatter)
    for found, expected in zip((model.weights_, model.means_, model.covariances_), start, strict=True):
        assert_allclose(found, expected, atol=1e-9)


def test_the_truth_is_recovered_when_cells_are_missing_at_random():
    rng, covariance = np.random.default_rng(0), [[1, 0.8], [0.8, 1]]
    noise, means = rng.multivariate_normal([0, 0], covariance, 20_000), np.array([[0, 0], [10, 5]])
    rows = noise + means[np.arange(20_000) % 2]
    rows[noise[:, 0] > 0.3, 1] = np.nan  # whether it is missing depends on the other column
    model = fit(GaussianMixture(2), rows)
    assert_allclose(np.sort(model.means_, axis=0), means, atol=0.05)
    assert_allclose(model.covariances_, [covariance] * 2, atol=0.05)
    filled = fit(GaussianMixture(2), np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows))
    assert abs(np.sort(filled.means_, axis=0) - means).max() > 0.5


@each(CHOOSERS)
@pytest.mark.parametrize(("value", "share"), [(-999, 0.15), (-32768, 0.33), (1e20, 0.01), (9.97e36, 0.05)])
def test_fill_values_give_what_empty_cells_give(estimator, value, share):
    filled, empty = with_gaps(X, share, value), with_gaps(X, share)
    with pytest.warns(UserWarning, match="Taken for missing"):
        model = fit(estimator, filled)
    assert model.fill_values_ == dict.fromkeys(range(4), [value])
    assert_array_equal(model.score_samples(filled), fit(estimator, empty).score_samples(empty))
    assert model.score(X) > fit(estimator, X).score(X) - 0.6
    if hasattr(model, "predict"):
        assert adjusted_rand_score(LABELS, model.predict(X)) > 0.97


@each(CHOOSERS)
@pytest.mark.parametrize("value", [0, 1023])
def test_a_real_value_far_from_the_rest_is_taken_as_it_is(estimator, value):
    rows = X.copy()
    rows[:5, 2] = value
    model = fit(estimator, rows)
    assert model.fill_values_ == {}
    assert_array_equal(model.impute(rows), rows)
    assert model.score_samples(rows)[:5].max() < np.quantile(model.score_samples(rows), 0.3)
    if hasattr(model, "predict"):
        assert adjusted_rand_score(LABELS[5:], model.predict(rows[5:])) > 0.97


@each(CHOOSERS)
def test_the_missing_values_can_be_listed_or_ruled_out(estimator):
    zeros, nines, empty = with_gaps(X, 0.1, 0), with_gaps(X, 0.1, -999), with_gaps(X, 0.1)
    listed = fit(clone(estimator).set_params(missing_values=[0]), zeros)
    assert_array_equal(listed.score_samples(zeros), fit(estimator, empty).score_samples(empty))
    assert_array_equal(fit(clone(estimator).set_params(missing_values=None), nines).impute(nines), nines)
    with pytest.raises(ValueError, match="missing_values must be"):
        fit(clone(estimator).set_params(missing_values=-999), X)


@each(CHOOSERS)
def test_a_wild_value_is_left_out_of_the_fit_but_is_still_an_outlier(estimator):
    rows = X.copy()
    rows[5, 2] = 1e7
    with pytest.warns(UserWarning, match="1e.07 in column 2"):
        assert fit(estimator, rows).score_samples(rows).argmin() == 5


@each(DENSITIES)
def test_an_empty_column_is_left_out(estimator):
    model = fit(estimator, np.column_stack([X, np.full(len(X), np.nan)]))
    found = model.score_samples(np.column_stack([X, np.arange(len(X))]))
    assert_allclose(found, fit(estimator, X).score_samples(X), atol=0.05)


def test_masked_cells_and_pandas_own_missing_values():
    rows = with_gaps(X.round(), 0.1)
    expected = fit(GaussianMixture(3), rows)
    for table in np.ma.masked_equal(np.nan_to_num(rows).astype(int), 0), pd.DataFrame(rows, dtype="Int64"):
        assert_array_equal(fit(GaussianMixture(3), table).means_, expected.means_)
    assert_allclose(expected.predict_proba(np.full((1, 4), np.nan))[0], expected.weights_)
    assert_allclose(principal_axes(pd.DataFrame(X)), principal_axes(X))


@each([*DENSITIES[:3:2], *CHOOSERS[:2]])
@pytest.mark.parametrize("kind", ["skewed", "uniform", "flag", "count"])
@pytest.mark.parametrize("share", [0.05, 0.3])
def test_an_irrelevant_column_that_is_mostly_zero(estimator, kind, share):
    scores = []
    for rng in map(np.random.default_rng, range(3)):
        values = {"skewed": rng.lognormal(size=600), "uniform": rng.random(600), "count": rng.poisson(3, 600)}
        rows = np.column_stack([X, (rng.random(600) < share) * values.get(kind, 1)])
        scores.append(adjusted_rand_score(LABELS, fit(estimator, rows).predict(rows)))
    assert np.mean(scores) > 0.95


@pytest.mark.parametrize("share", [0.02, 0.11, 0.5])
def test_one_gaussian_has_the_sample_covariance_of_a_flag(share):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=2000), rng.random(2000) < share])
    assert_allclose(GaussianMixture(1).fit(rows).covariances_[0], np.cov(rows.T), rtol=0.01)


@each(DENSITIES)
def test_no_row_needs_to_be_complete(estimator):
    rows = X.copy()
    rows[np.arange(len(X)), np.arange(len(X)) % 4] = np.nan
    assert fit(estimator, rows).score(X) > fit(estimator, X).score(X) - 1


def test_a_total_tells_a_missing_part_although_the_training_rows_have_gaps():
    rows = np.column_stack([X[:, :2], X[:, :2].sum(axis=1)])
    model = fit(GreedyMixture(), with_gaps(rows, 0.3))
    assert_allclose(model.impute(rows * [1, np.nan, 1]), rows, atol=0.05)
