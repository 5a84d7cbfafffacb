import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from mixlib import ConstrainedClassifier, DigitClassifier
from mixlib.workbook.chen.bootstrap import interval, resampled_errors

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images, np.array(list("abcdefghij"))[DIGITS.target]


def test_small_images_and_text_labels():
    model = DigitClassifier(n_distortions=3, random_state=0).fit(IMAGES[::2], LABELS[::2])
    assert model.score(IMAGES[1::2], LABELS[1::2]) > 0.97
    proba = pickle.loads(pickle.dumps(model)).predict_proba(IMAGES[:50])
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.classes_[proba.argmax(axis=1)], model.predict(IMAGES[:50]))


def test_one_image_of_each_class_is_enough_to_fit():
    assert DigitClassifier(random_state=0).fit(IMAGES[:4], LABELS[:4]).score(IMAGES[:4], LABELS[:4]) == 1


def test_in_a_grid_search_and_under_limits():
    quick = DigitClassifier(1, 0, max_iter=1, learn_transform=False, random_state=0)
    assert (
        GridSearchCV(quick, {"n_components": [1, 2]}, cv=2).fit(IMAGES[:600], LABELS[:600]).best_score_ > 0.8
    )
    limited = ConstrainedClassifier(quick, 0.05, calibration="holdout", random_state=0).fit(
        IMAGES[::2], LABELS[::2]
    )
    assert limited.report(IMAGES[1::2], LABELS[1::2]).loc["error", "value"] < 0.05


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="height, width"):
        DigitClassifier().fit(DIGITS.data, LABELS)
    with pytest.raises(ValueError, match="over the limit"):
        DigitClassifier(n_distortions=10**6).fit(IMAGES, LABELS)


def test_the_bootstrap_has_the_binomial_spread_and_is_paired():
    wrong = np.arange(10_000) < 100
    errors = resampled_errors({"a": wrong, "b": wrong}, seed=0)
    assert_allclose(interval(errors["a"]), 1 + np.array([-1.96, 1.96]) * np.sqrt(0.0099), atol=0.02)
    assert_array_equal(errors["a"], errors["b"])


def test_the_bootstrap_resamples_seeds_too():
    errors = resampled_errors(
        {"a": np.arange(4)[:, None] < np.ones(1000)}, seed=0
    )  # one seed in four misses all
    assert errors["a"].std() == pytest.approx(100 * np.sqrt(0.25 * 0.75 / 4), rel=0.05)
