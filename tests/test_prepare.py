"""What one look at the columns finds."""

import naive
import numpy as np
import pytest
from mixlib.prepare.fills import find_fills, without_fills
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

from mixlib.prepare.columns import measure, prepare
from mixlib.prepare.redundancy import Redundancy

X, LABELS = naive.clusters()
RNG = np.random.default_rng(0)
COLUMNS = {
    "gaussian": RNG.normal(100, 10, 300),
    "whole": RNG.normal(100, 5, 300).round(),
    "skewed": 100 + RNG.lognormal(0, 1, 300),
    "five levels": 100.0 + RNG.integers(5, size=300),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("value", [-999, 0, 9999, 1e20, 9.97e36])
@pytest.mark.parametrize("count", [2, 15, 100])
def test_a_fill_value_is_found_and_named(column, value, count):
    table = np.column_stack([X[:, 0], COLUMNS[column]])
    table[:count, 1] = value
    with pytest.warns(UserWarning, match=f"{value:g} in column 'b'".replace("+", ".")):
        cleaned, fills = find_fills(table, ["a", "b"])
    assert fills == {1: [value]}
    assert_array_equal(np.isnan(cleaned), table == value)
    assert_array_equal(without_fills(table, fills), cleaned)


@pytest.mark.filterwarnings("ignore:Taken for missing")
def test_several_codes_at_both_ends_and_one_that_recurs_only_across_columns():
    table = np.column_stack([COLUMNS["gaussian"], COLUMNS["gaussian"] * 10, COLUMNS["whole"]])
    table[:6, 0], table[0, 1], table[0, 2] = [-999, -999, -998, -998, 999, 999], -999, 1e6
    cleaned, fills = find_fills(table)
    assert fills == {0: [-999, -998, 999], 1: [-999]}
    assert np.isnan(cleaned).sum(axis=0).tolist() == [6, 1, 1]  # a wild value is left out, but is no code


@pytest.mark.filterwarnings("error")
def test_ordinary_columns_have_no_fill_values():
    rng = np.random.default_rng(1)
    tables = [
        getattr(datasets, f"load_{name}")().data for name in ("iris", "wine", "breast_cancer", "digits")
    ]
    tables += [
        rng.lognormal(0, 2, (500, 20)),
        rng.standard_t(3, (500, 20)),
        np.tile(rng.lognormal(0, 1, (50, 20)), (3, 1)),
        rng.normal(size=(12, 200)),
        rng.lognormal(size=(500, 5)) * (rng.random((500, 5)) < 0.3),
        10.0 ** rng.integers(5, size=(200, 1)),
        rng.integers(3, size=(200, 1)) + 1000.0 * (rng.random((200, 1)) < 0.3),
        np.append(rng.normal(size=300), rng.normal(1e4, 1, 6))[:, None],  # a small, distant cluster
    ]
    assert not any(np.isnan(find_fills(table)[0]).any() for table in tables)


def test_resolution():
    rounded = np.round(X[:, 0] / 2) * 2
    rounded[0] = rounded.mean()  # as if it had been filled in
    mostly_zero = np.where(np.arange(300) % 4, 0, COLUMNS["skewed"] - 100)
    columns = measure(np.column_stack([X[:, 0], rounded, mostly_zero]))
    assert columns.step[0] < X[:, 0].std() / 100
    assert columns.step[1] == pytest.approx(2)
    assert columns.judging_blur[2] > 2 * mostly_zero.var()


def test_a_column_whose_few_values_the_sample_misses():
    table = np.zeros((5000, 3))
    table[:, 1:], table[1, :2] = np.nan, 7
    table[2, 1] = 9
    columns = measure(table)
    assert_allclose(columns.spread[0], table[:, 0].std())
    assert columns.centre[1] == 9
    assert columns.empty.tolist() == [False, False, True]


def test_redundant_columns():
    whole = np.round(1000 * X[:, 0] ** 2)
    table = np.column_stack(
        [X, X.sum(axis=1), np.full(300, 0.1), np.full(300, np.nan), whole, whole + LABELS]
    )
    redundancy = Redundancy(table)
    assert redundancy.kept.tolist() == [True, True, False, False, False, True, True]
    assert_allclose(redundancy.restore(redundancy.reduce(table)), table, atol=1e-9)
    assert prepare(np.column_stack([X, X.sum(axis=1)]).round(2))[1].kept.tolist() == [True, True, False]
    assert Redundancy(RNG.normal(size=(4, 9))).kept.all()
    assert Redundancy(np.ones((9, 2))).reduce(np.ones((3, 2))).shape == (3, 0)
