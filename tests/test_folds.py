import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mixlib.folds import copies_as_subjects, deal, distinct_rows, simplest_within_one_error


def test_rows_with_the_same_empty_cells_are_equal():
    first, numbers = distinct_rows(np.array([[np.nan, 1], [0, 2], [np.nan, 1], [np.nan, 3]]))
    assert (first.tolist(), numbers.tolist()) == ([1, 0, 3], [1, 0, 1, 2])


@pytest.mark.parametrize(("columns", "decimals"), [(1, 12), (2, 12), (16, 1)])
def test_copies_share_a_subject(columns, decimals):
    rng = np.random.default_rng(0)
    X, drawn = rng.normal(size=(200, columns)).round(decimals), rng.integers(200, size=1000)
    subjects = copies_as_subjects(X[drawn])
    assert_array_equal(subjects[:, None] == subjects, drawn[:, None] == drawn)


@pytest.mark.parametrize(("columns", "levels"), [(1, 6), (2, 2), (3, 5), (10, 2)])
def test_rows_that_are_equal_by_chance_count_separately(columns, levels):
    X = np.random.default_rng(0).integers(levels, size=(500, columns)).astype(float)
    assert_array_equal(np.sort(copies_as_subjects(X)), np.arange(500))


RNG = np.random.default_rng(0)
AGES, PRODUCTS = RNG.normal(50, 15, 5000).round(), RNG.integers(200, size=5000)
COLOURS = RNG.integers(4, size=5000)


@pytest.mark.parametrize(
    "X",
    [
        AGES[:, None],
        np.log(100 + AGES)[:, None],
        np.c_[AGES, 1.8 * AGES + 32],
        np.c_[PRODUCTS, PRODUCTS // 10],
        np.c_[np.eye(4)[COLOURS], PRODUCTS % 2],
        np.c_[RNG.lognormal(size=(5000, 5)) * (PRODUCTS < 50)[:, None], COLOURS],
    ],
    ids=["rounded", "its log", "two scales", "nested levels", "indicators", "mostly all zeros"],
)
def test_a_rounded_or_common_row_is_no_copy(X):
    assert len(set(copies_as_subjects(X.astype(float), (COLOURS == 0) ^ (PRODUCTS % 2)))) == len(X)


@pytest.mark.filterwarnings("ignore:A class repeats")
@pytest.mark.parametrize("columns", [2, 3, 5, 10])
def test_an_oversampled_class_of_ratings_counts_once(columns):
    X = np.random.default_rng(0).normal(3, 1, (500, columns)).round().clip(1, 5)
    rows = np.r_[np.arange(50).repeat(8), 50:500]
    subjects = copies_as_subjects(X[rows], rows < 50)
    assert len(set(subjects[:400])) <= 50 and len(set(subjects[400:])) == 450


def test_folds_keep_subjects_together_and_spread_a_rare_class():
    subjects, classes = np.arange(100).repeat(3), np.zeros(300, int)
    classes[1:30:3] = 1  # ten subjects are ill at their second visit
    folds = deal(subjects, 5, np.random.default_rng(0), classes)
    assert not np.ptp(folds.reshape(100, 3), axis=1).any()
    assert (np.bincount(folds).tolist(), np.bincount(folds, classes).tolist()) == ([60] * 5, [2] * 5)


def test_the_simplest_fit_within_one_standard_error_is_chosen():
    noise = np.tile([1.0, -1.0], 50)  # its mean has a standard error of 0.1
    assert simplest_within_one_error([noise + 0.11, noise + 0.09, 0 * noise]) == 1
    by_subject = np.sort(noise)
    assert simplest_within_one_error([by_subject + 0.11, 0 * noise], np.arange(100) // 25) == 0
