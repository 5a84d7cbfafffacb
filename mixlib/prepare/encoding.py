"""A classifier's table, as its schema reads it, turned into the numbers that its densities see.

Those are, from left to right:

1. the numeric columns, less the redundant ones, with empty cells and detached values as NaN;
2. the categories: the levels of each column that has them, and a flag for each detached value that is real;
3. the hints, which help to classify but are no part of the row: flags for empty cells, and the classes'
   odds for each number that seems to be a code.

Each guess here is lossless. What it takes from the first part it puts in the second, and the third only adds.
"""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mixlib.checks import USERS_FRAME
from mixlib.jit import Array
from mixlib.prepare.categories import Lookup, class_odds, gap_flags, holds_codes, indicators
from mixlib.prepare.column import LEVELS, Column
from mixlib.prepare.missing import Values, find_detached, without
from mixlib.prepare.redundancy import Redundancy
from mixlib.prepare.schema import Schema


@dataclass(frozen=True)
class Encoding:
    """What one look at a table found. Columns are named by their position."""

    schema: Schema
    redundancy: Redundancy
    detached: Values = field(default_factory=dict)
    categories: tuple[Lookup, ...] = ()
    hints: tuple[Lookup, ...] = ()

    @classmethod
    def learn(cls, schema: Schema, X: Array, codes: Array, subjects: Array) -> tuple["Encoding", Array]:
        """The encoding, and the rows X under it. `codes` numbers their classes."""
        numbers = _numbers(schema, X)
        detached, wild = find_detached(numbers)
        categories, hints = [], []  # each a lookup, with X under it

        def on_rows(lookup: Lookup) -> tuple[Lookup, Array]:
            return lookup, lookup(X)

        for j, column in enumerate(schema.columns):
            if column.kind == LEVELS:
                _warn_if_unique(column)
                lookup = indicators(X, j)
                categories.append(on_rows(lookup) if lookup else class_odds(X, j, codes, subjects))
            elif np.isnan(numbers[:, j]).any():
                hints.append(on_rows(gap_flags(X, j, numbers[:, j], codes)))
            if own := detached.get(j):
                categories.append(on_rows(Lookup(j, np.array(own), np.eye(len(own) + 1, len(own)))))
            if holds_codes(numbers[:, j], codes, subjects):
                hints.append(class_odds(X, j, codes, subjects))
        numbers = without(without(numbers, detached), wild)
        lookups = (tuple(lookup for lookup, _ in part) for part in (categories, hints))
        encoding = cls(schema, Redundancy(numbers), detached, *lookups)
        return encoding, encoding._join(X, numbers, [rows for _, rows in categories + hints])

    def encode(self, X: Array) -> Array:
        """New rows, as the schema has read them."""
        X = without(X, self.schema.stray_codes(X))
        numbers = without(_numbers(self.schema, X), self.detached)
        return self._join(X, numbers, [lookup(X) for lookup in self.categories + self.hints])

    def _join(self, X: Array, numbers: Array, parts: list[Array]) -> Array:
        encoded = self.redundancy.reduce(numbers)
        if parts:
            used = np.hstack([encoded, without(X, self.schema.codes)[:, self._looked_up]])
            encoded = np.where(
                np.isnan(used).all(axis=1, keepdims=True), np.nan, np.hstack([encoded, *parts])
            )
        return np.ascontiguousarray(encoded)

    def decode(self, encoded: Array) -> Any:
        """Encoded rows in the table's own columns: a DataFrame if any has levels, or else an array."""
        widths = [self.n_numeric, *(lookup.table.shape[1] for lookup in self.categories)]
        numbers, *parts, _hints = np.split(encoded, np.cumsum(widths), axis=1)
        frame = pd.DataFrame(self.redundancy.restore(numbers), columns=self.schema.names)
        for lookup, part in zip(self.categories, parts, strict=True):
            j, values = lookup.column, pd.Series(lookup.nearest(part))
            if self.schema.columns[j].kind == LEVELS:
                frame.isetitem(j, values.map(dict(enumerate(self.schema.columns[j].levels))))
            else:
                frame.isetitem(j, values.fillna(frame.iloc[:, j]))
        return frame.to_numpy(copy=True) if self.schema.is_numeric.all() else frame

    @property
    def n_numeric(self) -> int:
        return int(self.redundancy.kept.sum())

    @property
    def n_hints(self) -> int:
        return sum(lookup.table.shape[1] for lookup in self.hints)

    @property
    def kept(self) -> Array:
        """A mask of the table's columns that are used."""
        return self.redundancy.kept | np.isin(range(len(self.schema.columns)), self._looked_up)

    @property
    def _looked_up(self) -> list[int]:
        return [lookup.column for lookup in self.categories + self.hints if lookup.table.size]


def _warn_if_unique(column: Column) -> None:
    if column.novelty > 1 / 2:
        warnings.warn(
            f"Most rows have a text of their own in the column {column.name!r}, so little can be "
            "learned from it. If it holds amounts, dates or times, turn them into numbers.",
            stacklevel=USERS_FRAME,
        )


def _numbers(schema: Schema, X: Array) -> Array:
    """X with its codes for missing as NaN, and its columns of levels as zeros."""
    return without(X if schema.is_numeric.all() else np.where(schema.is_numeric, X, 0), schema.codes)
