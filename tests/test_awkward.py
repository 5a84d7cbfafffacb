"""Properties that hold on any awkward table. For a long run, set MIXLIB_TABLES to a number of tables."""

import io
import os

import awkward
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier

import mixlib
from mixlib import ConstrainedClassifier, MixtureClassifier
from mixlib.workbook.table.answers import predict

pytestmark = [
    pytest.mark.parametrize("seed", range(int(os.environ.get("MIXLIB_TABLES", len(awkward.SIGNALS))))),
    pytest.mark.filterwarnings("ignore:Taken for missing", "ignore:These rows support no rule"),
]


def as_text(X):
    return X.astype(object).map(str, na_action="ignore")


def other_forms(X):
    """The same cells, in other types, orders and libraries."""
    text = as_text(X)
    return {
        "reversed, with one more column": X.iloc[:, ::-1].assign(more="x"),
        "objects": X.astype(object),
        "text": text,
        "capitals": text.map(lambda cell: cell if cell.endswith("cm") else cell.upper(), na_action="ignore"),
        "categories": X.astype("category"),
        "nullable": X.convert_dtypes(),
        "read by pandas": pd.read_csv(io.StringIO(X.to_csv()), keep_default_na=False, na_values=""),
        "polars": pl.read_csv(io.StringIO(X.iloc[:, ::-1].to_csv()), infer_schema_length=None),
    }


def test_the_answers_do_not_depend_on_the_form_of_the_cells(seed, tmp_path):
    X, y = awkward.table(seed, 500)
    classifier = MixtureClassifier(criterion="likelihood", random_state=0)
    model, new = ConstrainedClassifier(classifier, 0.1, random_state=0).fit(X[:400], y[:400]), X[400:]
    for each in model, model.estimator_:
        expected = each.predict_proba(new)
        for name, form in other_forms(new).items():
            assert_allclose(each.predict_proba(form), expected, atol=1e-6, err_msg=name)
        assert_allclose(each.predict_proba(new[:1]), expected[:1], atol=1e-9)

    mixlib.save(model, tmp_path / "model.mixlib")
    new.iloc[:, ::-1].to_csv(tmp_path / "new.csv")
    new.to_csv(tmp_path / "commas.csv", sep=";", decimal=",")
    new.astype(object).map(lambda x: str(x) if isinstance(x, pd.Interval) else x).to_excel(
        tmp_path / "new.xlsx"
    )
    for name in "new.csv", "commas.csv", "new.xlsx":
        predict(tmp_path / "model.mixlib", tmp_path / name, tmp_path / "answers.csv", "", "utf-8")
        answers = pd.read_csv(tmp_path / "answers.csv")
        has_cells = new.notna().any(axis=1).to_numpy()
        answered = (answers["answer"] != "not answered").to_numpy()
        assert answered[has_cells].mean() > 0.95, name
        assert_array_equal(answers.filter(like="may be")[answered], model.predict_set(new)[answered], name)


def test_the_default_classifier_finds_what_boosting_finds(seed):
    X, y = awkward.table(seed)
    typed = X.apply(lambda cells: cells if cells.dtype.kind in "if" else as_text(cells).astype("category"))
    for name in {"girth", "charge"} & set(X):  # boosting gets these as a careful user would give them
        typed[name] = pd.to_numeric(X[name].str.removesuffix(" cm"), errors="coerce")
    theirs = HistGradientBoostingClassifier(max_iter=40, categorical_features="from_dtype")
    ours = MixtureClassifier(random_state=0).fit(X[:700], y[:700]).score(X[700:], y[700:])
    assert ours > theirs.fit(typed[:700], y[:700]).score(typed[700:], y[700:]) - 0.05
