"""Our numbers against the published ones in data/published.csv, with a verdict on each."""

import io
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from mixlib.datasets import read_data
from mixlib.workbook.running.results import csv_bytes, gather, save_table
from mixlib.workbook.running.run import sources, write

COLUMNS = ["paper", "item", "cell", "published", "reproduced", "verdict"]
_scores: dict[tuple[str, str], list[list[str]]] = {}


def compare(
    paper: str,
    item: str,
    values: Mapping[Any, float],
    intervals: Mapping[str, tuple[float, float]] | None = None,
    spreads: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Score `values`, by cell, and return the paper's table with ours and the verdict under each row.

    Values are in the paper's units. `intervals` holds our 95% bootstrap interval for each relative
    reduction, and `spreads` our standard deviations, which are only shown. A cell left out stays blank.
    """
    published = pd.read_csv(io.BytesIO(read_data("published.csv")), dtype=str, keep_default_na=False)
    entries = published[(published["paper"] == paper) & (published["item"] == item)]
    if entries.empty:
        known = (published["paper"] + " " + published["item"]).unique()
        raise ValueError(f"There is no {paper} {item}. The published items are: {', '.join(known)}.")
    values = {str(cell): value for cell, value in values.items()}
    intervals = {} if intervals is None else dict(intervals)
    spreads = {} if spreads is None else dict(spreads)
    if unknown := {*values, *intervals, *spreads} - set(entries["cell"]):
        raise ValueError(
            f"{paper} {item} has no cell {min(unknown)!r}. It has: {', '.join(entries['cell'])}."
        )

    table: dict[tuple[str, str], dict[str, str]] = {}
    scores = []
    for entry in entries.itertuples():
        shown = {"published": entry.published + (entry.sd and f" ± {entry.sd}"), "ours": "", "verdict": ""}
        if entry.cell in values:
            value, interval = values[entry.cell], intervals.get(entry.cell)
            digits = f"z.{len(entry.published.partition('.')[2])}f"
            shown["ours"] = f"{value:{digits}}"
            if entry.cell in spreads:
                shown["ours"] += f" ± {spreads[entry.cell]:{digits}}"
            if interval is not None:
                shown["ours"] += f" [{interval[0]:z.1f}, {interval[1]:z.1f}]"
            shown["verdict"] = _verdict(entry, value, interval)
            scores.append(
                [paper, item, entry.cell, entry.published, f"{round(value, 4):zg}", shown["verdict"]]
            )
        for source, text in shown.items():
            table.setdefault((entry.row, source), {})[entry.column] = text

    _scores[paper, item] = scores
    write("scores.csv", csv_bytes(_recorded()))
    return save_table(pd.DataFrame(list(table.values()), index=pd.MultiIndex.from_tuples(table)), item)


def _verdict(entry: Any, value: float, interval: tuple[float, float] | None) -> str:
    published = float(entry.published)
    if entry.rule == "by construction":
        return "by construction"
    if entry.rule == "reduction":
        if interval is None:
            raise ValueError(
                f"{entry.cell} is a relative reduction: give its bootstrap interval in `intervals`."
            )
        return "agrees" if interval[0] <= published <= interval[1] else "differs"
    if entry.rule == "error rate":  # in percent
        allowed = 2 * math.sqrt(published * (100 - published) / int(entry.n))
    else:
        allowed = 0 if entry.rule == "size" else 2 * float(entry.sd)
    return "agrees" if abs(value - published) <= allowed + 1e-12 else "differs"


def _recorded() -> pd.DataFrame:
    return pd.DataFrame([row for rows in _scores.values() for row in rows], columns=COLUMNS)


def compared() -> pd.DataFrame:
    """The scoreboard rows that this notebook has recorded so far."""
    return _recorded().astype({"published": float, "reproduced": float})


def read_scoreboard() -> pd.DataFrame:
    """Every notebook's scoreboard rows: those of the current run, or else the reference ones."""
    return gather("scores.csv", COLUMNS, sources()).astype({"published": float, "reproduced": float})
