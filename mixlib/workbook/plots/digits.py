"""Pictures for the notebooks on digits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mixlib.density import AutoClass
from mixlib.jit import Array
from mixlib.workbook.plots.style import COLOURS, subplots

MARKERS = "os^Dv"


def plot_images(images: Sequence[Array] | Array, titles: Sequence[str], columns: int = 14) -> Figure:
    columns = max(1, min(columns, len(images)))
    rows = max(1, -(-len(images) // columns))
    side = min(1.1, 10 / columns)
    figure, axes = subplots(rows, columns, figsize=(side * columns, (side + 0.2) * rows), squeeze=False)
    for ax in axes.flat:
        ax.axis("off")
    for ax, image, title in zip(axes.flat, images, titles, strict=False):
        ax.imshow(image, cmap="gray_r", vmin=0)
        ax.set_title(title, fontsize=9, pad=2)
        ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, fill=False, color="0.8", clip_on=False))
    return figure


def plot_densities(X: Array, densities: Mapping[str, Any]) -> Figure:
    """Two-column rows under the isodensity curves of each fitted density."""
    figure, axes = subplots(1, len(densities), figsize=(3.3 * len(densities), 3.2), sharex=True, sharey=True)
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - 1, X.max(axis=0) + 1, 150).T)
    for ax, (name, density) in zip(axes, densities.items(), strict=True):
        height = density.score_samples(np.stack(grid, axis=-1).reshape(-1, 2)).reshape(grid[0].shape)
        ax.scatter(*X.T, s=4, color="0.6", rasterized=True)
        ax.contour(*grid, height, height.max() - np.array([4, 2.5, 1]), colors=COLOURS[0], linestyles="solid")
        ax.set(title=f"{name}\nmean log p = {density.score(X):.2f}", xlabel="$x_1$")
    axes[0].set_ylabel("$x_2$")
    return figure


def plot_tries(search: AutoClass) -> Figure:
    """Each try's climb."""
    figure, ax = subplots(figsize=(7, 5))
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
    tries, lowest = search.tries_, min(trace[-1] for trace in search.traces_)
    for trace, start, size in zip(search.traces_, tries["start_size"], tries["size"], strict=True):
        if start > 1:
            heights = (trace - lowest) / 1000
            ax.plot(np.arange(1, len(trace) + 1), heights, color=COLOURS[0], linewidth=1)
            ax.annotate(f" {start} → {size}", (len(trace), heights[-1]), va="center", fontsize=8, bbox=box)
    ax.set_ylim(bottom=0.9 * (sorted(trace[-1] for trace in search.traces_)[1] - lowest) / 1000)
    ax.set(xlabel="Cycle", ylabel="Log-likelihood above one Gaussian (thousands)")
    ax.set_title("Each line is a try, labelled with its first and last size")
    ax.margins(x=0.1)
    return figure


def plot_searches(searches: Mapping[int, AutoClass]) -> Figure:
    """Score against size for each digit."""
    figure, axes = subplots(2, 5, figsize=(11, 4.8), sharex=True)
    for ax, (digit, search) in zip(axes.flat, searches.items(), strict=True):
        tries = search.tries_.assign(score=lambda table: (table["score"] - table["score"].min()) / 1000)
        stable = tries[tries["size"] == search.stable_size_][:1]
        ax.scatter(tries["size"], tries["score"], s=12, color="0.5", label="a try")
        for chosen, marker, colour, label in (
            (tries[:1], "s", 0, "best score"),
            (stable, "o", 3, "stable size"),
        ):
            style = {"marker": marker, "facecolors": "none", "edgecolors": COLOURS[colour], "linewidths": 1.8}
            ax.scatter(chosen["size"], chosen["score"], s=90, label=label, **style)
        ax.set_title(f"Digit {digit}")
        ax.margins(0.12)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("Components", fontsize=10)
    figure.supylabel("Score above the lowest (thousands)", fontsize=10)
    return figure


def plot_lines(panels: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each table, named by its y-axis, with a line for each column against the index."""
    figure, axes = subplots(1, len(panels), figsize=(5 * len(panels), 3.4), squeeze=False)
    for ax, (name, table) in zip(axes.flat, panels.items(), strict=True):
        for column, marker in zip(table, MARKERS, strict=False):
            ax.plot(table[column], marker=marker, markersize=4, label=column)
        ax.set(xlabel=str(table.index.name).capitalize(), ylabel=name)
        ax.set_xticks(table.index[:: 1 + len(table) // 12])
    if table.shape[1] > 1:
        figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=table.shape[1])
    return figure


def plot_pseudo_probabilities(X: Array, y: Array, models: Mapping[str, Any]) -> Figure:
    """Each class's f over one column, with that class's rows as a rug."""
    figure, axes = subplots(1, len(models), figsize=(5 * len(models), 3.2), sharey=True)
    grid = np.linspace(X.min() - 2, X.max() + 2, 400)[:, None]
    for ax, (name, model) in zip(axes, models.items(), strict=True):
        for c, f in enumerate(model.predict_pseudo_proba(grid).T):
            ax.plot(grid, f, color=COLOURS[c], linestyle=["-", "--"][c], label=f"class {c}")
            ax.plot(X[y == c], np.full(np.sum(y == c), -0.05 - 0.05 * c), "|", color=COLOURS[c], alpha=0.3)
        ax.set(title=name, xlabel="x")
    axes[0].set_ylabel("Pseudo-probability f")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def plot_intervals(table: pd.DataFrame, label: str, reference: float | None = 0.0) -> Figure:
    """A mark and a bar for each row, from its columns "mean", "low" and "high"."""
    figure, ax = subplots(figsize=(8, 0.9 + 0.3 * len(table)))
    rows = np.arange(len(table))
    if reference is not None:
        ax.axvline(reference, color="0.5", linewidth=1)
    ax.hlines(rows, table["low"], table["high"], color=COLOURS[0], label="95% interval")
    ax.plot(table["mean"], rows, "o", color=COLOURS[0], label="mean")
    ax.set_yticks(rows, [", ".join(map(str, np.atleast_1d(name))) for name in table.index])
    ax.set(xlabel=label, ylim=(len(table) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=2)
    return figure
