"""`mixlib.save` and `mixlib.load`.

tests/saved/ holds a file of each format, which every later release must open. Run this module as a script to
write the current format's.
"""

import datetime
import decimal
import importlib
import io
import json
import pickle
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import mixlib
from mixlib import (
    MCE,
    MMP,
    AutoClass,
    ConstrainedClassifier,
    Constraint,
    DecisionProblem,
    DigitClassifier,
    GaussianMixture,
    GradientFeatures,
    GreedyMixture,
    MixtureClassifier,
    Parzen,
)
from mixlib.storage import names
from mixlib.storage.estimator import FORMAT, Estimator
from mixlib.storage.format import write_whole

SAVED = Path(__file__).with_name("saved")
METHODS = "predict_set", "predict_proba", "predict", "score_samples", "transform"

RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
X = RNG.normal(size=(120, 2)) + 2.5 * Y[:, None]
TABLE = pd.DataFrame(
    {
        "skewed": np.exp(X[:, 0]),
        "gappy": np.where(RNG.random(120) < 0.1, np.nan, X[:, 1]),
        "colour": RNG.choice(["red", "green", "blue"], 120),
        "flag": RNG.random(120) < 0.5,
    }
)
WORDS = np.array(["ill", "well"])[Y]
IMAGES, DIGITS = load_digits(n_class=2, return_X_y=True)
IMAGES, DIGITS = IMAGES[:60].reshape(-1, 8, 8), DIGITS[:60]
PROBLEM = DecisionProblem(
    [[1, 0], [0, 1], [1, 1]],
    [[0, 1], [1, 0], [0.5, 0.5]],
    [Constraint("error", [[0, 1], [1, 0], [0, 0]], 0.1)],
)


def constrained(estimator=None, **settings):
    return ConstrainedClassifier(estimator, random_state=0, **settings)


CASES = {
    "gaussian": (GaussianMixture(2, random_state=np.random.default_rng(0)), X, None),
    "greedy": (GreedyMixture(random_state=0), X, None),
    "autoclass": (AutoClass(random_state=0), X, None),
    "parzen": (Parzen(), X, None),
    "table": (constrained(max_class_error={"ill": 0.1}, error_cost=pd.Series({"ill": 3.0})), TABLE, WORDS),
    "booleans": (MixtureClassifier(random_state=0), TABLE, Y > 0),
    "mce": (MixtureClassifier(GaussianMixture(1), MCE(), max_iter=2, random_state=0), X, Y),
    "mmp": (MixtureClassifier({0: GaussianMixture(1), 1: GaussianMixture(2)}, MMP(), random_state=0), X, Y),
    "problem": (constrained(MixtureClassifier(Parzen()), problem=PROBLEM, calibration="holdout"), X, Y),
    "pipeline": (constrained(make_pipeline(StandardScaler(), LogisticRegression())), X, Y),
    "frozen": (constrained(FrozenEstimator(RandomForestClassifier(3, random_state=0).fit(X, Y))), X, Y),
    "features": (GradientFeatures(), IMAGES, None),
    "digits": (DigitClassifier(random_state=0), IMAGES, DIGITS),
}
with sklearn.config_context(enable_metadata_routing=True):
    ROUTED = constrained(LogisticRegression()).set_fit_request(groups="patient")
ENCODERS = make_column_transformer((OneHotEncoder(), ["colour", "flag"]), (SimpleImputer(), ["gappy"]))
SCIKIT_LEARN = {
    "grid": (GridSearchCV(ROUTED, {"estimator__C": [1, 2]}, scoring=mixlib.set_scorer, cv=2), X),
    "random": (
        RandomizedSearchCV(
            LogisticRegression(), {"C": stats.loguniform(1, 9)}, n_iter=2, scoring="f1", cv=StratifiedKFold(2)
        ),
        X,
    ),
    "neighbours": (constrained(KNeighborsClassifier()), X),
    "calibrated": (CalibratedClassifierCV(cv=2, method="isotonic"), X),
    "encoders": (make_pipeline(ENCODERS, SelectKBest(k=2), LogisticRegression()), TABLE),
    "splines": (make_pipeline(SplineTransformer(), LogisticRegression()), X),
    "text": (make_pipeline(TfidfVectorizer(), KNeighborsClassifier()), TABLE["colour"]),
    "voting": (VotingClassifier([("trees", GradientBoostingClassifier(n_estimators=2))], voting="soft"), X),
    "boosting": (
        HistGradientBoostingClassifier(max_iter=2, categorical_features="from_dtype"),
        TABLE.astype({"colour": "category"}),
    ),
}
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(40 * (X[:, 0] > 1), "D"))
LEVELS = {
    "cut": pd.cut(X[:, 0], 3),
    "intervals": pd.cut(X[:, 0], 3).astype(pd.IntervalDtype("float64", "right")),
    "cut days": pd.cut(DAYS, 2),
    "days": DAYS.astype("category"),
    "zoned days": DAYS.dt.tz_localize("Europe/Paris").astype("category"),
    "dates": DAYS.dt.date.astype("category"),
    "months": DAYS.dt.to_period("M").astype("category"),
    "durations": (DAYS - DAYS.min()).astype("category"),
    "nullable": pd.array(np.where(X[:, 0] > 3, None, X[:, 0] > 1), "boolean"),
}
KEPT = "gaussian", "greedy", "autoclass", "parzen", "table", "mmp", "problem", "features"


def answers(model, rows):
    return {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}


@pytest.fixture
def path(tmp_path):
    mixlib.save(Parzen().fit(X), tmp_path / "model.mixlib")
    return tmp_path / "model.mixlib"


def test_the_cases_cover_every_public_estimator():
    public = {x for x in vars(mixlib).values() if isinstance(x, type) and issubclass(x, Estimator)}
    assert public == {type(model) for model, _, _ in CASES.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_gives_the_same_answers(name, tmp_path):
    model, rows, labels = CASES[name]
    expected = answers(model.fit(rows, labels), rows)
    mixlib.save(model, tmp_path / "model.mixlib")
    loaded = mixlib.load(tmp_path / "model.mixlib")
    np.testing.assert_equal(answers(loaded, rows), expected)
    for attribute, value in vars(model).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(loaded, attribute), value, check_column_type=False)
    if name == "booleans":
        assert list(loaded.choices_.sizes) == [False, True]
    if name == "table":
        tighter = (each.with_limits(max_error=0.03).predict_set(rows) for each in (model, loaded))
        np.testing.assert_equal(*tighter)
        assert loaded.members_[0].estimator is loaded.estimator_


@pytest.mark.parametrize("name", SCIKIT_LEARN)
def test_scikit_learns_own_parts_are_saved(name, path):
    model, rows = SCIKIT_LEARN[name]
    mixlib.save(model := clone(model).fit(rows, Y), path)
    np.testing.assert_equal(mixlib.load(path).predict_proba(rows), model.predict_proba(rows))


def test_a_request_for_metadata_is_kept(path):
    mixlib.save(ROUTED, path)
    assert clone(mixlib.load(path)).get_metadata_routing().fit.requests["groups"] == "patient"


@pytest.mark.parametrize("name", LEVELS)
def test_levels_of_any_type_are_saved(name, path):
    rows = pd.DataFrame({"noise": X[::-1, 1], "level": LEVELS[name]})
    mixlib.save(model := MixtureClassifier(GaussianMixture(1)).fit(rows, Y), path)
    loaded = mixlib.load(path)
    assert repr(loaded.schema_.columns[1].levels) == repr(model.schema_.columns[1].levels)
    np.testing.assert_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_tables_and_plain_values_come_back_as_they_were(path):
    table = pd.DataFrame(LEVELS).set_index("cut", drop=False)
    values = [datetime.datetime(2020, 1, 2, 3), decimal.Decimal("1.5"), range(3), {None: 1, (1, 2): False}]
    mixlib.save([table, values, pd.NaT], path)
    loaded = mixlib.load(path)
    pd.testing.assert_frame_equal(loaded[0], table)
    assert loaded[1] == values and loaded[2] is pd.NaT


def test_a_file_names_no_module_of_mixlib(path):
    described = zipfile.ZipFile(path).read("schema.json")
    assert b"Parzen" in described and b"mixlib." not in described


def test_every_name_has_its_home():
    assert all(hasattr(importlib.import_module(module), name) for name, module in names.HOMES.items())


@pytest.mark.parametrize(
    "module, name",
    [
        ("os", "getcwd"),
        ("mixlib.storage.format", "load_pickle"),
        ("sklearn.datasets._base", "load_iris"),
        ("sklearn.pipeline", "Parallel"),  # imported there
        ("sklearn.pipeline", "make_pipeline"),
    ],
)
def test_other_names_are_not_trusted(module, name):
    assert hasattr(importlib.import_module(module), name) and not names.is_trusted(module, name)


def test_a_part_that_this_scikit_learn_lacks_is_refused_with_both_versions(path):
    mixlib.save(LogisticRegression(), path)
    root = json.loads(zipfile.ZipFile(path).read("schema.json")) | {"__class__": "LaterRegression"}
    root["content"]["content"]["_sklearn_version"]["content"] = '"9.9"'
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as later:
        later.writestr("schema.json", json.dumps(root))
    path.write_bytes(b"mixlib model 2\n" + archive.getvalue())
    with pytest.raises(ValueError, match=f"scikit-learn 9.9, and {sklearn.__version__} can't"):
        mixlib.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_replaced_keeps_its_mode(path, mode):
    path.chmod(mode)
    write_whole(path, b"answers")
    mixlib.save(GaussianMixture(), path)
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_rule_is_saved_too(path):
    posteriors = np.random.default_rng(0).dirichlet([1, 1], 200)
    mixlib.save(rule := mixlib.solve(PROBLEM, posteriors), path)
    np.testing.assert_equal(mixlib.load(path).predict_set(posteriors), rule.predict_set(posteriors))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_file_of_every_format_gives_the_answers_that_it_gave(version):
    cases = mixlib.load(SAVED / f"format-{version}.mixlib")
    assert cases
    for model, rows, expected in cases:
        for name, given in answers(model, rows).items():
            if given.dtype.kind == "f":
                np.testing.assert_allclose(given, expected[name], rtol=1e-4, atol=1e-5)
            else:
                np.testing.assert_equal(given, expected[name])


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda saved: saved[: len(saved) // 2], "damaged"),
        (lambda saved: saved[:200] + bytes([saved[200] ^ 1]) + saved[201:], "damaged"),
        (lambda saved: b"", "not a file of mixlib.save"),
        (lambda saved: pickle.dumps(Parzen()), "not a file of mixlib.save.*load_pickle"),
        (lambda saved: saved.replace(b"model %d" % FORMAT, b"model 99", 1), "newer mixlib, in format 99"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        mixlib.load(path)


class OwnDensity(Parzen):
    pass


def test_a_type_outside_the_list_is_neither_saved_nor_opened(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="OwnDensity"):
        mixlib.save(OwnDensity(), path)
    assert path.read_bytes() == before
    with monkeypatch.context() as patch:
        patch.setattr(names, "OTHERS", [f"{__name__}.OwnDensity"])
        mixlib.save(OwnDensity(), path)
    with pytest.raises(ValueError, match="won't open.*OwnDensity"):
        mixlib.load(path)


def test_the_file_holds_only_json_and_arrays(path):
    names = zipfile.ZipFile(io.BytesIO(path.read_bytes().partition(b"\n")[2])).namelist()
    assert {Path(name).suffix for name in names} == {".json", ".npy"}


def test_a_failed_write_leaves_the_earlier_file(path, monkeypatch):
    def fill_the_disk(self, content):
        with self.open("wb") as file:
            file.write(content[:9])
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        mixlib.save(GaussianMixture(), path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_importing_mixlib_does_not_import_skops():
    subprocess.run([sys.executable, "-c", "import sys, mixlib; sys.exit('skops' in sys.modules)"], check=True)


if __name__ == "__main__":
    fitted = [(model.fit(rows, labels), rows[:10]) for model, rows, labels in map(CASES.get, KEPT)]
    SAVED.mkdir(exist_ok=True)
    mixlib.save(
        [(model, rows, answers(model, rows)) for model, rows in fitted],
        SAVED / f"format-{FORMAT}.mixlib",
    )
