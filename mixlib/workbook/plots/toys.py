"""Pictures of the toy problems. Each function returns a figure."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from mixlib.jit import Array
from mixlib.workbook.plots.decisions import pixel_centres, plot_partition, set_legend
from mixlib.workbook.plots.style import COLOURS, subplots, with_legend
from mixlib.workbook.toys import CLASSES, NAMES, OPTIONS, PUBLISHED_LIMITS, Limits, PaperRule, load_toy


def _partitions(panels: Mapping[str, dict[str, Any]], width: float, **labels: Any) -> Any:
    """A `plot_partition` of each panel's arguments, side by side under one legend."""
    figure, axes = subplots(1, len(panels), figsize=(width * len(panels) + 1.4, width + 0.3), sharey=True)
    for ax, (title, arguments) in zip(axes, panels.items(), strict=True):
        plot_partition(**arguments, legend=False, ax=ax)
        ax.set(title=title, aspect=1, **labels)
        ax.label_outer()
    set_legend(figure, OPTIONS, CLASSES, markers="y" in arguments, loc="outside right center")
    return figure


def plot_triangles(rules: Mapping[str, Callable[[Array], Array]]) -> Any:
    """For each function from posteriors to sets, its answer to every possible posterior."""

    def answer(rule: Callable[[Array], Array], points: Array) -> Array:
        third = 1 - points.sum(axis=1, keepdims=True)
        return rule(np.c_[points, third]) & (third >= 0)

    panels = {
        title: {"model": partial(answer, rule), "extent": (0, 1, 0, 1)} for title, rule in rules.items()
    }
    return _partitions(panels, 3.1, xlabel="$p(1 | x)$", ylabel="$p(2 | x)$")


def plot_rules(rules: Mapping[str, PaperRule]) -> Any:
    """The paper's figures: each rule's partition under its isodensity curves, and its centre enlarged."""
    figure, axes = subplots(2, len(rules), figsize=(3.3 * len(rules) + 1.4, 7), sharey="row", squeeze=False)
    for (whole, centre), (title, rule) in zip(axes.T, rules.items(), strict=True):
        draw = partial(plot_partition, rule, legend=False, outline=True)
        draw(extent=rule.toy.extent, log_density=rule.class_log_density, ax=whole)
        draw(extent=rule.toy.centre, ax=centre)
        left, right, bottom, top = rule.toy.centre
        whole.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, linestyle=":"))
        whole.set(title=title, aspect=1)
        centre.set(title="The dotted square, enlarged", aspect=1)
    for ax in axes[:, 1:].flat:
        ax.set_ylabel("")
    set_legend(figure, OPTIONS, CLASSES, loc="outside right center")
    return figure


def plot_models(models: Mapping[str, Any], X: Array, y: Array, extent: Any) -> Any:
    """Each model's partition, under the rows that they all learned from."""
    return _partitions(
        {title: {"model": m, "X": X, "y": y, "extent": extent} for title, m in models.items()}, 3.3
    )


def plot_dual(dual: Callable[[Array], float], best: Array) -> Any:
    """A function of the two multipliers, and the point that the solver found."""
    x, y = np.linspace(0, 3, 21), np.linspace(0, 0.8, 17)
    values = np.array([[dual(np.array([a, b])) for a in x] for b in y])
    figure, ax = subplots(figsize=(5.5, 3.6))
    levels = np.unique(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.85, 0.95]).round(3))
    figure.colorbar(ax.contourf(x, y, values, levels, extend="both"), label=r"The dual function, $g(\mu)$")
    ax.contour(x, y, values, levels, colors="black", linewidths=0.4, linestyles="solid")
    ax.plot(*best, "*", color=COLOURS[3], markersize=12, label="the solver's multipliers")
    ax.set(xlabel=r"Price of error, $\mu_E$", ylabel=r"Price of indistinctness, $\mu_I$")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure


def plot_sizing(X: Array, fits: Mapping[str, Any], scores: pd.Series) -> Any:
    """Densities fitted to the rows X, beside the held-out `scores` of a setting, which their index names."""
    figure, (*axes, last) = subplots(1, len(fits) + 1, figsize=(2.6 * len(fits) + 3, 2.9))
    (left, bottom), (right, top) = X.min(axis=0) - 1.5, X.max(axis=0) + 1.5
    extent = left, right, bottom, top
    for ax, (title, density) in zip(axes, fits.items(), strict=True):
        values = np.exp(density.score_samples(pixel_centres(extent, 100))).reshape(100, 100)
        levels = values.max() * np.array([0.05, 0.2, 0.5, 0.8])
        ax.contour(values, levels, colors=COLOURS[0], linewidths=0.8, extent=extent, origin="lower")
        ax.plot(*X.T, "k.", markersize=3)
        ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    last.plot(scores, ".-")
    last.plot(scores.idxmax(), scores.max(), "*", color=COLOURS[3], markersize=12, label="best")
    last.set(title="10-fold cross-validation", xlabel=scores.index.name, ylabel="Held-out log-likelihood")
    last.legend(loc="lower center")
    return figure


def plot_gaps(gaps: pd.DataFrame) -> Any:
    """The GMM's Lagrangian minus Parzen's: "mean", "low" and "high", by problem, size and stretch."""
    problems = gaps.groupby("problem", sort=False)
    figure, axes = subplots(1, len(problems), figsize=(4 * len(problems) + 1.6, 3.4), squeeze=False)
    for ax, (problem, table) in zip(axes.flat, problems, strict=True):
        ax.axhline(0, color="0.5", linewidth=1)
        for (size, rows), marker in zip(table.groupby("size"), cycle("o^s")):
            stretches = rows.index.get_level_values("stretch")
            bars = rows["mean"] - rows["low"], rows["high"] - rows["mean"]
            ax.errorbar(stretches, rows["mean"], bars, marker=marker, markersize=4, capsize=3, label=size)
        ax.set(title=f"The {problem} problem", xlabel="Stretch of the first axis", xscale="log")
        ax.set_xticks(stretches, [f"{stretch:.2g}" for stretch in stretches])
        ax.minorticks_off()
    axes[0, 0].set_ylabel("Lagrangian: GMM minus Parzen")
    return with_legend(ax, "right center", title="Rows a class")


def plot_trials(trials: pd.DataFrame, by: str, limits: Limits = PUBLISHED_LIMITS) -> Any:
    """Each learning set's true error and indistinctness against the limits, marked by the column `by`."""
    problems, sizes = trials["problem"].unique(), trials["size"].unique()
    by_size = len(sizes) > 1  # a row of sizes for each problem, or else a row of problems
    shape = (len(problems), len(sizes)) if by_size else (1, len(problems))
    share: Any = by_size and "row"
    figure, axes = subplots(
        *shape, figsize=(3 * shape[1] + 1.4, 2.8 * shape[0]), sharex=share, sharey=share, squeeze=False
    )
    for (i, j), ax in np.ndenumerate(axes.reshape(len(problems), -1)):
        toy = load_toy(problems[i], limits=limits)
        ax.fill_between([0, toy.max_error], toy.max_indistinct, color="0.88", label="limits kept")
        groups = trials[(trials["problem"] == toy.name) & (trials["size"] == sizes[j])].groupby(
            by, sort=False
        )
        for (name, rows), colour, marker in zip(groups, COLOURS, "o^s", strict=False):
            label = NAMES.get(name, name)
            ax.plot(rows["error"], rows["indistinct"], marker, color=colour, markersize=4, label=label)
        ax.set(title=f"{toy.name}, {sizes[j]} rows a class", xlabel="True error")
        ax.set_ylabel("" if j else "True indistinctness")
    return with_legend(ax, "right center")
