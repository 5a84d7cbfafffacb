"""The picture in the report on a user's table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mixlib.workbook.plots.style import COLOURS, subplots


def plot_other_limits(frontier: pd.DataFrame, chosen: float | None) -> Any:
    """For each limit on the error, the shares of the answers that are not one right class."""
    figure, ax = subplots(figsize=(4.6, 1.5 + 0.33 * len(frontier)))
    at, left = np.arange(len(frontier)), np.zeros(len(frontier))
    for column, name, colour, hatch in (
        ("error", "wrong", COLOURS[3], ""),
        ("indistinct", "several classes", COLOURS[5], "//"),
        ("rejected", "no decision", "0.7", ""),
    ):
        ax.barh(at, frontier[column], 0.65, left, color=colour, hatch=hatch, edgecolor="white", label=name)
        left = left + frontier[column].to_numpy()
    ax.set_yticks(at, [f"{'yours: ' * (limit == chosen)}{100 * limit:g}%" for limit in frontier.index])
    ax.set(xlabel="Share of the held-out rows", ylabel="Limit on wrong answers")
    ax.set_xlim(0, max(1.05 * left.max(initial=0), 0.05))
    ax.invert_yaxis()
    ax.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1)
    return figure
