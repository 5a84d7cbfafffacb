"""The experiments on Chen et al.'s paper: their searches, their optimiser, and their stored tables."""

import nbformat
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from mixlib import MMP
from mixlib.classify.gradient import Objective
from mixlib.classify.model import bayes_model
from mixlib.workbook import stored
from mixlib.workbook.chen import arms, recipe, sizes, tuning
from mixlib.workbook.chen.descent import descend
from mixlib.workbook.running.execute import defaults
from mixlib.workbook.running.run import notebooks


def test_the_recipe_and_the_notebook_have_the_best_settings_on_validation_images():
    best = tuning.best_settings(stored("chen-settings", None, full=False))
    assert (best.loc["floor", "floor"], best.loc["size", "size"]) == (recipe.FLOOR, recipe.COMMON_SIZE)
    for optimiser, trainings in ("Adam", recipe.TUNED), ("plain", recipe.PLAIN):
        for method, how in trainings.items():
            assert how == recipe.Training(
                *best.loc[f"{method}, {optimiser}", ["t", "rate", "scale"]], optimiser
            )
    given = defaults(nbformat.read(notebooks()["chen"], 4))
    assert (given["floor"], given["common_size"]) == (recipe.FLOOR, recipe.COMMON_SIZE)
    assert recipe.Training(given["mce_t"], given["mce_rate"]) == recipe.TUNED["MCE"]
    assert recipe.Training(given["mmp_t"], given["mmp_rate"], given["mmp_scale"]) == recipe.TUNED["MMP"]


def test_the_search_walks_to_a_minimum_far_outside_its_first_grid():
    def error(a, b):
        return np.log2(a / 256) ** 2 + np.log2(b * 32) ** 2 + np.log2(a / 256) * np.log2(b * 32) / 2

    assert tuning.coordinate_search(error, {"a": 1, "b": 1}) == {"a": 256, "b": 1 / 32}


def test_plain_descent_follows_the_gradient_in_the_papers_own_parameters():
    rng, y, priors, rate = np.random.default_rng(0), np.repeat([0, 1], 50), np.array([0.5, 0.5]), 0.01
    X = 3 * rng.normal(y)[:, None]
    start = bayes_model(recipe.fit_em(X, y, [2, 2], 0).densities, X, y, np.log(priors), 0.5)
    phi = start.densities[0].reg_covar

    def free(model):
        m = model.densities[0]
        spreads = np.log(m.covariances_[:, 0] - phi)
        return np.r_[model.log_lambda[0], np.log(model.t[0]), m.means_[:, 0], spreads, np.log(m.weights_)]

    def F(A):
        variances = np.exp(A[4:6]) + phi
        p = np.exp(-((X - A[2:4]) ** 2) / variances / 2) / np.sqrt(2 * np.pi * variances) @ softmax(A[6:])
        f = 1 - np.exp(-np.exp(A[0]) * p ** np.exp(A[1]))
        return np.mean((f[y == 0] - 1) ** 2) + np.mean(f[y == 1] ** 2)

    objective = Objective(start, MMP(), priors, learn_transform=False)
    for _ in range(3):
        A = free(objective.model())
        A -= rate * np.array([F(A + h) - F(A - h) for h in 1e-6 * np.eye(len(A))]) / 2e-6
        A[6:] = np.log(softmax(A[6:]))
        objective(X, y, np.ones(len(y)))
        descend(objective, rate)
        assert_allclose(free(objective.model()), A, atol=1e-8)


def test_every_size_is_tried_and_clear_clusters_are_counted():
    rows = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0], [20, 0]], 200, axis=0))
    tries = sizes.try_sizes(rows, seed=0, largest=5)
    assert tries.index.tolist() == [1, 2, 3, 4, 5]
    assert sizes.stable_size(tries) == 3


def test_a_size_that_scores_best_is_passed_over_if_it_is_unstable():
    tries = pd.DataFrame({"size": [1, 2, 3], "score": [-9, -5, -1], "agreement": [1, 0.8, 0.7]})
    assert sizes.stable_size(tries) == 2


@pytest.mark.parametrize(("name", "out_of_fold"), [("chen-out-of-fold", True), ("claims-chen", False)])
def test_the_stored_images_add_up_to_the_stored_errors(name, out_of_fold):
    runs = stored(name, None, full=False)
    errors = runs["error"].groupby(["arm", "method"]).mean()
    for key, marks in arms.wrong_images(runs, out_of_fold).items():
        assert 100 * marks.mean() == pytest.approx(errors[key])
