"""The one look of every figure and table."""

from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from cycler import cycler

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness:
# blue, orange, green, vermilion, purple, sky blue, yellow, black.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000"]


def subplots(*shape: int, **options: Any) -> tuple[Any, Any]:
    """`pyplot.subplots`, with the palette and room for legends, even without `use_style`."""
    figure, axes = plt.subplots(*shape, layout="constrained", **options)
    for ax in figure.axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def with_legend(ax: Any, where: str = "upper center", **options: Any) -> Any:
    """The figure, with a legend of what `ax` shows: in a row above its panels, or a column beside them."""
    handles, labels = ax.get_legend_handles_labels()
    columns = len(labels) if where.startswith("upper") else 1
    ax.figure.legend(handles, labels, loc=f"outside {where}", ncols=columns, **options)
    return ax.figure


def use_style() -> None:
    """Give all later figures and tables the workbook's look, by setting matplotlib's and pandas's options.

    Examples
    --------
    >>> with matplotlib.rc_context():
    ...     use_style()
    ...     matplotlib.rcParams["image.cmap"]
    'cividis'
    >>> pd.reset_option("^display")
    """
    matplotlib.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "figure.figsize": (7, 4),
            "font.size": 10,
            "grid.alpha": 0.3,
            "image.cmap": "cividis",
            "legend.fontsize": 9,
            "legend.frameon": False,
        }
    )
    # A number that pandas leaves out is one that nbval can't compare.
    pd.set_option("display.max_rows", 120, "display.max_columns", 40, "display.max_colwidth", None)
    pd.set_option("display.width", 200)
    pd.set_option("display.html.use_mathjax", False)  # a label with two dollar signs is not an equation
