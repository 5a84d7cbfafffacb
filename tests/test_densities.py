import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from mixlib import AutoClass, GaussianMixture, GreedyMixture, Parzen, principal_axes
from mixlib.density import autoclass, em, parzen
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows

KINDS = ["full", "tied", "diag", "spherical", "orthogonal"]
X, LABELS = naive.clusters()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS[:4])
def test_em_follows_scikit_learn_from_the_same_start(kind):
    ones = {"full": np.tile(np.eye(2), (3, 1, 1)), "tied": np.eye(2), "diag": np.ones((3, 2))}
    precisions = ones.get(kind, np.ones(3)) / 9
    settings = {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3], "precisions_init": precisions}
    settings |= {"covariance_type": kind, "max_iter": 15, "tol": 0, "reg_covar": 0}
    ours, theirs = GaussianMixture(3, **settings).fit(X), mixture.GaussianMixture(3, **settings).fit(X)
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "n_iter_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-10)
    assert_allclose(ours.lower_bounds_, naive.lower_bounds(theirs, X), rtol=1e-8, atol=1e-10)
    for method in "score_samples", "bic", "aic":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-8)


def test_an_orthogonal_mixture_is_a_diagonal_one_on_the_principal_axes():
    axes = principal_axes(X)
    assert_allclose(axes.T @ np.cov(X.T) @ axes, np.diag(np.linalg.eigvalsh(np.cov(X.T))[::-1]), atol=1e-10)
    ours = GaussianMixture(3, "orthogonal", means_init=X[::100], tol=1e-9).fit(X)
    rotated = GaussianMixture(3, "diag", means_init=X[::100] @ axes, tol=1e-9).fit(X @ axes)
    assert_allclose(ours.rotation_, axes)
    assert_allclose(ours.means_, rotated.means_ @ axes.T, atol=1e-5)
    assert_allclose(ours.score_samples(X), rotated.score_samples(X @ axes), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_em_never_lowers_its_objective(kind, seed):
    rng = np.random.default_rng(seed)
    rows = np.round(rng.gamma(2, size=(150, rng.integers(1, 5))), rng.integers(0, 4))
    settings = {"reg_covar": ["auto", 0.3][seed % 2], "max_iter": 60, "tol": 0, "random_state": seed}
    assert np.diff(GaussianMixture(4, kind, **settings).fit(rows).lower_bounds_).min() > -1e-11


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_act_as_repeated_rows(kind):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    model = GaussianMixture(3, kind, random_state=0)
    assert_allclose(
        model.fit(X, sample_weight=weights).means_, model.fit(X.repeat(weights, axis=0)).means_, atol=1e-6
    )


DENSITIES = [*(GaussianMixture(3, kind) for kind in KINDS), GreedyMixture(), AutoClass(), Parzen()]


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_densities_integrate_to_one_and_their_samples_follow_them(density):
    density.set_params(random_state=0).fit(X @ [[1, 0.5], [0, 1]])
    grid = np.stack(np.meshgrid(*2 * [np.arange(-10, 25, 0.1)]), axis=-1).reshape(-1, 2)
    mass = np.exp(density.score_samples(grid)) * 0.01
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    rows = density.sample(100_000)[0]
    assert_allclose(rows.mean(axis=0), mass @ grid, atol=0.06)
    assert_allclose(np.cov(rows.T), np.cov(grid.T, aweights=mass, ddof=0), atol=0.3)


def test_no_stop_on_a_plateau_and_a_warning_at_max_iter():
    rows, labels = naive.clusters(n=300, centres=[(0,), (5,)])
    start = {
        "means_init": [[2.3], [2.7]],
        "precisions_init": np.full((2, 1, 1), 1 / 7),
        "weights_init": [0.5, 0.5],
    }
    assert abs(mixture.GaussianMixture(2, **start).fit(rows).means_ - 2.5).max() < 1  # so it is a plateau
    model = GaussianMixture(2, max_iter=5000, **start).fit(rows)
    assert model.converged_
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.9
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        assert not model.set_params(max_iter=5).fit(rows).converged_


def test_everything_belongs_to_the_best_start(monkeypatch):
    runs, run = [], em.run
    monkeypatch.setattr(
        em, "run", lambda *args, **more: runs.append((args[1], run(*args, **more))) or runs[-1][1]
    )
    model = GaussianMixture(7, n_init=8, random_state=0).fit(X)
    *finalists, (start, last) = runs[-3:]
    assert len(runs) == 8 + 4 + 2 + 1
    assert start[1] is max((end for _, end in finalists), key=lambda end: end.trace[-1]).mixture.means
    assert model.mixture_ is last.mixture
    assert (model.lower_bound_, model.n_iter_, model.converged_) == (last.trace[-1], len(last.trace), True)


def test_a_large_table_is_finished_on_all_of_its_rows():
    rows, _ = naive.clusters(n=10_000)
    model = GaussianMixture(3, random_state=0).fit(rows)
    assert_allclose(model.weights_ @ model.means_, rows.mean(axis=0), atol=1e-10)


@pytest.mark.parametrize("bandwidth", [0.4, [0.2, 3.0]])
def test_parzen_is_exact_in_the_tails_too(bandwidth):
    queries = np.vstack([X[::7] + 0.3, X[:5] * 1e3])
    expected = naive.parzen(X, queries, bandwidth * np.ones(2))
    assert_allclose(Parzen(bandwidth).fit(X).score_samples(queries), expected, rtol=1e-12)


def test_parzen_scores_each_row_under_the_other_folds():
    rng = np.random.default_rng(0)
    folds, weights = 1.0 * rng.integers(7, size=len(X)), rng.uniform(1, 3, len(X))
    widths, rows = np.array([0.3, 0.7]), PackedRows(X, weights, np.zeros(2))
    windows = (
        weights * np.exp(-(((X[:, None] - X) / widths) ** 2).sum(axis=2) / 2) * (folds[:, None] != folds)
    )
    own, factors = np.resize(folds, rows.weights.shape), np.tile(1 / widths, (len(X), 1, 1))
    found = parzen._held_out(rows.strips, own, X, np.log(weights), folds, factors)
    assert_allclose(found[: len(X)], np.log(windows.sum(axis=1)), rtol=1e-12, atol=1e-12)


def test_parzen_finds_the_best_held_out_bandwidth():
    rows, widths = X[::3], np.geomspace(0.2, 2, 100)
    others = [np.delete(rows, i, axis=0) for i in range(len(rows))]
    scores = [
        sum(naive.parzen(a, b[None], np.full(2, h)) for a, b in zip(others, rows, strict=True))
        for h in widths
    ]
    found = Parzen(isotropic=True, cv=len(rows)).fit(rows)
    assert found.bandwidth_ == pytest.approx(widths[np.argmax(scores)], rel=0.02)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_selectors_find_the_number_of_clear_clusters(size):
    centres = [(0, 0), (9, 1), (3, 10), (12, 12)][:size]
    samples = [naive.clusters(seed, centres=centres)[0] for seed in range(9)]
    searches = [AutoClass(random_state=0).fit(rows) for rows in samples]
    assert np.median([GreedyMixture(random_state=0).fit(rows).n_components_ for rows in samples]) == size
    assert (
        np.median([(found.n_components_, found.stable_size_) for found in searches], axis=0).tolist()
        == [size] * 2
    )


def test_greedy_em_passes_through_every_size_with_rising_likelihood():
    fits = [GreedyMixture(size, cv=None, guarded=False, random_state=0).fit(X) for size in range(1, 6)]
    assert [fit.n_components_ for fit in fits] == [1, 2, 3, 4, 5]
    assert np.diff([fit.score(X) for fit in fits]).min() > 0


def test_autoclass_takes_the_best_ranked_stable_try():
    rows = np.random.default_rng(0).uniform(size=(2000, 3))  # no clusters, so large clusterings are arbitrary
    found = AutoClass(random_state=0).fit(rows)
    tries = found.tries_
    assert tries.score.is_monotonic_decreasing
    assert set(autoclass.START_SIZES) <= set(tries.start_size)
    assert found.n_components_ == tries["size"].iloc[0]
    assert len(tries) == len(found.traces_) == found.n_tries + 1
    by_size = tries.groupby("size").agreement
    assert by_size.first()[1] == 1
    assert by_size.first().isna().drop(1).equals((by_size.size() == 1).drop(1))  # a lone try is unconfirmed
    assert tries.agreement.iloc[0] < autoclass.STABLE
    assert found.stable_size_ == tries["size"][tries.agreement >= autoclass.STABLE].iloc[0]
    assert autoclass.agreement(np.array([0, 0, 1, 1, 2]), np.array([1, 1, 0, 0, 0])) == 0.8


@pytest.mark.parametrize(
    ("density", "cause"),
    [
        (GaussianMixture(0), "n_components"),
        (GaussianMixture(400), "300 rows .* 400 components"),
        (GaussianMixture(covariance_type="round"), "covariance_type"),
        (GaussianMixture(reg_covar=-1), "reg_covar"),
        (GaussianMixture(max_iter=10**12), "over the limit"),
        (GaussianMixture(2, weights_init=[0.5, 0.6]), "weights_init"),
        (GaussianMixture(2, means_init=[[0, 0]]), "means_init"),
        (GaussianMixture(1, precisions_init=[[[1, 2], [2, 1]]]), "positive definite"),
        (GaussianMixture(150, reg_covar=0, n_init=1), "collapsed"),
        (GreedyMixture(cv=1), "cv"),
        (AutoClass(error=0), "error"),
        (Parzen("scott"), "bandwidth"),
    ],
    ids=repr,
)
def test_bad_settings_name_their_cause(density, cause):
    with pytest.raises(ValueError, match=cause):
        density.fit(X)


def test_a_huge_sample_is_refused():
    with pytest.raises(ValueError, match="over the limit of 8 GiB"):
        GaussianMixture().fit(X).sample(10**11)


def test_rounding_does_not_choose_between_starts_that_tie():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(40, 6)).repeat(2, axis=0) + 0.3 * rng.normal(size=(80, 6))
    nudged = [pairs * (1 + 1e-14 * rng.normal(size=pairs.shape)) for _ in range(10)]
    options = {"k": 35, "metric": np.ones((1, 6)), "n_runs": 5, "rounds": 0}
    seeds = [
        kmeans(points=rows, weights=np.ones(80), rng=np.random.default_rng(0), **options) for rows in nudged
    ]
    assert np.ptp(seeds, axis=0).max() < 1e-9
