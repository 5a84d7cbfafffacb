"""A table to answer, read by the model's schema. A cell that doesn't fit costs only its row an answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mixlib.jit import Array
from mixlib.prepare.column import LEVELS, NUMBERS, OTHER, Column
from mixlib.prepare.numerals import is_blank, read_numeral
from mixlib.prepare.schema import Schema
from mixlib.workbook.table.reading import MISSING, Table


def read_new_rows(table: Table, schema: Schema) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """The rows that can be answered, as the model takes them and as numbers. Then every row's remark."""
    cells = table.cells[table.require(schema.names)].set_axis(schema.names, axis=1)
    is_level = cells.isin({column.name: column.levels for column in schema.columns})
    cells = cells.mask(cells.isin(MISSING) & ~is_level)
    remarks = pd.Series("", cells.index, object)
    remarks[cells.isna().all(axis=1)] = "Every column that the model uses is empty."
    remarks[table.ragged] = "The row has more or fewer cells than the header."
    readable, X, values = remarks.eq(""), {}, {}
    # Levels come last, since the model will judge them on just the rows that it is given.
    for column in sorted(schema.columns, key=lambda column: column.kind == LEVELS):
        own = cells[column.name][readable if column.kind == LEVELS else ~table.ragged]
        column = _guessed(own, table.decimal) if column.kind == OTHER else column
        read, misfits = column.read(own, table.decimal)
        readable[own.index[misfits]] = False
        _remark(remarks, own[misfits], f"can't be read for {column.name!r}, which takes {column.expects()}")
        if column.kind == LEVELS:
            unknown = own[np.isnan(read) & ~misfits]
            is_new = [not (is_blank(cell) or cell in column.missing) for cell in unknown]
            _remark(remarks, unknown.loc[is_new], f"was never seen for {column.name!r}")
        X[column.name] = _as_fitted(column, own, read)
        values[column.name] = pd.Series(read, own.index, float)
    lines = cells.index[readable]
    X, values = ({name: part[name][lines] for name in schema.names} for part in (X, values))
    return pd.DataFrame(X), pd.DataFrame(values), remarks


def _guessed(cells: pd.Series, decimal: str) -> Column:
    """A column whose kind the model doesn't record: numbers if most of these cells are, and else text."""
    column = Column.learn(cells, decimal=decimal)
    return (
        replace(column, dtype="float64", levels=()) if column.kind == NUMBERS else replace(column, kind=OTHER)
    )


def _remark(remarks: pd.Series, cells: pd.Series, what: str) -> None:
    remarks[cells.index] += np.array([f"{cell!r} {what}. " for cell in cells], object)


def _as_fitted(column: Column, cells: pd.Series, values: Array) -> pd.Series:
    """Cells that the model will read as they were read here, without the file's decimal mark."""
    numbers = pd.Series(values, cells.index)
    if column.kind == NUMBERS and not column.levels:
        return numbers
    if column.kind != NUMBERS or not any(read_numeral(cell).is_ambiguous for cell in cells.unique()):
        return cells
    return numbers.map(lambda x: str(x).replace(".", column.decimal) + column.unit, na_action="ignore")
