"""The picture in the report on a user's table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from mixlib.workbook.plots.style import COLOURS, subplots

LOOKS: dict[str, dict[str, Any]] = {
    "wrong": {"facecolor": COLOURS[3]},
    "no decision": {"facecolor": "0.7"},
    "several classes": {"facecolor": COLOURS[5], "hatch": "//", "edgecolor": "white", "linewidth": 0},
    "one right class": {"facecolor": COLOURS[0]},
}


def plot_other_limits(frontier: pd.DataFrame, chosen: float | None) -> Any:
    """For each limit on the error, the share of each kind of answer."""
    figure, ax = subplots(figsize=(4.6, 1.6 + 0.33 * len(frontier)))
    shares = frontier[["error", "rejected", "indistinct"]].to_numpy()
    shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
    at, starts = np.arange(len(frontier)), shares.cumsum(axis=1) - shares
    for share, start, look in zip(shares.T, starts.T, LOOKS.values(), strict=True):
        ax.barh(at, share, 0.65, start, **look)
    ax.set_yticks(at, [f"{'yours: ' * (limit == chosen)}{100 * limit:g}%" for limit in frontier.index])
    ax.set(xlabel="Share of the held-out rows", ylabel="Limit on wrong answers", xlim=(0, 1))
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    key = [Patch(label=name, **look) for name, look in LOOKS.items()]
    figure.legend(handles=key, loc="outside upper center", ncols=2, frameon=False)
    return figure
