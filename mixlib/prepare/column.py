"""What one column of a table means. It is learned once, and new cells are read by it."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from mixlib.folds import FEW_LEVELS
from mixlib.jit import Array
from mixlib.prepare.numerals import decimal_mark, is_blank, read_numeral

NUMBERS, LEVELS, OTHER = "numbers", "levels", "other"
# What pandas calls the contents that are numbers or levels. Dates, lists and the like are neither.
READABLE = "string|boolean|integer|floating|decimal|mixed-integer.*|categorical|interval|empty"
MOST_RARE = 1000  # distinct cells; beyond it, as in free text, those that occur once are not remembered
LONG_CODE = r"\d{16,}"  # more digits than a float holds
UNLIKELY = 0.05  # that every cell of a column is a new level by chance


@dataclass(frozen=True)
class Column:
    """A column of NUMBERS, of LEVELS, or of some OTHER kind, whose cells are not read."""

    name: Any
    kind: str
    dtype: str = "object"  # as it was given to `fit`
    levels: tuple[Any, ...] = ()  # its distinct cells, unless their type was numeric
    novelty: float = 1.0  # the chance that a new subject has a new level (Good 1953)
    unit: str = ""
    decimal: str = "."
    grouped: bool = False  # whether its thousands were marked
    assumed: bool = False  # whether nothing showed its decimal mark, though that changes its values
    missing: tuple[Any, ...] = ()  # the codes that stand for an empty cell
    sample: Array = field(default_factory=lambda: np.empty(0), compare=False)  # sorted, to tell if rows move

    @classmethod
    def learn(cls, cells: pd.Series, subjects: Array | None = None, decimal: str = "") -> "Column":
        """Text is taken for numbers if most of it reads as such, unless it has the `category` type.

        That is lossless: `read` refuses a word among them, and whole numbers that are codes are told by the
        classifier. Where numbers would lose something, they are levels instead: a few values with words among
        them, with leading zeros, or like 3.1 and 3.10; and repeated codes that are too long for a float.
        """
        column = cls(cells.name, NUMBERS, str(cells.dtype))
        if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and not _has_long_codes(cells)):
            return column
        types = {pd.api.types.infer_dtype([cell]) for cell in {type(x): x for x in cells.dropna()}.values()}
        if not all(re.fullmatch(READABLE, name) for name in types) and column.dtype != "category":
            return replace(column, kind=OTHER)
        column = column._with_levels(cells, np.arange(len(cells)) if subjects is None else subjects)
        written = [cell for cell in cells.unique() if not is_blank(cell)]
        numerals = [numeral for numeral in map(read_numeral, written) if numeral.values]
        unit = mode([numeral.unit for numeral in numerals] or [""])
        numerals = [numeral for numeral in numerals if numeral.unit == unit]
        n_words, few = len(written) - len(numerals), len(numerals) <= min(FEW_LEVELS, len(cells) / 2)
        padded = any(re.fullmatch(r"0\d+", str(cell)) for cell in written)
        merged = len({min(numeral.values.values()) for numeral in numerals}) < len(numerals)
        loses = (few and (n_words or padded or merged)) or (merged and _has_long_codes(cells))
        if column.dtype == "category" or n_words >= len(numerals) or loses:
            return replace(column, kind=LEVELS)
        return replace(
            column,
            unit=unit,
            decimal=(mark := decimal_mark(numerals) or decimal or "."),
            grouped=any(",."[mark == ","] in str(cell) for cell in written),
            assumed=not (decimal_mark(numerals) or decimal) and any(x.is_ambiguous for x in numerals),
        )

    def _with_levels(self, cells: pd.Series, subjects: Array) -> "Column":
        rows = pd.factorize(cells.astype(object), use_na_sentinel=False)[0]
        distinct = cells.astype(object).iloc[np.unique(rows, return_index=True)[1]]  # with None as it came
        sharing = pd.Series(subjects).groupby(rows).nunique().to_numpy()
        levels = distinct if len(distinct) <= MOST_RARE else distinct[np.bincount(rows) > 1]
        return replace(
            self,
            levels=tuple(cells.cat.categories if self.dtype == "category" else sorted(levels, key=str)),
            novelty=float(((sharing[rows] == 1).sum() + 1) / (len(rows) + 1)),
        )

    def read(self, cells: pd.Series, decimal: str = "") -> tuple[Array, Array]:
        """Each cell's number or its position in `levels`, or else NaN. And which of the cells don't fit.

        A new level is like an empty cell. It doesn't fit only where no cell has a known level, and chance
        can't explain that. One row alone may always have a new level.
        """
        if self.kind == OTHER:
            return np.full(len(cells), np.nan), np.zeros(len(cells), bool)
        needs_sign = self.unit == "%" and self.levels
        if self.kind == NUMBERS and cells.dtype.kind in "biuf" and not needs_sign:
            return cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
        rows, distinct = pd.factorize(cells.astype(object), use_na_sentinel=False)
        values = self._numbers(distinct, decimal) if self.kind == NUMBERS else self._positions(distinct)
        empty = np.array([is_blank(cell) or cell in self.missing for cell in distinct], bool)
        strange = (np.isnan(values) & ~empty)[rows]
        if self.kind == LEVELS and strange.any():
            strange &= np.isnan(values).all() and self.novelty ** (strange.sum() - 1) < UNLIKELY
        return values[rows], strange

    def _numbers(self, cells: pd.Index, decimal: str) -> Array:
        """A cell such as 1,234 is read only if the other cells, `decimal` or the training cells settle it."""
        numerals, values = list(map(read_numeral, cells)), np.full(len(cells), np.nan)
        shown = decimal_mark(numerals) or decimal
        if self.assumed and decimal_mark(numerals) == ",":  # the training cells may have been misread
            return values
        was_whole = len(self.sample) and not (self.sample % 1 > 0).any()
        for i, (cell, numeral) in enumerate(zip(cells, numerals, strict=True)):
            is_bare = not numeral.unit and self.unit != "%"  # a bare percentage could be a fraction
            is_unlike = was_whole and numeral.values.get(self.decimal, 0) % 1  # 3.126, among counts
            is_like_training = not is_unlike and (self.grouped or self.decimal in str(cell))
            is_settled = not numeral.is_ambiguous or shown or is_like_training
            if numeral.values and (numeral.unit == self.unit or is_bare) and is_settled:
                values[i] = numeral.values.get(shown or self.decimal, min(numeral.values.values()))
        return values

    def _positions(self, cells: pd.Index) -> Array:
        """A cell is the level that is written like it, or else the only one in another case or form."""
        places = [np.nan if pd.isna(x) or x in self.missing else i for i, x in enumerate(self.levels)]
        found, left = np.full(len(cells), np.nan), np.arange(len(cells))
        for key in _as_written, lambda x: name_key(_as_written(x)), _meaning:
            keys = pd.Index([key(level) for level in self.levels if len(left)], dtype=object)
            unique = np.flatnonzero(~keys.duplicated("first" if key is _as_written else False))
            at = keys[unique].get_indexer([key(cells[i]) for i in left])
            found[left[at >= 0]], left = np.take(places, unique[at[at >= 0]]), left[at < 0]
        return found

    def conform(self, cells: pd.Series, decimal: str = "") -> pd.Series:
        """The cells in the type and spelling that `fit` saw, for an estimator that knows no others."""
        if self.kind == OTHER or (str(cells.dtype) == self.dtype and cells.dtype.kind != "O"):
            return cells
        if not self.levels:
            return pd.Series(self.read(cells, decimal)[0], cells.index)
        rows, distinct = pd.factorize(cells.astype(object), use_na_sentinel=False)
        is_text = any(isinstance(level, str) for level in self.levels)
        gaps = [level for level in self.levels if pd.isna(level)]  # encoders tell None from NaN

        def as_learned(cell: Any, place: float) -> Any:
            if not np.isnan(place):
                return self.levels[int(place)]
            if pd.isna(cell) or (is_blank(cell) and (gaps or not is_text)):
                return gaps[0] if gaps else np.nan
            return str(cell) if is_text else cell

        known = list(map(as_learned, distinct, self._positions(distinct)))
        values = pd.Series(known, dtype=object).take(rows).set_axis(cells.index)
        if self.dtype == "category":
            return values.astype(pd.CategoricalDtype(pd.Index([*self.levels, *known]).dropna().unique()))
        if self.dtype in ("boolean", "string"):
            return values.astype(self.dtype)
        return values if is_text or self.dtype == "object" else values.infer_objects()

    def expects(self) -> str:
        """What a cell that doesn't fit should have been, in words."""
        if self.kind == LEVELS:
            return f"one of its levels, such as {min(self.levels, key=is_blank)!r}"
        return f"a number{self.unit and f' in {self.unit}'}, with {self.decimal!r} as its decimal mark"


def name_key(name: Any) -> str:
    """What two spellings of one word share."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def _has_long_codes(cells: pd.Series) -> bool:
    distinct = cells.dropna().drop_duplicates()
    return len(distinct) < len(cells) / 2 and bool(distinct.astype(str).str.fullmatch(LONG_CODE).any())


def _as_written(cell: Any) -> str:
    """A number has lost its spelling, so it is written like no text."""
    return "<NA>" if pd.isna(cell) else f"<{cell}>" if isinstance(cell, Real) else str(cell)


def _meaning(cell: Any) -> str:
    """What True, "TRUE" and 1 share, and "02", 2 and 2.0, and all blanks."""
    word = name_key(cell)
    numeral = read_numeral({"true": 1, "false": 0}.get(word, word))
    if is_blank(cell) or not numeral.values or re.fullmatch(LONG_CODE, word):
        return "" if is_blank(cell) else word
    number = next(iter(numeral.values.values()))
    return f"{np.float32(number) if number % 1 else number} {numeral.unit}"
