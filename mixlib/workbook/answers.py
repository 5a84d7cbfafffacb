"""The answers for a user's own rows, as a table and as a file."""

import csv
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlib.workbook.running.results import spreadsheet_text
from mixlib.workbook.running.run import REFERENCE, current_run


def answer_table(model: Any, X: pd.DataFrame, beside: pd.DataFrame) -> pd.DataFrame:
    """Each row's number, the columns `beside`, its answer in words, and a 0 or 1 for each class."""
    sets, classes = model.predict_set(X), model.classes_
    words = ["no decision" if members.all() else " or ".join(classes[members]) for members in sets]
    parts = [
        pd.DataFrame({"row": np.arange(len(X)) + 1}),
        beside.reset_index(drop=True),
        pd.DataFrame({"answer": words}),
        pd.DataFrame(sets.astype(int), columns=[f"may be {name}" for name in classes]),
    ]
    return pd.concat(parts, axis=1)


def write_answers(answers: pd.DataFrame, source: Path) -> Path:
    """Write the answers for the file `source`, never over another file or among the reference results.

    They go with the results of `mixlib reproduce`, and otherwise beside `source`.
    """
    run = current_run()
    folder = Path(run.out, run.notebook) if run and Path(run.out) != REFERENCE.resolve() else source.parent
    folder.mkdir(parents=True, exist_ok=True)
    rows = pd.DataFrame([answers.columns, *answers.to_numpy(dtype=object)]).astype(str).map(spreadsheet_text)
    # The byte-order mark tells spreadsheets that this is UTF-8.
    content = rows.to_csv(index=False, header=False, quoting=csv.QUOTE_ALL).encode("utf-8-sig")
    path, copies = folder / f"{source.stem}-answers.csv", itertools.count(2)
    while path.exists() and path.read_bytes() != content:
        path = folder / f"{source.stem}-answers-{next(copies)}.csv"
    path.write_bytes(content)
    return path
