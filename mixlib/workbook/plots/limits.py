"""Pictures for the notebooks on limits that hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mixlib.workbook.plots.style import COLOURS, subplots, with_legend


def plot_kept_and_loss(kept: pd.Series, loss: pd.Series, confidence: float, labels: Sequence[str]) -> Any:
    """Bars of the share of training sets that keep their limits, beside bars of the mean loss.

    Both are indexed by setting and method. `labels` name the two axes.
    """
    _, axes = subplots(1, 2, figsize=(9.5, 3.6), sharey=True)
    for ax, values, label in zip(axes, (kept, loss), labels, strict=True):
        table = values.unstack().loc[kept.index.unique(0), kept.index.unique(1)]
        table.plot.barh(ax=ax, width=0.8, color=COLOURS, legend=False, xlabel=label, ylabel="")
    axes[0].axvline(confidence, color="black", linestyle="--", label="promised")
    axes[0].invert_yaxis()
    axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(axes[0])


def plot_price(summary: pd.DataFrame, confidence: float) -> Any:
    """The share of learning sets that keep both limits, beside the mean loss."""
    index = [(f"{problem}, {size} a class", calibration) for problem, size, calibration in summary.index]
    summary = summary.set_axis(pd.MultiIndex.from_tuples(index))
    labels = "The gain: learning sets that keep both limits", "The price: mean loss"
    return plot_kept_and_loss(summary["both kept"] / summary["sets"], summary["loss"], confidence, labels)


def plot_schedule(table: pd.DataFrame) -> Any:
    """A limit that changes from one period to the next, the error under it, and the answers withheld."""
    figure, (top, bottom) = subplots(2, figsize=(7, 4.8), sharex=True)
    periods = np.arange(len(table))
    top.stairs(table["limit"], np.arange(len(table) + 1) - 0.5, baseline=None, color="black", label="limit")
    bars = table["error"] - table["low"], table["high"] - table["error"]
    top.errorbar(periods, table["error"], bars, fmt="o", capsize=3, label="error, with its 95% interval")
    bottom.bar(periods, table["indistinct"], 0.6, label="several digits")
    bottom.bar(periods, table["rejected"], 0.6, table["indistinct"], hatch="//", label="no decision")
    bottom.set_xticks(periods, table.index)
    bottom.set_xlabel(table.index.name)
    for ax in top, bottom:
        ax.set_ylabel("Share of images")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
