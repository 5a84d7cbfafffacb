"""How a file's answers fare, if the file has the true labels too."""

from typing import Any

import numpy as np
import pandas as pd

from mixlib.prepare.column import LEVELS, Column, name_key
from mixlib.prepare.numerals import is_blank
from mixlib.workbook.table.reading import Table
from mixlib.workbook.table.wording import counted

ALWAYS = ["error", "selective error", "rejected"]


def verdicts(report: pd.DataFrame) -> pd.DataFrame:
    """The limits in a model's report. One that is exceeded, but lies in the interval, may be chance."""
    limits = report.dropna(subset="limit")
    cases = [limits["value"].isna(), limits["value"] <= limits["limit"], limits["low"] <= limits["limit"]]
    return limits.assign(
        verdict=np.select(cases, ["not tested", "kept", "over, but within chance"], "missed")
    )


def scores(model: Any, table: Table, X: pd.DataFrame) -> list[str]:
    """Lines on each limit and the main risks, over the answered rows X that have a label."""
    if (y := _labels(model, table, X.index)) is None or y.empty:
        return []
    subjects = {name_key(name): cells for name, cells in table.cells.items()}.get(name_key(model.group_name_))
    report = model.report(X.loc[y.index], y, None if subjects is None else subjects[y.index].map(str))
    judged, under = verdicts(report)["verdict"], ", weighted to the priors" * (model.priors_ is not None)
    how = "taken as independent" if subjects is None else f"grouped by {subjects.name!r}"
    lines = [f"Against the labels in the column {y.name!r}, on {counted(len(y), 'row')} {how}{under}:"]
    for name, risk in report.loc[judged.index.union(ALWAYS, sort=False)].iterrows():
        value = (
            "not known"
            if np.isnan(risk.value)
            else f"{risk.value:.3f} (95%: {risk.low:.3f} to {risk.high:.3f})"
        )
        limit = f", against a limit of {risk.limit:g}: {judged[name]}" if name in judged else ""
        lines.append(f"  {name}: {value}{limit}")
    return lines


def _labels(model: Any, table: Table, lines: pd.Index) -> pd.Series | None:
    """The column that is named as the training labels were. If they had no name, the only one of classes."""
    cells = table.cells.drop(columns=table.require(model.schema_.names)).loc[lines]
    classes, found = Column("", LEVELS, levels=tuple(model.classes_.tolist())), {}
    for name, column in cells.items():
        places = pd.Series(classes.read(column)[0], lines)
        labels = places.dropna().map(lambda j: classes.levels[int(j)]).astype(object)
        others = column[places.isna() & ~column.map(is_blank).astype(bool)]  # each counts as an unseen label
        if name_key(name) == name_key(model.label_name_):
            return pd.concat([labels, others]).infer_objects().rename(name)
        if model.label_name_ is None and others.empty and len(labels):
            found[name] = labels.infer_objects().rename(name)
    return found.popitem()[1] if len(found) == 1 else None
