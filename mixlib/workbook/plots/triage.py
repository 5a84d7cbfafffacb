"""Pictures for the notebook on triage."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mixlib.jit import Array
from mixlib.workbook.plots.limits import kept_and_loss
from mixlib.workbook.plots.style import COLOURS, subplots


def plot_triage(sets: Mapping[str, Array], y: Array, limit: float) -> Any:
    """Where each rule sends the ill and the well. The sets' columns are ill, then well."""
    figure, axes = subplots(1, 2, figsize=(9.5, 1.3 + 0.5 * len(sets)), sharey=True)
    answers = np.array(list(sets.values()))
    ill, well = answers[..., 0], answers[..., 1]
    fates = {"sent home": ~ill, "referred": ill & well, "treated": ~well}
    for ax, label in zip(axes, ["ill", "well"], strict=True):
        left = np.zeros(len(sets))
        for (fate, given), colour in zip(fates.items(), [COLOURS[3], COLOURS[6], COLOURS[5]], strict=True):
            shares = given[:, y == label].mean(axis=1)
            bars = ax.barh(
                list(sets), shares, 0.7, left, color=colour, label=fate if label == "ill" else None
            )
            ax.bar_label(bars, [f"{x:.0%}" if x > 0.07 else "" for x in shares], label_type="center")
            left += shares
        ax.set(xlabel=f"Visits by the {label}", xlim=(0, 1))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0].axvline(limit, color="black", linestyle="--", label="limit on the ill sent home")
    axes[0].invert_yaxis()
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def plot_studies(summary: pd.DataFrame, confidence: float) -> Any:
    """For each study and method: the share of training sets that keep all limits, and the mean loss."""
    figure, axes = kept_and_loss(summary["all kept"] / summary["sets"], summary["loss"], confidence, 3.6)
    axes[0].set_xlabel("Training sets that keep all limits")
    axes[1].set_xlabel("Mean loss")
    figure.legend(loc="outside upper center", ncols=4)
    return figure
