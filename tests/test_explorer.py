import io

import numpy as np
import pytest
from matplotlib.image import imread

from mixlib import ConstrainedClassifier, MixtureClassifier
from mixlib.workbook.plots.explorer import Explorer
from mixlib.workbook.toys import DENSITIES, learn, load_toy, trial


def picture(explorer):
    return np.hstack([imread(io.BytesIO(half.value)) for half in explorer.halves])


def words(explorer):
    return " ".join(text.get_text() for text in explorer.figure.texts)


def test_the_controls_change_the_risks_and_a_problem_brings_its_own_limits():
    explorer = Explorer()
    explorer.controls["max_error"].value = 0.02
    for name, value in {"problem": "gamma", "estimator": "parzen", "size": 20, "index": 3}.items():
        explorer.controls[name].value = value
    assert [box.value for box in explorer.boxes.values()] == ["10%", "15%"]
    assert explorer.true.items() <= trial("gamma", "parzen", 20, 3)[0].items()


def test_a_typed_limit_is_read_as_it_is_meant_or_else_refused():
    explorer = Explorer(estimator="true")
    box, slider = explorer.boxes["max_error"], explorer.controls["max_error"]
    for text, limit in {"2%": 0.02, "3": 0.03, "0.04": 0.04, " 0,25 % ": 0.0025}.items():
        box.value = text
        assert (slider.value, box.value) == (limit, f"{100 * limit:g}%")
        assert (explorer.true["error"], explorer.believed["error"]) == pytest.approx((limit, limit), abs=5e-4)
    for text in "two", "", "45%", "-1", "nan":
        box.value = text
        assert (slider.value, box.value) == (0.0025, "0.25%") and "such as 2%" in explorer.message.value


def test_a_limit_of_0_has_an_infinite_price_and_whole_bars():
    explorer = Explorer(estimator="true")
    explorer.controls["max_error"].value = 0
    bars = explorer.figure.axes[1]
    assert "∞ for error" in words(explorer)
    assert 0.5 < max(bar.get_width() for bar in bars.patches) < bars.get_xlim()[1]


@pytest.mark.parametrize("calibration", ["cv", "holdout"])
def test_a_calibration_is_that_of_the_library(calibration):
    explorer = Explorer("gamma", "parzen", size=100, calibration=calibration)
    toy, rows = load_toy("gamma"), learn("gamma", "parzen", 100)
    classifier = MixtureClassifier(DENSITIES["parzen"](random_state=0), random_state=0)
    model = ConstrainedClassifier(classifier, 0.1, 0.15, calibration=calibration, random_state=0)
    assert explorer.true == toy.assess(model.fit(rows.X, rows.y).predict_set(toy.points))
    rejected = explorer.believed["rejected"] * len(model.test_rows_.labels)
    assert rejected == pytest.approx(round(rejected))  # a count of the rows that judged the rule
    explorer.controls["max_error"].value = 0.005
    assert "Too few rows" in explorer.message.value and explorer.true["rejected"] == pytest.approx(
        1, abs=1e-3
    )


def test_the_verdict_follows_the_true_risks():
    explorer, verdicts = Explorer(), set()
    for index in range(5):
        explorer.controls["index"].value = index
        over = explorer.true["error"] > 0.0505 or explorer.true["indistinct"] > 0.1005
        assert ("Over the limit" in words(explorer)) == over
        verdicts.add(over)
    assert True in verdicts


@pytest.mark.parametrize("limit", [0.04, 0.005], ids=["the same scale", "another scale"])
def test_a_quick_redraw_leaves_the_same_picture_as_a_whole_one(limit):
    explorer = Explorer()
    before = picture(explorer)
    explorer.controls["max_error"].value = limit
    quick = picture(explorer)
    explorer.figure.canvas.draw()
    whole = np.asarray(explorer.figure.canvas.buffer_rgba()) / 255
    assert np.mean(abs(quick - before) > 0.1) > 0.002
    assert np.mean(abs(quick - whole) > 0.1) < 0.001
