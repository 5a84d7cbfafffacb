"""The table that says how a rule's answers fare on labelled rows."""

from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import label_indices
from mixlib.decide.bounds import interval
from mixlib.decide.problem import UNSEEN, Problem
from mixlib.jit import Array

TAIL = 0.025  # on each side of a 95% interval


def report(problem: Problem, answers: Array, y: Any, subjects: Array) -> pd.DataFrame:
    """See `ConstrainedClassifier.report`. A constraint takes the place of a standard row of the same name."""
    labels = pd.Index(problem.labels).append(pd.Index(np.ravel(y)).dropna()).unique()
    indices = label_indices(labels.to_numpy(), y, len(answers))
    classes = np.where(indices < problem.n_classes, indices, UNSEEN)
    sets, (loss, *costs) = problem.as_sets(answers), problem.costs(answers, classes)
    size, rejected = sets.sum(axis=1), sets.all(axis=1)
    held = np.where(classes == UNSEEN, rejected, sets[np.arange(len(sets)), classes])

    def line(cost: Any, j: int = -1, possible: Any = (0, 1), limit: float = np.nan) -> list[float]:
        among = (indices == j) | (j < 0)
        figures = interval(cost[among], subjects[among], min(possible), max(possible), TAIL)
        return [*figures, limit, among.sum()]

    limited = zip(costs, problem.within, problem.table[1:], problem.limits, strict=True)
    lines = {name: line(*risk) for name, risk in zip(problem.names, limited, strict=True)}
    standard = {
        "error": line(~held),
        "indistinct": line(held & (size > 1) & ~rejected),
        "rejected": line(rejected),
        "single": line(size == 1),
        "loss": line(loss, possible=problem.table[0]),
        **{f"error in class {label}": line(~held, j) for j, label in enumerate(labels)},
    }
    lines |= {name: figures for name, figures in standard.items() if name not in lines}
    return pd.DataFrame.from_dict(lines, "index", columns=["value", "low", "high", "limit", "rows"])
