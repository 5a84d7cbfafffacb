"""Verdicts: on our numbers against the published ones in data/published.csv, and on the papers' claims."""

import io
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from IPython.display import Markdown

from mixlib.datasets import read_data
from mixlib.workbook.running.results import ROUNDING, csv_bytes, gather, save_table
from mixlib.workbook.running.run import sources, write

COLUMNS = ["paper", "item", "cell", "published", "reproduced", "verdict", "standard_errors"]
CLAIM_COLUMNS = ["claim", "verdict", "evidence"]
MOST_STANDARD_ERRORS = 2  # between two numbers that agree
INTERVAL_WIDTH = 2 * 1.96  # of a normal 95% interval, in standard errors

Interval = tuple[float, float]
_scores: dict[tuple[str, str], list[list[str]]] = {}
_claims: dict[str, tuple[str, str, str]] = {}


def forget_results() -> None:
    """Drop the verdicts recorded so far. A notebook starts with this, so that a rerun has only its own."""
    _scores.clear()
    _claims.clear()


def compare(
    paper: str,
    item: str,
    values: Mapping[Any, float],
    intervals: Mapping[Any, Interval] | None = None,
    spreads: Mapping[Any, float] | None = None,
    *,
    this_run: Mapping[Any, str] | None = None,
    as_published: bool = True,
    caption: str = "",
) -> pd.DataFrame:
    """Judge our numbers, and return the paper's table with ours and the verdict under each row.

    Parameters
    ----------
    paper, item : str
        As in data/published.csv, such as "chen" and "table-4".
    values : mapping from cell to float
        In the paper's units. A cell left out stays blank.
    intervals : mapping from cell to (low, high), optional
        Our 95% interval for a relative reduction, or the range of a size over seeds.
    spreads : mapping from cell to float, optional
        Our standard deviation over learning sets or seeds.
    this_run : mapping from cell to text, optional
        One run's figures, to show unjudged where `values` are the means of several.
    as_published : bool, default True
        Whether the run had the paper's settings. If not, only our numbers are shown, and none is judged.
    caption : str, optional

    Returns
    -------
    DataFrame of text
        Beside each verdict is our number minus the paper's, in standard errors (SE).
    """
    published = pd.read_csv(io.BytesIO(read_data("published.csv")), dtype=str, keep_default_na=False)
    entries = published[(published["paper"] == paper) & (published["item"] == item)]
    if entries.empty:
        known = (published["paper"] + " " + published["item"]).unique()
        raise ValueError(f"There is no {paper} {item}. The published items are: {', '.join(known)}.")
    values, intervals, spreads = _by_cell(values), _by_cell(intervals), _by_cell(spreads)
    if unknown := {*values, *intervals, *spreads} - set(entries["cell"]):
        raise ValueError(
            f"{paper} {item} has no cell {min(unknown)!r}. It has: {', '.join(entries['cell'])}."
        )

    table: dict[tuple[str, str], dict[str, str]] = {}
    scores = []
    for entry in entries.itertuples():
        shown = {"published": entry.published + (entry.sd and f" ± {entry.sd}"), "ours": "", "verdict": ""}
        if entry.cell in values:
            ours = values[entry.cell], intervals.get(entry.cell), spreads.get(entry.cell)
            shown["ours"] = _as_printed(entry, *ours)
            if as_published:
                word, distance = _judge(entry, *ours)
                z = "" if math.isnan(distance) else f"{distance:+z.1f}"
                shown["verdict"] = word + (z and f" ({z} SE)")
                scores.append([paper, item, entry.cell, entry.published, f"{round(ours[0], 4):zg}", word, z])
        if this_run:
            shown["this run"] = this_run.get(entry.cell, "")
        for source in shown if as_published else ["ours"]:
            table.setdefault((entry.row, source), {})[entry.column] = shown[source]

    _scores[paper, item] = scores
    write("scores.csv", csv_bytes(_recorded()))
    frame = pd.DataFrame(list(table.values()), index=pd.MultiIndex.from_tuples(table))
    return save_table(frame, item, caption=caption)


def _by_cell(given: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {} if given is None else {str(cell): value for cell, value in given.items()}


def _as_printed(entry: Any, value: float, interval: Interval | None, spread: float | None) -> str:
    """To as many decimals as the paper gives, but none beside an interval, which is several units wide."""
    places = 0 if interval else len(entry.published.partition(".")[2])
    text = f"{value:z.{places}f}"
    if spread is not None:
        text += f" ± {spread:.{max(places, 1)}f}"
    if interval is not None:
        text += " [{:z.0f}, {:z.0f}]".format(*interval)
    return text


def _judge(entry: Any, value: float, interval: Interval | None, spread: float | None) -> tuple[str, float]:
    """The verdict, and our value minus the published one in standard errors (NaN where there are none)."""
    published = float(entry.published)
    difference = value - published
    if entry.rule == "by construction":
        return "by construction", math.nan
    if entry.rule == "size":  # the paper's is from one run, so its standard error is our spread over seeds
        reached = interval is not None and interval[0] <= published <= interval[1]
        word = "agrees" if difference == 0 else "inconclusive" if reached else "differs"
        return word, difference / spread if spread else math.nan
    if entry.rule == "reduction":
        if interval is None:
            raise ValueError(
                f"{entry.cell} is a relative reduction: give its bootstrap interval in `intervals`."
            )
        low, high = interval
        word = "differs" if not low <= published <= high else "inconclusive" if low <= 0 else "agrees"
        return word, _in_standard_errors(difference, low, high)
    if entry.rule == "error rate":  # in percent
        variance = published * (100 - published)
    else:  # two means, each over n learning sets
        variance = float(entry.sd) ** 2 + (float(entry.sd) if spread is None else spread) ** 2
    distance = difference / math.sqrt(variance / int(entry.n))
    return "agrees" if abs(distance) <= MOST_STANDARD_ERRORS + ROUNDING else "differs", distance


def _in_standard_errors(difference: float, low: float, high: float) -> float:
    return difference * INTERVAL_WIDTH / (high - low) if high > low else math.nan


def _recorded() -> pd.DataFrame:
    return pd.DataFrame([row for rows in _scores.values() for row in rows], columns=COLUMNS)


def _with_numbers(scores: pd.DataFrame) -> pd.DataFrame:
    numbers = dict.fromkeys(["published", "reproduced", "standard_errors"], float)
    return scores.replace({"standard_errors": {"": "nan"}}).astype(numbers)


def compared() -> pd.DataFrame:
    """The scoreboard rows that this notebook has recorded since `forget_results`."""
    return _with_numbers(_recorded())


def read_scoreboard() -> pd.DataFrame:
    """Every notebook's scoreboard rows: those of the current run, or else the reference ones."""
    return _with_numbers(gather("scores.csv", COLUMNS, sources()))


def verdict(gap: Mapping[str, float]) -> str:
    """On a claim that a difference is below zero, from the ends of its interval, "low" and "high".

    Examples
    --------
    >>> verdict({"low": -0.3, "high": 0.1})
    'inconclusive'
    """
    return "holds" if gap["high"] < 0 else "the opposite holds" if gap["low"] > 0 else "inconclusive"


def evidence(gap: Mapping[str, float], decimals: int = 2) -> str:
    """A difference's "mean" in words, with its 95% interval and its size in standard errors.

    Examples
    --------
    >>> evidence({"mean": -0.1, "low": -0.3, "high": 0.1})
    '-0.10 (95%: -0.30 to +0.10; -1.0 SE)'
    """
    mean, low, high = (f"{gap[key]:+z.{decimals}f}" for key in ("mean", "low", "high"))
    distance = _in_standard_errors(gap["mean"], gap["low"], gap["high"])
    return f"{mean} (95%: {low} to {high}{'' if math.isnan(distance) else f'; {distance:+z.1f} SE'})"


def record_claim(claim: str, verdict: str, evidence: str = "") -> Markdown:
    """Record a one-line verdict on a claim for the index notebook, and return it to display."""
    _claims[claim] = claim, verdict, evidence
    write("verdicts.csv", csv_bytes(pd.DataFrame(_claims.values(), columns=CLAIM_COLUMNS)))
    return Markdown(f"> **{claim.rstrip('.')}: {verdict.rstrip('.')}.** {evidence}".strip())


def read_claims() -> pd.DataFrame:
    """Every notebook's verdicts on claims: those of the current run, or else the reference ones."""
    return gather("verdicts.csv", ["notebook", *CLAIM_COLUMNS], sources())
