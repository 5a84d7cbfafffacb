import io

import numpy as np
import pytest
from matplotlib.image import imread

from mixlib.workbook.plots.explorer import Explorer
from mixlib.workbook.toys import trial


def picture(explorer):
    return imread(io.BytesIO(explorer.picture.value))


def test_the_controls_change_the_risks():
    explorer = Explorer()
    for name, value in {"problem": "gamma", "estimator": "parzen", "size": 20, "index": 3}.items():
        explorer.controls[name].value = value
    explorer.controls["max_error"].value, explorer.controls["max_indistinct"].value = 0.1, 0.15
    assert explorer.true.items() <= trial("gamma", "parzen", 20, 3)[0].items()
    explorer.controls["estimator"].value = "true"
    for limit in 0.02, 0.0:
        explorer.controls["max_error"].value = limit
        assert (explorer.true["error"], explorer.believed["error"]) == pytest.approx((limit, limit), abs=5e-4)


def test_a_quick_redraw_leaves_the_same_picture_as_a_whole_one():
    explorer = Explorer()
    before = picture(explorer)
    explorer.controls["max_error"].value = 0.01
    quick = picture(explorer)
    explorer.figure.canvas.draw()
    whole = np.asarray(explorer.figure.canvas.buffer_rgba()) / 255
    assert np.mean(abs(quick - before) > 0.1) > 0.01
    assert np.mean(abs(quick - whole) > 0.1) < 0.001
