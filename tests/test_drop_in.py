"""What scripts that were written for scikit-learn's GaussianMixture do with it."""

import copy
import pickle
from itertools import permutations

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from mixlib import GaussianMixture

X, LABELS = naive.clusters()
KINDS = "full", "tied", "diag", "spherical"
ARRAYS = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"
each_kind = pytest.mark.parametrize("kind", KINDS)


def test_it_has_every_public_name():
    ours, theirs = GaussianMixture().fit(X), mixture.GaussianMixture().fit(X)
    assert set(theirs.get_params()) <= set(ours.get_params())
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []


@each_kind
@pytest.mark.parametrize("spread", ["covariances_", "precisions_", "precisions_cholesky_"])
def test_setting_the_attributes_in_any_order_builds_a_model(kind, spread):
    theirs = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    for order in permutations(["weights_", "means_", spread]):
        ours = GaussianMixture(3, kind)
        for name in order:
            with pytest.raises(NotFittedError):
                ours.predict(X)
            setattr(ours, name, getattr(theirs, name))
        assert_allclose(pickle.loads(pickle.dumps(ours)).score_samples(X), theirs.score_samples(X))


@pytest.mark.parametrize("kind", ["full", "orthogonal"])
def test_an_edit_takes_effect_or_is_refused(kind):
    model = GaussianMixture(3, kind, random_state=0).fit(X)
    before = model.score_samples(X)
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] = 1
    model.means_ = model.means_ + 100
    assert_allclose(model.score_samples(X + 100), before)
    model.means_ = model.means_[:2]
    with pytest.raises(ValueError, match=r"weights_ must have shape \(2,\)"):
        model.score(X)
    model.weights_, model.covariances_ = [0.5, 0.5], model.covariances_[:2]
    assert model.predict_proba(X).shape == (300, 2)
    assert_allclose(model.fit(X).score_samples(X), before)


def edited(model, cut, names):
    model = copy.deepcopy(model)
    for name in names:
        setattr(model, name, cut(name, getattr(model, name)))
    return model


def twins(kind):
    """Our fit and scikit-learn's, with the same parameters, and their rows."""
    rows = load_iris().data
    ours, theirs = (
        GaussianMixture(3, kind, random_state=0).fit(rows),
        mixture.GaussianMixture(3, covariance_type=kind),
    )
    for name in ARRAYS:
        setattr(theirs, name, getattr(ours, name))
    return ours, theirs, rows


@each_kind
@pytest.mark.parametrize("components", [[2, 0, 1], [2, 1]], ids=["sorted", "cut down"])
def test_components_can_be_picked_from_each_array_in_any_order(kind, components):
    def cut(name, value):
        return value if kind == "tied" and name in ARRAYS[2:] else value[components]

    ours, theirs, rows = twins(kind)
    theirs = edited(theirs, cut, ARRAYS)
    for names in [*permutations(ARRAYS), *(["means_", spread, "weights_"] for spread in ARRAYS[2:])]:
        model = edited(ours, cut, names)
        assert_allclose(model.score_samples(rows), theirs.score_samples(rows))
        for name in ARRAYS:
            assert_allclose(getattr(model, name), getattr(theirs, name), atol=1e-9)
    assert model.sample(5)[1].max() < len(components)


@each_kind
def test_columns_can_be_cut_from_each_array_in_any_order(kind):
    def cut(name, value):
        if name == "weights_" or (kind == "spherical" and name != "means_"):
            return value
        return value[..., :2, :2] if kind in ("full", "tied") and name != "means_" else value[:, :2]

    ours, theirs, rows = twins(kind)
    expected = edited(theirs, cut, ARRAYS).score_samples(rows[:, :2])
    for names in [*permutations(ARRAYS[1:]), *permutations(ARRAYS[1:3])]:
        assert_allclose(edited(ours, cut, names).score_samples(rows[:, :2]), expected)


def test_an_orthogonal_mixture_keeps_its_axes_when_sorted_and_names_them_when_cut():
    model = GaussianMixture(3, "orthogonal", random_state=0).fit(X)
    assert_allclose(
        edited(model, lambda _, value: value[::-1], ARRAYS).score_samples(X), model.score_samples(X)
    )
    with pytest.raises(ValueError, match=r"rotation_ must have shape \(1, 1\)"):
        edited(model, lambda _, value: value[:, :1], ARRAYS[1:]).score(X[:, :1])


@each_kind
def test_warm_starts_of_one_iteration_add_up_to_one_run(kind):
    rows, settings = X[LABELS == 0], {"n_init": 1, "tol": 1e-3, "random_state": 0}
    whole = GaussianMixture(2, kind, **settings).fit(rows)
    steps = GaussianMixture(2, kind, max_iter=1, warm_start=True, **settings)
    for _ in range(whole.n_iter_ - 1):
        with pytest.warns(ConvergenceWarning):
            steps.fit(rows)
    assert steps.fit(rows).converged_
    assert_allclose(steps.means_, whole.means_)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_kind_of_start_finds_clear_clusters(method):
    model = GaussianMixture(3, init_params=method, random_state=np.random.RandomState(0))
    assert adjusted_rand_score(LABELS, model.fit_predict(X)) > 0.97


def test_bic_chooses_no_worse_than_scikit_learn():
    rows = load_iris().data
    ours, theirs = (
        min(
            estimator(k, covariance_type=kind, random_state=0).fit(rows).bic(rows)
            for k in range(1, 6)
            for kind in KINDS
        )
        for estimator in (GaussianMixture, mixture.GaussianMixture)
    )
    assert ours < theirs + 0.5


def test_weights_that_span_300_orders_of_magnitude():
    rows, centres = np.random.default_rng(0).uniform(-10, 10, (20_000, 2)), [[-4, 0], [2, 2], [5, -6]]
    weights = sum(np.exp(-((rows - centre) ** 2).sum(axis=1) / 0.18) for centre in centres)
    for scale in 1e-5, 1e300:
        model = GaussianMixture(3, random_state=0).fit(rows, sample_weight=scale * weights)
        assert_allclose(model.means_[model.means_[:, 0].argsort()], centres, atol=0.15)


def test_a_component_that_dies_is_reported():
    with pytest.warns(ConvergenceWarning, match="only 3 of the 4 components"):
        assert GaussianMixture(4, means_init=[*X[::100], [1e3, 1e3]]).fit(X).n_components_ == 3


def test_a_large_table_keeps_its_small_distant_cluster():
    rows = np.vstack([naive.clusters(n=20_000)[0], np.random.default_rng(0).normal(200, 1, (12, 2))])
    assert GaussianMixture(4, random_state=0).fit(rows).weights_.min() == pytest.approx(12 / len(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_large_tied_fit_follows_scikit_learn():
    rows = naive.clusters(n=3000, centres=100 + 2 * np.eye(3, 20))[0]
    settings = {"weights_init": [0.2, 0.3, 0.5], "means_init": rows[::3000], "precisions_init": np.eye(20)}
    settings |= {"covariance_type": "tied", "max_iter": 5, "tol": 0, "reg_covar": 0}
    ours, theirs = GaussianMixture(3, **settings).fit(rows), mixture.GaussianMixture(3, **settings).fit(rows)
    for name in "weights_", "means_", "covariances_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(ours.lower_bounds_, naive.lower_bounds(theirs, rows), atol=1e-8)
