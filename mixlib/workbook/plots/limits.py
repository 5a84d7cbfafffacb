"""Pictures for the notebooks on limits that hold."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mixlib.workbook.plots.style import COLOURS, subplots


def kept_and_loss(kept: pd.Series, loss: pd.Series, confidence: float, height: float) -> tuple[Any, Any]:
    """Bars of the share of training sets that keep their limits, beside bars of the mean loss.

    Both are indexed by setting and method. Returns the figure and its two axes, with no labels or legend yet.
    """
    figure, axes = subplots(1, 2, figsize=(9.5, height), sharey=True)
    settings, methods = kept.index.unique(0), kept.index.unique(1)
    for i, method in enumerate(methods):
        at = settings.get_indexer(kept[:, method].index) + 0.27 * (i - 1)
        axes[0].barh(at, kept[:, method], 0.25, color=COLOURS[i], label=method)
        axes[1].barh(at, loss[:, method], 0.25, color=COLOURS[i])
    axes[0].axvline(confidence, color="black", linestyle="--", label="promised")
    axes[0].set_yticks(range(len(settings)), settings)
    axes[0].set_ylim(len(settings) - 0.5, -0.5)
    axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def plot_price(summary: pd.DataFrame, confidence: float) -> Any:
    """The share of learning sets that keep both limits, beside the mean loss."""
    labels = [(f"{problem}, {size} a class", calibration) for problem, size, calibration in summary.index]
    summary = summary.set_axis(pd.MultiIndex.from_tuples(labels))
    figure, axes = kept_and_loss(summary["both kept"] / summary["sets"], summary["loss"], confidence, 3.4)
    axes[0].set_xlabel("The gain: learning sets that keep both limits")
    axes[1].set_xlabel("The price: mean loss")
    figure.legend(loc="outside right center")
    return figure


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
