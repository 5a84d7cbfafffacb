"""Pictures for the notebooks on digits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mixlib.density.autoclass import STABLE
from mixlib.jit import Array
from mixlib.workbook.plots.style import COLOURS, subplots, with_legend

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


def plot_scores(searches: Mapping[int, pd.DataFrame], published: Mapping[int, int]) -> Figure:
    """Each digit's table of `try_sizes`. The scale is logarithmic, so that poor sizes flatten nothing."""
    columns = min(len(searches), 5)
    rows = -(-len(searches) // columns)
    figure, axes = subplots(
        rows, columns, figsize=(1.5 + 1.9 * columns, 0.8 + 2.2 * rows), sharey=True, squeeze=False
    )
    for ax in axes.flat[len(searches) :]:
        ax.axis("off")
    for ax, (digit, tries) in zip(axes.flat, searches.items(), strict=False):
        behind, stable = tries["score"].max() - tries["score"], tries["agreement"] >= STABLE
        chosen = behind[stable].idxmin()
        ax.plot(behind[stable], "o", color="0.2", markersize=4, label="stable")
        ax.plot(behind[~stable], "x", color="0.55", markersize=5, label="not stable")
        ax.plot(chosen, behind[chosen], "o", color=COLOURS[3], fillstyle="none", ms=11, label="our choice")
        if digit in published:
            ax.axvline(published[digit], color=COLOURS[0], linestyle="--", zorder=0, label="published size")
        ax.set_title(f"Digit {digit}")
        ax.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        ax.margins(x=0.08)
    ax.set_yscale("symlog", linthresh=100, linscale=0.5)
    ax.set_ylim(ax.get_ylim()[1] * 2, -50)
    figure.supxlabel("Components", fontsize=10)
    figure.supylabel("Score below the digit's best", fontsize=10)
    return with_legend(ax)


def plot_choices(choices: pd.DataFrame, published: Sequence[int]) -> Figure:
    """The size that each seed (a row) chose for each digit (a column), beside the published one."""
    figure, ax = subplots(figsize=(8, 3.4))
    digits, shifts = choices.columns.to_numpy(), np.linspace(-0.24, 0.24, len(choices))
    ax.hlines(published, digits - 0.4, digits + 0.4, color=COLOURS[0], linewidth=2, label="published size")
    places = digits + shifts[:, None]
    ax.plot(
        places.ravel(), choices.to_numpy().ravel(), "o", color=COLOURS[3], ms=4, label="one seed's choice"
    )
    ax.set(xlabel="Digit", ylabel="Components", xticks=digits)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return with_legend(ax)


def plot_lines(
    panels: Mapping[str, pd.DataFrame], bars: Mapping[str, pd.DataFrame] | None = None, log_x: bool = False
) -> Figure:
    """A panel for each table, named by its y-axis, with a line for each column against the index.

    `bars` holds the half-lengths of error bars, under the same names, for the panels that have them.
    """
    figure, axes = subplots(1, len(panels), figsize=(max(7, 5 * len(panels)), 3.4), squeeze=False)
    for ax, (name, table) in zip(axes.flat, panels.items(), strict=True):
        for column, marker in zip(table, MARKERS, strict=False):
            bar = bars[name][column] if bars and name in bars else None
            ax.errorbar(table.index, table[column], bar, marker=marker, markersize=4, capsize=2, label=column)
        ax.set(xlabel=str(table.index.name).capitalize(), ylabel=name, xscale="log" if log_x else "linear")
        ticks = table.index[:: 1 + len(table) // 16]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    return with_legend(ax) if table.shape[1] > 1 else figure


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
    return with_legend(axes[0])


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
    return with_legend(ax, "upper right")


def plot_claims(gaps: Mapping[str, pd.DataFrame], label: str) -> Figure:
    """A panel for each claim, and in it a bar for each arm under each name in `gaps`.

    Each table of `gaps` has a row for each (claim, arm), and the columns "mean", "low" and "high".
    """
    every = pd.concat(gaps.values()).index.unique()
    arms = {claim: [arm for own, arm in every if own == claim] for claim in every.unique(0)}
    heights = [len(names) for names in arms.values()]
    figure, axes = subplots(
        len(arms), 1, figsize=(8, 2 + 0.3 * len(every)), sharex=True, height_ratios=heights
    )
    for ax, (claim, names) in zip(axes, arms.items(), strict=True):
        ax.axvline(0, color="0.5", linewidth=1)
        for i, (name, table) in enumerate(gaps.items()):
            gap, rows = table.loc[claim].reindex(names), np.arange(len(names)) + 0.3 * i - 0.15
            ax.hlines(rows, gap["low"], gap["high"], color=COLOURS[i])
            ax.plot(gap["mean"], rows, MARKERS[i], color=COLOURS[i], markersize=4, label=name)
        ax.set_yticks(range(len(names)), names)
        ax.set(title=claim, ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(label)
    return with_legend(ax, "upper right")
