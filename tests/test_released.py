"""Models that each release stored. NAME.expected holds rows and, by method, that release's answers for them.

Those of 0.2.0 were stored under scikit-learn 1.9. "awkward" has flagged gaps, fill values, categories,
redundant columns and a warp.
"""

import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris

import mixlib
from mixlib.storage.estimator import FORMAT
from mixlib.workbook.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FOLDER = Path(__file__).with_name("released")
STORED = sorted(
    path.relative_to(FOLDER).as_posix()
    for path in FOLDER.glob("*/*")
    if path.suffix != ".expected" and path.with_suffix(".expected").exists()
)
PICKLES = [name for name in STORED if not name.endswith(".mixlib")]


def stored(name):
    path = FOLDER / name
    expected = path.with_suffix(".expected").read_bytes()
    if b"StringDtype" in path.read_bytes() + expected:
        pytest.importorskip("pandas", "3", reason="pandas can't unpickle the text columns of a later pandas")
    rows, answers = pickle.loads(expected)
    model = mixlib.load_pickle(path) if name in PICKLES else mixlib.load(path)
    return model, pd.DataFrame(rows) if isinstance(rows, dict) else rows, answers


@pytest.mark.parametrize("name", STORED)
def test_it_gives_the_same_answers_and_can_be_stored_again(name, tmp_path):
    model, rows, answers = stored(name)
    (tmp_path / "pickled").write_bytes(pickled := pickle.dumps(model))
    mixlib.save(model, tmp_path / "saved")
    copies = pickle.loads(pickled), mixlib.load_pickle(tmp_path / "pickled"), mixlib.load(tmp_path / "saved")
    for version in model, *copies:
        for method, expected in answers.items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(getattr(version, method)(rows), expected, rtol=1e-7, atol=1e-9)
            else:
                assert_array_equal(getattr(version, method)(rows), expected)


@pytest.mark.parametrize(
    "name", [name for name in STORED if Path(name).stem in ("constrained", "frozen", "holdout", "forest")]
)
def test_it_still_takes_other_limits(name):
    model, rows, _ = stored(name)
    if not isinstance(model, mixlib.ConstrainedClassifier):
        model, rows = model[-1], model[:-1].transform(rows)
    tight, loose = (model.with_limits(max_error=limit) for limit in (0.03, 0.3))
    assert tight.rule_.risks[0] < 0.03
    assert tight.predict_set(rows).sum() > loose.predict_set(rows).sum()
    assert "max_error=0.03" in repr(tight)  # which reads every parameter of scikit-learn's parts too


def test_its_own_problem_takes_other_limits_and_reports():
    model, rows, _ = stored("0.1.0/own-problem.pkl")
    changed = model.with_limits(problem=model.problem.with_limits([0.2]))
    assert changed.report(rows, model.predict(rows)).loc["error", "limit"] == 0.2


@pytest.mark.parametrize("name", ["gaussian", "greedy", "autoclass", "parzen", "trained", "constrained"])
def test_it_takes_missing_cells_and_can_be_fitted_again(name):
    model, rows, _ = stored(f"0.1.0/{name}.pkl")
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert np.isfinite(model.score(X.mask(X > 7), y))
    assert clone(model).fit(X, y).score(X, y) == pytest.approx(model.score(X, y), abs=0.5)


@pytest.mark.parametrize("method", ["zlib", "gzip", "bz2", "lzma", "xz"])
def test_a_file_that_joblib_compressed_is_opened(method, tmp_path):
    joblib.dump({"rows": np.arange(50_000.0)}, tmp_path / "stored", compress=(method, 1))
    assert_array_equal(mixlib.load_pickle(tmp_path / "stored")["rows"], np.arange(50_000.0))


def test_the_workbooks_model_gives_the_same_file_of_answers(tmp_path):
    new, out = shutil.copy(FOLDER / "0.2.0/boosting-new.csv", tmp_path), tmp_path / "answers.csv"
    assert not main(["predict", str(FOLDER / "0.2.0/boosting.mixlib"), new, "--out", str(out)])
    pd.testing.assert_frame_equal(pd.read_csv(out), pd.read_csv(FOLDER / "0.2.0/boosting-answers.csv"))


def test_the_workbooks_record_of_its_table_becomes_a_schema():
    model = mixlib.load(FOLDER / "0.2.0/boosting.mixlib")
    assert model.with_limits(max_error=0.2).rule_.risks[0] <= 0.2
    *numbers, kind = model.schema_.columns
    assert model.column_names_ == [*"abcdefgh", "kind"] and not hasattr(model, "training_table_")
    for column in numbers:  # each was uniform between 0 and 1
        assert_allclose(column.sample, np.linspace(0, 1, len(column.sample)), atol=0.1)
    assert {"p", "q"} <= {kind.levels[int(i)] for i in kind.sample}


def test_a_wrapper_takes_its_schema_from_its_mixtures():
    model, rows, answers = stored("0.2.0/awkward-wrapped.mixlib")
    retyped = rows.astype({"flag": str, "colour": "category"}).iloc[:, ::-1]
    assert_allclose(model.predict_proba(retyped), answers["predict_proba"], atol=1e-9)
    assert model.schema_.columns == model.estimator_.schema_.columns


class OwnDensity(mixlib.Parzen):
    def __init__(self, label="own"):
        super().__init__()
        self.label = label


def test_a_subclass_of_ones_own_gains_the_new_parameters(monkeypatch):
    monkeypatch.setattr("mixlib.density.Parzen", OwnDensity)  # as if the pickle had named it
    model = mixlib.load_pickle(FOLDER / "0.2.0/parzen.pkl")
    assert type(model) is OwnDensity and model.missing_values == "auto"


@pytest.mark.parametrize("name", PICKLES)
def test_plain_unpickling_names_the_remedy(name):
    stored(name)  # it skips what this pandas can't open
    with pytest.raises((ValueError, ImportError), match="load_pickle"):
        joblib.load(FOLDER / name)


def test_a_pickle_of_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mixlib.storage.estimator.FORMAT", FORMAT + 1)
        later = pickle.dumps(mixlib.GaussianMixture())
    with pytest.raises(ValueError, match="upgrade mixlib"):
        pickle.loads(later)
