"""Pictures for the notebook on triage."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mixlib.jit import Array
from mixlib.workbook.plots.limits import plot_kept_and_loss
from mixlib.workbook.plots.style import COLOURS, subplots, with_legend

FATE_COLOURS = [COLOURS[3], COLOURS[6], COLOURS[5]]


def plot_triage(sets: Mapping[str, Array], y: Array, limit: float) -> Any:
    """Where each rule sends the ill and the well. The sets' columns are ill, then well."""
    figure, axes = subplots(1, 2, figsize=(9.5, 1.3 + 0.5 * len(sets)), sharey=True)
    answers = np.array(list(sets.values()))
    ill, well = answers[..., 0], answers[..., 1]
    fates = {"sent home": ~ill, "referred": ill & well, "treated": ~well}
    for ax, label in zip(axes, ["ill", "well"], strict=True):
        shares = pd.DataFrame(
            {fate: given[:, y == label].mean(axis=1) for fate, given in fates.items()}, [*sets]
        )
        shares.plot.barh(ax=ax, stacked=True, width=0.7, color=FATE_COLOURS, legend=False)
        for bars in ax.containers:
            ax.bar_label(bars, fmt=lambda share: f"{share:.0%}" if share > 0.07 else "", label_type="center")
        ax.set(xlabel=f"Visits by the {label}", xlim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0].axvline(limit, color="black", linestyle="--", label="limit on the ill sent home")
    axes[0].invert_yaxis()
    return with_legend(axes[0])


def plot_studies(summary: pd.DataFrame, confidence: float) -> Any:
    """For each study and method: the share of training sets that keep all limits, and the mean loss."""
    labels = "Training sets that keep all limits", "Mean loss"
    return plot_kept_and_loss(summary["all kept"] / summary["sets"], summary["loss"], confidence, labels)
