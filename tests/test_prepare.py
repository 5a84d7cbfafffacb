"""What one look at the columns finds."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

from mixlib.prepare.columns import measure, prepare
from mixlib.prepare.missing import find_codes, find_detached, without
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
@pytest.mark.parametrize("value", [-999, -32768, 9999, float(np.float32(999.9)), 65535, 1e20, 9.97e36])
@pytest.mark.parametrize("count", [1, 2, 15, 100])
def test_a_conventional_code_is_found_and_named(column, value, count):
    table = np.column_stack([X[:, 0], COLUMNS[column]])
    table[:count, 1] = value
    with pytest.warns(UserWarning, match=f"{value:g} in column 'b'".replace("+", ".")):
        codes = find_codes(table, "auto", ["a", "b"])
    assert codes == {1: [value]}
    assert_array_equal(np.isnan(without(table, codes)), table == value)


@pytest.mark.filterwarnings("ignore:Taken for missing")
def test_only_a_value_that_is_both_detached_and_conventional_is_a_code():
    table = np.column_stack([COLUMNS["gaussian"], COLUMNS["gaussian"] * 10, COLUMNS["whole"]])
    table[:6, 0], table[:9, 1], table[0, 2] = [-999, -999, 0, 0, 1023, 1023], 999, 1e6
    assert find_detached(table) == ({0: [-999, 0, 1023]}, {2: [1e6]})
    assert find_codes(table, "auto", None) == {0: [-999]}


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
    assert all(find_detached(table) == ({}, {}) for table in tables)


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
    assert prepare(np.column_stack([X, X.sum(axis=1)]).round(2), "auto")[1].kept.tolist() == [
        True,
        True,
        False,
    ]
    assert Redundancy(RNG.normal(size=(4, 9))).kept.all()
    assert Redundancy(np.ones((9, 2))).reduce(np.ones((3, 2))).shape == (3, 0)


def test_a_gap_loses_only_its_own_cell():
    first, second, other = np.random.default_rng(0).normal(size=(3, 500))
    table = np.column_stack([first, second, other, first + second, 1000 * other + X[:1, 0] + first / 10])
    redundancy, rows = Redundancy(table), np.tile(table[0], (4, 1))
    rows[[0, 1, 2, 2, 3], [0, 3, 0, 1, 2]] = np.nan
    rows[:3, 4] = np.nan
    reduced = redundancy.reduce(rows)
    assert_allclose(reduced[[0, 1, 3]], np.tile(table[0, :3], (3, 1)))
    assert reduced[2, :2].sum() == pytest.approx(table[0, 3])
