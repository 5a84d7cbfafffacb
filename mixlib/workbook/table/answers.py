"""The answers for a user's own rows: as a table, as a summary and as a file. `mixlib predict` gives them."""

import csv
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixlib.constrained import ConstrainedClassifier
from mixlib.decide.calibration import Labelled
from mixlib.decide.priors import row_weights
from mixlib.jit import Array
from mixlib.prepare.column import LEVELS, OTHER
from mixlib.storage.format import load, write_whole
from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.running.results import spreadsheet_text
from mixlib.workbook.running.run import REFERENCE, current_run
from mixlib.workbook.table.drift import movement
from mixlib.workbook.table.identifiers import may_name_rows
from mixlib.workbook.table.new_rows import read_new_rows
from mixlib.workbook.table.reading import Table
from mixlib.workbook.table.scoring import scores
from mixlib.workbook.table.wording import counted

NO_DECISION, SEVERAL, NOT_ANSWERED = "no decision", "several classes", "not answered"
FAR = "The row is far from every class of the training table, so its probabilities can't be trusted."
DECIMALS = 4  # of a probability


def out_of_fold_sets(model: ConstrainedClassifier) -> Array:
    """The answer for each row that the model was fitted on, from the fold that didn't see it."""
    return model.problem_.as_sets(model._answer(model.design_rows_))


def answer_rows(model: Any, table: Table) -> tuple[pd.DataFrame, str]:
    """A table of answers, and a summary that counts them and says what has moved since training.

    The table has each row's number, its other columns, its answer in words, a 0 or 1 and a probability for
    each class, and a remark. It is indexed by line.
    """
    schema, classes = model.schema_, model.classes_.astype(str)
    X, values, remarks = read_new_rows(table, schema)
    none = np.empty((0, len(classes)))
    rows = model._rows(X) if len(X) else replace(Labelled(none, *np.empty((3, 0), int)), raw=none)
    sets = model.problem_.as_sets(model._answer(rows))
    probabilities, far = model._in_use(rows).posteriors, rows.far
    remarks[X.index[far]] += FAR
    words = [NO_DECISION if members.all() else " or ".join(classes[members]) for members in sets]
    names = zip(table.require(schema.names), schema.columns, strict=True)
    used = [name for name, column in names if not may_name_rows(column, schema.n_rows)]
    parts = [
        pd.Series(np.arange(len(remarks)) + 1, remarks.index, name="row"),
        table.cells.drop(columns=used).map(str, na_action="ignore"),
        pd.Series(words, X.index, object, "answer").reindex(remarks.index, fill_value=NOT_ANSWERED),
        pd.DataFrame(sets, X.index, [f"may be {name}" for name in classes], "Int64"),
        pd.DataFrame(probabilities.round(DECIMALS), X.index, [f"probability of {name}" for name in classes]),
        remarks.str.strip().rename("remark"),
    ]
    summary = [_summary(model, values, sets, len(remarks)), *scores(model, table, X)]
    return pd.concat(parts, axis=1), "\n".join(summary)


def _kinds(sets: Array) -> Array:
    """Each answer's one class by its number. Several classes, and then no decision, follow the last."""
    n_classes = sets.shape[1]
    return np.select(
        [sets.all(axis=1), sets.sum(axis=1) > 1], [n_classes + 1, n_classes], sets.argmax(axis=1)
    )


def _summary(model: Any, values: pd.DataFrame, sets: Array, n_rows: int) -> str:
    schema, names = model.schema_, [*(f"only {name}" for name in model.classes_), SEVERAL, NO_DECISION]
    counts = zip(np.bincount(_kinds(sets), minlength=len(names)), names, strict=True)
    lines = [f"{counted(n_rows, 'row')}:", *(f"{n:8,}  {kind}" for n, kind in counts)]
    if n_rows > len(sets):
        lines.append(f"{n_rows - len(sets):8,}  {NOT_ANSWERED}: the column 'remark' says why")
    if not (recorded := [column for column in schema.columns if len(column.sample) and column.kind != OTHER]):
        return "\n".join([*lines, "The model has no record of its table, so nothing was compared with that."])
    # Under priors the mix of classes is meant to differ, and that can move any share of a column by as much.
    moves, slack = {}, _change_of_mix(model)
    for column in recorded:
        now, levels = values[column.name].to_numpy(), column.levels if column.kind == LEVELS else ()
        moves[f"the column {column.name!r}"] = movement(now, column.sample, schema.n_rows, levels, slack)
    if len(model.design_rows_.labels):  # a plug-in rule has answered no training row
        before, weights = (
            _kinds(out_of_fold_sets(model)),
            row_weights(model.design_rows_.labels, model.priors_),
        )
        copies = np.diff(np.nan_to_num(weights, nan=1).cumsum().round(), prepend=0).astype(int)
        moves["the answers"] = movement(_kinds(sets), before.repeat(copies), len(before), names)
    if moved := [f"  {name}: {how}" for name, how in moves.items() if how]:
        table = "the training table" + " under the priors" * (model.priors_ is not None)
        lines += [f"These have moved far from {table}, so the limits may not hold:", *moved]
    return "\n".join(lines)


def _change_of_mix(model: Any) -> float:
    """The share of rows that would have to change class, to take the training rows to the priors."""
    shares = model.design_rows_.posteriors.mean(axis=0)
    if len(labels := model.design_rows_.labels):
        shares = np.mean(labels[:, None] == np.arange(len(shares)), axis=0)
    return 0 if model.priors_ is None else abs(model.priors_ - shares).sum() / 2


def predict(model_path: Path, table_path: Path, out: Path | None, decimal: str, encoding: str) -> str:
    """`mixlib predict`: write a saved model's answers for a file, and return their summary."""
    if out and out.exists() and any(out.samefile(path) for path in (model_path, table_path) if path.exists()):
        raise Faults(f"--out would overwrite {out}, which is being read. Choose another name.")
    if out and (out.suffix.lower() != ".csv" or not out.parent.is_dir()):
        raise Faults(f"--out must name a .csv file in a folder that exists, not {out}.")
    model = load(model_path)
    if not (isinstance(model, ConstrainedClassifier) and getattr(model, "column_names_", None)):
        raise Faults(
            f"{model_path} must hold a ConstrainedClassifier that was fitted on a frame or on scores."
        )
    table = Table(table_path, model.column_names_ or (), encoding, decimal)
    answers, summary = answer_rows(model, table)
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
