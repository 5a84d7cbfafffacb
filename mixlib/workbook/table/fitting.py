"""Fitting the user's table: mixtures against boosting, other limits, and the model that is saved."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from mixlib.classify import MixtureClassifier
from mixlib.constrained import ConstrainedClassifier
from mixlib.decide import InfeasibleError
from mixlib.decide.priors import row_weights
from mixlib.folds import simplest_within_one_error
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.table.answers import out_of_fold_sets
from mixlib.workbook.table.boosting import Boosting
from mixlib.workbook.table.task import LabelledRows, Task

OTHER_LIMITS = 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2
SHARES = ["error", "indistinct", "rejected", "loss", "single"]


def mixtures_or_boosting(task: Task) -> tuple[ConstrainedClassifier, pd.DataFrame]:
    """Cross-validate both on the same folds of the training rows. Returns the better, and a table of both.

    The better has the lower loss under the user's limits and costs. Within one standard error, it is the
    mixtures.
    """

    def unlimited(estimator: Any) -> ConstrainedClassifier:
        model = ConstrainedClassifier(estimator, max_error=None, random_state=task.seed)
        return model.fit(*task.train, schema=task.schema)

    with task.noting_warnings("In the model that was tested"):
        mixtures = unlimited(MixtureClassifier(random_state=task.seed))
        densities = mixtures.estimator_.with_choices().set_params(criterion="likelihood")
        rivals = {"mixtures": mixtures, "boosting": unlimited(Boosting(densities, task.seed))}

    losses, lines, refusals = {}, {}, []
    for name, rival in rivals.items():
        rows = rival.design_rows_
        lines[name] = {"error of the best guess": np.mean(rows.posteriors.argmax(axis=1) != rows.labels)}
        try:
            with warnings.catch_warnings(action="ignore"):  # only the winner's matter
                limited = rival.with_limits(**task.settings)
        except InfeasibleError as error:
            refusals.append(f"With {name}: {error}")
            continue
        sets = out_of_fold_sets(limited)
        weights = row_weights(rows.labels, limited.priors_)
        losses[name] = weights * limited.problem_.costs(sets, rows.labels)[0]
        lines[name] |= {"single": np.mean(weights * (sets.sum(axis=1) == 1)), "loss": losses[name].mean()}
    if not losses:
        raise Faults("\n".join(refusals))
    best = list(losses)[simplest_within_one_error(list(losses.values()), task.train.groups)]
    table = pd.DataFrame.from_dict(lines, "index").rename_axis("method")
    with task.noting_warnings("In the model that was tested"):
        return rivals[best].with_limits(**task.settings), table.assign(used=table.index == best)


def prices(model: ConstrainedClassifier) -> pd.DataFrame:
    """Each limit, with its risk out of fold and its multiplier, unless the rule is to reject every row."""
    table = pd.DataFrame({"limit": model.problem_.limits}, index=model.problem_.names)
    if not (rule := model.rule_):
        return table
    return table.join(pd.DataFrame({"risk": rule.risks, "multiplier": rule.multipliers}, rule.problem.names))


def other_limits(model: ConstrainedClassifier, test: LabelledRows) -> pd.DataFrame:
    """The held-out rows under other limits on the error. One that the rows can't support is passed over."""
    lines = {}
    for limit in sorted({*OTHER_LIMITS, model.max_error} - {None}):  # type: ignore[type-var]
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            lines[limit] = model.with_limits(max_error=limit).report(*test)["value"]
    return pd.DataFrame(lines, SHARES, dtype=float).T.rename_axis("max_error")


def fit_on_all_rows(model: ConstrainedClassifier, task: Task) -> ConstrainedClassifier:
    """The same method and limits on every row."""
    try:
        with task.noting_warnings("In the saved model"):
            return clone(model).fit(*task.rows, schema=task.schema)
    except InfeasibleError as error:
        raise Faults(f"On all rows: {error}") from None
