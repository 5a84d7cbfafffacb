"""The table that says how a rule's answers fare on labelled rows."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import label_indices
from mixlib.decide.bounds import interval
from mixlib.decide.priors import row_weights
from mixlib.decide.problem import UNSEEN, Problem
from mixlib.jit import Array

TAIL = 0.025  # on each side of a 95% interval


def report(problem: Problem, answers: Array, y: Any, subjects: Array, priors: Array | None) -> pd.DataFrame:
    """See `ConstrainedClassifier.report`. A constraint takes the place of a standard row of the same name."""
    labels = pd.Index(problem.labels).append(pd.Index(np.ravel(y)).dropna()).unique()
    if (twice := labels.astype(str).duplicated()).any():
        raise ValueError(
            f"The label {labels[twice][0]!r} is of another type than the classes, {problem.labels}."
        )
    indices = label_indices(labels.to_numpy(), y, len(answers))
    classes = np.where(indices < problem.n_classes, indices, UNSEEN)
    sets, (loss, *costs) = problem.as_sets(answers), problem.costs(answers, classes)
    size, rejected = sets.sum(axis=1), sets.all(axis=1)
    held = np.where(classes == UNSEEN, rejected, sets[np.arange(len(sets)), classes])
    weights, indistinct = row_weights(classes, priors), held & (size > 1) & ~rejected

    def line(
        cost: Any, among: Any = slice(None), possible: Any = (0, 1), limit: float = np.nan
    ) -> list[float]:
        is_one_class = not isinstance(among, slice) and len(np.unique(indices[among])) == 1
        own = np.ones(among.sum()) if is_one_class else weights[among]  # it needs no other class's rows
        return [*interval(cost[among], own, subjects[among], possible, TAIL), limit, len(own)]

    limited = zip(
        costs, problem.measured_on(answers, classes), problem.table[1:], problem.limits, strict=True
    )
    lines = {name: line(*risk) for name, risk in zip(problem.names, limited, strict=True)}
    standard = {
        "error": line(~held),
        "indistinct": line(indistinct),
        "rejected": line(rejected),
        "single": line(size == 1),
        "loss": line(loss, possible=problem.table[0]),
        "selective error": line(~held, ~rejected),
    }
    outcomes = {"error": ~held, "right": held & (size == 1), "indistinct": indistinct, "rejected": rejected}
    for (name, outcome), (j, label) in product(outcomes.items(), enumerate(labels)):
        standard[f"{name} in class {label}"] = line(outcome, indices == j)
    lines |= {name: figures for name, figures in standard.items() if name not in lines}
    return pd.DataFrame.from_dict(lines, "index", columns=["value", "low", "high", "limit", "rows"])
