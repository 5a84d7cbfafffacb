"""The one record of what a table's columns mean. `fit` learns it, and it is saved with the model.

New cells are read by it and never guessed at again, whether they come from pandas, polars or a file.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd

from mixlib.jit import Array
from mixlib.prepare.column import NUMBERS, OTHER, Column
from mixlib.prepare.missing import (
    BEYOND_INTEGERS,
    Values,
    announce,
    find_codes,
    is_auto,
    is_conventional,
    listed,
    without,
)

SAMPLE = 201  # of a column's sorted values: its percentiles, to a half
MILDEST_CODE = -99  # of those that training didn't show: -9 is too often a real value


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    n_rows: int
    named: bool = True  # whether the columns of a new frame are found by name, and not by position
    library: str = "pandas"  # of the frame that it was learned from
    expects_codes: bool = False  # whether a new row may have a code that its column lacked in training

    @classmethod
    def learn(
        cls, X: Any, missing_values: Any = None, subjects: Array | None = None, decimal: str = ""
    ) -> "Schema":
        """From a frame or a 2-D array. `decimal` is the mark of a column whose own cells don't show one.

        Without it, that is a comma if any other column shows one.
        """
        frame = as_frame(X)
        columns = [Column.learn(cells, subjects, decimal) for _, cells in frame.items()]
        if not decimal and any(column.decimal == "," for column in columns):
            return cls.learn(X, missing_values, subjects, decimal=",")
        columns = [replace(column, missing=listed(missing_values)) for column in columns]
        values = np.empty(frame.shape, order="F")
        ranks, samples = np.linspace(0, len(frame) - 1, SAMPLE, dtype=int), []
        for j, column in enumerate(columns):
            cells = column.read(frame.iloc[:, j], decimal)[0]
            samples.append(np.sort(cells)[ranks])
            values[:, j] = cells if column.kind == NUMBERS else 0
        codes = find_codes(values, missing_values, frame.columns)
        learned = (
            replace(c, missing=tuple(codes.get(j, ())), sample=samples[j]) for j, c in enumerate(columns)
        )
        return cls(tuple(learned), len(frame), is_frame(X), _library(X), is_auto(missing_values))

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @cached_property
    def is_numeric(self) -> Array:
        return np.array([column.kind == NUMBERS for column in self.columns])

    @cached_property
    def codes(self) -> Values:
        """The numbers that stand for an empty cell. `read` leaves them as they are."""
        return {j: list(c.missing) for j, c in enumerate(self.columns) if c.missing and c.kind == NUMBERS}

    @cached_property
    def _fences(self) -> tuple[Array, Array]:
        """Each column's range and as much again on each side, but no lower than 0 if it never was."""
        samples = pd.DataFrame(without(np.array([column.sample for column in self.columns]).T, self.codes))
        low, high = (end.where(self.is_numeric).to_numpy() for end in (samples.min(), samples.max()))
        return np.where(low >= 0, np.maximum(2 * low - high, 0), 2 * low - high), 2 * high - low

    def stray_codes(self, X: Array) -> Values:
        """The codes in new rows that their columns lacked in training. A warning names them.

        Such a value lies beyond its column's fences, and is either all nines below zero, or a code of another
        column. To take it for missing is the safe reading: the answer then rests on the row's other cells.
        """
        if not self.expects_codes or (not self.codes and X.min(initial=0) > MILDEST_CODE):
            return {}
        beyond = (self._fences[0] > X) | (self._fences[1] < X)
        known, strays = {x for own in self.codes.values() for x in own}, {}
        for j in np.flatnonzero(beyond.any(axis=0)).tolist():
            values = set(X[beyond[:, j], j].tolist()) - set(self.codes.get(j, ()))
            if own := [
                x
                for x in values
                if x in known or (-BEYOND_INTEGERS < x <= MILDEST_CODE and is_conventional(x))
            ]:
                strays[j] = own
        announce("Taken for missing, unless you set missing_values", strays, self.names)
        return strays

    def require_readable(self, X: Any) -> None:
        """Refuse the frame that it was learned from, if a column is neither numbers nor levels."""
        for column, (name, cells) in zip(self.columns, as_frame(X).items(), strict=True):
            if column.kind != OTHER:
                continue
            if re.search("date|time|period", pd.api.types.infer_dtype(cells)):
                raise ValueError(
                    f"The column {name!r} holds dates or times. Turn them into numbers, such as days."
                )
            raise TypeError(
                f"A cell of the X argument must be a string or a number, unlike some in the column {name!r}."
            )

    def read(self, X: Any) -> Array:
        """X as numbers, with each level's position in its place. A cell that doesn't fit is refused."""
        if isinstance(X, np.ndarray) and X.dtype == float and self.is_numeric.all():
            return X
        frame = self._select(X)
        if self._is_as_learned(frame):
            return frame.to_numpy(float, na_value=np.nan)
        return np.column_stack([_read_strictly(c, frame.iloc[:, j]) for j, c in enumerate(self.columns)])

    def conform(self, X: Any, decimal: str = "") -> Any:
        """A frame with the columns, types and spellings that `fit` saw. Words among text are not judged."""
        frame = given = self._select(X)
        if not self._is_as_learned(frame):
            parts = {j: _conform(c, frame.iloc[:, j], decimal) for j, c in enumerate(self.columns)}
            frame = pd.concat(parts, axis=1).set_axis(given.columns, axis=1)
        if isinstance(X, pd.DataFrame) or _library(X) != self.library or not frame.equals(given):
            return frame
        return nw.from_native(X).select(self.names).to_native()  # the estimator may need its own library

    def _select(self, X: Any) -> pd.DataFrame:
        """The schema's columns of X, in order. Any other is passed over."""
        frame = as_frame(X)
        if self.named and is_frame(X) and list(frame.columns) != self.names:
            if absent := [name for name in self.names if name not in frame.columns]:
                raise ValueError(f"X lacks these of the columns that the model was fitted on: {absent}.")
            frame = frame[self.names]
        if frame.shape[1] != len(self.columns):
            raise ValueError(f"X has {frame.shape[1]} features, but the model takes {len(self.columns)}.")
        return frame

    def _is_as_learned(self, frame: pd.DataFrame) -> bool:
        """Whether all columns had a numeric type, and still have one."""
        is_plain = all(column.kind == NUMBERS and not column.levels for column in self.columns)
        return is_plain and all(dtype.kind in "iuf" for dtype in frame.dtypes)


def _conform(column: Column, cells: pd.Series, decimal: str) -> pd.Series:
    if column.kind != NUMBERS or not column.levels:
        _read_strictly(column, cells, decimal)
    return column.conform(cells, decimal)


def _read_strictly(column: Column, cells: pd.Series, decimal: str = "") -> Array:
    values, misfits = column.read(cells, decimal)
    if misfits.any():
        remedy = "Correct it, or make it empty."
        if column.kind == NUMBERS:
            remedy += (
                " Before fitting, you can list it in missing_values, or give the column the type category."
            )
        raise ValueError(
            f"Row {misfits.argmax()} has {cells.iloc[misfits.argmax()]!r} in the column {column.name!r}, "
            f"which takes {column.expects()}. {remedy}"
        )
    return values


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray):  # narwhals takes longer to say so than a row takes to answer
        return False
    return isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)


def as_frame(X: Any) -> pd.DataFrame:
    """A frame of any library, or a 2-D array, as one of pandas."""
    if isinstance(X, pd.DataFrame) or not is_frame(X):
        return pd.DataFrame(X, copy=False)
    frame = nw.from_native(X, eager_only=True)
    declared = {name: "category" for name, kind in frame.schema.items() if kind in (nw.Categorical, nw.Enum)}
    arrays = {name: frame[name].to_numpy() for name in frame.columns}
    columns = {
        name: pd.Series(x, dtype=object if x.dtype.kind in "OU" else None) for name, x in arrays.items()
    }
    return pd.DataFrame(columns).astype(declared)
