"""Models that mixlib 0.1.0 stored. Each NAME.expected holds rows and, by method, 0.1.0's answers for them."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris

import mixlib

FOLDER = Path(__file__).with_name("released")
STORED = sorted(path for path in FOLDER.iterdir() if path.suffix != ".expected")


def stored(name):
    (path,) = (path for path in STORED if path.stem == name)
    expected = path.with_suffix(".expected").read_bytes()
    if b"StringDtype" in path.read_bytes() + expected:
        pytest.importorskip("pandas", "3", reason="pandas can't unpickle the text columns of a later pandas")
    return mixlib.load_pickle(path), *pickle.loads(expected)


@pytest.mark.parametrize("name", [path.stem for path in STORED])
def test_it_gives_the_same_answers_and_can_be_stored_again(name, tmp_path):
    model, rows, answers = stored(name)
    (tmp_path / "again").write_bytes(pickle.dumps(model))
    for version in model, pickle.loads(pickle.dumps(model)), mixlib.load_pickle(tmp_path / "again"):
        for method, expected in answers.items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(getattr(version, method)(rows), expected, rtol=1e-7, atol=1e-9)
            else:
                assert_array_equal(getattr(version, method)(rows), expected)


@pytest.mark.parametrize("name", ["constrained", "frozen", "holdout"])
def test_it_still_takes_other_limits(name):
    model, rows, _ = stored(name)
    if name == "holdout":
        model, rows = model[-1], model[:-1].transform(rows)
    tight, loose = (model.with_limits(max_error=limit) for limit in (0.03, 0.3))
    assert tight.rule_.risks[0] < 0.03
    assert tight.predict_set(rows).sum() > loose.predict_set(rows).sum()


def test_its_own_problem_takes_other_limits_and_reports():
    model, rows, _ = stored("own-problem")
    changed = model.with_limits(problem=model.problem.with_limits([0.2]))
    assert changed.report(rows, model.predict(rows)).loc["error", "limit"] == 0.2


@pytest.mark.parametrize("name", ["gaussian", "greedy", "autoclass", "parzen", "trained", "constrained"])
def test_it_takes_missing_cells_and_can_be_fitted_again(name):
    model, rows, _ = stored(name)
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert np.isfinite(model.score(X.mask(X > 7), y))
    assert clone(model).fit(X, y).score(X, y) == pytest.approx(model.score(X, y), abs=0.5)


@pytest.mark.parametrize("method", ["zlib", "gzip", "bz2", "lzma", "xz"])
def test_a_file_that_joblib_compressed_is_opened(method, tmp_path):
    joblib.dump({"rows": np.arange(50_000.0)}, tmp_path / "stored", compress=(method, 1))
    assert_array_equal(mixlib.load_pickle(tmp_path / "stored")["rows"], np.arange(50_000.0))


def test_new_pickles_record_the_version_and_old_ones_name_the_remedy():
    assert mixlib.__version__.encode() in pickle.dumps(mixlib.GaussianMixture())
    with pytest.raises(ValueError, match="load_pickle"):
        pickle.loads((FOLDER / "gaussian.pkl").read_bytes())
