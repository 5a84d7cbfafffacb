import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Patch
from numpy.testing import assert_array_equal

from mixlib.workbook import plots
from mixlib.workbook.plots import decisions

LABELS = [r"$\oops$", "_hidden", "plain"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def quadrants(points):
    """Below: the first class, then the second. Above: the first or the third, then no decision."""
    right, up = (np.asarray(points) > 0).T
    return np.c_[up | ~right, right, up]


def colours(patch):
    return {tuple(pixel) for pixel in patch.reshape(-1, 3)}


def test_a_set_is_painted_in_the_colours_of_its_members():
    ax = plots.plot_partition(quadrants, extent=(-1, 1, -1, 1)).axes[0]
    image, half = np.asarray(ax.images[0].get_array()), decisions.PIXELS // 2
    third = colours(decisions.paint(np.tile([False, False, True], (decisions.PIXELS**2, 1))))
    assert len(colours(image[:half])) == 2
    assert colours(image[half:, :half]) == colours(image[:half, :half]) | third
    assert colours(image[half:, half:]) == {(217, 217, 217)}
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["0", "1", "2", "0 or 2", "no decision"]


def test_labels_and_column_names_stay_text():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=[r"$\bad$", "b"])
    y = np.resize(LABELS, 30)
    figure = plots.plot_partition(quadrants, X, y, classes=LABELS)
    figure.canvas.draw()  # matplotlib raises on mathematics that it can't parse
    assert figure.axes[0].get_legend().get_texts()[1].get_text() == "_hidden"
    assert [len(line.get_xdata()) for line in figure.axes[0].lines] == [10, 10, 10]
    plots.plot_set_confusion(quadrants(X), y, LABELS).canvas.draw()


def test_confusion_counts_match_a_crosstab():
    rng = np.random.default_rng(1)
    sets, y = rng.random((500, 3)) < 0.5, rng.choice([7, -1, 3], 500)
    answers, counts = decisions.set_confusion(sets, y, [-1, 3, 7])
    expected = pd.crosstab(np.array([decisions.set_name(row, "abc") for row in sets]), y)
    assert_array_equal(counts, expected.loc[[decisions.set_name(row, "abc") for row in answers]])


def test_rare_sets_are_pooled_and_no_row_is_lost():
    sets = np.array(list(itertools.product([False, True], repeat=8)))
    y = np.arange(len(sets)) % 7
    ax = plots.plot_set_confusion(sets, y, range(8)).axes[0]
    assert len(ax.get_xticks()) == decisions.MOST_SETS + 2
    assert sum(int(text.get_text()) for text in ax.texts) == len(sets)
    errors = sum(int(text.get_text()) for text in ax.texts if text.get_weight() == "bold")
    assert errors == (~sets[np.arange(len(y)), y]).sum()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="two columns"):
        plots.plot_partition(quadrants, np.ones((5, 3)))
    with pytest.raises(ValueError, match="X or extent"):
        plots.plot_partition(quadrants)
    with pytest.raises(ValueError, match="label 'z'"):
        plots.plot_set_confusion(np.eye(2, dtype=bool), ["a", "z"], ["a", "b"])


def test_the_frontier_draws_both_prices_against_the_error():
    table = pd.DataFrame({"error": [0, 0.1], "indistinct": [0.3, 0.2], "rejected": [0.5, 0.05]})
    indistinct, rejected = plots.plot_frontier(table).axes[0].lines
    assert_array_equal(indistinct.get_xydata(), table[["error", "indistinct"]])
    assert_array_equal(rejected.get_xydata(), table[["error", "rejected"]])


def test_without_the_style_a_legend_stays_within_its_figure_and_no_setting_changes():
    plt.close(plt.figure())  # pyplot chooses its backend
    before = dict(plt.rcParams)
    figure = plots.plot_partition(quadrants, extent=(-1, 1, -1, 1), classes=["a long name", "b", "c"])
    figure.canvas.draw()
    assert figure.axes[0].get_legend().get_window_extent().x1 <= figure.bbox.x1
    assert dict(plt.rcParams) == before


def test_pairs_and_rejection_are_outlined_and_a_pair_is_hatched_in_the_legend():
    ax = plots.plot_partition(quadrants, extent=(-1, 1, -1, 1), outline=True).axes[0]
    pair, rejection = (lines.get_paths()[0].vertices for lines in ax.collections)
    assert pair[:, 0].max() < 0.01 and rejection[:, 0].min() > -0.01
    assert min(pair[:, 1].min(), rejection[:, 1].min()) > -0.01
    (swatch,) = [patch for patch in ax.get_legend().findobj(Patch) if patch.get_hatch()]
    shown = np.round(255 * np.array([swatch.get_facecolor(), swatch.get_edgecolor()])[:, :3])
    assert colours(shown) == colours(decisions.paint(np.tile([True, False, True], (decisions.PIXELS**2, 1))))
