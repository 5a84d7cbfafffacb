"""The answers for a user's own rows: as a table, as a summary and as a file. `mixlib predict` gives them."""

import csv
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlib.constrained import ConstrainedClassifier
from mixlib.jit import Array
from mixlib.storage.format import load, write_whole
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.running.results import spreadsheet_text
from mixlib.workbook.running.run import REFERENCE, current_run
from mixlib.workbook.table.drift import movement
from mixlib.workbook.table.reading import NewRows, Table, counted, name_key

NO_DECISION, SEVERAL, NOT_ANSWERED = "no decision", "several classes", "not answered"
DECIMALS = 4  # of a probability


def kinds(sets: Array, classes: Array) -> pd.Series:
    """Each answer's kind: its one class, several classes or no decision."""
    names = [*(f"only {name}" for name in classes), SEVERAL, NO_DECISION]
    cases = [sets.all(axis=1), sets.sum(axis=1) > 1]
    codes = np.select(cases, [names.index(NO_DECISION), names.index(SEVERAL)], sets.argmax(axis=1))
    return pd.Series(pd.Categorical.from_codes(codes, names))


def answer_rows(model: Any, rows: NewRows) -> tuple[pd.DataFrame, str]:
    """A table of answers, and a summary that counts them and says what has moved since training.

    The table has each row's number, its other columns, its answer in words, a 0 or 1 and a probability for
    each class, and a remark.
    """
    training = getattr(model, "training_table_", {"columns": {}})
    X, remarks = rows.X.copy(), pd.Series(rows.unreadable, rows.X.index, object).fillna("")
    readable = remarks.eq("").to_numpy()
    for name, then in training["columns"].items():
        if not then["numeric"]:
            X[name] = _respelled(X[name], then["points"])
            new = readable & X[name].notna() & ~X[name].isin(then["points"])
            remarks[new] += X[name][new].map(repr) + f" was never seen for {name!r}. "

    classes = model.classes_.astype(str)
    sets, probabilities = np.zeros((len(X), len(classes)), bool), np.full((len(X), len(classes)), np.nan)
    if readable.any():
        sets[readable] = model.predict_set(X[readable])
        probabilities[readable] = model.predict_proba(X[readable])
    words = [NO_DECISION if members.all() else " or ".join(classes[members]) for members in sets]
    members = pd.DataFrame(sets, columns=[f"may be {name}" for name in classes], dtype="Int64")
    members[~readable] = None
    parts = [
        pd.DataFrame({"row": np.arange(len(X)) + 1}),
        rows.beside.reset_index(drop=True),
        pd.DataFrame({"answer": np.where(readable, words, NOT_ANSWERED)}),
        members,
        pd.DataFrame(probabilities.round(DECIMALS), columns=[f"probability of {name}" for name in classes]),
        pd.DataFrame({"remark": remarks.str.strip().to_numpy()}),
    ]
    return pd.concat(parts, axis=1), _summary(X[readable], kinds(sets[readable], classes), len(X), training)


def _respelled(column: pd.Series, categories: list[str]) -> pd.Series:
    """A category that differs from just one known category in case or spacing is that one."""
    known = pd.Series(categories, [name_key(category) for category in categories], object)
    known = known[~known.index.duplicated(keep=False)]
    return column.map(lambda cell: known.get(name_key(cell), cell), na_action="ignore").astype(object)


def _summary(X: pd.DataFrame, answers: pd.Series, n_rows: int, training: dict[str, Any]) -> str:
    counts = answers.value_counts(sort=False)
    lines = [f"{counted(n_rows, 'row')}:", *(f"{n:8,}  {kind}" for kind, n in counts.items())]
    if n_rows > len(X):
        lines.append(f"{n_rows - len(X):8,}  {NOT_ANSWERED}: the column 'remark' says why")
    if not training["columns"]:
        return "\n".join([*lines, "The model has no record of its table, so nothing was compared with that."])
    moves = {f"the column {name!r}": movement(X[name], then) for name, then in training["columns"].items()}
    moves["the answers"] = movement(answers, training["answers"])
    if moved := [f"  {name}: {how}" for name, how in moves.items() if how]:
        lines += ["These have moved far from the training table, so the limits may not hold:", *moved]
    return "\n".join(lines)


def predict(model_path: Path, table_path: Path, out: Path | None, decimal: str, encoding: str) -> str:
    """`mixlib predict`: write a saved model's answers for a file, and return their summary."""
    if out and out.exists() and any(out.samefile(path) for path in (model_path, table_path) if path.exists()):
        raise Faults(f"--out would overwrite {out}, which is being read. Choose another name.")
    if out and (out.suffix.lower() != ".csv" or not out.parent.is_dir()):
        raise Faults(f"--out must name a .csv file in a folder that exists, not {out}.")
    model = load(model_path)
    if not (isinstance(model, ConstrainedClassifier) and getattr(model, "column_names_", None)):
        raise Faults(f"{model_path} must hold a ConstrainedClassifier that was fitted on a DataFrame.")
    names, numeric = [str(name) for name in model.column_names_ or ()], None
    if hasattr(model, "training_table_"):
        numeric = [name for name in names if model.training_table_["columns"][name]["numeric"]]
    table = Table(table_path, names, encoding)
    rows = table.new_rows(names, numeric, decimal)
    answers, summary = answer_rows(model, rows._replace(X=rows.X.set_axis(model.column_names_, axis=1)))
    return "\n".join([*table.notes, summary, f"The answers are in {write_answers(answers, table.path, out)}"])


def write_answers(answers: pd.DataFrame, source: Path, out: Path | None = None) -> Path:
    """Write the answers for the file `source`, whole or not at all.

    Without `out`, they go with the results of `mixlib reproduce`, or else beside `source`: never over another
    file, or among the reference results.
    """
    cells = pd.DataFrame([answers.columns, *answers.to_numpy(dtype=object)], dtype=object)
    text = cells.map(lambda cell: "" if pd.isna(cell) else spreadsheet_text(str(cell)))
    # The byte-order mark tells spreadsheets that this is UTF-8.
    content = text.to_csv(index=False, header=False, quoting=csv.QUOTE_ALL).encode("utf-8-sig")
    if out is None:
        run = current_run()
        folder = (
            Path(run.out, run.notebook) if run and Path(run.out) != REFERENCE.resolve() else source.parent
        )
        folder.mkdir(parents=True, exist_ok=True)
        stem, copies = source.stem.removesuffix(".csv"), itertools.count(2)
        out = folder / f"{stem}-answers.csv"
        while out.exists() and out.read_bytes() != content:
            out = folder / f"{stem}-answers-{next(copies)}.csv"
    write_whole(out, content)
    return out
