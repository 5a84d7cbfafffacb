"""Pictures of decisions: where each answer is given, to which classes, and what the limits cost.

Every class has a colour. A set of classes is striped in its members' colours, and no decision is grey.
Each function draws on `ax`, or on a new figure, and returns the figure.
"""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.legend_handler import HandlerTuple
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import distance_transform_edt, uniform_filter

from mixlib.checks import label_indices
from mixlib.jit import Array
from mixlib.workbook.plots.style import COLOURS, subplots

Extent = tuple[float, float, float, float]  # left, right, bottom, top
PIXELS = 360  # along each side of a partition
STRIPE = 6  # pixels
HATCH = 2.8  # points: half of the period of a legend's hatching, so that both colours show equally
MOST_SETS = 24  # named in a legend or a confusion matrix
GREY = (0.85, 0.85, 0.85)
MARKERS = "o^sDvPX*<>"
MOST_COLOURS = 6  # classes that the palette tells apart: its last two, yellow and black, don't show paled
DARKER = 0.8  # marks and curves, against the areas that they lie on
CURVE_PIXELS = 90  # along each side of the grid for isodensity curves
CURVE_LEVELS = [0.03, 0.2, 0.6]  # shares of a class's highest density
MANY_ROWS = 1000  # more are drawn small, and as a bitmap
LEGEND_LINES = 18  # in each column of a legend
MOST_COUNTED = 40  # classes, beyond which a confusion matrix has no room for its numbers


def class_colours(n_classes: int) -> Array:
    """An RGB row for each class."""
    colours = (
        COLOURS[:n_classes]
        if n_classes <= MOST_COLOURS
        else plt.get_cmap("viridis")(np.linspace(0, 1, n_classes))
    )
    return to_rgba_array(colours)[:, :3]


def set_name(members: Array, classes: Sequence[Any] | Array) -> str:
    """An answer in words, such as "4 or 9"."""
    names = [str(label) for label, member in zip(classes, members, strict=True) if member]
    if len(names) in (0, len(classes)):
        return "no decision" if names else "no class"
    return " or ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} or {len(names) - 3} more"


def _text(label: Any) -> str:
    """A user's label, which matplotlib must not read as mathematics."""
    return str(label).replace("$", r"\$")


def _distinct(sets: Array) -> tuple[Array, Array]:
    """The distinct answers, smallest first and then in the classes' order, and each row's index into them."""
    sets = np.asarray(sets, bool)
    # Neighbouring pixels mostly agree, so only the first row of each run is sorted.
    starts = np.append(True, (sets[1:] != sets[:-1]) @ np.ones(sets.shape[1], bool))
    keys, index = np.unique(np.c_[sets[starts].sum(axis=1), ~sets[starts]], axis=0, return_inverse=True)
    return keys[:, 1:] == 0, index[np.cumsum(starts) - 1]


def _stripes(members: Array) -> Array:
    """The colours in which an answer is painted."""
    if members.all() or not members.any():
        return np.array([GREY if members.any() else (1.0, 1.0, 1.0)])
    strength = np.resize([0.62, 0.62, 0.27], len(members))  # so that neighbours differ in lightness too
    return (1 - strength[:, None] * (1 - class_colours(len(members))))[members]


def pixel_centres(extent: Extent, pixels: int = PIXELS) -> Array:
    """The points (pixels^2, 2) of a square picture, row by row from the bottom."""
    steps = (np.arange(pixels) + 0.5) / pixels
    x, y = (low + (high - low) * steps for low, high in (extent[:2], extent[2:]))
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def paint(sets: Array) -> Array:
    """An RGB picture of the answers at `pixel_centres`."""
    answers, index = _distinct(sets)
    band = np.subtract.outer(np.arange(PIXELS), np.arange(PIXELS)).ravel() // STRIPE
    stripes = [_stripes(members) for members in answers]
    counts = np.array([len(colours) for colours in stripes])
    palette = np.round(255 * np.concatenate(stripes)).astype(np.uint8)
    first_colour = counts.cumsum() - counts  # of each answer, in the palette
    return palette.take(first_colour[index] + band % counts[index], axis=0).reshape(PIXELS, -1, 3)


def set_legend(
    where: Any, answers: Array, classes: Sequence[Any] | Array, markers: bool = False, **options: Any
) -> None:
    """Give axes or a figure a legend of `answers` (answers, classes), with `markers` if rows are drawn."""
    handles, names = [], [_text(set_name(members, classes)) for members in answers]
    for members in answers:
        swatch = _swatch(_stripes(members))
        if markers and members.sum() == 1:
            swatch.append(Line2D([], [], markersize=5, **_marker(members.argmax(), len(classes))))
        handles.append(tuple(swatch))
    side_by_side = {tuple: HandlerTuple(ndivide=None, pad=0)}
    options = {
        "title": "Answer",
        "handlelength": 3,
        "handleheight": 1.4,
        "frameon": False,
        "handler_map": side_by_side,
        **options,
    }
    legend = where.legend(handles, [""] * len(names), **options)
    for text, name in zip(legend.get_texts(), names, strict=True):  # set late: "_name" would be left out
        text.set_text(name)
    for patch in legend.findobj(Patch):  # a legend doesn't copy this from its handles
        patch.set_hatch_linewidth(HATCH)


def _swatch(colours: Array) -> list[Any]:
    """A pair is hatched as it is painted. A hatch has two colours only, so more stand side by side."""
    if len(colours) == 2:
        return [Patch(facecolor=colours[0], edgecolor=colours[1], linewidth=0, hatch="///")]
    return [Patch(facecolor=colour) for colour in colours]


def _marker(j: int, n_classes: int) -> dict[str, Any]:
    colour = DARKER * class_colours(n_classes)[j]
    return {"marker": MARKERS[j % len(MARKERS)], "color": colour, "linestyle": "", "markeredgewidth": 0}


def _outline(ax: Any, sets: Array, extent: Extent) -> None:
    answers, index = _distinct(sets)
    for i in np.flatnonzero(answers.sum(axis=1) > 1):
        region = uniform_filter(1.0 * (index == i).reshape(PIXELS, -1))  # or the line would follow the pixels
        if region.min() < 0.5 < region.max():
            ax.contour(region, [0.5], colors="black", linewidths=0.7, extent=extent, origin="lower")


def plot_partition(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    extent: Extent | None = None,
    log_density: Callable[[Array], Array] | None = None,
    classes: Sequence[Any] | None = None,
    legend: bool = True,
    outline: bool = False,
    ax: Any = None,
) -> Any:
    """The answer at each point of a plane.

    Parameters
    ----------
    model : estimator or callable
        Has `predict_set` and `classes_`. Or a function from points to sets, such as
        `lambda x: rule.predict_set(posteriors(x))`.
    X : array of shape (rows, 2), optional
        Sets the default `extent`.
    y : array of shape (rows,), optional
        The labels of X. With them, the rows are drawn.
    extent : (left, right, bottom, top), optional
        The part of the plane to draw.
    log_density : callable, optional
        From points to each class's log-density, for isodensity curves.
    classes : sequence, optional
        The names of the sets' columns. By default, the model's `classes_`.
    legend : bool, default True
        Whether to name the answers beside the picture.
    outline : bool, default False
        Whether to draw a line round each region whose answer is not a single class.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> def answer(points):
    ...     return np.c_[points[:, 0] < 1, points[:, 0] > -1]
    >>> figure = plot_partition(answer, extent=(-3, 3, -3, 3), classes=["left", "right"])
    >>> [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    ['left', 'right', 'no decision']
    """
    rows = None if X is None else np.asarray(X, float)
    if rows is not None and rows.shape[1:] != (2,):
        raise ValueError(f"A partition can be drawn for two columns only, but X has shape {rows.shape}.")
    if extent is None:
        if rows is None:
            raise ValueError("Give X or extent, to say which part of the plane to draw.")
        margin = 0.1 * np.where(np.ptp(rows, axis=0) > 0, np.ptp(rows, axis=0), 1)
        (left, bottom), (right, top) = rows.min(axis=0) - margin, rows.max(axis=0) + margin
        extent = left, right, bottom, top
    columns = getattr(model, "feature_names_in_", getattr(X, "columns", None))

    def ask(function: Callable[[Any], Array], pixels: int) -> Array:
        points = pixel_centres(extent, pixels)
        return function(points if columns is None else pd.DataFrame(points, columns=columns))

    sets = ask(getattr(model, "predict_set", model), PIXELS)
    n_classes = sets.shape[1]
    labels = getattr(model, "classes_", range(n_classes)) if classes is None else classes
    ax = ax or subplots(figsize=(6.5, 4.6))[1]
    ax.imshow(paint(sets), extent=extent, origin="lower", aspect="auto", interpolation="hanning")
    if outline:
        _outline(ax, sets, extent)
    if log_density is not None:
        values = ask(log_density, CURVE_PIXELS).T.reshape(-1, CURVE_PIXELS, CURVE_PIXELS)
        for value, colour in zip(values, DARKER * class_colours(n_classes), strict=True):
            relative = np.exp(value - value.max())
            ax.contour(relative, CURVE_LEVELS, colors=[colour], linewidths=0.8, extent=extent, origin="lower")
    if rows is not None and y is not None:
        codes, many = label_indices(np.asarray(labels), y, len(rows)), len(rows) > MANY_ROWS
        for j in range(n_classes):
            ax.plot(
                *rows[codes == j].T, markersize=1.5 if many else 3, rasterized=many, **_marker(j, n_classes)
            )
    if n_classes > MOST_COLOURS:  # too many to tell apart by colour: name each, deep inside its region
        single = sets & (sets.sum(axis=1) == 1)[:, None]
        for j in np.flatnonzero(single.any(axis=0)).tolist():
            depth = distance_transform_edt(np.pad(single[:, j].reshape(PIXELS, -1), 1))[1:-1, 1:-1]
            ax.text(*pixel_centres(extent)[depth.argmax()], _text(labels[j]), ha="center", va="center")
    names = ["$x_1$", "$x_2$"] if columns is None else [_text(column) for column in columns]
    ax.set(xlim=extent[:2], ylim=extent[2:], xlabel=names[0], ylabel=names[1])
    if legend:
        answers = _distinct(np.r_[np.eye(n_classes, dtype=bool), sets])[0]
        if len(answers) > MOST_SETS:  # the stripes of the rest can be read from the classes' colours
            answers = answers[(answers.sum(axis=1) == 1) | answers.all(axis=1)]
        columns_needed = 1 + len(answers) // LEGEND_LINES
        set_legend(
            ax, answers, labels, y is not None, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns_needed
        )
    return ax.figure


def set_confusion(sets: Array, y: Any, classes: Sequence[Any] | Array) -> tuple[Array, Array]:
    """The distinct answers (answers, classes), and how many rows of each true class got each."""
    answers, index = _distinct(sets)
    counts = np.zeros(answers.shape, int)
    np.add.at(counts, (index, label_indices(np.asarray(classes), y, len(sets))), 1)
    return answers, counts


def plot_set_confusion(sets: Array, y: Any, classes: Sequence[Any] | Array, *, ax: Any = None) -> Any:
    """Count each true class's rows by their answer, as in `(model.predict_set(X), y, model.classes_)`.

    Answers that hold the true class are blue and errors are vermilion, in bold. Rare sets share two columns.

    Parameters
    ----------
    sets : bool array of shape (rows, classes)
        Each row's answer.
    y : array of shape (rows,)
        Each row's true label.
    classes : sequence
        The labels of the columns of `sets`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> sets = np.array([[True, False], [False, True], [True, True]])
    >>> figure = plot_set_confusion(sets, ["ill", "well", "ill"], ["ill", "well"])
    >>> [label.get_text() for label in figure.axes[0].get_xticklabels()]
    ['ill', 'well', 'no decision']
    """
    answers, counts = set_confusion(sets, y, classes)
    shown = (answers.sum(axis=1) == 1) | answers.all(axis=1)
    commonest = np.argsort(np.where(shown, 0, -counts.sum(axis=1)), kind="stable")
    shown[commonest[: max(MOST_SETS - shown.sum(), 0)]] = True
    names = [set_name(members, classes) for members in answers[shown]]
    right, table = answers[shown], counts[shown]
    if not shown.all():
        names += ["other sets, right", "other sets, wrong"]
        table = np.r_[table, [(counts * side)[~shown].sum(axis=0) for side in (answers, ~answers)]]
        right = np.r_[right, [[True] * len(classes), [False] * len(classes)]]

    size = min(2.5 + 0.42 * len(names), 16), min(2 + 0.34 * len(classes), 14)
    ax = ax or subplots(figsize=size)[1]
    blue, vermilion = to_rgba_array([COLOURS[0], COLOURS[3]])[:, :3]
    strength = 0.6 * np.log1p(table.T) / np.log1p(table.max())
    ax.imshow(
        np.dstack([np.where(right.T[..., None], blue, vermilion), strength]),
        aspect="auto",
        interpolation="none",
    )
    for (i, j), count in np.ndenumerate(table):
        if count and len(classes) <= MOST_COUNTED:
            ax.text(i, j, count, ha="center", va="center", size=8, weight="normal" if right[i, j] else "bold")
    ax.set_xticks(range(len(names)), map(_text, names), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(classes)), map(_text, classes))
    ax.set(xlabel="Answer", ylabel="True class")
    key = [
        Patch(color=blue, alpha=0.6, label="holds the class"),
        Patch(color=vermilion, alpha=0.6, label="error"),
    ]
    ax.legend(handles=key, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, frameon=False)
    return ax.figure


def plot_frontier(table: pd.DataFrame, *, ax: Any = None) -> Any:
    """What a lower error costs, in answers that name several classes or none.

    Parameters
    ----------
    table : DataFrame
        From `ConstrainedClassifier.frontier`, with the columns "error", "indistinct" and "rejected".
        If it has "low" and "high" too, they are drawn as an interval round each error.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> table = pd.DataFrame({"error": [0.01, 0.05], "indistinct": [0.2, 0.1], "rejected": [0.3, 0.0]})
    >>> len(plot_frontier(table).axes[0].lines)
    2
    """
    ax = ax or subplots(figsize=(6, 3.8))[1]
    ax.plot(table["error"], table["indistinct"], "o-", markersize=4, label="indistinct: several classes")
    ax.plot(table["error"], table["rejected"], "s--", markersize=4, label="rejected: no decision")
    if "low" in table:
        ax.hlines(
            table["rejected"],
            table["low"],
            table["high"],
            color="0.6",
            zorder=1,
            label="the error's interval",
        )
    ax.locator_params(axis="x", nbins=6)
    ax.set(xlabel="Measured error (a mark for each limit)", ylabel="Share of rows")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.3)
    ax.legend(frameon=False)
    return ax.figure
