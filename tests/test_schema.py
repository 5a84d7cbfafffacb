"""What a column is taken for, and how new cells are read by that."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from mixlib import ConstrainedClassifier, GaussianMixture, MixtureClassifier
from mixlib.density.base import Density
from mixlib.density.mixture import IDENTITY, Mixture
from mixlib.prepare.column import Column
from mixlib.prepare.schema import Schema

MISFIT = "misfit"


def read(training, new):
    column = Column.learn(pd.Series(20 * training))
    values, misfits = column.read(pd.Series(new, dtype=object))
    shown = [column.levels[int(x)] if column.kind == "levels" and x >= 0 else x for x in values]
    return [MISFIT if bad else None if pd.isna(x) else x for x, bad in zip(shown, misfits, strict=True)]


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        ([1.5, 2.5], ["3", 4, "?", " 5.5 ", "1e3", "x", "7 kg"], [3, 4, None, 5.5, 1000, MISFIT, MISFIT]),
        ([1.5, 2.5], ["18,7", "3.750"], [18.7, 3750]),
        ([1.5, 2.5], ["3.750"], [3.75]),
        ([1.5, 2.5], ["3,750"], [MISFIT]),
        (["1,5", "2,5"], ["3.750"], [MISFIT]),
        (["1,5", "2.000,5"], ["3.750"], [3750]),
        (["70 kg", "80 kg"], ["60kg", "70 lb", "65"], [60, MISFIT, 65]),
        (["55%", "60%"], ["50 %", 0.5], [50, MISFIT]),
        ([True, False], ["TRUE", "false", 1, 0.0, ""], [True, False, True, False, None]),
        (["01", "02"], [1, "2", 2.0, "03"], ["01", "02", "02", None]),
        (["007", "7", "x"], ["007", "7", 7], ["007", "7", None]),
        (["3.1", "3.10"], ["3.10", 3.1, "3.1"], ["3.10", None, "3.1"]),
        ([10**17, 10**17 + 1], [str(10**17 + 1), 10**17], [10**17 + 1, 10**17]),
        ([f"{x:05}" for x in range(30)], ["00040"], [40]),
        (["0.7", "x"], [float(np.float32(0.7))], ["0.7"]),
        (["AA", "Aa", "bb"], ["Aa", "aa", " BB"], ["Aa", None, "bb"]),
        (["NA", "EU"], ["NA", np.nan, "eu"], ["NA", "NA", "EU"]),
        (["NA", "EU", None], ["NA", np.nan], ["NA", None]),
        (["yes", "no"], ["Y"], [None]),
        (["yes", "no"], ["Y", "N", ""], [MISFIT, MISFIT, None]),
    ],
)
def test_new_cells_are_read_as_the_training_cells_were(training, new, expected):
    assert read(training, new) == expected


def test_a_word_among_numbers_is_missing_or_refused_by_name():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    numbers = pd.DataFrame({"dose": rng.normal(5 + 3 * y).round(2)})
    numbers.loc[7] = np.nan
    expected = MixtureClassifier(random_state=0).fit(numbers, y).predict_proba(numbers)
    asked, censored = (numbers.astype(object).fillna(word).astype(str) for word in ("?", "<0.5"))
    assert_array_equal(MixtureClassifier(random_state=0).fit(asked, y).predict_proba(asked), expected)
    with pytest.raises(ValueError, match="Row 7 has '<0.5' in the column 'dose'.*missing_values"):
        MixtureClassifier().fit(censored, y)
    told = MixtureClassifier(missing_values=["<0.5"], random_state=0).fit(censored, y)
    assert_array_equal(told.predict_proba(censored), expected)


@pytest.mark.parametrize(
    "levels", [["2", "3", "4"], ["01", "02", "5more"], [2, 3, 4], [True, False]], ids=str
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_any_estimator_gets_its_levels_in_the_type_that_it_learned(levels, library):
    doors = np.array(levels)[np.arange(300) % len(levels)]
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["doors"]))
    model = ConstrainedClassifier(make_pipeline(encoder, LogisticRegression()), random_state=0)
    model.fit(library({"doors": doors.tolist(), "age": np.arange(300.0)}), doors == levels[0])
    first = [float(level) for level in levels[:2]]
    for new in first, np.array(first, int).astype(str).tolist():
        assert model.predict(library({"age": ["1", "2"], "doors": new})).tolist() == [True, False]


@pytest.mark.parametrize("levels", [["a", "b", None], [True, False, None]], ids=str)
@pytest.mark.parametrize("fitted", ["objects", "csv", "polars"])
def test_a_gap_reaches_any_estimator_as_the_gap_that_it_learned(levels, fitted, tmp_path):
    cells, y = 100 * levels, np.arange(300) % 3 == 2
    forms = {
        "objects": pd.DataFrame({"c": pd.Series(cells, dtype=object)}),
        "polars": pl.DataFrame({"c": cells}),
    }
    forms["objects"].assign(x=0).to_csv(tmp_path / "t.csv")
    forms["csv"] = pd.read_csv(tmp_path / "t.csv", usecols=["c"])
    forms["text"] = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model = ConstrainedClassifier(pipeline, random_state=0).fit(forms[fitted], y)
    for form in forms.values():
        assert_array_equal(model.predict_set(form), np.c_[~y, y])
    assert model.predict_proba(pd.DataFrame({"c": [np.nan]}))[0, 1] > 0.9


def test_two_columns_can_be_equal_in_one_class():
    rng = np.random.default_rng(0)
    y, billed, other = rng.integers(2, size=2000), rng.integers(20, size=2000), rng.integers(1, 20, 2000)
    table = pd.DataFrame({"billed": billed, "shipped": (billed + y * other) % 20}).astype("category")
    assert MixtureClassifier(random_state=0).fit(table[:1000], y[:1000]).score(table[1000:], y[1000:]) > 0.98
    with pytest.warns(UserWarning, match="count as copies"):
        ConstrainedClassifier(MixtureClassifier(criterion="likelihood"), 0.2).fit(table[:1000], y[:1000])


def test_a_column_that_names_the_subjects_may_be_all_new():
    rng, patients = np.random.default_rng(0), np.arange(400) // 4
    table = pd.DataFrame({"patient": [f"p{i}" for i in patients], "x": rng.normal(6 * (patients % 2))})
    model = ConstrainedClassifier(max_error=0.1, random_state=0).fit(
        table[:300], patients[:300] % 2, patients[:300]
    )
    assert model.score(table[300:], patients[300:] % 2) > 0.95


class Careless(Density):
    def _fit(self, X, step):
        return Mixture(np.ones(1), X.mean(axis=0)[None], X.var(axis=0)[None, None], 0 * step, IDENTITY)


class Blind(KernelDensity):
    def fit(self, X):
        self.centre_ = np.nanmean(X, axis=0)
        return self

    def score_samples(self, X):
        return -((X - self.centre_) ** 2).sum(axis=1)


@pytest.mark.parametrize("density", [Careless(), Blind()])
def test_a_density_that_cannot_take_gaps_says_so(density):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    X[0, 0] = np.nan
    assert np.isfinite(MixtureClassifier(GaussianMixture()).fit(X, y).predict_proba(X)).all()
    with pytest.raises(ValueError, match="allow for NaN cells"):
        MixtureClassifier(density).fit(X, y)


def incomes(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    cells = {
        "income": np.exp(10 + 0.6 * rng.normal(y)).round(),
        "rate": rng.normal(y),
        "age": rng.normal(50 + 5 * y, 5),
    }
    return pd.DataFrame(cells), y


@pytest.mark.parametrize(
    ("trained", "column", "code"), [("income", "income", -999), (None, "income", -99), ("rate", "age", 999)]
)
def test_a_code_is_an_empty_cell_in_a_skewed_column_and_in_one_that_lacked_it(trained, column, code):
    (X, y), new = incomes(400, 0), incomes(50, 1)[0]
    if trained:
        X.loc[::10, trained] = code
    with pytest.warns(UserWarning, match=f"{code} in column '{column}'"):
        model = MixtureClassifier(criterion="likelihood", random_state=0).fit(X, y)
        coded = model.predict_proba(new.assign(**{column: code}))
    assert coded == pytest.approx(model.predict_proba(new.assign(**{column: np.nan})))


@pytest.mark.parametrize("form", ["{} kg/m2", "{} x10^9/L", "R$ {}"])
def test_a_unit_may_have_digits_or_letters_before_its_sign(form):
    X = incomes(50, 0)[0].round(2)
    written = X.assign(age=X["age"].map(form.format))
    assert (Schema.learn(written).read(written) == X.to_numpy()).all()


def test_one_column_shows_the_decimal_mark_of_another():
    written = pd.DataFrame({"income": ["23.819", "7.250"], "weight": ["74,6", "80,1"]})
    assert Schema.learn(written).read(written).tolist() == [[23819, 74.6], [7250, 80.1]]


def test_text_that_seldom_repeats_is_named():
    X, y = incomes(100, 0)
    with pytest.warns(UserWarning, match="text of their own in the column 'day'"):
        MixtureClassifier(criterion="likelihood").fit(
            X.assign(day=pd.date_range("2020", periods=100).astype(str)), y
        )


@pytest.mark.parametrize(
    ("learned", "new"), [([988, 3126, 4500], ["988", "3.126"]), (["30.3%", "12%", "7.5%"], [0.303, 0.12])]
)
def test_a_number_that_could_be_on_another_scale_is_refused(learned, new):
    with pytest.raises(ValueError, match="in the column 'x'"):
        Schema.learn(pd.DataFrame({"x": learned})).read(pd.DataFrame({"x": new}))


def test_new_cells_may_not_overturn_a_decimal_mark_that_was_assumed():
    schema = Schema.learn(pd.DataFrame({"x": ["1,993", "2,586", "1,204"]}))
    assert schema.read(pd.DataFrame({"x": ["2,100", "950"]})).ravel().tolist() == [2100, 950]
    with pytest.raises(ValueError, match="decimal mark"):
        schema.read(pd.DataFrame({"x": ["2,100", "0,950"]}))


def test_copied_rows_do_not_turn_measurements_into_codes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.integers(3, size=300)
    model = MixtureClassifier(GaussianMixture()).fit(np.tile(X, (10, 1)), np.tile(y, 10))
    assert model.densities_[0].means_.shape == (1, 4)
