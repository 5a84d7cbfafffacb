import multiprocessing

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from mixlib import GaussianMixture, MixtureClassifier, Parzen, simd
from mixlib.density import em, greedy, prior
from mixlib.density.fast import candidates, incomplete, kernels
from mixlib.density.fast.factors import factorise
from mixlib.density.fast.kmeans import kmeans
from mixlib.density.fast.rows import PackedRows
from mixlib.density.mixture import IDENTITY, Mixture
from mixlib.jit import in_pieces

SHAPES = [(5, 1, 1), (33, 2, 3), (300, 3, 70), (1001, 7, 2), (20_000, 18, 5)]  # rows, columns, components
shapes = pytest.mark.parametrize(("n", "d", "k"), SHAPES)
both_kinds = pytest.mark.parametrize("full", [False, True])


def test_exp_and_log_match_numpy():
    @numba.njit
    def apply(x, out):
        for i in range(0, len(x), simd.LANES):
            simd.store(out, (0, i), simd.exp(simd.load(x, (i,))))
            simd.store(out, (1, i), simd.log(simd.load(out, (2, i))))

    x = np.append([-np.inf, -1e300], np.linspace(-320, 600, 6398))
    positive = np.geomspace(1e-200, 1e200, len(x))
    out = np.array([x, x, positive])
    apply(x, out)
    assert_allclose(out[0], np.where(x < simd.UNDERFLOW, 0, np.exp(x)), rtol=2e-13)
    assert_allclose(out[1], np.log(positive), rtol=1e-14, atol=1e-15)


def test_sums_over_rows_have_one_order_at_any_vector_width():
    """Products with these shares are exact, so only the order of the sum can change its last bit."""
    rng = np.random.default_rng(0)
    X, shares = rng.normal(size=(256, 6)), 2.0 ** -rng.integers(9, size=(256, 1))
    Z, packed = (PackedRows(rows, np.ones(256), 0 * rows[0]).strips for rows in (X, shares))
    moments = np.zeros((1, 3, 6))
    kernels.accumulate(Z, packed, np.zeros((1, 6)), Z.copy(), moments)
    sums = sum(sum((shares * X).reshape(-1, 4, 8, 6)))  # down the strips, then across their four parts
    while len(sums) > 1:
        sums = sum(np.split(sums, 2))
    assert_array_equal(moments[0, 1], sums[0])


@shapes
@both_kinds
def test_log_densities_and_responsibilities(n, d, k, full):
    rng = np.random.default_rng(n)
    X, centre, transform = (
        rng.normal(size=(n, d)),
        rng.normal(size=d),
        np.eye(d) + rng.normal(size=(d, d)) / d,
    )
    parts = naive.random_mixture(rng, k, d, full)
    log_density, shares = Mixture(*parts, centre, transform).evaluate(X, responsibilities=True)
    expected = naive.e_step((X - centre) @ transform.T, *parts)
    assert_allclose(log_density, expected[0] + np.log(abs(np.linalg.det(transform))), rtol=1e-11)
    assert_allclose(shares, expected[1], atol=1e-11)


@shapes
@both_kinds
def test_one_weighted_iteration(n, d, k, full):
    rng = np.random.default_rng(n)
    X, weights, blur = rng.normal(size=(n, d)), rng.uniform(size=n), rng.uniform(0, 0.1, d)
    start = naive.random_mixture(rng, k, d, full)
    run = em.run(PackedRows(X, weights, np.zeros(d)), start, em.MStep(blur), max_iter=1, tol=0.0)
    penalty = np.linalg.inv(naive.as_full(start[2])).diagonal(axis1=1, axis2=2) @ blur / 2
    log_density, shares = naive.e_step(X, start[0] * np.exp(-penalty), *start[1:])
    expected = naive.m_step(X, shares * weights[:, None], full)
    assert_allclose(run.trace, np.average(log_density, weights=weights), rtol=1e-11)
    assert_allclose(run.mixture.weights, expected[0], rtol=1e-10)
    assert_allclose(run.mixture.means, expected[1], atol=1e-10)
    assert_allclose(run.mixture.covariances, expected[2] + (np.diag(blur) if full else blur), atol=1e-10)


@shapes
@both_kinds
def test_a_large_table_gives_the_same_sums_before_and_after_it_is_packed(n, d, k, full, monkeypatch):
    monkeypatch.setattr("mixlib.density.fast.rows.LARGE", 0)
    rng = np.random.default_rng(n)
    rows = PackedRows(rng.normal(size=(n, d)), rng.uniform(size=n), rng.normal(size=d))
    weights, means, covariances = naive.random_mixture(rng, k, d, full)
    offsets, factors = factorise(weights, covariances, np.zeros(d))
    before = [rows.sweep(offsets, means, factors) for _ in range(rows.wait)][0]
    assert "strips" not in vars(rows)
    after = rows.sweep(offsets, means, factors)
    assert "strips" in vars(rows)
    assert before[0] == pytest.approx(after[0], rel=1e-13)
    assert_array_equal(before[1], after[1])


@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 3), (7, 2)])
@both_kinds
@pytest.mark.parametrize("rotated", [False, True])
def test_rows_with_missing_cells(d, k, full, rotated):
    rng = np.random.default_rng(d)
    X, weights, centre = rng.normal(size=(60, d)), rng.normal(size=60), rng.normal(size=d)
    X[rng.random(X.shape) < 0.4] = np.nan
    A = np.eye(d) + rotated * rng.normal(size=(d, d)) / d
    w, means, covariances = naive.random_mixture(rng, k, d, full)
    mixture, back = Mixture(w, means, covariances, centre, A if rotated else IDENTITY), np.linalg.inv(A)
    in_data = w, centre + means @ back.T, back @ naive.as_full(covariances) @ back.T
    log_density, shares, completed, conditional = naive.e_step_with_gaps(X, *in_data)
    found = mixture.evaluate(X, responsibilities=True)
    assert_allclose(found[0], log_density, atol=1e-10)
    assert_allclose(found[1], shares, atol=1e-10)
    assert_allclose(mixture.impute(X), np.einsum("nk,nkd->nd", shares, completed), atol=1e-10)

    moments, z = incomplete.sweep(X, weights, mixture.terms)[3], (completed - centre) @ A.T - means
    second = np.einsum(
        "n,nk,nkij->kij", weights, shares, z[..., None] * z[:, :, None] + A @ conditional @ A.T
    )
    assert_allclose(moments[:, 0, 0], weights @ shares, atol=1e-10)
    assert_allclose(moments[:, 1], np.einsum("n,nk,nkd->kd", weights, shares, z), atol=1e-10)
    assert_allclose(naive.as_full(moments[:, 2:]), second if full else second * np.eye(d), atol=1e-9)


def test_the_prior_adds_rows_like_the_typical_component():
    rng = np.random.default_rng(0)
    X, start = rng.normal(size=(50, 4)), naive.random_mixture(rng, 3, 4, full=True)
    rows, how = PackedRows(X, np.ones(50), np.zeros(4)), em.MStep(np.zeros(4), prior_rows=5.0)
    weights, _, covariances = naive.m_step(X, naive.e_step(X, *start)[1], full=True)
    n, P = 50 * weights[:, None, None], naive.typical_covariance(start[0], start[2])
    expected = (n * covariances + 5 * P) / (n + 5)
    assert_allclose(em.run(rows, start, how, 1, 0.0).mixture.covariances, expected)
    prior.shrink(covariances, weights, 50.0, 5.0, P)
    assert_allclose(covariances, expected)


def test_kmeans_ends_where_scikit_learns_does():
    X, _ = naive.clusters(centres=[(0, 0), (9, 1), (3, 10), (20, 20)])
    weights, metric = np.random.default_rng(0).uniform(size=len(X)), np.array([[1, 0], [0.3, 0.8]])
    theirs = KMeans(4, n_init=5, random_state=0).fit(X @ metric.T, sample_weight=weights).cluster_centers_
    for means in kmeans(X, weights, 4, metric, 3, 8, np.random.default_rng(0)):
        assert_allclose(np.sort(means @ metric.T, axis=0), np.sort(theirs, axis=0), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_published_greedy_em_follows_its_naive_twin(seed):
    X = naive.clusters(seed, 60, [(0, 0), (4, 1), (1, 5), (6, 6)])[0] / 3 - 1
    ours = greedy.Growth(X, np.ones(len(X)), np.zeros(2), np.random.default_rng(seed))
    for _, mixture, expected in zip(
        range(4), ours, naive.greedy_em(X, np.random.default_rng(seed)), strict=False
    ):
        for part, naive_part in zip(mixture.parts, expected, strict=True):
            assert_allclose(part, naive_part, atol=1e-7)


def test_the_guarded_search_finds_the_naive_best_candidate():
    X, labels = naive.clusters(n=45)
    parts = naive.m_step(X, np.eye(2)[np.minimum(labels, 1)], full=True)
    fixed, shares = naive.e_step(X, *parts)
    draws, metrics, found = np.random.default_rng(1).random((2, 9, 2)), np.tile(np.eye(3), (3, 1)), []
    for c in range(2):
        own = shares.argmax(axis=1) == c
        for pair, metric in zip(draws[c], metrics, strict=True):
            matrix = np.diag(metric[:2]) + metric[2] * np.linalg.inv(parts[2][c])
            nearer = np.less(*cdist(naive.two_rows(X[own], pair), X[own], "mahalanobis", VI=matrix))
            P = naive.typical_covariance(parts[0], parts[2])
            found += [naive.partial_em(X[own], fixed[own], len(X), nearer, 1, P)] * int(nearer.sum() > 3)
    settings = candidates.Settings(np.zeros(2), 1e-3, prior_rows=1.0)
    best = candidates.best_candidate(X, np.ones(len(X)), parts, draws, metrics, settings)
    _, a, mean, covariance = max(found, key=lambda candidate: candidate[0])
    for part, expected in zip(best[1:], (a, *mean, *covariance), strict=True):
        assert_allclose(part, expected, rtol=1e-9)


def test_strips_start_on_a_cache_line_and_pad_with_zeros():
    assert all(kernels.new_strips(n, 3).ctypes.data % 64 == 0 for n in range(1, 20))
    rows = PackedRows(np.ones((3, 2)), np.ones(3), np.zeros(2), IDENTITY)
    assert (rows.strips.sum(), rows.weights.sum()) == (6, 3)


@pytest.mark.parametrize("cost", [1, 1e7, 1e10])
def test_pieces_cover_the_range_in_order(cost):
    assert_array_equal(np.concatenate(list(in_pieces(np.arange, 37, cost))), np.arange(37))


def fit_everything():
    X, y = naive.clusters(n=8000, centres=np.eye(3, 12) * 2)
    mixture = GaussianMixture(3, n_init=1, random_state=0).fit(X)
    trained = MixtureClassifier(
        GaussianMixture(2, "orthogonal", n_init=1, tol=1e-2), "margin", random_state=0
    )
    trained.set_params(max_iter=1, batch_size=2400, learn_transform=True, early_stopping=False).fit(X, y)
    return mixture.means_, trained.predict_proba(X), Parzen(random_state=0).fit(X[::10]).score_samples(X)


def test_results_are_the_same_on_one_thread_and_on_all():
    on_all, threads = fit_everything(), numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        for a, b in zip(on_all, fit_everything(), strict=True):
            assert_array_equal(a, b)
    finally:
        numba.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_can_use_threads():
    X = np.random.default_rng(0).normal(size=(50_000, 8))
    model = GaussianMixture().fit(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.score, [X]).get(timeout=120) == model.score(X)
