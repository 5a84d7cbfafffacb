import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp
from scipy.stats import sem
from sklearn import datasets, mixture
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mixlib import MCE, MMP, GaussianMixture, Margin, MixtureClassifier
from mixlib.classify import gradient, train, validation
from mixlib.folds import copies_as_subjects

CENTRES = np.eye(3, 4) * 1.5
X, Y = naive.clusters(n=40, centres=CENTRES)
X, Y = X[15:], Y[15:]  # unequal classes


def by_definition(criterion, model, rows, y):
    """Each criterion written straight from its formula, on a model's own densities."""
    log_p = np.column_stack([density.score_samples(rows) for density in model.densities])
    s = model.log_lambda + model.t * log_p
    own, rivals = s[range(len(y)), y], np.array([np.delete(row, c) for row, c in zip(s, y, strict=True)])
    if isinstance(criterion, MMP):
        f = 1 - np.exp(-np.exp(model.log_lambda) * np.exp(log_p) ** model.t)
        return sum(np.mean((f[y == c, c] - 1) ** 2) + np.mean(f[y != c, c] ** 2) for c in range(3))
    if isinstance(criterion, MCE):
        return expit(rivals.max(axis=1) - own).mean()
    return np.mean(logsumexp(np.column_stack([own - 1, rivals]), axis=1) - (own - 1))


@pytest.mark.parametrize("criterion", [MCE(), MMP(), Margin()], ids=repr)
@pytest.mark.parametrize(
    ("kinds", "learn_transform"),
    [
        (["orthogonal"] * 3, False),
        (["orthogonal", "diag", "diag"], True),
        (["full", "full", "orthogonal"], False),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.15])
def test_loss_is_its_definition_and_gradient_its_finite_difference(
    criterion, kinds, learn_transform, missing
):
    rows = np.where(np.random.default_rng(0).random(X.shape) < missing, np.nan, X)
    densities = {c: GaussianMixture(c + 1, kind, reg_covar=0.1) for c, kind in enumerate(kinds)}
    start = MixtureClassifier(densities, random_state=0).fit(X, Y)
    objective = gradient.Objective(start.model_, criterion, start.priors_, learn_transform)
    assert_allclose(objective.model().scores(X), start.model_.scores(X), atol=1e-10)
    point = np.random.default_rng(0).normal(0, 0.1, len(objective.parameters))

    def loss(parameters):
        objective.parameters[:] = parameters
        return by_definition(criterion, objective.model(), rows, Y)

    differences = [(loss(point + step) - loss(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))]
    assert loss(point) == pytest.approx(objective(rows, Y, np.ones(len(Y))), rel=1e-10)
    assert_allclose(objective.gradient, differences, atol=1e-7)
    objective(rows, Y, np.ones(len(Y)), train.NEGLIGIBLE)
    assert np.linalg.norm(objective.gradient - differences) < 1e-3 * np.linalg.norm(differences)


@pytest.mark.parametrize("criterion", ["mce", "mmp", "margin"])
@pytest.mark.parametrize("kind", ["diag", "orthogonal", "full"])
@pytest.mark.parametrize("rate", [3, 30, 1e3, 1e9])
def test_training_ends_in_probabilities_or_says_that_it_diverged(criterion, kind, rate):
    settings = {"learning_rate": rate, "learn_transform": kind == "orthogonal", "early_stopping": False}
    model = MixtureClassifier(GaussianMixture(2, kind, reg_covar=0.1), criterion, random_state=0, **settings)
    try:
        model.set_params(max_iter=3).fit(X, Y)
    except ValueError as error:
        assert "Lower learning_rate" in str(error)
    else:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_criterion_that_gives_nan_is_named():
    class Broken(MCE):
        def __call__(self, scores, truth, priors):
            return scores[truth], np.nan * scores

    with pytest.raises(ValueError, match="diverged.*Broken"):
        MixtureClassifier(GaussianMixture(), Broken()).fit(X, Y)


def test_adam_follows_its_formula():
    gradients, (parameters, mean, square) = np.random.default_rng(0).normal(size=(5, 7)), np.zeros((3, 7))
    expected = m = v = 0
    for step, g in enumerate(gradients, 1):
        train._adam(parameters, g, mean, square, 0.1, step)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        expected -= 0.1 * m / (1 - 0.9**step) / np.sqrt(v / (1 - 0.999**step))
    assert_allclose(parameters, expected, atol=1e-6)


@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
@pytest.mark.parametrize("density", [GaussianMixture(), mixture.GaussianMixture()])
def test_one_gaussian_a_class_is_bayes_rule(density, priors):
    model = MixtureClassifier(density, priors=priors).fit(X, Y)
    _, means, covariances = parts = naive.m_step(X, np.eye(3)[Y], full=True)
    assert_allclose(
        model.predict_proba(X), naive.e_step(X, priors or parts[0], means, covariances)[1], atol=1e-4
    )


@pytest.mark.parametrize("criterion", ["likelihood", "mce", "mmp", "margin"])
def test_all_outputs_rank_the_classes_alike(criterion):
    labels = np.array(["b", "=c", "a"])[Y]
    model = MixtureClassifier(
        GaussianMixture(2, reg_covar=0.1), criterion, early_stopping=False, random_state=0
    )
    f = model.fit(X, labels).predict_pseudo_proba(X)
    assert_allclose(
        f, 1 - np.exp(-np.exp(model.log_lambda_ + model.t_ * model.class_log_density(X))), atol=1e-12
    )
    best = model.predict_proba(X).argmax(axis=1)
    assert_array_equal(model.classes_[best], model.predict(X))
    assert_array_equal(f[range(len(X)), best], f.max(axis=1))  # f can round to 1 for several classes
    assert model.predict_pseudo_proba(X[:1] + 1e3).max() < 1e-6


def slanted(seed, n):
    """Two classes that diagonal Gaussians describe badly."""
    rows, y = naive.clusters(seed, n, [(0, 0), (0, 2.5)])
    return rows @ [[3, 3], [0, 1]], y


@pytest.mark.parametrize("criterion", ["mce", "mmp", "margin"])
def test_training_mends_a_wrong_model_and_stays_calibrated(criterion):
    rows, fresh = slanted(0, 1000), slanted(1, 5000)
    start = MixtureClassifier(GaussianMixture(1, "diag"), random_state=0).fit(*rows)
    model = MixtureClassifier(
        start.density, criterion, learn_transform=True, max_iter=30, random_state=0
    ).fit(*rows)
    assert model.score(*fresh) > start.score(*fresh) + 0.1
    assert model.history_["loss"].iloc[-1] < model.history_["loss"].iloc[1]
    assert model.predict_proba(fresh[0]).max(axis=1).mean() == pytest.approx(model.score(*fresh), abs=0.02)


@pytest.mark.parametrize("criterion", ["mce", "mmp", "margin"])
def test_training_that_overfits_is_not_kept(criterion):
    rows, fresh = (naive.clusters(seed, n, np.eye(3, 30) * 2) for seed, n in [(0, 40), (1, 3000)])
    settings = {
        "density": GaussianMixture(1, "diag"),
        "learn_transform": True,
        "learning_rate": 0.5,
        "max_iter": 40,
        "random_state": 0,
    }
    start, stopped = (
        MixtureClassifier(criterion=c, **settings).fit(*rows) for c in ("likelihood", criterion)
    )
    unstopped = MixtureClassifier(criterion=criterion, early_stopping=False, **settings).fit(*rows)
    assert unstopped.score(*fresh) < start.score(*fresh) - 0.02
    assert stopped.score(*fresh) > start.score(*fresh) - 0.005
    assert log_loss(fresh[1], stopped.predict_proba(fresh[0])) < log_loss(
        fresh[1], start.predict_proba(fresh[0])
    )


def test_given_validation_rows_decide_where_training_stops():
    (rows, y), (X_val, y_val) = slanted(0, 500), slanted(1, 500)
    model = MixtureClassifier(GaussianMixture(1, "diag"), "margin", learn_transform=True, random_state=0)
    model.fit(rows, y, X_val=X_val, y_val=y_val)
    assert model.best_epoch_ > 0
    assert model.history_["validation error"][model.best_epoch_] == pytest.approx(
        1 - model.score(X_val, y_val)
    )
    with pytest.raises(ValueError, match="y_val.* has the label .* not among"):
        model.fit(rows, y, X_val=X_val, y_val=y_val + 1)


def test_splits_keep_equal_rows_together_and_every_class_in_training():
    rows, y = np.vstack([X, X, [[9, 9, 9, 9]]]), np.concatenate([Y, Y, [3]])
    splits, _ = validation.split(y, copies_as_subjects(rows), np.full(4, 0.25), np.random.default_rng(0))
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), range(2 * len(X)))
    for fitted, test in splits:
        assert set(y[fitted]) == {0, 1, 2, 3}
        assert not set(rows[fitted, 0]) & set(rows[test, 0])


def test_the_default_gives_each_class_its_own_size():
    rows, labels = naive.clusters(centres=[(0, 0), (-9, 0), (9, 0), (0, 9)])
    model = MixtureClassifier(random_state=0).fit(rows, labels > 0)
    assert {label: density.n_components_ for label, density in model.densities_.items()} == {
        False: 1,
        True: 3,
    }


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_the_default_matches_regularised_qda_on_ordinary_tables(load):
    rows, y = load(return_X_y=True)
    grid = {"reg_param": [0.001, 0.01, 0.1, 0.3]}
    qda = make_pipeline(StandardScaler(), GridSearchCV(QuadraticDiscriminantAnalysis(), grid))
    folds = [StratifiedKFold(shuffle=True, random_state=seed) for seed in range(2)]
    ours, theirs = (
        np.mean([cross_val_predict(model, rows, y, cv=cv) != y for cv in folds], axis=0)
        for model in (MixtureClassifier(random_state=0), qda)
    )
    assert ours.mean() - theirs.mean() <= sem(ours - theirs)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"criterion": "mmi"}, "criterion"),
        ({"priors": [0.5, 0.5]}, "priors"),
        ({"density": {0: GaussianMixture()}}, "no estimator for the class 1"),
        ({"density": GaussianMixture(30)}, "In the class 0: X has 25 rows"),
        ({"density": mixture.GaussianMixture(), "criterion": "mmp"}, "Only mixlib's densities"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        MixtureClassifier(**settings).fit(X, Y)
