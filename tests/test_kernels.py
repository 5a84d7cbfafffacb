import multiprocessing

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from mixlib import GaussianMixture, MixtureClassifier, Parzen, simd
from mixlib.density import candidates, em, kernels
from mixlib.density.mixture import IDENTITY, Mixture, Rows, factorise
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
    run = em.run(Rows(X, weights, np.zeros(d)), start, blur, max_iter=1, tol=0)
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
    monkeypatch.setattr("mixlib.density.mixture.LARGE", 0)
    rng = np.random.default_rng(n)
    rows = Rows(rng.normal(size=(n, d)), rng.uniform(size=n), rng.normal(size=d))
    weights, means, covariances = naive.random_mixture(rng, k, d, full)
    offsets, factors = factorise(weights, covariances, np.zeros(d))
    before = [rows.sweep(offsets, means, factors) for _ in range(rows.wait)][0]
    assert "strips" not in vars(rows)
    after = rows.sweep(offsets, means, factors)
    assert "strips" in vars(rows)
    assert before[0] == pytest.approx(after[0], rel=1e-13)
    assert_array_equal(before[1], after[1])


def test_smoothing_adds_the_typical_conditional_variance():
    weights, _, covariances = naive.random_mixture(np.random.default_rng(0), 3, 4, full=True)
    moments = np.zeros((3, 6, 4))
    em.smooth(moments, weights, factorise(weights, covariances, np.zeros(4))[1], 5.0)
    typical = np.exp(-weights @ np.log(np.linalg.inv(covariances).diagonal(axis1=1, axis2=2)))
    assert_allclose(moments[:, 2:], np.tile(5 * np.diag(typical), (3, 1, 1)))


def test_greedy_search_finds_the_naive_best_candidate():
    X, labels = naive.clusters(n=45)
    parent, rng = np.minimum(labels, 1), np.random.default_rng(1)
    parts = naive.m_step(X, np.eye(2)[parent], full=True)
    fixed, shares = naive.e_step(X, *parts)
    parent = shares.argmax(axis=1)
    precisions = np.linalg.inv(parts[2])
    scatter = np.exp(-parts[0] @ np.log(precisions.diagonal(axis1=1, axis2=2)))
    draws, found = rng.random((2, 10, 2)), []
    for c in range(2):
        rows, column = X[parent == c], int(draws[c, 0, 0] * 2)
        for t, (first, second) in enumerate(draws[c]):
            u, metric = (
                int(first * len(rows)),
                precisions[c] if t % 2 else np.diag(np.roll([1.0, 0], column + t // 2)),
            )
            v = (u + 1 + int(second * (len(rows) - 1))) % len(rows)
            nearer = np.less(*cdist(rows[[u, v]], rows, "mahalanobis", VI=metric))
            if nearer.sum() > 3:
                found.append(
                    naive.partial_em(
                        rows, fixed[parent == c], len(X), nearer, len(rows) / len(X) / 2, scatter
                    )
                )
    _, grown = candidates.insert(X, np.ones(len(X)), parts, draws, np.zeros(2), 1e-3, True)
    _, a, mean, covariance = max(found, key=lambda candidate: candidate[0])
    assert_allclose(grown[0], [*parts[0] * (1 - a), a], rtol=1e-9)
    assert_allclose(grown[1], [*parts[1], *mean], rtol=1e-9)
    assert_allclose(grown[2], [*parts[2], *covariance], rtol=1e-9)


def test_strips_start_on_a_cache_line_and_pad_with_zeros():
    assert all(kernels.new_strips(n, 3).ctypes.data % 64 == 0 for n in range(1, 20))
    rows = Rows(np.ones((3, 2)), np.ones(3), np.zeros(2), IDENTITY)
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
