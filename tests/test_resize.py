import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixlib import GaussianMixture, MixtureClassifier, resize_by_mmp
from mixlib.classify import resize


def chequers(seed):
    X, labels = naive.clusters(seed, 200, [(0, 0), (6, 6), (0, 6), (6, 0)])
    return X, labels // 2


@pytest.mark.parametrize("kind", ["full", "diag", "orthogonal"])
def test_moves_change_the_size_by_one_and_merging_keeps_the_moments(kind):
    X, _ = chequers(0)
    mixture = GaussianMixture(5, kind, random_state=0).fit(X).mixture_
    shares = mixture.evaluate(X, responsibilities=True)[1]
    moved = {name: move(mixture, X, shares, X[:, 0] ** 2) for name, move in resize.MOVES.items()}
    assert {name: len(m.weights) for name, m in moved.items()} == {"prune": 4, "merge": 4, "split": 6}
    assert_allclose([m.weights.sum() for m in moved.values()], 1)
    before, after = (
        [m.weights @ m.means, m.weights @ (m.variances + m.means**2)] for m in (mixture, moved["merge"])
    )
    assert_allclose(after, before, atol=1e-10)


def test_classes_that_need_a_second_component_get_it():
    start = MixtureClassifier(
        GaussianMixture(1, "diag"), "mmp", learning_rate=0.2, early_stopping=False, random_state=0
    )
    start.fit(*chequers(0))
    grown, kept = (resize_by_mmp(start, *chequers(0), *chequers(1), 8, moves) for moves in (resize.MOVES, ()))
    assert [density.n_components_ for density in kept.densities_.values()] == [1, 1]
    assert min(density.n_components_ for density in grown.densities_.values()) >= 2
    assert kept.score(*chequers(2)) < 0.85 < 0.95 < grown.score(*chequers(2))
    assert start.densities_[0].n_components_ == 1
    X, _ = chequers(2)
    assert_allclose(grown.class_log_density(X)[:, 0], grown.densities_[0].score_samples(X))


@pytest.mark.parametrize("kind", ["diag", "orthogonal"])
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_rows_with_gaps_grow_the_mixtures_too(kind, share):
    rng = np.random.default_rng(0)
    train, held_out = (
        (np.where(rng.random(X.shape) < share, np.nan, X), y) for X, y in map(chequers, range(2))
    )
    start = MixtureClassifier(
        GaussianMixture(1, kind), "mmp", learning_rate=0.2, early_stopping=False, random_state=0
    )
    grown = resize_by_mmp(start.fit(*train), *train, *held_out, 8)
    assert "split" in grown.history_["move"].tolist()
    assert grown.score(*chequers(2)) > 0.95
    assert np.isfinite(grown.predict_proba(held_out[0])).all()


def test_a_class_with_no_rows_is_named():
    X, y = chequers(0)
    start = MixtureClassifier(GaussianMixture(), "mmp", max_iter=1, early_stopping=False).fit(X, y)
    with pytest.raises(ValueError, match=r"none of \[1\]"):
        resize_by_mmp(start, X[y == 0], y[y == 0], X, y)


def test_other_criteria_are_refused():
    with pytest.raises(ValueError, match="MMP criterion"):
        resize_by_mmp(MixtureClassifier(GaussianMixture()).fit(*chequers(0)), *chequers(0), *chequers(1))
