"""The pictures of the notebook on Jrad et al. Each function returns a figure."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mixlib.jit import Array
from mixlib.workbook.plots import pixel_centres, plot_partition, set_legend
from mixlib.workbook.style import COLOURS
from mixlib.workbook.toys import CLASSES, ESTIMATORS, OPTIONS, PaperRule, load_toy


def _panels(n: int, width: float = 3.1) -> tuple[Any, Any]:
    return plt.subplots(1, n, figsize=(width * n + 1.4, width + 0.3), sharex=True, sharey=True)


def plot_triangles(rules: Mapping[str, Callable[[Array], Array]]) -> Any:
    """For each function from posteriors to sets, its answer to every possible posterior."""
    figure, axes = _panels(len(rules))
    for ax, (title, rule) in zip(axes, rules.items(), strict=True):

        def answer(points: Array, rule: Any = rule) -> Array:
            third = 1 - points.sum(axis=1, keepdims=True)
            return rule(np.c_[points, third]) & (third >= 0)

        plot_partition(answer, extent=(0, 1, 0, 1), legend=False, ax=ax)
        ax.set(title=title, xlabel="$p(1 | x)$", ylabel="$p(2 | x)$", aspect=1)
        ax.label_outer()
    set_legend(figure, OPTIONS, CLASSES, loc="outside right center")
    return figure


def plot_dual(dual: Callable[[Array], float], best: Array) -> Any:
    """A function of the two multipliers, and the point that the solver found."""
    x, y = np.linspace(0, 3, 21), np.linspace(0, 0.8, 17)
    values = np.array([[dual(np.array([a, b])) for a in x] for b in y])
    figure, ax = plt.subplots(figsize=(5.5, 3.6))
    levels = np.unique(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.85, 0.95]).round(3))
    figure.colorbar(ax.contourf(x, y, values, levels, extend="both"), label=r"The dual function, $g(\mu)$")
    ax.plot(*best, "*", color=COLOURS[3], markersize=12, label="the solver's multipliers")
    ax.set(xlabel=r"Price of error, $\mu_E$", ylabel=r"Price of indistinctness, $\mu_I$")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure


def plot_sizing(X: Array, fits: Mapping[str, Any], scores: pd.Series) -> Any:
    """Densities fitted to the rows X, beside the held-out `scores` of a setting, which their index names."""
    figure, (*axes, last) = plt.subplots(1, len(fits) + 1, figsize=(2.6 * len(fits) + 3, 2.9))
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


def plot_rules(rules: Mapping[str, PaperRule]) -> Any:
    """The paper's figures: each rule's partition, under the isodensity curves that it was made from."""
    figure, axes = _panels(len(rules), width=3.6)
    for ax, (title, rule) in zip(axes, rules.items(), strict=True):
        plot_partition(rule, extent=rule.toy.extent, log_density=rule.class_log_density, legend=False, ax=ax)
        ax.set(title=title, aspect=1)
        ax.label_outer()
    set_legend(figure, OPTIONS, CLASSES, loc="outside right center")
    return figure


def plot_trials(trials: pd.DataFrame, problems: Sequence[str]) -> Any:
    """Each learning set's true error and indistinctness, against the limits."""
    sizes = trials["size"].unique()
    shape = len(problems), len(sizes)
    figure, axes = plt.subplots(
        *shape, figsize=(3 * shape[1] + 1.4, 2.7 * shape[0]), sharex="row", sharey="row", squeeze=False
    )
    for (i, j), ax in np.ndenumerate(axes):
        toy = load_toy(problems[i])
        ax.fill_between([0, toy.max_error], toy.max_indistinct, color="0.88", label="limits kept")
        for estimator, name, marker in zip(ESTIMATORS, ["GMM", "Parzen"], "o^", strict=True):
            rows = trials[
                (trials[["problem", "size", "estimator"]] == (toy.name, sizes[j], estimator)).all(axis=1)
            ]
            colour = COLOURS[ESTIMATORS.index(estimator)]
            ax.plot(rows["error"], rows["indistinct"], marker, color=colour, markersize=4, label=name)
        ax.set(title=f"{toy.name}, {sizes[j]} rows a class", xlabel="True error")
        ax.set_ylabel("" if j else "True indistinctness")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return figure
